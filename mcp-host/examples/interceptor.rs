//! An interceptor that refuses one tool. The program then tries each `delete` and `search`.
//!
//!     cargo run -p mcp-host --example interceptor -- CONFIG

use mcp_host::{Agent, BoxFuture, Config, Error, Host, Interceptor, Invocation, Outcome};

struct NoDeleting;

impl Interceptor for NoDeleting {
    fn intercept<'a>(&'a self, call: Invocation<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        if call.method() == "tools/call" && call.name() == Some("delete") {
            return Box::pin(async { Err(Error::denied("no-deleting", "nothing may be deleted")) });
        }
        call.proceed()
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::load(std::env::args().nth(1).ok_or("give a config file")?)?;
    let host = Host::builder(config).interceptor(NoDeleting).build();
    let agent = host.agent(Agent::new("example")?)?;
    for tool in &agent.tools().await {
        let name = tool.catalogue_name();
        if tool.name() == "delete" || tool.name() == "search" {
            match agent.call(name, ()).await {
                Ok(_) => println!("{name}: ok"),
                Err(error) => println!("{name}: {error}"),
            }
        }
    }
    Ok(host.shutdown().await?)
}
