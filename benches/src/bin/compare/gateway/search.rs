//! A search over 10,000 tools, and a plain call through the same gateway, each one at a time.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::driver::Line;
use super::{STRETCH, serve};
use crate::measure::{Sample, Side, race};
use crate::process::{Process, Sandbox};
use crate::protocol::Era;
use crate::report::{Report, show};
use crate::server::Script;

const TOOLS: usize = 10_000;
/// Every tool has five of these words, so all of them are scored.
const QUERY: &str = "a bench tool that takes some text and returns it to the caller";

pub(crate) fn speed(report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let script = json!(Script::new(Era::Modern).with_tools(TOOLS)).to_string();
    let entry = json!({"command": std::env::current_exe()?, "args": ["--stdio-server", script]});
    let (_gateway, address) = Process::listening(|address| {
        let mut command = serve(&sandbox, &json!({"mcpServers": {"bench": entry}}), address)?;
        command.args(["--open", "--search"]);
        Ok(command)
    })?;
    let search = Side::new(format!("search_tools over {TOOLS} tools"), || {
        repeat(address, "search_tools", json!({"query": QUERY}), "/structuredContent/tools/4")
    });
    let call = Side::new("a plain call", || {
        repeat(address, "bench__echo", json!({"text": "a"}), "/content/0")
    });
    let sides = race([vec![search], vec![call]], 9)?;
    show(&sides);
    report.at_most(20.0, sides[0].over(&sides[1]), "a plain call");
    Ok(())
}

/// The first result must have something at `pointer`, and each later one must equal it.
#[tokio::main(flavor = "current_thread")]
async fn repeat(
    address: SocketAddr,
    tool: &str,
    arguments: Value,
    pointer: &str,
) -> Result<Sample> {
    let revision = Era::Modern.revision();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nmcp-protocol-version: {revision}\r\n\
         mcp-method: tools/call\r\nmcp-name: {tool}\r\n"
    );
    let meta = json!({"io.modelcontextprotocol/protocolVersion": revision, "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let mut line = Line::open(address).await?;
    let first = line.fetch(&head, &body, |answer| Ok(answer.to_vec())).await?;
    let parsed: Value = serde_json::from_slice(&first)?;
    ensure!(parsed["result"].pointer(pointer).is_some(), "{tool} gave {parsed}");
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < STRETCH {
        ensure!(line.fetch(&head, &body, |answer| Ok(answer == first)).await?, "an answer differs");
        calls += 1;
    }
    Ok(Sample::of(start.elapsed(), calls))
}
