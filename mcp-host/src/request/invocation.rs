//! A request, as an interceptor sees it.

use std::fmt;
use std::sync::Arc;

use mcp_host_core::{BoxFuture, RpcError};
use serde::Serialize;
use serde_json::value::RawValue;

use super::operation::add_meta;
use super::route::Routed;
use super::{Action, Interceptor, Interceptors, Outcome, Response, intercept, permit};
use crate::identity::{Identity, Question, TraceContext};
use crate::limiter::Permit;
use crate::model::json::{member, object};
use crate::model::{Error, ErrorKind, ItemKind, Tool};
use crate::upstream::Freshness;

/// A request that has been routed to its server, and not yet sent.
pub struct Invocation<'a> {
    /// Boxed, since each interceptor's future holds it.
    routed: Box<Routed<'a>>,
    /// The interceptors that have not seen it yet.
    rest: &'a [Arc<dyn Interceptor>],
    in_force: &'a Interceptors,
    waiting: Permit,
}

impl<'a> Invocation<'a> {
    pub(super) fn new(
        routed: Routed<'a>,
        chain: &'a [Arc<dyn Interceptor>],
        in_force: &'a Interceptors,
    ) -> Result<Self, Error> {
        let waiting = permit::intercepted(&routed)?;
        Ok(Self { routed: Box::new(routed), rest: chain, in_force, waiting })
    }

