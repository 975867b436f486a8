//! A request on its way to a server, and what the server says before it answers.

use futures_util::{FutureExt, TryFutureExt};
use mcp_host::protocol::BoxFuture;
use mcp_host::{Error, Progress, Question, Step};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{mpsc, oneshot};

use super::questions::{Answer, no_answer, relays};
use super::session::OpenQuestion;
use crate::protocol::{Request, wire};

/// Progress and log messages beyond this many are dropped while the client is not reading.
const QUEUED_EVENTS: usize = 256;

pub(crate) type Ending = Result<Step<Box<RawValue>>, Error>;

pub(crate) enum Event {
    Notification(String),
    /// The last member takes a question that was put to a legacy client. It then stays open for as
    /// long as the host waits for it, which may be past the end of this call.
    Question(Question, oneshot::Sender<Answer>, oneshot::Sender<OpenQuestion>),
    End(Ending),
}

/// Dropping it cancels the request at the server.
pub(crate) struct UpstreamCall {
    call: BoxFuture<'static, Ending>,
    /// `None` if the client wants nothing but the result.
    events: Option<mpsc::Receiver<Event>>,
    ending: Option<Ending>,
}

impl UpstreamCall {
    pub(crate) fn new<T: Send + 'static>(
        mut upstream: mcp_host::Request<T>,
        into_raw: fn(T) -> Box<RawValue>,
        request: &Request,
        state: Option<&str>,
    ) -> Self {
        if request.is_modern && (state.is_some() || request.input_responses.is_some()) {
            upstream = upstream.resume(state, &request.input_responses);
        }
        upstream = upstream.capabilities(&request.capabilities);
        if let Some(meta) = &request.meta {
            upstream = upstream.meta(meta);
        }
        let mut events = None;
        if request.progress_token.is_some()
            || request.log_level.is_some()
            || request.capabilities.answers_questions()
        {
            let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
            (upstream, events) = (report_to(sender, upstream, request), Some(receiver));
        }
        let call = if request.is_modern {
            upstream.step().map_ok(move |step| step.map(into_raw)).boxed()
        } else {
            upstream.into_future().map_ok(move |result| Step::Complete(into_raw(result))).boxed()
        };
        Self { call, events, ending: None }
    }

    /// The next event. [`Event::End`] is the last, and comes after all that the server said.
    pub(crate) async fn next(&mut self) -> Event {
        let Some(events) = &mut self.events else { return Event::End((&mut self.call).await) };
        let ending = match self.ending.take() {
            Some(ending) => ending,
            None => tokio::select! {
                biased;
                Some(event) = events.recv() => return event,
                ending = &mut self.call => ending,
            },
        };
        while let Ok(event) = events.try_recv() {
            // A question is still wanted if the host has left it to another call of this caller.
            if !matches!(&event, Event::Question(_, answerer, _) if answerer.is_closed()) {
                self.ending = Some(ending);
                return event;
            }
        }
        Event::End(ending)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProgressParams<'a> {
    progress_token: &'a RawValue,
    #[serde(flatten)]
    progress: Progress,
}

fn report_to<T>(
    events: mpsc::Sender<Event>,
    mut upstream: mcp_host::Request<T>,
    request: &Request,
) -> mcp_host::Request<T> {
    if let Some(token) = request.progress_token.clone() {
        let events = events.clone();
        upstream = upstream.on_progress(move |progress| {
            let params = ProgressParams { progress_token: &token, progress };
            let _ = events.try_send(Event::Notification(wire::notification(
                "notifications/progress",
                &params,
            )));
        });
    }
    if let Some(level) = request.log_level {
        let events = events.clone();
        upstream = upstream.on_log(level, move |log| {
            if log.level() >= level {
                let _ = events.try_send(Event::Notification(wire::notification(
                    "notifications/message",
                    &log,
                )));
            }
        });
    }
    upstream.handlers(relays(&request.capabilities, move |it| ask(events.clone(), it).boxed()))
}

async fn ask(events: mpsc::Sender<Event>, question: Question) -> Answer {
    let ((answerer, answer), (keeper, _open)) = (oneshot::channel(), oneshot::channel());
    let _ = events.send(Event::Question(question, answerer, keeper)).await;
    answer.await.unwrap_or_else(|_| Err(no_answer()))
}
