//! The little of MCP that the bare clients need.

use std::io::Write;

use anyhow::{Result, ensure};
use memchr::memmem;
use serde::{Deserialize, Serialize};

pub(crate) const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bare","version":"1"}}}"#;
pub(crate) const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const MODERN_META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Era {
    Modern,
    Legacy,
}

impl Era {
    pub(crate) const BOTH: [Self; 2] = [Self::Modern, Self::Legacy];

    pub(crate) fn revision(self) -> &'static str {
        match self {
            Self::Modern => "2026-07-28",
            Self::Legacy => "2025-11-25",
        }
    }

    /// Appends a call of `tool` whose argument `text` is `#id#`.
    pub(crate) fn write_call(self, out: &mut Vec<u8>, tool: &str, id: u64) {
        let meta = if self == Self::Modern { MODERN_META } else { "" };
        let _ = write!(
            out,
            r##"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{{"text":"#{id}#"}}{meta}}}}}"##
        );
    }
}

/// The argument `text` of call `id`.
pub(crate) fn text_of(id: u64) -> String {
    format!("#{id}#")
}

/// Checks that `reply` is a result with exactly this text.
pub(crate) fn expect_text(reply: &[u8], text: &str) -> Result<()> {
    let has = |needle: &[u8]| memmem::find(reply, needle).is_some();
    let is_right = has(format!(r#""text":"{text}""#).as_bytes()) && !has(br#""isError":true"#);
    ensure!(is_right, "expected the text {text} in {}", String::from_utf8_lossy(reply));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::expect_text;

    #[test]
    fn another_calls_text_or_a_failure_is_not_accepted() {
        let accepts = |reply: &str| expect_text(reply.as_bytes(), "#1#").is_ok();
        assert!(accepts(r##"{"content":[{"text":"#1#"}],"isError":false}"##));
        assert!(!accepts(r##"{"content":[{"text":"#11#"}]}"##));
        assert!(!accepts(r##"{"content":[{"text":"#1#"}],"isError":true}"##));
    }
}
