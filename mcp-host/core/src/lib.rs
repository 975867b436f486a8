//! The messages, secrets and transport contract that the mcp-host crates share.
