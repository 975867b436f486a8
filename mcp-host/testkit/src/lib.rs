//! A scriptable MCP server that records what it receives.
