//! Serves an mcp-host host as one MCP server.
