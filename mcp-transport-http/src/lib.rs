//! MCP over Streamable HTTP and HTTP+SSE, with headers given per request.
