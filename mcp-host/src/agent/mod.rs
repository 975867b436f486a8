mod handle;
mod live;
mod table;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use handle::AgentHandle;
pub(crate) use live::LiveAgent;
use mcp_config::{AgentIdentity, Config, Policy, Scope, Variables};
pub(crate) use table::{Slot, Table};

use crate::{Error, ErrorKind};

/// Describes an agent, for [`Host::agent`](crate::Host::agent). Each agent has its own children,
/// sessions and tokens.
#[derive(Clone)]
#[must_use]
pub struct Agent {
    identity: Option<AgentIdentity>,
    config: Option<Config>,
    variables: Option<Arc<dyn Variables>>,
    inputs: Option<Arc<dyn Variables>>,
    policy: Option<Policy>,
    servers: Option<Vec<String>>,
    passthrough: bool,
}

impl Agent {
    /// An agent with this id. An id that is empty, `.` or `..`, or holds a slash, a backslash or
    /// a control character, is refused.
    pub fn new(id: impl AsRef<str>) -> Result<Self, Error> {
        AgentIdentity::new(id).map(Self::from).map_err(usage)
    }

    /// An agent with this directory, and its name as the id.
    pub fn from_dir(dir: impl AsRef<Path>) -> Result<Self, Error> {
        AgentIdentity::from_dir(dir.as_ref()).map(Self::from).map_err(usage)
    }

    /// An agent without an identity. Servers whose entries need one are skipped for it.
    pub fn anonymous() -> Self {
        Self {
            identity: None,
            config: None,
            variables: None,
            inputs: None,
            policy: None,
            servers: None,
            passthrough: false,
        }
    }

    /// Sets the directory that `{agent_dir}` stands for. An agent without an id takes its name.
    pub fn dir(self, dir: impl AsRef<Path>) -> Result<Self, Error> {
        let identity = match self.identity {
            Some(identity) => identity.with_dir(dir.as_ref()),
            None => AgentIdentity::from_dir(dir.as_ref()),
        };
        Ok(Self { identity: Some(identity.map_err(usage)?), ..self })
    }

    /// Gives the agent servers of its own. They replace the host's of the same name.
    pub fn config(self, config: Config) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Sets what placeholders read, in place of the host's variables.
    pub fn variables(self, variables: impl Variables + 'static) -> Self {
        Self { variables: Some(Arc::new(variables)), ..self }
    }

    /// Sets what `${input:…}` reads, in place of the host's inputs.
    pub fn inputs(self, inputs: impl Variables + 'static) -> Self {
        Self { inputs: Some(Arc::new(inputs)), ..self }
    }

    /// Narrows what this agent's servers may read, run and reach. The host's policy holds as well.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Gives the agent only these of the host's servers. Its own are not affected.
    pub fn servers(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { servers: Some(ids.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lets callers' headers reach servers. While this is off, as it is by default, no caller's
    /// value goes anywhere.
    pub fn passthrough(self, on: bool) -> Self {
        Self { passthrough: on, ..self }
    }

    /// The id, unless the agent is anonymous.
    pub fn id(&self) -> Option<&str> {
        self.identity.as_ref().map(AgentIdentity::id)
    }

    pub(crate) fn passes_headers(&self) -> bool {
        self.passthrough
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        fn comparable(agent: &Agent) -> Option<impl PartialEq> {
            let Agent { identity, config, variables, inputs, policy, servers, passthrough } = agent;
            (config.is_none() && variables.is_none() && inputs.is_none() && policy.is_none())
                .then_some((identity, servers, passthrough))
        }
        comparable(self).is_some_and(|own| Some(own) == comparable(other))
    }

    fn scope(&self, host: &Scope) -> Scope {
        let mut scope = host.clone();
        if let Some(identity) = &self.identity {
            scope = scope.agent(identity.clone());
        }
        if let Some(variables) = &self.variables {
            scope = scope.variables(Arc::clone(variables));
        }
        if let Some(inputs) = &self.inputs {
            scope = scope.inputs(Arc::clone(inputs));
        }
        if let Some(policy) = &self.policy {
            scope = scope.policy(policy.clone());
        }
        scope
    }
}

impl From<AgentIdentity> for Agent {
    fn from(identity: AgentIdentity) -> Self {
        Self { identity: Some(identity), ..Self::anonymous() }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("id", &self.id())
            .field("servers", &self.servers)
            .field("passthrough", &self.passthrough)
            .finish_non_exhaustive()
    }
}

fn usage(error: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Usage, error.to_string())
}
