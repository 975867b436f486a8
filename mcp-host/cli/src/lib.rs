//! The mcp-host command: check, call and serve MCP servers.
