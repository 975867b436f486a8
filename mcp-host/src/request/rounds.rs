//! `input_required`: a modern server's way to ask questions, between two rounds of one request.

use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::RawObject;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::retry::with_retries;
use super::route::Routed;
use super::{Response, TaskUse, task};
use crate::client::Hook;
use crate::model::json::member;
use crate::model::time::span;
use crate::model::{Error, ErrorKind, InputRequired, Step};
use crate::pool::Pooled;
use crate::upstream::{Connection, Sender};

/// A server that asks nothing is being polled, so each such round waits this much longer.
const POLL_STEP: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// The most that one round may have.
const QUESTIONS: usize = 100;

#[derive(Default)]
struct Rounds {
    /// Those that had questions.
    asked: usize,
    /// Since when the server has asked only for further rounds, and for how many.
    polls: Option<(Instant, u32)>,
}

pub(super) async fn rounds(routed: &mut Routed<'_>) -> Result<Response, Error> {
    let sender = Sender::new(&routed.upstream, routed.caller, routed.operation.observer.clone())?;
    // Later rounds keep it, so a reload lets them finish. It also outlives the record of the result,
    // so that the trace has that before any closing.
    let mut connection = None;
    let outcome = until_complete(routed, &sender, &mut connection).await;
    match &outcome {
        Ok(Response::Result(Step::Complete(result))) => routed.record.completed(result),
        Ok(Response::Task(_)) => routed.record.handed_back("task"),
        Ok(_) => routed.record.handed_back("input_required"),
        Err(error) if error.is_replaced() => {}
        Err(error) => routed.record.failed(error),
    }
    outcome
}

async fn until_complete(
    routed: &mut Routed<'_>,
    sender: &Arc<Sender>,
    connection: &mut Option<Pooled<Connection>>,
) -> Result<Response, Error> {
    let mut rounds = Rounds::default();
    loop {
        let input = match with_retries(routed, sender, connection).await {
            Ok(Response::Result(Step::InputRequired(input))) if !routed.operation.returns_input => {
                input
            }
            Ok(Response::Task(task)) if routed.operation.task_use != TaskUse::Returned => {
                let connection = connection.clone().expect("a response comes on a connection");
                let result = Box::pin(task::wait(routed, sender, connection, *task)).await?;
                return Ok(Response::Result(Step::Complete(result)));
            }
            Err(error) if error.is_replaced() && routed.is_answering => {
                let message = "its connection ended and its entry changed while it was asking";
                return Err(routed.upstream.error(ErrorKind::Connect, message));
            }
            outcome => return outcome,
        };
        let responses = Box::pin(rounds.answer(&input, routed, sender)).await?;
        routed.operation.to_mut().resume(input.request_state().as_deref(), responses);
        routed.is_answering = true;
    }
}

impl Rounds {
    async fn answer(
        &mut self,
        input: &InputRequired,
        routed: &Routed<'_>,
        sender: &Sender,
    ) -> Result<Option<Box<RawValue>>, Error> {
        let upstream = &routed.upstream;
        let timeouts = routed.timeouts();
        let questions = input.requests().and_then(RawObject::parse).unwrap_or_default();
        if questions.is_empty() {
            // It waits for something else, such as a person at a URL.
            let (since, polls) = self.polls.get_or_insert_with(|| (Instant::now(), 0));
            if since.elapsed() >= timeouts.timeout {
                let message =
                    format!("it was still waiting for input after {}", span(timeouts.timeout));
                return Err(upstream
                    .error(ErrorKind::Timeout, message)
                    .and("raise `timeout` to wait longer"));
            }
            sleep(POLL_STEP.saturating_mul(*polls).min(LONGEST_POLL)).await;
            *polls += 1;
            return Ok(None);
        }
        (self.asked, self.polls) = (self.asked + 1, None);
        check_round(self.asked, &questions, routed)?;
        let late = |_| {
            let message =
                "its questions were not answered in time; raise `max_timeout` to wait longer";
            upstream.error(ErrorKind::Timeout, message)
        };
        timeout(timeouts.max_timeout, ask_each(&questions, sender)).await.map_err(late)?.map(Some)
    }
}

pub(super) fn check_round(
    asked: usize,
    questions: &RawObject<'_>,
    routed: &Routed<'_>,
) -> Result<(), Error> {
    if questions.iter().nth(QUESTIONS).is_some() {
        let message = format!("it asked more than {QUESTIONS} questions at once");
        return Err(routed.upstream.error(ErrorKind::Protocol, message));
    }
    let limit = routed.upstream.host().settings.limits.input_rounds;
    if asked > limit {
        let message = format!("it asked for input more than {limit} times (`input_rounds`)");
        return Err(routed.upstream.error(ErrorKind::Protocol, message));
    }
    Ok(())
}

pub(super) async fn ask_each(
    questions: &RawObject<'_>,
    sender: &Sender,
) -> Result<Box<RawValue>, Error> {
    let mut responses = RawObject::default();
    for (key, question) in questions.iter() {
        let method: String = member(question, "method").unwrap_or_default();
        let response =
            sender.answer(method.clone(), member(question, "params")).await.map_err(|refusal| {
                let message =
                    format!("it asked `{method}`, which was not answered: {}", refusal.message());
                Error::of_server(
                    ErrorKind::Unanswered,
                    sender.server_id(),
                    sender.scrubber().excerpt(&message),
                )
            })?;
        responses.set(key, response);
    }
    Ok(responses.to_raw())
}
