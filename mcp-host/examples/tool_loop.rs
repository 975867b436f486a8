//! The loop that lets a model use tools: offer the catalogue, run what the model asks for, and give
//! it the results until it answers.
//!
//!     cargo run -p mcp-host --example tool_loop -- CONFIG
//!
//! To need no API key, stdin stands in for the model. Each line is one of its turns: a tool call,
//! such as `{"name": "files__search", "input": {"q": "x"}}`, or else its final answer.

use std::error::Error;

use mcp_host::{Agent, Caller, Config, Host};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct ToolUse {
    name: String,
    input: Box<RawValue>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: tool_loop CONFIG")?;
    let host = Host::builder(Config::load(path)?).build();
    let agent = host.agent(Agent::new("assistant")?)?;
    let conversation = converse(&agent).await;
    host.shutdown().await?;
    conversation
}

async fn converse(agent: &Caller) -> Result<(), Box<dyn Error>> {
    let catalogue = agent.tools().await;
    for error in catalogue.unavailable() {
        eprintln!("going on without {error}");
    }
    let offer = catalogue.items().iter().map(|tool| {
        let (name, schema) = (tool.catalogue_name(), tool.input_schema());
        json!({"name": name, "description": tool.description(), "input_schema": schema})
    });
    println!("{}", json!({"tools": offer.collect::<Vec<_>>()}));

    for turn in std::io::stdin().lines() {
        let Ok(tool_use) = serde_json::from_str(&turn?) else { break };
        println!("{}", run(agent, tool_use).await);
    }
    Ok(())
}

/// Errors hold no secret, so the model may read them and correct itself.
async fn run(agent: &Caller, ToolUse { name, input }: ToolUse) -> Value {
    match agent.call(&name, input).await {
        Ok(result) => json!({"content": result.text(), "is_error": result.is_error()}),
        Err(error) => json!({"content": error.to_string(), "is_error": true}),
    }
}
