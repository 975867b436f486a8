use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::join_all;
use http::HeaderMap;
use mcp_config::{Config, ServerSpec};
use serde_json::Value;

use super::{Agent, LiveAgent};
use crate::caller::{Values, admission};
use crate::{Caller, CleanupError, Error, ErrorKind, Host, Server, ServerState, trace};

/// An agent on a host. Clones are the same agent, and it stays until it is closed. After that,
/// whatever would use or change it fails with [`ErrorKind::Closed`].
///
/// It dereferences to a [`Caller`] that brings no headers, so every operation of a caller is also
/// one of the agent: `agent.tools()`, `agent.call(…)`.
#[derive(Clone, Debug)]
pub struct AgentHandle(Caller);

impl AgentHandle {
    pub(crate) fn new(host: Host, live: Arc<LiveAgent>) -> Self {
        Self(Caller::new(host, live, Values::nobody()))
    }

    /// Admits the caller whose headers are in a request's `metadata`, under `_mcp_headers` and
    /// `_mcp_headers_by_server`. This does no I/O. A refusal has a
    /// [`refusal_code`](Error::refusal_code).
    pub fn caller(&self, metadata: &Value) -> Result<Caller, Error> {
        self.admitted(admission::from_metadata(&self.0.live().table(), metadata))
    }

    /// Admits the sender of an HTTP request to your own service, by that request's headers.
    ///
    /// Such headers were not chosen for MCP servers, so this is stricter than
    /// [`caller`](Self::caller). Names that are not admitted are ignored, `Authorization` is taken
    /// to be your service's own credential and goes nowhere, and a server gets only what its entry
    /// asks for with `passthrough` or a placeholder.
    pub fn caller_from_headers(&self, headers: &HeaderMap) -> Result<Caller, Error> {
        self.admitted(admission::from_request(&self.0.live().table(), headers))
    }

    fn admitted(&self, values: Result<Values, Error>) -> Result<Caller, Error> {
        let values =
            values.inspect_err(|error| trace::refused_caller(&self.0.live().tenant, error));
        Ok(self.0.with_values(values?))
    }

    /// Adds a server to this agent's own, in place of any with its name. Its placeholders are
    /// resolved like those of a file.
    pub fn add_server(&self, spec: ServerSpec) -> Result<(), Error> {
        self.0.live().rebuild(|_, agent| {
            agent.config = Some(agent.config.take().unwrap_or_default().with_server(spec));
        })
    }

    /// Replaces this agent's own servers, those of [`add_server`](Self::add_server) too.
    /// Connections whose values are unchanged stay. The others finish their calls and close.
    pub fn reload(&self, config: Config) -> Result<(), Error> {
        self.0.live().rebuild(|_, agent| agent.config = Some(config))
    }

    /// Reads variables, inputs and files again, and then acts as a reload does.
    pub fn refresh(&self) -> Result<(), Error> {
        self.0.live().rebuild(|_, _| {})
    }

    /// Replaces the whole description, and then acts as a reload does. The id must be the same.
    /// Callers that are already admitted keep the switch as it was.
    pub fn update(&self, agent: Agent) -> Result<(), Error> {
        if agent.id() != self.agent_id() {
            return Err(Error::new(ErrorKind::Usage, "an update can't change an agent's id"));
        }
        self.0.live().rebuild(|_, current| *current = agent)
    }

    /// Reads the variables again, ends every caller's back-off and `Retry-After`, and connects at
    /// once to the servers that were skipped or had failed for the agent itself. It returns the
    /// errors of those that are still unavailable.
    pub async fn retry_failed(&self) -> Vec<Error> {
        let mut servers = self.servers();
        servers.retain(|s| matches!(s.state(), ServerState::Skipped(_) | ServerState::Failed(_)));
        if let Err(closed) = self.refresh() {
            return vec![closed];
        }
        self.0.live().table().targets().for_each(|target| target.forgive());
        let outcomes = join_all(servers.iter().map(Server::connect)).await;
        outcomes.into_iter().filter_map(Result::err).collect()
    }

    /// Takes the agent off the host, lets its calls finish, and ends its children and sessions.
    pub async fn close(&self) -> Result<(), CleanupError> {
        self.0.host().remove(self.0.live()).await
    }
}

impl Deref for AgentHandle {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}
