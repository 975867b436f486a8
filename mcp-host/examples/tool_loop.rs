//! The loop that lets a model use tools: offer the catalogue, run what the model asks for, and give
//! it the results until it answers.
//!
//!     cargo run -p mcp-host --example tool_loop -- CONFIG [anthropic|openai|gemini]
//!
//! It prints the `tools` of a request to that API, and then each result as that API takes it. To need
//! no API key, stdin stands in for the model. Each line is one of its turns: a tool call, such as
//! `{"id": "1", "name": "files__search", "input": {"q": "x"}}`, or else its final answer.

use std::error::Error;

use mcp_host::{Agent, Caller, Config, Host, Provider};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

const USAGE: &str = "usage: tool_loop CONFIG [anthropic|openai|gemini]";

#[derive(Deserialize)]
struct ToolUse {
    #[serde(default)]
    id: String,
    name: String,
    input: Box<RawValue>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or(USAGE)?;
    let provider = match std::env::args().nth(2).as_deref() {
        None | Some("anthropic") => Provider::Anthropic,
        Some("openai") => Provider::OpenAi,
        Some("gemini") => Provider::Gemini,
        Some(_) => return Err(USAGE.into()),
    };
    let host = Host::builder(Config::load(path)?).build();
    let agent = host.agent(Agent::new("assistant")?)?;
    let conversation = converse(&agent, provider).await;
    host.shutdown().await?;
    conversation
}

async fn converse(agent: &Caller, provider: Provider) -> Result<(), Box<dyn Error>> {
    let catalogue = agent.tools().await;
    for error in catalogue.unavailable() {
        eprintln!("going on without {error}");
    }
    println!("{}", json!({"tools": provider.tools(&catalogue)}));

    for turn in std::io::stdin().lines() {
        let Ok(ToolUse { id, name, input }) = serde_json::from_str(&turn?) else { break };
        let outcome = agent.call(&name, input).await;
        println!("{}", provider.result(&id, &name, outcome.as_ref()));
    }
    Ok(())
}
