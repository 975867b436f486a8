//! A legacy server asks in the middle of a call, but a modern client can only be asked between
//! two requests. So the call waits here, under a ticket that the client gets as `requestState`.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_host::{Caller, InputRequired, Question, RawObject};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::caller_key::CallerKey;
use super::limits::Limits;
use super::questions::Answer;
use super::upstream_call::UpstreamCall;
use crate::protocol::{Failure, Method, Request, results, wire};

const OURS: &str = "mcp-host.";
const PARKED: &str = "mcp-host.parked.";
/// Goes before a server's state that looks like one of ours, as another gateway's does.
const RELAYED: &str = "mcp-host.relayed.";
const QUESTION_KEY: &str = "question";

/// A `requestState` that a client has sent back.
pub(crate) enum RequestState<'a> {
    Parked(&'a str),
    Upstream(&'a str),
}

impl<'a> RequestState<'a> {
    pub(crate) fn read(state: &'a str) -> Self {
        match state.strip_prefix(PARKED) {
            Some(ticket) => Self::Parked(ticket),
            None => Self::Upstream(state.strip_prefix(RELAYED).unwrap_or(state)),
        }
    }

    /// A modern server's interim result, for a modern client. Nothing has to be kept.
    pub(crate) fn relay(input: &InputRequired) -> String {
        let mut result = RawObject::parse(input.raw()).unwrap_or_default();
        if let Some(state) = input.request_state().filter(|state| state.starts_with(OURS)) {
            wire::set(&mut result, "requestState", &format!("{RELAYED}{state}"));
        }
        wire::text(&result)
    }
}

#[derive(Default)]
pub(crate) struct Parking(Arc<Mutex<HashMap<String, Parked>>>);

struct Parked {
    call: UpstreamCall,
    answerer: oneshot::Sender<Answer>,
    /// The `input_required` result that asks the question.
    result: String,
    /// Only this caller can resume it, with this method and tool.
    request: (CallerKey, Method, String),
    _expiry: AbortOnDropHandle<()>,
}

pub(crate) enum Resumed {
    Answered(UpstreamCall),
    AskAgain(String),
}

impl Parking {
    /// Keeps the call, and returns the result that asks the client.
    pub(crate) fn park(
        &self,
        call: UpstreamCall,
        (question, answerer): (&Question, oneshot::Sender<Answer>),
        request: &Request,
        caller: &Caller,
        limits: &Limits,
    ) -> Result<String, Failure> {
        let ticket = wire::random_id();
        let request = (CallerKey::of(caller), request.method, request.subject()?.to_owned());
        let questions = [(QUESTION_KEY.into(), question.method(), question.params())];
        let result = results::input_required(&format!("{PARKED}{ticket}"), questions);
        let mut calls = self.0.lock();
        if calls.len() >= limits.parked_calls {
            return Err(Failure::at_limit("parked_calls", limits.parked_calls).after_start());
        }
        let (all, expired, wait) = (Arc::downgrade(&self.0), ticket.clone(), limits.answer_timeout);
        let _expiry = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            let _cancelled = all.upgrade().and_then(|all| all.lock().remove(&expired));
        }));
        calls.insert(ticket, Parked { call, answerer, result: result.clone(), request, _expiry });
        Ok(result)
    }

    pub(crate) fn resume(
        &self,
        ticket: &str,
        request: &Request,
        caller: &Caller,
    ) -> Result<Resumed, Failure> {
        let unknown = || {
            Failure::invalid_params("`requestState` has expired, or was not given for this request")
        };
        let responses = request.input_responses.as_deref().and_then(RawObject::parse);
        let answer = responses.and_then(|all| all.get_as::<Box<RawValue>>(QUESTION_KEY));
        let request = (CallerKey::of(caller), request.method, request.subject()?.to_owned());
        let mut calls = self.0.lock();
        let parked = calls.get(ticket).filter(|it| it.request == request).ok_or_else(unknown)?;
        let Some(answer) = answer.filter(|answer| answer.get().starts_with('{')) else {
            return Ok(Resumed::AskAgain(parked.result.clone()));
        };
        let Parked { call, answerer, .. } = calls.remove(ticket).ok_or_else(unknown)?;
        let _ = answerer.send(Ok(answer));
        Ok(Resumed::Answered(call))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().len()
    }
}
