//! A legacy server asks in the middle of a call, but a modern client can only be asked between
//! two requests. So the call waits here, under a ticket that the client gets as `requestState`.

use std::collections::HashMap;
use std::sync::Arc;

use mcp_host::{Caller, InputRequired, Question, RawObject};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::task::AbortHandle;

use super::relay::{Answerer, Flight};
use super::{CallerKey, Dispatcher, Failure, Method, Request, wire};

const OURS: &str = "mcp-host.";
const PARKED: &str = "mcp-host.parked.";
/// Goes before a server's state that looks like one of ours, as another gateway's does.
const RELAYED: &str = "mcp-host.relayed.";
const QUESTION_KEY: &str = "question";

/// A `requestState` that a client has sent back.
pub(super) enum State<'a> {
    Parked(&'a str),
    Upstream(&'a str),
}

impl<'a> State<'a> {
    pub(super) fn read(state: &'a str) -> Self {
        let upstream = || Self::Upstream(state.strip_prefix(RELAYED).unwrap_or(state));
        state.strip_prefix(PARKED).map_or_else(upstream, Self::Parked)
    }
}

/// A modern server's interim result, for a modern client. Nothing has to be kept.
pub(super) fn relayed(input: &InputRequired) -> String {
    let mut result = RawObject::parse(input.raw()).unwrap_or_default();
    if let Some(state) = input.request_state().filter(|state| state.starts_with(OURS)) {
        let _ = result.insert("requestState", &format!("{RELAYED}{state}"));
    }
    wire::text(&result)
}

#[derive(Default)]
pub(crate) struct Parking(Mutex<HashMap<String, Parked>>);

struct Parked {
    flight: Flight,
    answerer: Answerer,
    /// The `input_required` result that asks the question.
    result: String,
    owner: Owner,
    expiry: AbortHandle,
}

#[derive(PartialEq)]
struct Owner(CallerKey, Method, String);

impl Owner {
    fn of(request: &Request, caller: &Caller) -> Result<Self, Failure> {
        Ok(Self(CallerKey::of(caller), request.method, request.subject()?.to_owned()))
    }
}

pub(super) enum Resumed {
    Answered(Flight),
    AskAgain(String),
}

impl Dispatcher {
    /// Keeps the call, and returns the result that asks the client.
    pub(super) fn park(
        self: &Arc<Self>,
        flight: Flight,
        question: &Question,
        answerer: Answerer,
        request: &Request,
        caller: &Caller,
    ) -> Result<String, Failure> {
        let (ticket, owner) = (wire::unguessable()?, Owner::of(request, caller)?);
        let result = input_required(&ticket, question);
        let (mut calls, limit) = (self.parking.0.lock(), self.limits.parked_calls);
        if calls.len() >= limit {
            return Err(Failure::at_limit("parked_calls", limit).after_start());
        }
        let (dispatcher, expired, wait) =
            (Arc::downgrade(self), ticket.clone(), self.limits.answer_timeout);
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            let _cancelled = dispatcher.upgrade().and_then(|d| d.parking.0.lock().remove(&expired));
        });
        let expiry = expiry.abort_handle();
        calls.insert(ticket, Parked { flight, answerer, result: result.clone(), owner, expiry });
        Ok(result)
    }
}

fn input_required(ticket: &str, question: &Question) -> String {
    let (method, params) = (wire::raw(question.method()), question.params());
    let requests = format!(r#"{{"{QUESTION_KEY}":{{"method":{method},"params":{params}}}}}"#);
    let state = format!(r#""requestState":"{PARKED}{ticket}""#);
    format!(r#"{{"resultType":"input_required",{state},"inputRequests":{requests}}}"#)
}

impl Parking {
    pub(super) fn resume(
        &self,
        ticket: &str,
        request: &Request,
        caller: &Caller,
    ) -> Result<Resumed, Failure> {
        let owner = Owner::of(request, caller)?;
        let unknown = || {
            Failure::invalid_params("`requestState` has expired, or was not given for this request")
        };
        let responses = request.input_responses.as_deref().and_then(RawObject::parse);
        let answer =
            responses.and_then(|responses| responses.get_as::<Box<RawValue>>(QUESTION_KEY));
        let mut calls = self.0.lock();
        let parked =
            calls.get(ticket).filter(|parked| parked.owner == owner).ok_or_else(unknown)?;
        let Some(answer) = answer.filter(|answer| answer.get().starts_with('{')) else {
            return Ok(Resumed::AskAgain(parked.result.clone()));
        };
        let Parked { flight, answerer, expiry, .. } = calls.remove(ticket).ok_or_else(unknown)?;
        expiry.abort();
        let _ = answerer.send(Ok(answer));
        Ok(Resumed::Answered(flight))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().len()
    }
}