    /// Hands the request to the next interceptor, or after the last to the server.
    pub fn proceed(self) -> BoxFuture<'a, Result<Outcome, Error>> {
        match self.rest.split_first() {
            Some((next, rest)) => next.intercept(Self { rest, ..self }),
            // It may have waited for minutes, and the new ones may refuse it.
            None if !self.in_force.are(&self.routed.interceptors) => {
                Box::pin(std::future::ready(Err(Error::replaced())))
            }
            None => {
                drop(self.waiting);
                let mut routed = self.routed;
                Box::pin(async move { intercept::finish(&mut routed).await.map(Outcome) })
            }
        }
    }

    /// If it asks for a whole list, an outcome with no items, for which no server is started.
    pub fn empty_list(&self) -> Option<Outcome> {
        let Action::List(_) = self.routed.operation.action else { return None };
        let list = self.routed.upstream.host().lists.list(Vec::new(), true, Vec::new());
        Some(Outcome(Response::List(list)))
    }

    /// The agent and the user.
    pub fn identity(&self) -> &Identity {
        self.routed.caller
    }

    /// The server that it goes to.
    pub fn server_id(&self) -> &str {
        self.routed.upstream.id()
    }

    /// Such as `tools/call`. In either era, connecting is `server/discover`, a ping is `ping` and a
    /// subscription is `resources/subscribe`. A list may be served from the cache.
    pub fn method(&self) -> &str {
        self.routed.operation.method()
    }

    /// What it is about, or lists. A completion is about its prompt or resource.
    pub fn kind(&self) -> Option<ItemKind> {
        self.routed.operation.kind
    }

    /// The name or URI that the server knows that by. A list has one if it is read only to find
    /// that item, as by [`Server::tool`](crate::Server::tool).
    pub fn name(&self) -> Option<&str> {
        self.routed.operation.name.as_deref()
    }

    /// Replaces the name or URI, if the request has one.
    pub fn set_name(&mut self, name: &str) {
        if self.name().is_some_and(|own| own != name) {
            self.routed.operation.to_mut().set_name(name);
            self.routed.judged_tool = None;
        }
    }

    /// The arguments of a call or a prompt, as they will be sent.
    pub fn arguments(&self) -> Option<&RawValue> {
        self.routed.operation.arguments.as_deref()
    }

    /// A completion's `context.arguments`: those that have been chosen already.
    pub fn context_arguments(&self) -> Option<&RawValue> {
        member(self.routed.operation.params.get("context")?, "arguments")
    }

    /// Replaces the arguments, with an object.
    pub fn set_arguments(&mut self, arguments: impl Serialize) -> Result<(), Error> {
        self.routed.operation.to_mut().arguments = Some(object(&arguments, "the arguments")?);
        Ok(())
    }

    /// One member of the request's `_meta`, such as `traceparent`.
    pub fn meta(&self, key: &str) -> Option<&RawValue> {
        self.routed.meta.get(key)
    }

    /// Adds members to `_meta`, as [`Request::meta`](crate::Request::meta) does.
    pub fn add_meta(&mut self, meta: impl Serialize) -> Result<(), Error> {
        add_meta(self.routed.meta.to_mut(), &object(&meta, "`_meta`")?);
        Ok(())
    }

    /// The trace that it is a part of: by its `_meta`, or else by the headers that
    /// [`caller_from_headers`](crate::AgentHandle::caller_from_headers) was given.
    pub fn trace_context(&self) -> Option<TraceContext> {
        self.routed.trace_context()
    }

    /// Whether what it names is in a list that the server has already given. This does no I/O.
    pub fn is_listed(&self) -> bool {
        let Routed { upstream, caller, .. } = &*self.routed;
        self.kind().is_some_and(|kind| upstream.has_listed(caller, kind, self.routed.name()))
    }

    /// The definition of the tool, from a list that is fresh. This may connect. If the definition
    /// then changes before the call is sent, the call fails.
    pub async fn tool(&mut self) -> Result<Tool, Error> {
        if let Some(tool) = &self.routed.judged_tool {
            return Ok(tool.clone());
        }
        if self.kind() != Some(ItemKind::Tool) || self.name().is_none() {
            return Err(Error::new(ErrorKind::Usage, "the request names no tool"));
        }
        let item = Box::pin(self.routed.look_up(Freshness::WithinTtl, false)).await?;
        Ok(self.routed.judged_tool.insert(Tool(item)).clone())
    }

    /// Whether the caller takes `input_required` back, and resumes with a new request. Otherwise
    /// all rounds are a part of this one.
    pub fn returns_input(&self) -> bool {
        self.routed.operation.returns_input
    }

    /// The state that a resumed request carries.
    pub fn request_state(&self) -> Option<String> {
        self.routed.operation.params.get_as("requestState")
    }

    /// Replaces that state, such as one that this interceptor had wrapped.
    pub fn set_request_state(&mut self, state: Option<&str>) {
        let operation = self.routed.operation.to_mut();
        operation.resume(state, operation.params.get("inputResponses").map(RawValue::to_owned));
    }

    /// The answers that a resumed request carries.
    pub fn input_responses(&self) -> Option<&RawValue> {
        self.routed.operation.params.get("inputResponses")
    }

    /// Replaces those answers, such as the ones to this interceptor's own questions.
    pub fn set_input_responses(&mut self, responses: Option<Box<RawValue>>) {
        let state = self.request_state();
        self.routed.operation.to_mut().resume(state.as_deref(), responses);
    }

    /// The client capabilities that were [given](crate::Request::capabilities) for this request.
    pub fn capabilities(&self) -> Option<&RawValue> {
        self.routed.operation.capabilities.as_deref()
    }

    /// Puts a form to whoever answers this request's questions, with the `params` of
    /// `elicitation/create`. It gives `None` if they have no form handler, and has no deadline.
    pub fn ask_form(
        &self,
        params: Box<RawValue>,
    ) -> Option<BoxFuture<'static, Result<Box<RawValue>, RpcError>>> {
        let Routed { caller, upstream, operation, .. } = &*self.routed;
        let handlers = operation.observer.handlers.as_deref().unwrap_or(upstream.handlers(caller));
        let method = "elicitation/create".to_owned();
        let question = Question::new((*caller).clone(), upstream.id(), method, Some(params));
        handlers.has_form().then(|| handlers.answer(question))
    }

    /// `text` with the secrets of this server and this caller replaced.
    pub fn scrub(&self, text: &str) -> String {
        self.routed.upstream.scrubber(self.routed.caller).scrub(text).into_owned()
    }
}

impl fmt::Debug for Invocation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation")
            .field("identity", self.identity())
            .field("server_id", &self.server_id())
            .field("method", &self.method())
            .finish_non_exhaustive()
    }
}
