use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcp_config::{Resolution, ServerSpec, State};
use serde::Serialize;

use crate::agent::Slot;
use crate::catalogue::Listed;
use crate::connection::{Ask, Attempts, Freshness, List, Target};
use crate::suggest::unknown_name;
use crate::{
    Caller, Completion, Error, ErrorKind, Listing, Prompt, PromptResult, Request, Resource,
    ResourceResult, ResourceTemplate, ServerInfo, ServerState, Subscription, Tool, ToolResult,
};

/// One server, as one caller uses it. It is connected on first use, and again if it dies.
/// Operations follow its entry through reloads. Clones are cheap.
#[derive(Clone)]
pub struct Server {
    pub(crate) caller: Caller,
    pub(crate) slot: Arc<Slot>,
}

impl Server {
    pub(crate) fn new(caller: &Caller, slot: &Arc<Slot>) -> Self {
        Self { caller: caller.clone(), slot: Arc::clone(slot) }
    }

    /// Its name in the config.
    pub fn id(&self) -> &str {
        self.slot.spec.id()
    }

    /// Its entry, as it was when this handle was made.
    pub fn spec(&self) -> &ServerSpec {
        &self.slot.spec
    }

    /// What that entry resolved to for this agent.
    pub fn resolution(&self) -> &Resolution {
        &self.slot.resolution
    }

    /// How long a request may take by that entry, with the host's override applied.
    pub fn timeout(&self) -> Duration {
        self.caller.live().tenant.shared.timeout_or(self.slot.spec.timeout())
    }

    /// Where it stands now. This does no I/O.
    pub fn state(&self) -> ServerState {
        let table = self.caller.table().ok();
        let Some(slot) = table.as_ref().and_then(|table| table.get(self.id())) else {
            return ServerState::Removed;
        };
        let lane = |target: &Target| target.lane(&self.caller.pass(target).ok()?.key);
        match (slot.ready(), slot.resolution.state()) {
            (Ok(target), _) => lane(target).map_or(ServerState::Ready, |lane| lane.server_state()),
            (_, State::Disabled) => ServerState::Disabled,
            (Err(error), State::Invalid) => ServerState::Invalid(error),
            (Err(error), _) => ServerState::Skipped(error),
        }
    }

    /// Connects now rather than on first use. If the future is dropped, connecting goes on.
    pub async fn connect(&self) -> Result<ServerInfo, Error> {
        let lease = Attempts::new(&self.caller, &self.slot)?.lease().await?;
        if self.caller.live().tenant.watchers.exist() {
            lease.follow_changes().await;
        }
        Ok(lease.info.clone())
    }

    /// Checks that the server still answers.
    pub async fn ping(&self) -> Result<(), Error> {
        // The modern revisions have no ping, and discovery is their cheapest request.
        let is_modern = self.connect().await?.protocol_version().is_modern();
        let ask = Ask::new(if is_modern { "server/discover" } else { "ping" }, "");
        let mut attempts = Attempts::new(&self.caller, &self.slot)?;
        loop {
            let lease = attempts.lease().await?;
            match lease.request(&ask, &attempts.pass, None).await {
                Ok(_) => return Ok(()),
                Err(fault) => attempts.repair(&lease, fault).await?,
            }
        }
    }

    /// Its tools, less those that are filtered out or malformed. Lists are cached for as long as
    /// the server allows, and until it announces a change.
    pub async fn tools(&self) -> Result<Listing<Tool>, Error> {
        self.list().await
    }

    /// Its prompts.
    pub async fn prompts(&self) -> Result<Listing<Prompt>, Error> {
        self.list().await
    }

    /// Its resources.
    pub async fn resources(&self) -> Result<Listing<Resource>, Error> {
        self.list().await
    }

    /// Its resource templates.
    pub async fn resource_templates(&self) -> Result<Listing<ResourceTemplate>, Error> {
        self.list().await
    }

    pub(crate) async fn list<T: Listed>(&self) -> Result<Listing<T>, Error> {
        let (list, _) = self.fetch::<T>(Freshness::WithinTtl).await?;
        Ok(Listing::new(list.items.clone(), list.is_complete))
    }

