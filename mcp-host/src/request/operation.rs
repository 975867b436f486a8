//! What is asked of a server, before it is routed.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{RawObject, RpcError};
use serde::Serialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use crate::model::json::{object, to_raw};
use crate::model::{Error, ErrorKind, ItemKind, Task, Tool};
use crate::upstream::{Freshness, Observer, Updates};

const CALL: &str = "tools/call";
const COMPLETE: &str = "completion/complete";

#[derive(Clone)]
pub(crate) struct Operation {
    /// `None` while `name` is a catalogue name, which tells the server.
    pub(super) server: Option<SmolStr>,
    pub(super) method: SmolStr,
    pub(super) action: Action,
    pub(super) kind: Option<ItemKind>,
    pub(super) name: Option<SmolStr>,
    pub(super) task_id: Option<Box<str>>,
    pub(super) arguments: Option<Box<RawValue>>,
    /// The other parameters, without `_meta`.
    pub(super) params: RawObject<'static>,
    pub(super) meta: RawObject<'static>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) capabilities: Option<Box<RawValue>>,
    pub(crate) observer: Observer,
    /// Whether `input_required` goes back to the caller rather than to the handlers.
    pub(crate) returns_input: bool,
    pub(crate) task_use: TaskUse,
    pub(crate) on_task: Option<TaskReport>,
    pub(crate) tool_check: Option<ToolCheck>,
    /// The first thing that was wrong while it was being put together.
    pub(super) mistake: Option<Error>,
}

type TaskReport = Arc<dyn Fn(&Task) + Send + Sync>;
type ToolCheck = Arc<dyn Fn(&Tool) -> Result<(), RpcError> + Send + Sync>;

/// When a tool call becomes a task. A modern server decides that itself, unless it is `Never`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TaskUse {
    Never,
    IfRequired,
    Preferred,
    /// Preferred, and the task goes back to the caller rather than being waited for.
    Returned,
}

#[derive(Clone)]
pub(crate) enum Action {
    /// Sends `method` with `params`. A raw request's result may be of any type.
    Send {
        is_raw: bool,
    },
    List(ItemKind),
    /// Finds one item in a list.
    Find {
        kind: ItemKind,
        freshness: Freshness,
        by_catalogue_name: bool,
    },
    Connect,
    Ping,
    Subscribe(Updates),
    /// Takes up a task that an earlier request made.
    Resume(Box<Task>),
}

impl Operation {
    pub(crate) fn new(server: Option<&str>, method: &str, action: Action) -> Self {
        let kind = match action {
            Action::List(kind) | Action::Find { kind, .. } => Some(kind),
            _ => kind_of(method),
        };
        Self {
            server: server.map(SmolStr::new),
            method: method.into(),
            action,
            kind,
            name: None,
            task_id: None,
            arguments: None,
            params: RawObject::default(),
            meta: RawObject::default(),
            timeout: None,
            capabilities: None,
            observer: Observer::default(),
            returns_input: false,
            task_use: TaskUse::IfRequired,
            on_task: None,
            tool_check: None,
            mistake: None,
        }
    }

