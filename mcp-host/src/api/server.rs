use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcp_config::{Resolution, ServerSpec, State};
use serde::Serialize;

use super::{Caller, Notifications, Request, Subscription};
use crate::agent::Slot;
use crate::model::{
    Completion, Error, Listed, Listing, Prompt, PromptResult, RawResult, Resource, ResourceResult,
    ResourceTemplate, ServerInfo, ServerState, Tool, ToolResult, names,
};
use crate::request::{Action, Operation, Response};
use crate::upstream::Upstream;

/// One server, as one caller uses it. It is connected on first use, and again if it dies.
/// Operations follow its entry through reloads. Clones are cheap.
#[derive(Clone)]
pub struct Server {
    pub(super) caller: Caller,
    slot: Arc<Slot>,
}

impl Server {
    pub(super) fn new(caller: &Caller, slot: &Arc<Slot>) -> Self {
        Self { caller: caller.clone(), slot: Arc::clone(slot) }
    }

    /// Its name in the config.
    pub fn id(&self) -> &str {
        self.slot.id()
    }

    /// The catalogue name that its tool or prompt `name` has, or would have.
    pub fn catalogue_name(&self, name: &str) -> String {
        names::write(self.id(), name)
    }

    /// Its entry, as it was when this handle was made.
    pub fn spec(&self) -> &ServerSpec {
        self.slot.spec()
    }

    /// What that entry resolved to for this agent.
    pub fn resolution(&self) -> &Resolution {
        &self.slot.resolution
    }

    /// How long a request may take by that entry, with the host's override applied.
    pub fn timeout(&self) -> Duration {
        self.caller.host().0.context.settings.timeout.unwrap_or(self.spec().timeout())
    }

    /// Where it stands now. This does no I/O.
    pub fn state(&self) -> ServerState {
        let Ok(slot) = self.current() else { return ServerState::Removed };
        match (slot.ready(), slot.resolution.state()) {
            (Ok((upstream, _)), _) => upstream.state(self.caller.identity()),
            (_, State::Disabled) => ServerState::Disabled,
            (Err(error), State::Invalid) => ServerState::Invalid(error),
            (Err(error), _) => ServerState::Skipped(error),
        }
    }

    /// Its entry as it is now, which after a reload is not the one that this holds.
    fn current(&self) -> Result<Arc<Slot>, Error> {
        self.caller.state().open_table()?.require(self.id()).cloned()
    }

    pub(super) fn upstream(&self) -> Result<Arc<Upstream>, Error> {
        Ok(Arc::clone(self.current()?.ready()?.0))
    }

    async fn run(&self, method: &'static str, action: Action) -> Result<Response, Error> {
        self.caller.run(&mut Operation::new(Some(self.id()), method, action)).await
    }

    /// Connects now rather than on first use. If the future is dropped, connecting goes on.
    pub async fn connect(&self) -> Result<ServerInfo, Error> {
        match self.run("server/discover", Action::Connect).await? {
            Response::Connected(info) => Ok(info),
            _ => Err(Error::wrongly_answered()),
        }
    }

    /// Checks that the server still answers.
    pub async fn ping(&self) -> Result<(), Error> {
        self.run("ping", Action::Ping).await.map(drop)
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

    pub(super) async fn list<T: Listed>(&self) -> Result<Listing<T>, Error> {
        match self.run(T::KIND.terms().method, Action::List(T::KIND)).await? {
            Response::List(list) => Ok(Listing::new(list)),
            _ => Err(Error::wrongly_answered()),
        }
    }

    /// The tool with this name. If the cached list lacks it, the server is asked once more.
    pub async fn tool(&self, name: &str) -> Result<Tool, Error> {
        self.caller.find(Some(self.id()), name).await
    }

    /// The prompt with this name.
    pub async fn prompt(&self, name: &str) -> Result<Prompt, Error> {
        self.caller.find(Some(self.id()), name).await
    }

    /// Calls a tool. `arguments` must serialise to an object, or to `null` for none. A
    /// [`RawValue`](serde_json::value::RawValue) is sent as written. Nothing happens until the request is awaited.
    ///
    /// A call that may have run is never sent again. A tool that reports a failure gives `Ok`,
    /// with [`is_error`](ToolResult::is_error) set.
    pub fn call(&self, tool: &str, arguments: impl Serialize) -> Request<ToolResult> {
        let operation = Operation::named(Some(self.id()), "tools/call", tool);
        Request::new(&self.caller, operation, ToolResult::from_raw).with_arguments(&arguments)
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Request<ResourceResult> {
        let operation = Operation::named(Some(self.id()), "resources/read", uri);
        Request::new(&self.caller, operation, ResourceResult::from_raw)
    }

    /// Fills in a prompt. `arguments` must serialise to an object of strings, or to `null`.
    pub fn get_prompt(&self, prompt: &str, arguments: impl Serialize) -> Request<PromptResult> {
        let operation = Operation::named(Some(self.id()), "prompts/get", prompt);
        Request::new(&self.caller, operation, PromptResult::from_raw).with_arguments(&arguments)
    }

    /// Asks for values that complete an argument. `params` are those of `completion/complete`:
    /// `ref`, `argument` and, if you like, `context`.
    pub fn complete(&self, params: impl Serialize) -> Request<Completion> {
        let operation = Operation::with_params(self.id(), "completion/complete", &params, false);
        Request::new(&self.caller, operation, Completion::from_raw)
    }

    /// Subscribes to updates of a resource, in either era, until the subscription is dropped.
    pub async fn subscribe(&self, uri: &str) -> Result<Subscription, Error> {
        Subscription::open(self.clone(), uri.to_owned()).await
    }

    /// Sends any request, with `params` that serialise to an object or to `null`. A call, read, prompt
    /// or list that is sent this way is filtered and intercepted like any other.
    pub fn request(&self, method: &str, params: impl Serialize) -> Request<RawResult> {
        Request::new(
            &self.caller,
            Operation::with_params(self.id(), method, &params, true),
            RawResult::from_raw,
        )
    }

    /// Every notification on this caller's connection, once that is open. It is for debugging: on a
    /// child, it shows what the server says to all who share that. Where those are several agents,
    /// it shows only changes of lists.
    pub fn notifications(&self) -> Notifications {
        Notifications::new(&self.caller, self.id())
    }

    /// `text` with the secrets of this server and this caller replaced, for a result that leaves
    /// your process. Errors have had that done.
    pub fn scrub(&self, text: &str) -> String {
        let upstreams = self.slot.upstream.clone().into_iter().chain(self.upstream().ok());
        upstreams.fold(text.to_owned(), |text, it| {
            it.scrubber(self.caller.identity()).scrub(&text).into_owned()
        })
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("id", &self.id()).field("caller", &self.caller).finish()
    }
}
