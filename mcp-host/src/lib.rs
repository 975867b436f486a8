//! Turns MCP server configuration into live connections for each agent and each caller.
