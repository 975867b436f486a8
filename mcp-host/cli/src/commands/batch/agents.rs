//! The agents of a batch, which stay from line to line with their connections.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;

use mcp_host::AgentHandle;

use crate::client::Client;
use crate::context;
use crate::failure::Problem;
use crate::options::Options;

/// The agent that a line asks for.
#[derive(Clone, PartialEq)]
pub(super) struct AgentChoice {
    pub(super) id: Option<String>,
    pub(super) dir: Option<PathBuf>,
    pub(super) passthrough: bool,
}

impl AgentChoice {
    pub(super) fn of_options(options: &Options) -> Self {
        let Options { agent_id, agent_dir, passthrough, .. } = options;
        Self { id: agent_id.clone(), dir: agent_dir.clone(), passthrough: *passthrough }
    }
}

pub(super) struct Agents<'a> {
    pub(super) client: &'a Client<'a>,
    /// Each agent, and how it was last asked for.
    known: HashMap<Option<String>, (AgentHandle, AgentChoice)>,
    has_warned: bool,
}

impl<'a> Agents<'a> {
    pub(super) fn new(client: &'a Client<'a>) -> Self {
        Self { client, known: HashMap::new(), has_warned: false }
    }

    /// The agent, with its switch set for the caller who is admitted next.
    pub(super) fn get(
        &mut self,
        choice: &AgentChoice,
        has_caller: bool,
    ) -> Result<AgentHandle, Problem> {
        let agent =
            context::agent(choice.id.as_deref(), choice.dir.as_deref(), choice.passthrough)?;
        let (handle, last) = match self.known.entry(agent.id().map(str::to_owned)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert((self.client.host.agent(agent.clone())?, choice.clone()))
            }
        };
        if last.dir != choice.dir {
            return Err(Problem::usage("an earlier line has a different agent with this id"));
        }
        if std::mem::replace(&mut last.passthrough, choice.passthrough) != choice.passthrough {
            handle.update(agent)?;
        }
        if has_caller && !choice.passthrough && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "without --passthrough or `agent.passthrough`, a caller's headers reach no server"
            );
        }
        Ok(handle.clone())
    }
}
