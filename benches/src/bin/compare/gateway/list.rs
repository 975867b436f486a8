//! A list of 5,000 tools from the gateway's cache, and the same bytes as a file from nginx.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::driver::Line;
use super::{STRETCH, nginx, serve, worker_counts};
use crate::measure::{Side, race};
use crate::process::{Meter, Process, Sandbox};
use crate::protocol::Era;
use crate::report::{Report, show, size};
use crate::server::Script;

const TOOLS: usize = 5_000;
const CLIENTS: usize = 8;
const LIST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}"#;
const POST: &str = "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
    accept: application/json, text/event-stream\r\nmcp-protocol-version: 2026-07-28\r\n\
    mcp-method: tools/list\r\n";
const GET: &str = "GET /list.json HTTP/1.1\r\nhost: localhost\r\n";

/// A request's head and body.
type Request = (&'static str, &'static str);

pub(crate) fn cached(report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let script = json!(Script::new(Era::Modern).with_tools(TOOLS)).to_string();
    let entry = json!({"command": std::env::current_exe()?, "args": ["--stdio-server", script]});
    let config = json!({"mcpServers": {"bench": entry}});
    let (mut ours, mut peers) = (Vec::new(), Vec::new());
    for workers in worker_counts()? {
        let gateway = Process::listening(|address| {
            let mut command = serve(&sandbox, &config, address)?;
            command.arg("--open").env("TOKIO_WORKER_THREADS", workers.to_string());
            Ok(command)
        })?;
        let list: Arc<str> = first_list(gateway.1)?.into();
        println!("  {TOOLS} tools in {}", size(list.len() as f64));
        sandbox.write("list.json", &list)?;
        let peer = nginx(&sandbox, workers, "", "sendfile on; root .;")?;
        ours.push(side(
            format!("mcp-host serve, workers: {workers}"),
            gateway,
            (POST, LIST),
            &list,
        ));
        peers.push(side(format!("nginx, workers: {workers}"), peer, (GET, ""), &list));
    }
    let sides = race([ours, peers], 15)?;
    show(&sides);
    report.at_least(0.5, sides[1].over(&sides[0]), "nginx");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn first_list(address: SocketAddr) -> Result<String> {
    let read = |body: &[u8]| Ok(String::from_utf8(body.to_vec())?);
    let list = Line::open(address).await?.fetch(POST, LIST, read).await?;
    let parsed: Value = serde_json::from_str(&list)?;
    let count = parsed["result"]["tools"].as_array().context("the answer is no list")?.len();
    ensure!(count == TOOLS, "the list has {count} tools");
    Ok(list)
}

fn side(
    name: String,
    (process, address): (Process, SocketAddr),
    request: Request,
    list: &Arc<str>,
) -> Side<'static> {
    let (processes, list) = ([process], Arc::clone(list));
    Side::new(name, move || {
        Meter::of_families(&processes)?.sample(|| repeat(address, request, &list))
    })
}

/// Connects, and then times the requests alone. Each answer must be `list`, byte for byte.
#[tokio::main(flavor = "current_thread")]
async fn repeat(address: SocketAddr, (head, body): Request, list: &str) -> Result<(Duration, u64)> {
    let lines = try_join_all((0..CLIENTS).map(|_| Line::open(address))).await?;
    let start = Instant::now();
    let clients = lines.into_iter().map(async |mut line| {
        let mut lists = 0;
        while start.elapsed() < STRETCH {
            let is_same = line.fetch(head, body, |answer| Ok(answer == list.as_bytes())).await?;
            ensure!(is_same, "an answer differs from the first list");
            lists += 1;
        }
        Ok(lists)
    });
    let lists = try_join_all(clients).await?.into_iter().sum();
    Ok((start.elapsed(), lists))
}
