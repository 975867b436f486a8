use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use mcp_config::State;
use serde::Serialize;

use super::{Host, Request, Server, Watch};
use crate::agent::AgentState;
use crate::identity::{Details, Handlers, Identity, User};
use crate::model::json::object;
use crate::model::time::span;
use crate::model::{
    Catalogue, Error, ErrorKind, Listed, Prompt, PromptResult, Resource, ResourceTemplate, Tool,
    ToolResult,
};
use crate::request::{self, Operation, Response};

/// Whoever an agent is working for in one request, and the operations made in their name.
///
/// Its headers travel with each of its requests, and with nobody else's. Sessions, cached lists and
/// failures are shared only among callers who show a server the same values. Clones are cheap.
#[derive(Clone)]
pub struct Caller(Arc<Inner>);

struct Inner {
    host: Host,
    state: Arc<AgentState>,
    identity: Identity,
}

impl Caller {
    pub(super) fn new(host: &Host, state: Arc<AgentState>) -> Self {
        Self(Arc::new(Inner {
            host: host.clone(),
            identity: state.context.identity.clone(),
            state,
        }))
    }

    pub(super) fn with(&self, change: impl FnOnce(&mut Details)) -> Self {
        let Inner { host, state, identity } = &*self.0;
        Self(Arc::new(Inner {
            host: host.clone(),
            state: Arc::clone(state),
            identity: identity.with(change),
        }))
    }

    pub(super) fn host(&self) -> &Host {
        &self.0.host
    }

    pub(super) fn state(&self) -> &Arc<AgentState> {
        &self.0.state
    }

    /// Every request of every handle goes through here.
    pub(super) async fn run(&self, operation: &mut Operation) -> Result<Response, Error> {
        let Inner { host, state, identity } = &*self.0;
        let outcome = request::run(state, &host.0.interceptors, identity, operation).await;
        outcome.map_err(|error| host.0.context.settings.with_login_url(error, identity))
    }

    /// A number that changes when a reload replaces the host's interceptors. A list that was kept
    /// from before may show what they now hide.
    pub fn interceptors_version(&self) -> u64 {
        self.host().0.interceptors.version()
    }

    /// The same caller, standing for `user`. Interceptors and questions are told who that is, and
    /// unless an entry says otherwise, each user has their own children, sessions and logins.
    #[must_use]
    pub fn with_user(&self, user: User) -> Self {
        self.with(|identity| identity.user = Some(user))
    }

    /// The same caller, known by `key` rather than by its header values, so that a renewed token
    /// keeps its sessions. Callers with one key share them, so take it from your own
    /// authentication. It is never sent.
    #[must_use]
    pub fn with_identity(&self, key: impl Into<String>) -> Self {
        self.with(|identity| identity.key = Some(key.into()))
    }

    /// The same caller, as part of the conversation `key`, such as one client's session with your
    /// service. Callers with equal keys and headers count as one when a legacy server's question has
    /// to be tied to a caller. Unlike an identity, this opens no session of its own.
    #[must_use]
    pub fn with_conversation(&self, key: impl Into<String>) -> Self {
        self.with(|identity| identity.conversation = Some(key.into()))
    }

    /// The same caller, declaring these client capabilities to modern servers in all its requests,
    /// lists included. A legacy server is told them only if the caller has
    /// [connections of its own](Self::with_handlers).
    pub fn with_capabilities(&self, capabilities: impl Serialize) -> Result<Self, Error> {
        let capabilities = object(&capabilities, "the capabilities")?;
        Ok(self.with(|identity| identity.capabilities = Some(capabilities.into())))
    }

    /// The same caller, with `handlers` in place of the host's, also for roots that a server asks for
    /// outside any request. It shares children and sessions only with callers who were given a clone
    /// of the same handlers.
    #[must_use]
    pub fn with_handlers(&self, handlers: Handlers) -> Self {
        self.with(|identity| identity.handlers = Some(handlers))
    }

    /// Tells the legacy servers that this caller is connected to that its roots have changed.
    pub fn roots_changed(&self) {
        self.state().table().upstreams().for_each(|it| it.roots_changed(self.identity()));
    }

    /// Who this is, as interceptors and questions see it.
    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// The admitted headers that the caller brought for all servers.
    pub fn headers(&self) -> &HeaderMap {
        self.identity().headers()
    }

    /// The agent's id, unless it is anonymous.
    pub fn agent_id(&self) -> Option<&str> {
        self.identity().agent_id()
    }

