//! Runs an MCP server as a child process, and leaves no orphans.
