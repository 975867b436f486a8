pub(crate) mod admission;
pub mod metadata;
mod pass;
mod recent;
mod values;

use std::fmt;
use std::sync::Arc;

use futures_util::future::join_all;
use http::HeaderMap;
use mcp_config::State;
pub(crate) use pass::{Audit, LaneKey, Pass};
pub(crate) use recent::RecentCallers;
use serde::Serialize;
pub(crate) use values::Values;

use crate::agent::{LiveAgent, Slot, Table};
use crate::catalogue::Listed;
use crate::connection::Target;
use crate::{
    Catalogue, Error, Host, Prompt, Request, Resource, ResourceTemplate, Server, Tool, ToolResult,
    Watch,
};

/// Whoever an agent is working for in one request, and the operations made in their name.
///
/// Its headers travel with each of its requests, and with nobody else's. Sessions, cached lists and
/// failures are shared only among callers who show a server the same values. Clones are cheap.
#[derive(Clone)]
pub struct Caller(Arc<Inner>);

struct Inner {
    host: Host,
    live: Arc<LiveAgent>,
    values: Arc<Values>,
}

impl Caller {
    pub(crate) fn new(host: Host, live: Arc<LiveAgent>, values: Values) -> Self {
        Self(Arc::new(Inner { host, live, values: Arc::new(values) }))
    }

    pub(crate) fn with_values(&self, values: Values) -> Self {
        Self::new(self.0.host.clone(), Arc::clone(&self.0.live), values)
    }

    pub(crate) fn host(&self) -> &Host {
        &self.0.host
    }

    pub(crate) fn live(&self) -> &Arc<LiveAgent> {
        &self.0.live
    }

    pub(crate) fn values(&self) -> &Arc<Values> {
        &self.0.values
    }

    /// The agent's servers as they are now.
    pub(crate) fn table(&self) -> Result<Arc<Table>, Error> {
        self.0.live.require_open()?;
        Ok(self.0.live.table())
    }

    /// What `slot` resolves to now, which after a reload is not what it holds.
    pub(crate) fn target(&self, slot: &Slot) -> Result<Arc<Target>, Error> {
        match &slot.target {
            Some(target) if !target.retired.is_cancelled() => Ok(Arc::clone(target)),
            _ => self.table()?.require(slot.spec.id())?.ready().cloned(),
        }
    }

    pub(crate) fn pass(&self, target: &Target) -> Result<Pass, Error> {
        Pass::for_request(target, &self.0.values, self.check_oauth(target).is_ok())
    }

    /// Whether this caller's requests carry the agent's OAuth token, or else why not.
    pub(crate) fn check_oauth(&self, target: &Target) -> Result<(), &'static str> {
        pass::check_oauth(target, &self.0.values, || self.0.live.table().agent.passes_headers())
    }

    /// The same caller, known by `key` rather than by its header values, so that a renewed token
    /// keeps its sessions. Callers with one key share them, so take it from your own
    /// authentication. It is never sent.
    #[must_use]
    pub fn with_identity(&self, key: impl Into<String>) -> Self {
        self.with_values(self.0.values.with_identity(key.into()))
    }

    /// The key given to [`with_identity`](Self::with_identity).
    pub fn identity(&self) -> Option<&str> {
        self.0.values.identity()
    }

    /// The same caller, as part of the conversation `key`, such as one client's session with your
    /// service. Callers with equal keys and headers count as one when a legacy server's question has
    /// to be tied to a caller. Unlike an identity, this opens no session of its own.
    #[must_use]
    pub fn with_conversation(&self, key: impl Into<String>) -> Self {
        self.with_values(self.0.values.with_conversation(key.into()))
    }

    /// The admitted headers that the caller brought for all servers.
    pub fn headers(&self) -> &HeaderMap {
        self.0.values.global()
    }

    /// The agent's id, unless it is anonymous.
    pub fn agent_id(&self) -> Option<&str> {
        self.0.live.tenant.id.as_deref()
    }

    /// Every server of the agent, in the config's order, whatever its state.
    pub fn servers(&self) -> Vec<Server> {
        self.0.live.table().slots.iter().map(|slot| Server::new(self, slot)).collect()
    }

    /// The server with this name.
    pub fn server(&self, id: &str) -> Result<Server, Error> {
        Ok(Server::new(self, self.table()?.require(id)?))
    }

    /// The tools of every enabled server, which are connected concurrently. This takes as long as
    /// the slowest of them. To wait less, ask each of [`servers`](Self::servers) on its own.
    pub async fn tools(&self) -> Catalogue<Tool> {
        self.catalogue().await
    }

    /// The prompts of every enabled server.
    pub async fn prompts(&self) -> Catalogue<Prompt> {
        self.catalogue().await
    }

    /// The resources of every enabled server.
    pub async fn resources(&self) -> Catalogue<Resource> {
        self.catalogue().await
    }

    /// The resource templates of every enabled server.
    pub async fn resource_templates(&self) -> Catalogue<ResourceTemplate> {
        self.catalogue().await
    }

    async fn catalogue<T: Listed>(&self) -> Catalogue<T> {
        if let Err(closed) = self.table() {
            return Catalogue::new(vec![Err(closed)]);
        }
        let mut servers = self.servers();
        servers.retain(|server| server.resolution().state() != State::Disabled);
        Catalogue::new(join_all(servers.iter().map(Server::list)).await)
    }

    /// The tool with this catalogue name. Only its own server is started.
    pub async fn tool(&self, catalogue_name: &str) -> Result<Tool, Error> {
        self.find(catalogue_name).await
    }

    /// The prompt with this catalogue name. Only its own server is started.
    pub async fn prompt(&self, catalogue_name: &str) -> Result<Prompt, Error> {
        self.find(catalogue_name).await
    }

    async fn find<T: Listed>(&self, catalogue_name: &str) -> Result<T, Error> {
        let table = self.table()?;
        let (slot, item) = table.locate(catalogue_name)?;
        let server = Server::new(self, slot);
        match item {
            Some(item) => server.find(item, |item: &T| &item.entry().key).await,
            None => server.find(catalogue_name, |item: &T| &item.entry().catalogue_name).await,
        }
    }

    /// Calls a tool by its catalogue name, such as `crm__search`. See [`Server::call`].
    pub fn call(&self, catalogue_name: &str, arguments: impl Serialize) -> Request<ToolResult> {
        Request::call_in_catalogue(self, catalogue_name, &arguments)
    }

    /// Tells when this caller's lists change: because a connected server says so, a server comes
    /// back, or the agent is reloaded. While it is kept, those connections don't close for idleness.
    pub fn watch(&self) -> Watch {
        Watch::new(self)
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headers: Vec<_> = self.0.values.global().keys().collect();
        f.debug_struct("Caller")
            .field("agent_id", &self.agent_id())
            .field("headers", &headers)
            .finish_non_exhaustive()
    }
}
