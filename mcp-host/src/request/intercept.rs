//! Interceptors: the application's say in every request, and in what lists show.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mcp_host_core::{BoxFuture, RawObject};
use parking_lot::RwLock;
use serde::Serialize;
use serde_json::value::RawValue;

use super::route::Routed;
use super::{Action, Invocation, Response, dispatch};
use crate::identity::Identity;
use crate::model::json::{member, object, to_raw};
use crate::model::{Error, Item, ItemKind, Step, Tool, classify, reports_error};
use crate::trace::request_failed;
use crate::upstream::Upstream;

/// Sees every request, and may refuse it, answer it, change it, or go on and see the outcome.
///
/// It runs once for a request, outside retries and time-outs, and holds no connection meanwhile. If
/// the server's entry is replaced before the request is sent, or the interceptors are while it waits
/// in one, [`proceed`](Invocation::proceed) gives an error and the request starts again.
pub trait Interceptor: Send + Sync + 'static {
    /// Handles one request. To let it go on, return what [`Invocation::proceed`] gives.
    fn intercept<'a>(&'a self, invocation: Invocation<'a>)
    -> BoxFuture<'a, Result<Outcome, Error>>;

    /// Whether a list shows this entry. Hiding a tool does not stop a call to it.
    fn shows(&self, entry: &ListEntry<'_>) -> bool {
        let _ = entry;
        true
    }

    /// Whether the caller is given a server's `instructions`.
    fn shows_instructions(&self, identity: &Identity, server_id: &str, instructions: &str) -> bool {
        let _ = (identity, server_id, instructions);
        true
    }
}

/// `None` if there are none, so that a host without them pays nothing.
pub(super) type Chain = Option<Arc<[Arc<dyn Interceptor>]>>;

/// A host's interceptors. A reload swaps its tables under their lock, so that a request never has
/// the servers of one reload and the interceptors of another.
pub(crate) struct Interceptors {
    /// The builder's, which come first and stay.
    fixed: Vec<Arc<dyn Interceptor>>,
    current: RwLock<Chain>,
    /// It changes only under the lock of `current`.
    version: AtomicU64,
}

impl Interceptors {
    pub(crate) fn new(fixed: Vec<Arc<dyn Interceptor>>) -> Self {
        Self { current: RwLock::new(chain(fixed.clone())), fixed, version: AtomicU64::new(0) }
    }

    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    pub(super) fn are(&self, snapshot: &Chain) -> bool {
        match (&*self.current.read(), snapshot) {
            (Some(current), Some(snapshot)) => Arc::ptr_eq(current, snapshot),
            (current, snapshot) => current.is_none() && snapshot.is_none(),
        }
    }

    pub(super) fn snapshot<T>(&self, table: impl FnOnce() -> T) -> (T, Chain) {
        let current = self.current.read();
        (table(), current.clone())
    }

    /// Replaces those that a reload can, if it brings any, in one step with `swap_tables`.
    pub(crate) fn swap(
        &self,
        reloaded: Option<Vec<Arc<dyn Interceptor>>>,
        swap_tables: impl FnOnce(),
    ) {
        let mut current = self.current.write();
        swap_tables();
        if let Some(reloaded) = reloaded {
            *current = chain([self.fixed.clone(), reloaded].concat());
            self.version.fetch_add(1, Ordering::SeqCst);
        }
    }
}

fn chain(all: Vec<Arc<dyn Interceptor>>) -> Chain {
    (!all.is_empty()).then(|| all.into())
}

pub(super) async fn intercept(
    routed: Routed<'_>,
    in_force: &Interceptors,
) -> Result<Response, Error> {
    let (upstream, chain) = (Arc::clone(&routed.upstream), routed.interceptors.clone());
    let outcome = match Invocation::new(routed, chain.as_deref().unwrap_or_default(), in_force) {
        Ok(invocation) => invocation.proceed().await,
        Err(error) => Err(error),
    };
    outcome.map(|outcome| outcome.0).map_err(|error| with_server(error, &upstream))
}

fn with_server(error: Error, upstream: &Upstream) -> Error {
    match error.server_id() {
        Some(_) => error,
        None => error.with(|it| it.server = Some(upstream.id().to_owned())),
    }
}

/// What follows the last interceptor: the rest of the path, and then the filter on lists.
pub(super) async fn finish(routed: &mut Routed<'_>) -> Result<Response, Error> {
    let response = dispatch(routed).await.map_err(|error| {
        routed.log_failure(&error);
        with_server(error, &routed.upstream)
    })?;
    let (Some(kind), action) = (routed.operation.kind, &routed.operation.action) else {
        return Ok(routed.filter_info(response));
    };
    Ok(match (response, action) {
        (Response::List(list), _) if routed.interceptors.is_some() => {
            let shown: Vec<_> = list.items.iter().filter(|item| routed.shows(kind, item)).collect();
            if shown.len() == list.items.len() {
                return Ok(Response::List(list));
            }
            let shown = shown.into_iter().cloned().collect();
            Response::List(routed.upstream.host().lists.list(shown, list.is_complete, Vec::new()))
        }
        (Response::Item(item), _) if !routed.shows(kind, &item) => {
            return Err(routed.not_listed(kind, None, false));
        }
        (Response::Result(Step::Complete(page)), Action::Send { .. })
            if routed.operation.name.is_none() =>
        {
            Response::Result(Step::Complete(routed.filter_page(kind, &page)))
        }
        (response, _) => response,
    })
}

