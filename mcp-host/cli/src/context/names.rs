//! Finds a server by its name, or says which names there are.

use mcp_host::{Agent, Config, Host, ServerSpec};

use crate::failure::Problem;
use crate::ui;

pub(crate) const NO_SERVERS: &str = "name a config with -c FILE, or see `mcp-host demo`";

pub(crate) fn unknown_server(error: mcp_host::Error, config: &Config) -> Problem {
    let names: Vec<_> = config.servers().iter().take(13).map(|spec| spec.id()).collect();
    Problem::from(error).with_help(match names.len() {
        0 => format!("no servers are configured; {NO_SERVERS}"),
        13 => "`mcp-host check` lists the servers".to_owned(),
        _ => format!("the config has {}", ui::inline(&names.join(", "))),
    })
}

/// The entry with this id, for a command that has no host.
pub(crate) fn find_entry(config: &Config, id: &str) -> Result<ServerSpec, Problem> {
    if let Some(spec) = config.server(id) {
        return Ok(spec.clone());
    }
    // A host starts nothing, and knows how to suggest a name.
    let agent = Host::builder(config.clone()).build().agent(Agent::anonymous())?;
    agent.server(id).map(|it| it.spec().clone()).map_err(|error| unknown_server(error, config))
}
