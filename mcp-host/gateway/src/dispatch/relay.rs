//! A request on its way to a server, and what the server says before it answers.

use std::future::ready;

use futures_util::{FutureExt, TryFutureExt};
use mcp_host::protocol::BoxFuture;
use mcp_host::{Error, Handlers, LogMessage, Progress, Question, RpcError, Step};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::Request;
use super::asking::Keeper;
use super::capabilities::Capabilities;

/// Progress and log messages beyond this many are dropped while the client is not reading.
const QUEUED_EVENTS: usize = 256;

pub(super) type Answerer = oneshot::Sender<Result<Box<RawValue>, RpcError>>;
pub(super) type Ending = Result<Step<Box<RawValue>>, Error>;

pub(super) enum Event {
    Progress(Progress),
    Log(LogMessage),
    Question(Question, Answerer, Keeper),
    End(Ending),
}

/// Dropping it cancels the request at the server.
pub(super) struct Flight {
    call: BoxFuture<'static, Ending>,
    /// `None` if the client wants nothing but the result.
    events: Option<mpsc::Receiver<Event>>,
    ending: Option<Ending>,
}

impl Flight {
    pub(super) fn new<T: Send + 'static>(
        mut upstream: mcp_host::Request<T>,
        into_raw: fn(T) -> Box<RawValue>,
        request: &Request,
    ) -> Self {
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
            (upstream, events) = (report_to(&sender, upstream, request), Some(receiver));
        }
        let call = if request.is_modern {
            upstream.step().map_ok(move |step| step.map(into_raw)).boxed()
        } else {
            upstream.into_future().map_ok(move |result| Step::Complete(into_raw(result))).boxed()
        };
        Self { call, events, ending: None }
    }

    /// The next event. [`Event::End`] is the last, and comes after all that the server said.
    pub(super) async fn next(&mut self) -> Event {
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

fn report_to<T>(
    events: &mpsc::Sender<Event>,
    mut upstream: mcp_host::Request<T>,
    request: &Request,
) -> mcp_host::Request<T> {
    if request.progress_token.is_some() {
        let events = events.clone();
        upstream =
            upstream.on_progress(move |progress| drop(events.try_send(Event::Progress(progress))));
    }
    if let Some(level) = request.log_level {
        let events = events.clone();
        upstream =
            upstream.on_log(level, move |message| drop(events.try_send(Event::Log(message))));
    }
    upstream.handlers(relays(events, &request.capabilities))
}

/// Hands on the questions that the client can answer.
fn relays(events: &mpsc::Sender<Event>, can: &Capabilities) -> Handlers {
    let relay = || {
        let events = events.clone();
        move |question| ask(events.clone(), question)
    };
    let mut handlers = refusals();
    if can.form {
        handlers = handlers.form(relay());
    }
    if can.url {
        handlers = handlers.url(relay());
    }
    if can.sampling {
        handlers = handlers.sampling(relay());
    }
    if can.roots {
        handlers = handlers.roots(relay());
    }
    handlers
}

async fn ask(events: mpsc::Sender<Event>, question: Question) -> Result<Box<RawValue>, RpcError> {
    let ((answerer, answer), (keeper, _asked)) = (oneshot::channel(), oneshot::channel());
    let _ = events.send(Event::Question(question, answerer, keeper)).await;
    let gone = |_| Err(RpcError::new(RpcError::INTERNAL_ERROR, "the client gave no answer"));
    answer.await.unwrap_or_else(gone)
}

/// Answers for a client that can't. A legacy server is told of every capability, because its
/// session begins before the gateway knows which clients will use it.
pub(crate) fn refusals() -> Handlers {
    let decline = |_| ready(Ok(json!({"action": "decline"})));
    let no_model =
        || RpcError::new(RpcError::METHOD_NOT_FOUND, "the client does not offer sampling");
    Handlers::new()
        .form(decline)
        .url(decline)
        .sampling(move |_| ready(Err::<Value, _>(no_model())))
        .roots(|_| ready(Ok(json!({"roots": []}))))
}