    /// A call, read or prompt.
    pub(crate) fn named(server: Option<&str>, method: &'static str, name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::new(server, method, Action::Send { is_raw: false })
        }
    }

    pub(crate) fn find(server: Option<&str>, kind: ItemKind, name: &str) -> Self {
        let action = Action::Find { kind, freshness: Freshness::Any, by_catalogue_name: false };
        Self { name: Some(name.into()), ..Self::new(server, kind.terms().method, action) }
    }

    pub(crate) fn subscribe(server: &str, uri: &str, updates: Updates) -> Self {
        Self {
            name: Some(uri.into()),
            ..Self::new(Some(server), "resources/subscribe", Action::Subscribe(updates))
        }
    }

    pub(crate) fn about_task(server: &str, method: &'static str, id: &str) -> Self {
        let action = Action::Send { is_raw: true };
        Self { task_id: Some(id.into()), ..Self::new(Some(server), method, action) }
    }

    /// A request with the caller's own `params`. What it is about is read from them, so that it is
    /// filtered and judged like any other.
    pub(crate) fn with_params(
        server: &str,
        method: &str,
        params: &impl Serialize,
        is_raw: bool,
    ) -> Self {
        let mut operation = Self::new(Some(server), method, Action::Send { is_raw });
        let read =
            object(params, "the parameters").and_then(|params| operation.read_params(&params));
        operation.check(read);
        operation.task_use = TaskUse::Never;
        operation
    }

    fn read_params(&mut self, params: &RawValue) -> Result<(), Error> {
        let usage = |message: &str| Error::new(ErrorKind::Usage, message);
        if self.method.is_empty() || !self.method.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(usage("a method's name must be visible ASCII"));
        }
        if matches!(&*self.method, "initialize" | "subscriptions/listen")
            || self.method.starts_with("notifications/")
        {
            return Err(usage(
                "the host sends this method itself: connect, subscribe or watch instead",
            ));
        }
        let mut params = RawObject::parse(params).unwrap_or_default();
        if let Some(meta) = params.get("_meta")
            && matches!(self.action, Action::Send { is_raw: true })
        {
            self.add_meta(meta);
        }
        params.remove("_meta");
        let reference = params.get_as::<RawObject>("ref").filter(|_| self.method == COMPLETE);
        if let Some(reference) = &reference {
            self.kind = match reference.get_as::<String>("type").as_deref() {
                Some("ref/prompt") => Some(ItemKind::Prompt),
                Some("ref/resource") => Some(ItemKind::Resource),
                _ => None,
            };
        }
        if self.kind.is_none() && self.method == COMPLETE {
            return Err(usage("`ref` must name a prompt or a resource"));
        }
        if self.method == COMPLETE && has_ambiguous_context(&params) {
            return Err(usage(
                "`context` must be an object, with each key once and in its own case",
            ));
        }
        if let Some(kind) = self.kind.filter(|kind| self.method != kind.terms().method) {
            let (key, holder) = (kind.terms().key, reference.as_ref().unwrap_or(&params));
            if is_ambiguous(&params) || is_ambiguous(holder) {
                return Err(usage("the parameters repeat a key, or have one that is not ASCII"));
            }
            let name = holder
                .get_as::<String>(key)
                .ok_or_else(|| usage(&format!("`{key}` must be a string")))?;
            if let Some(arguments) = params.get("arguments") {
                object(&arguments, "the arguments")?;
            }
            self.name = Some(name.into());
        }
        self.task_id = self.method.strip_prefix("tasks/").and_then(|_| params.get_as("taskId"));
        if let Some((key, _)) = self.subject() {
            params.remove(key);
        }
        self.arguments = params.get("arguments").map(RawValue::to_owned);
        params.remove("arguments");
        self.params = params.into_owned();
        Ok(())
    }

    /// Keeps the first mistake, for the request to fail with when it is awaited.
    pub(crate) fn check<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        outcome.map_err(|mistake| self.mistake.get_or_insert(mistake)).ok()
    }

    pub(crate) fn set_arguments(&mut self, arguments: &impl Serialize) {
        self.arguments = self.check(object(arguments, "the arguments"));
    }

    pub(super) fn set_name(&mut self, name: &str) {
        self.name = Some(name.into());
        if let Some(kind) = self.kind.filter(|_| self.method == COMPLETE) {
            let mut reference = self.params.get_as::<RawObject>("ref").unwrap_or_default();
            reference.set(kind.terms().key, to_raw(name));
            self.params.set("ref", reference.to_raw());
        }
    }

    /// The parameter that says what it is about, with its value. A completion has that within `ref`.
    pub(super) fn subject(&self) -> Option<(&'static str, &str)> {
        let key = self.kind.filter(|_| self.method != COMPLETE).map(|kind| kind.terms().key);
        key.zip(self.name.as_deref()).or_else(|| Some(("taskId", self.task_id.as_deref()?)))
    }

    pub(crate) fn add_meta(&mut self, meta: &RawValue) {
        add_meta(&mut self.meta, meta);
    }

    /// Sets what a later round adds to the parameters.
    pub(crate) fn resume(&mut self, request_state: Option<&str>, responses: Option<Box<RawValue>>) {
        self.params.retain(|key, _| !matches!(key, "inputResponses" | "requestState"));
        if let Some(responses) = responses.filter(|responses| responses.get() != "{}") {
            self.params.set("inputResponses", responses);
        }
        if let Some(state) = request_state {
            self.params.set("requestState", to_raw(state));
        }
    }

    pub(crate) fn method(&self) -> &str {
        &self.method
    }

    pub(super) fn called_tool(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| self.method == CALL)
    }
}

/// Adds members to a `_meta`, less the host's own.
pub(super) fn add_meta(to: &mut RawObject<'static>, members: &RawValue) {
    let mut added = RawObject::parse(members).unwrap_or_default();
    added.retain(|key, _| key != "progressToken" && !key.starts_with("io.modelcontextprotocol/"));
    to.merge(added.into_owned());
}

fn kind_of(method: &str) -> Option<ItemKind> {
    match method {
        CALL => Some(ItemKind::Tool),
        "prompts/get" => Some(ItemKind::Prompt),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
            Some(ItemKind::Resource)
        }
        _ => ItemKind::ALL.into_iter().find(|kind| kind.terms().method == method),
    }
}

/// Servers disagree on which of two keys counts, and some match keys after case folding.
fn is_ambiguous(object: &RawObject<'_>) -> bool {
    let mut seen = std::collections::HashSet::new();
    let is_odd = |key: &str| key != "arguments" && key.eq_ignore_ascii_case("arguments");
    object
        .iter()
        .any(|(key, _)| !key.is_ascii() || is_odd(key) || !seen.insert(key.to_ascii_lowercase()))
}

/// Whether a server might find other arguments in a completion's `context` than an interceptor does.
fn has_ambiguous_context(params: &RawObject<'_>) -> bool {
    params.iter().any(|(key, value)| match key {
        "context" if value.get() == "null" => false,
        "context" => RawObject::parse(value).is_none_or(|context| is_ambiguous(&context)),
        _ => key.eq_ignore_ascii_case("context"),
    })
}

/// An operation that is copied if it is changed, so that a restart begins with what the caller asked.
/// A `Cow` would keep room for that copy in the future of every request.
pub(super) struct Edited<'a> {
    asked: &'a Operation,
    copy: Option<Box<Operation>>,
}

impl<'a> Edited<'a> {
    pub(super) fn new(asked: &'a Operation) -> Self {
        Self { asked, copy: None }
    }

    pub(super) fn to_mut(&mut self) -> &mut Operation {
        self.copy.get_or_insert_with(|| Box::new(self.asked.clone()))
    }
}

impl Deref for Edited<'_> {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        self.copy.as_deref().unwrap_or(self.asked)
    }
}
