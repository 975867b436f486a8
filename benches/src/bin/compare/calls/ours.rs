use anyhow::{Result, ensure};
use mcp_host::{Agent, Caller, Config, Host};
use serde_json::{Value, json};

use super::client::{Client, Recipient, arguments};
use super::{Job, Tool};
use crate::protocol::text_of;
use crate::server::Script;

/// A config whose one server is called `bench`.
pub(crate) fn config(entry: &Value) -> Value {
    json!({"mcpServers": {"bench": entry}})
}

pub(crate) fn host(entry: &Value) -> Result<Host> {
    Ok(Host::builder(Config::parse(&config(entry).to_string())?).build())
}

/// Calls `echo` by its name in the catalogue, and checks the text that comes back.
pub(crate) async fn echo(caller: &Caller, id: u64) -> Result<()> {
    let text = text_of(id);
    let result = caller.call("bench__echo", arguments(&text)).await?;
    ensure!(!result.is_error() && result.text() == text, "call {id} got {}", result.raw());
    Ok(())
}

pub(super) struct Ours {
    caller: Caller,
    tool: Tool,
    recipient: Recipient,
}

impl Ours {
    pub(super) fn for_job(job: &Job) -> Result<Self> {
        let entry = match &job.url {
            Some(url) => json!({"url": url}),
            None => Script::new(job.era).entry()?,
        };
        let agent = host(&entry)?.agent(Agent::new("bench")?)?;
        Ok(Self { caller: Caller::clone(&agent), tool: job.tool, recipient: Recipient::default() })
    }
}

impl Client for Ours {
    async fn call(&self, id: u64) -> Result<()> {
        match self.tool {
            Tool::Echo => echo(&self.caller, id).await,
            Tool::Large => self.recipient.take(&self.caller.call("bench__large", ()).await?),
        }
    }
}
