//! Serves the servers of a config on a free loopback port, until Ctrl-C.
//!
//!     TOKEN=a-long-secret cargo run -p mcp-host-gateway --example serve -- mcp.json

use mcp_host::{Agent, Config, Host};
use mcp_host_gateway::{Access, Gateway};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a config")?;
    let gateway = Gateway::builder(Host::builder(Config::load(path)?)).build()?;
    let token = std::env::var("TOKEN").map_err(|_| "set TOKEN to the clients' bearer token")?;
    gateway.grant(Access::guarded(Agent::new("example")?, token)?)?;

    let listener = gateway.bind("127.0.0.1:0".parse()?).await?;
    println!("serving http://{}/mcp", listener.address());
    listener.serve(async { drop(tokio::signal::ctrl_c().await) }).await?;

    Ok(gateway.host().shutdown().await?)
}