impl Routed<'_> {
    /// A list that fails is for its caller to report, which may go on without it.
    fn log_failure(&self, error: &Error) {
        if let Some(name) = &self.operation.name {
            let name = self.upstream.scrubber(self.caller).excerpt(name);
            request_failed(self.caller, self.operation.kind, &name, self.trace_context(), error);
        }
    }

    fn all(&self, allows: impl Fn(&dyn Interceptor) -> bool) -> bool {
        self.interceptors.iter().flat_map(|chain| chain.iter()).all(|it| allows(&**it))
    }

    pub(super) fn shows(&self, kind: ItemKind, item: &Arc<Item>) -> bool {
        let entry = ListEntry { identity: self.caller, server_id: self.upstream.id(), kind, item };
        self.all(|interceptor| interceptor.shows(&entry))
    }

    fn filter_info(&self, response: Response) -> Response {
        let shows = |text: &str| {
            self.all(|it| it.shows_instructions(self.caller, self.upstream.id(), text))
        };
        match response {
            Response::Connected(info) if !info.instructions().is_none_or(shows) => {
                Response::Connected(info.without_instructions())
            }
            Response::Result(Step::Complete(raw))
                if self.operation.method() == "server/discover" =>
            {
                let mut result = RawObject::parse(&raw).unwrap_or_default();
                if !result.get_as::<String>("instructions").is_none_or(|text| shows(&text)) {
                    result.remove("instructions");
                }
                Response::Result(Step::Complete(result.to_raw()))
            }
            other => other,
        }
    }

    /// A page of a list that was asked for raw shows no more than the list does.
    fn filter_page(&self, kind: ItemKind, page: &RawValue) -> Box<RawValue> {
        let (mut page, key) = (RawObject::parse(page).unwrap_or_default(), kind.terms().member);
        let server_id = self.upstream.id().into();
        let is_shown =
            |definition: &&RawValue| match Item::parse(kind, &server_id, definition, false) {
                Ok(item)
                    if kind == ItemKind::Tool
                        && !self.server.allows_tool(&item.key, definition.get()) =>
                {
                    false
                }
                Ok(item) => self.shows(kind, &Arc::new(item)),
                // Whoever asks raw is debugging and wants to see it, unless it might have been hidden.
                Err(_) => {
                    let name = member::<String>(definition, "name").unwrap_or_default();
                    self.interceptors.is_none()
                        && (kind != ItemKind::Tool || self.server.allows_tool_name(&name))
                }
            };
        if let Some(items) = page.get_as::<Vec<&RawValue>>(key) {
            let shown = to_raw(&items.into_iter().filter(is_shown).collect::<Vec<_>>());
            page.set(key, shown);
        }
        page.to_raw()
    }
}

/// One item of a server's list, on its way to a caller.
pub struct ListEntry<'a> {
    identity: &'a Identity,
    server_id: &'a str,
    kind: ItemKind,
    item: &'a Arc<Item>,
}

impl ListEntry<'_> {
    /// Who is listing.
    pub fn identity(&self) -> &Identity {
        self.identity
    }

    /// The server that offers it.
    pub fn server_id(&self) -> &str {
        self.server_id
    }

    /// What it is.
    pub fn kind(&self) -> ItemKind {
        self.kind
    }

    /// The name or URI that its server knows it by.
    pub fn name(&self) -> &str {
        &self.item.key
    }

    /// The tool, if it is one.
    pub fn tool(&self) -> Option<Tool> {
        (self.kind == ItemKind::Tool).then(|| Tool(Arc::clone(self.item)))
    }
}

impl fmt::Debug for ListEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListEntry")
            .field("server_id", &self.server_id)
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

/// What came of a request, as an [`Interceptor`] sees it.
pub struct Outcome(pub(super) Response);

impl Outcome {
    /// The [`name`](Self::name) for a request that was dropped before it ended.
    pub const CANCELLED: &'static str = "cancelled";

    /// How a request ended, as the audit log, metrics and spans say it: `ok`, `tool_error` or the
    /// error's kind.
    pub fn name(ended: &Result<Self, Error>) -> &'static str {
        match ended {
            Ok(outcome) if outcome.is_error() => "tool_error",
            Ok(_) => "ok",
            Err(error) => error.kind().as_str(),
        }
    }

    /// An interceptor's own result, in place of the server's. It must be an object. A list, a
    /// subscription or a connection can be refused, but not answered.
    pub fn new(result: impl Serialize) -> Result<Self, Error> {
        classify(object(&result, "a result")?).map(|step| Self(Response::Result(step)))
    }

    /// The result as the server sent it. A list, a subscription and a connection have none.
    pub fn result(&self) -> Option<&RawValue> {
        match &self.0 {
            Response::Result(Step::Complete(result)) => Some(result),
            Response::Result(Step::InputRequired(input)) => Some(input.raw()),
            _ => None,
        }
    }

    /// Whether a tool reports that it failed.
    pub fn is_error(&self) -> bool {
        self.result().is_some_and(reports_error)
    }

    /// Whether the result is `input_required`, which only a caller that
    /// [takes questions back](Invocation::returns_input) is given.
    pub fn needs_input(&self) -> bool {
        matches!(self.0, Response::Result(Step::InputRequired(_)))
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").finish_non_exhaustive()
    }
}
