//! The program of the repository's README. It calls `search` on the server `crm` of `.mcp.json`.
//!
//!     cargo run -p mcp-host --example quickstart

use mcp_host::{Agent, Config, Host};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let host = Host::builder(Config::load(".mcp.json")?).build();
    let agent = host.agent(Agent::new("billing")?.passthrough(true))?;
    let caller = agent.caller(&json!({"_mcp_headers": {"X-User-Id": "u1"}}))?;
    println!("{}", caller.call("crm__search", json!({"q": "acme"})).await?.text());
    Ok(host.shutdown().await?)
}
