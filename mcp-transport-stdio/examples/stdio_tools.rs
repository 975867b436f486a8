//! Starts a server, and prints its answer to `tools/list`.
//!
//! `cargo run -p mcp-transport-stdio --example stdio_tools -- COMMAND [ARG…]`

use std::error::Error;

use futures_util::TryStreamExt;
use mcp_host_core::{Command, ConnectOptions, Connector, Endpoint, Outgoing};
use mcp_transport_stdio::StdioConnector;
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut words = std::env::args().skip(1);
    let program = words.next().ok_or("usage: stdio_tools COMMAND [ARG…]")?;
    let mut command = words.fold(Command::new(program), Command::with_arg);
    // The child inherits nothing.
    for name in ["PATH", "HOME", "SystemRoot"] {
        if let Ok(value) = std::env::var(name) {
            command = command.with_env(name, value);
        }
    }
    let options = ConnectOptions::new().on_output(|output, line| eprintln!("{output:?}: {line:?}"));
    let server = StdioConnector::new().connect(&Endpoint::stdio(command), options).await?;

    let client = json!({"name": "stdio_tools", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ] {
        let mut replies = server.send(match message["id"].as_i64() {
            Some(id) => Outgoing::request(id, message.to_string()),
            None => Outgoing::one_way(message.to_string()),
        });
        while let Some(reply) = replies.try_next().await? {
            println!("{}", reply.to_json());
        }
    }
    Ok(server.close(http::HeaderMap::new()).await?)
}
