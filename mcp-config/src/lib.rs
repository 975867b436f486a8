//! Reads the MCP server configuration of every common host into one model, and resolves it.