    /// Every server of the agent, in the config's order, whatever its state.
    pub fn servers(&self) -> Vec<Server> {
        self.state().table().slots().map(|slot| Server::new(self, slot)).collect()
    }

    /// The server with this name.
    pub fn server(&self, id: &str) -> Result<Server, Error> {
        Ok(Server::new(self, self.state().open_table()?.require(id)?))
    }

    /// The server that a catalogue name belongs to. This does no I/O.
    pub fn server_of(&self, catalogue_name: &str) -> Result<Server, Error> {
        Ok(Server::new(self, self.state().open_table()?.locate(catalogue_name)?.0))
    }

    /// The tools of every enabled server, which are connected concurrently. This takes as long as
    /// the slowest of them. To wait less, use [`tools_within`](Self::tools_within).
    pub async fn tools(&self) -> Catalogue<Tool> {
        self.catalogue(Duration::MAX).await
    }

    /// As [`tools`](Self::tools), with servers that take longer than `limit` counted as
    /// [unavailable](Catalogue::unavailable). They go on connecting and listing, for the next time.
    pub async fn tools_within(&self, limit: Duration) -> Catalogue<Tool> {
        self.catalogue(limit).await
    }

    /// The prompts of every enabled server.
    pub async fn prompts(&self) -> Catalogue<Prompt> {
        self.catalogue(Duration::MAX).await
    }

    /// The resources of every enabled server.
    pub async fn resources(&self) -> Catalogue<Resource> {
        self.catalogue(Duration::MAX).await
    }

    /// The resource templates of every enabled server.
    pub async fn resource_templates(&self) -> Catalogue<ResourceTemplate> {
        self.catalogue(Duration::MAX).await
    }

    async fn catalogue<T: Listed>(&self, limit: Duration) -> Catalogue<T> {
        if let Err(closed) = self.state().open_table() {
            return Catalogue::new(vec![Err(closed)]);
        }
        let mut servers = self.servers();
        servers.retain(|server| server.resolution().state() != State::Disabled);
        let lists = servers.into_iter().map(|server| async move {
            let late = |_| {
                Error::of_server(
                    ErrorKind::Timeout,
                    server.id(),
                    format!("not listed within {}", span(limit)),
                )
            };
            if limit == Duration::MAX {
                return server.list().await;
            }
            // On a task of its own, so that a slow list is there the next time.
            let listing = server.clone();
            let list = self.state().context.spawn(async move { listing.list::<T>().await })?;
            tokio::time::timeout(limit, list)
                .await
                .map_err(late)?
                .map_err(|_| Error::shut_down())?
        });
        Catalogue::new(join_all(lists).await)
    }

    /// The tool with this catalogue name. Only its own server is started.
    pub async fn tool(&self, catalogue_name: &str) -> Result<Tool, Error> {
        self.find(None, catalogue_name).await
    }

    /// The prompt with this catalogue name. Only its own server is started.
    pub async fn prompt(&self, catalogue_name: &str) -> Result<Prompt, Error> {
        self.find(None, catalogue_name).await
    }

    /// Without a server, `name` is a catalogue name.
    pub(super) async fn find<T: Listed>(
        &self,
        server: Option<&str>,
        name: &str,
    ) -> Result<T, Error> {
        match self.run(&mut Operation::find(server, T::KIND, name)).await? {
            Response::Item(item) => Ok(T::wrap(item)),
            _ => Err(Error::wrongly_answered()),
        }
    }

    /// Calls a tool by its catalogue name, such as `crm__search`. See [`Server::call`].
    pub fn call(&self, catalogue_name: &str, arguments: impl Serialize) -> Request<ToolResult> {
        let operation = Operation::named(None, "tools/call", catalogue_name);
        Request::new(self, operation, ToolResult::from_raw).with_arguments(&arguments)
    }

    /// Fills in the prompt with this catalogue name, as [`Server::get_prompt`] does.
    pub fn get_prompt(
        &self,
        catalogue_name: &str,
        arguments: impl Serialize,
    ) -> Request<PromptResult> {
        let operation = Operation::named(None, "prompts/get", catalogue_name);
        Request::new(self, operation, PromptResult::from_raw).with_arguments(&arguments)
    }

    /// Tells when this caller's lists change: because a connected server says so, a server comes
    /// back, or the agent is reloaded. While it is kept, those connections don't close for idleness,
    /// apart from a user's own children.
    pub fn watch(&self) -> Watch {
        Watch::new(self, None)
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(self.identity()).finish()
    }
}
