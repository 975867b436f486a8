//! A server that does as little as it can, so that clients are what is measured.
//!
//! `echo` returns its `text`, `large` returns 1 MiB of nested JSON, and `whoami` says who called.

pub(crate) mod http;
pub(crate) mod stdio;

use std::io::Write;
use std::sync::LazyLock;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::protocol::Era;

pub(crate) const TOOLS: [&str; 3] = ["echo", "large", "whoami"];
const DISCOVERY: &str = r#""supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":3600000,"cacheScope":"private","_meta":{"io.modelcontextprotocol/serverInfo":{"name":"echo","version":"1"}}"#;
const WELCOME: &str = r#""protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}"#;

/// The `structuredContent` of `large`: a tree of nine levels, just over 1 MiB. Its keys are sorted,
/// so that a client which parses it writes the same bytes again.
pub(crate) static LARGE: LazyLock<String> = LazyLock::new(|| {
    fn node(id: u32, depth: u32) -> String {
        let children = (1..=3).filter(|_| depth > 0).map(|n| node(id * 3 + n, depth - 1));
        let (children, open) = (children.collect::<Vec<_>>().join(","), id.is_multiple_of(2));
        format!(
            r#"{{"children":[{children}],"id":{id},"meta":{{"open":{open},"score":{id}.5,"tags":["red","new"]}},"name":"subbranch-{id}"}}"#
        )
    }
    node(0, 8)
});

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Script {
    era: Era,
    tools: usize,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params<'a> {
    name: &'a str,
    #[serde(borrow)]
    arguments: Arguments<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    text: &'a str,
}

impl Script {
    pub(crate) fn new(era: Era) -> Self {
        Self { era, tools: TOOLS.len() }
    }

    /// Pads the list to this many tools.
    pub(crate) fn with_tools(self, tools: usize) -> Self {
        Self { tools, ..self }
    }

    /// Appends the response, if `request` is due one.
    fn answer(self, request: &Request, who: impl Fn() -> String, out: &mut Vec<u8>) -> Result<()> {
        let Some(id) = request.id else { return Ok(()) };
        let Params { name, arguments: Arguments { text } } = request.params;
        let mut result = |members: &[&str]| {
            let kind = if self.era == Era::Modern { r#""resultType":"complete","# } else { "" };
            let head = [r#"{"jsonrpc":"2.0","id":"#, id.get(), r#","result":{"#, kind];
            head.iter().chain(members).chain(&["}}"]).for_each(|part| out.extend(part.as_bytes()));
        };
        let (open, close) = (r#""content":[{"type":"text","text":""#, r#""}]"#);
        match (request.method, name, self.era) {
            ("tools/call", "echo", _) => result(&[open, text, close]),
            ("tools/call", "whoami", _) => result(&[open, &who(), " ", text, close]),
            ("tools/call", "large", _) => {
                result(&[open, text, close, r#","structuredContent":"#, &LARGE]);
            }
            ("tools/list", ..) => result(&[&self.list()]),
            ("server/discover", _, Era::Modern) => result(&[DISCOVERY]),
            ("initialize", _, Era::Legacy) => result(&[WELCOME]),
            _ => write!(
                out,
                r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":-32601,"message":"no such method"}}}}"#
            )?,
        }
        Ok(())
    }

    fn list(self) -> String {
        let tool = |index: usize| {
            let name = TOOLS.get(index).map_or(format!("tool_{index}"), |name| (*name).to_owned());
            format!(
                r#"{{"name":"{name}","description":"Takes a text and returns one.","inputSchema":{{"type":"object","properties":{{"text":{{"type":"string"}}}}}}}}"#
            )
        };
        let cache =
            if self.era == Era::Modern { r#","ttlMs":3600000,"cacheScope":"private""# } else { "" };
        format!(r#""tools":[{}]{cache}"#, (0..self.tools).map(tool).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_large_result_is_one_mebibyte() {
        assert!((1024..1050).contains(&(super::LARGE.len() / 1024)), "{}", super::LARGE.len());
    }
}