    async fn fetch<T: Listed>(&self, freshness: Freshness) -> Result<(Arc<List<T>>, bool), Error> {
        let mut attempts = Attempts::new(&self.caller, &self.slot)?;
        loop {
            let lease = attempts.lease().await?;
            if freshness == Freshness::WithinTtl {
                lease.follow_changes().await;
            }
            match lease.list(freshness, &attempts.pass).await {
                Ok(list) => return Ok(list),
                Err(fault) => attempts.repair(&lease, fault).await?,
            }
        }
    }

    /// The tool with this name. If the cached list lacks it, the server is asked once more.
    pub async fn tool(&self, name: &str) -> Result<Tool, Error> {
        self.find(name, key).await
    }

    /// The prompt with this name.
    pub async fn prompt(&self, name: &str) -> Result<Prompt, Error> {
        self.find(name, key).await
    }

    pub(crate) async fn find<T: Listed>(
        &self,
        name: &str,
        name_of: fn(&T) -> &String,
    ) -> Result<T, Error> {
        let mut freshness = Freshness::Any;
        loop {
            let (list, is_fresh) = self.fetch::<T>(freshness).await?;
            let by_key = list.get(name).filter(|item| name_of(item) == name);
            match by_key.or_else(|| list.items.iter().find(|item| name_of(item) == name)) {
                Some(item) => return Ok(item.clone()),
                None if is_fresh => {
                    let known = list.items.iter().map(|item| name_of(item).as_str());
                    let target = self.caller.target(&self.slot)?;
                    return Err(not_listed::<T>(&target, &self.caller, name, known));
                }
                None => freshness = Freshness::Now,
            }
        }
    }

    /// Calls a tool. `arguments` must serialise to an object, or to `null` for none. A
    /// [`RawValue`](serde_json::value::RawValue) is sent as written. Nothing happens until the request is awaited.
    ///
    /// A call that may have run is never sent again. A tool that reports a failure gives `Ok`,
    /// with [`is_error`](ToolResult::is_error) set.
    pub fn call(&self, tool: &str, arguments: impl Serialize) -> Request<ToolResult> {
        Request::call(self, tool, &arguments)
    }

    /// As [`call`](Self::call), with arguments that are made from the tool's definition, such as
    /// text to be typed by its schema. An `Err` becomes a usage error, and nothing is sent.
    pub fn call_with<A: Serialize, E: fmt::Display>(
        &self,
        tool: &str,
        arguments: impl FnOnce(&Tool) -> Result<A, E> + Send + 'static,
    ) -> Request<ToolResult> {
        Request::call(self, tool, &()).composed_by(arguments)
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Request<ResourceResult> {
        Request::read(self, uri)
    }

    /// Fills in a prompt. `arguments` must serialise to an object of strings, or to `null`.
    pub fn get_prompt(&self, prompt: &str, arguments: impl Serialize) -> Request<PromptResult> {
        Request::prompt(self, prompt, &arguments)
    }

    /// Asks for values that complete an argument. `params` are those of `completion/complete`:
    /// `ref`, `argument` and, if you like, `context`.
    pub fn complete(&self, params: impl Serialize) -> Request<Completion> {
        Request::complete(self, &params)
    }

    /// Subscribes to updates of a resource, in either era, until the subscription is dropped.
    pub async fn subscribe(&self, uri: &str) -> Result<Subscription, Error> {
        Subscription::open(self.clone(), uri.to_owned()).await
    }
}

pub(crate) fn not_listed<'a, T: Listed>(
    target: &Target,
    caller: &Caller,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> Error {
    let mut message = unknown_name(T::NOUN, name, known, &target.scrubber(caller.values()));
    if T::IS_TOOL && !target.server.allows_tool_name(name) {
        message.insert_str(0, "that name is filtered out by the server's entry, so there is ");
    }
    target.error(ErrorKind::NotFound, message)
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("id", &self.id()).field("caller", &self.caller).finish()
    }
}

fn key<T: Listed>(item: &T) -> &String {
    &item.entry().key
}
