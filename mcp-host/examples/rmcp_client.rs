//! Our config under the official SDK's client. `mcp-config` reads and resolves the file,
//! `mcp-transport-stdio` starts each child and ends its process group, and rmcp does the talking.
//! `mcp-host` itself is not used.
//!
//!     cargo run -p mcp-host --example rmcp_client -- CONFIG

use std::error::Error;

use mcp_config::{Command, Config, Scope};
use mcp_host_core::ConnectOptions;
use mcp_transport_stdio::ChildProcess;
use rmcp::ServiceExt;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: rmcp_client CONFIG")?;
    for spec in Config::load(path)?.servers() {
        let resolution = spec.resolve(&Scope::new());
        match resolution.server().and_then(|server| server.endpoint().command()) {
            Some(command) => println!("{}: {}", spec.id(), tool_names(command).await?.join(", ")),
            None => eprintln!("{}: {}", spec.id(), resolution.reason().unwrap_or("not a command")),
        }
    }
    Ok(())
}

async fn tool_names(command: &Command) -> Result<Vec<String>, Box<dyn Error>> {
    let (child, output, input) = ChildProcess::spawn(command, ConnectOptions::new()).await?;
    let client = ().serve((output, input)).await?;
    let tools = client.list_all_tools().await?;
    client.cancel().await?;
    child.close().await?;
    Ok(tools.into_iter().map(|tool| tool.name.into_owned()).collect())
}
