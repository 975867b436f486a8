//! MCP authorization, with a token store that is safe across processes.
