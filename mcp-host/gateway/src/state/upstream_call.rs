//! A request on its way to a server, and what the server says before it answers.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};
use mcp_host::protocol::BoxFuture;
use mcp_host::{
    Error, ErrorKind, Progress, PromptResult, Question, RawResult, ResourceResult, Server, Step,
    ToolResult,
};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::bound::{Bound, holding};
use super::questions::{Answer, no_answer, relays};
use super::session::OpenQuestion;
use crate::protocol::{Line, Request, wire};

/// Progress and log messages beyond either of these are dropped while the client is not reading.
const QUEUED_EVENTS: usize = 256;
const QUEUED_BYTES: usize = 8 << 20;

type Ending = Result<Step<Box<RawValue>>, Error>;

pub(crate) enum Event {
    Notification(Line),
    /// The last member takes a question that was put to a legacy client. It then stays open for as
    /// long as the host waits for it, which may be past the end of this call.
    Question(Question, oneshot::Sender<Answer>, oneshot::Sender<OpenQuestion>),
    /// The server has made a task of the call, or that task has changed.
    Task(mcp_host::Task),
    End(Ending),
}

/// The result of a request that goes to one server.
pub(crate) trait Output: Send + Sized + 'static {
    fn into_raw(self) -> Box<RawValue>;

    /// Only a tool call can become a task.
    fn report_task(
        upstream: mcp_host::Request<Self>,
        _: mpsc::Sender<Event>,
    ) -> mcp_host::Request<Self> {
        upstream
    }
}

impl Output for ToolResult {
    fn into_raw(self) -> Box<RawValue> {
        self.into_raw()
    }

    fn report_task(
        upstream: mcp_host::Request<Self>,
        events: mpsc::Sender<Event>,
    ) -> mcp_host::Request<Self> {
        upstream.on_task(move |task| _ = events.try_send(Event::Task(task.clone())))
    }
}

impl Output for PromptResult {
    fn into_raw(self) -> Box<RawValue> {
        self.into_raw()
    }
}

impl Output for RawResult {
    fn into_raw(self) -> Box<RawValue> {
        self.into_raw()
    }
}

impl Output for ResourceResult {
    fn into_raw(self) -> Box<RawValue> {
        self.into_raw()
    }
}

/// Dropping it cancels the request at the server.
pub(crate) struct UpstreamCall {
    pub(crate) server: Option<Server>,
    call: BoxFuture<'static, Ending>,
    /// `None` if the client wants nothing but the result.
    events: Option<mpsc::Receiver<Event>>,
    ending: Option<Ending>,
    is_spawned: bool,
}

impl UpstreamCall {
    /// `sending` counts the notifications that wait for the client.
    pub(crate) fn new<T: Output>(
        server: Option<Server>,
        mut upstream: mcp_host::Request<T>,
        request: &Request,
        sending: (&Bound, Option<&str>),
    ) -> Self {
        upstream = upstream.capabilities(&request.capabilities);
        if let Some(meta) = &request.meta {
            upstream = upstream.meta(meta);
        }
        let mut events = None;
        if request.progress_token.is_some()
            || request.takes_task()
            || request.log_level.is_some()
            || request.capabilities.answers_questions()
        {
            let (sender, receiver) = mpsc::channel(QUEUED_EVENTS);
            let queue = Queue {
                events: sender,
                bytes: Arc::new(Semaphore::new(QUEUED_BYTES)),
                sending: sending.0.clone(),
                agent_id: sending.1.map(Into::into),
            };
            (upstream, events) = (report_to(queue, upstream, request), Some(receiver));
        }
        let call = if request.is_modern() {
            upstream.step().map_ok(move |step| step.map(T::into_raw)).boxed()
        } else {
            upstream.into_future().map_ok(move |result| Step::Complete(result.into_raw())).boxed()
        };
        Self { server, call, events, ending: None, is_spawned: false }
    }

    /// The same call in a task of its own, so that its deadlines run while nobody awaits it.
    pub(crate) fn spawned(self) -> Self {
        if self.is_spawned || self.ending.is_some() {
            return self;
        }
        let task = AbortOnDropHandle::new(tokio::spawn(self.call));
        let stopped = |_| Err(Error::new(ErrorKind::Closed, "the call's task has stopped"));
        Self { call: task.unwrap_or_else(stopped).boxed(), is_spawned: true, ..self }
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

/// Where a call's events wait for the client.
#[derive(Clone)]
struct Queue {
    events: mpsc::Sender<Event>,
    bytes: Arc<Semaphore>,
    sending: Bound,
    agent_id: Option<Arc<str>>,
}

impl Queue {
    /// Drops the notification if there is no room. A large one gets into an empty queue.
    fn notify(&self, method: &str, params: &impl Serialize) {
        let message = wire::notification(method, params).swap_remove(0);
        let size = message.len().min(QUEUED_BYTES) as u32;
        if let Ok(permit) = Arc::clone(&self.bytes).try_acquire_many_owned(size)
            && let Ok(message) = self.sending.count(self.agent_id.as_deref(), message)
        {
            let _ = self.events.try_send(Event::Notification(vec![holding(message, permit)]));
        }
    }
}

fn report_to<T: Output>(
    queue: Queue,
    mut upstream: mcp_host::Request<T>,
    request: &Request,
) -> mcp_host::Request<T> {
    if let Some(token) = request.progress_token.clone() {
        let queue = queue.clone();
        upstream = upstream.on_progress(move |progress| {
            queue.notify(
                "notifications/progress",
                &ProgressParams { progress_token: &token, progress },
            );
        });
    }
    if let Some(level) = request.log_level {
        let queue = queue.clone();
        upstream = upstream.on_log(level, move |log| {
            if log.level() >= level {
                queue.notify("notifications/message", &log);
            }
        });
    }
    let events = queue.events;
    if request.takes_task() {
        upstream = T::report_task(upstream, events.clone());
    }
    upstream.handlers(relays(&request.capabilities, move |it| ask(events.clone(), it).boxed()))
}

async fn ask(events: mpsc::Sender<Event>, question: Question) -> Answer {
    let ((answerer, answer), (keeper, _open)) = (oneshot::channel(), oneshot::channel());
    let _ = events.send(Event::Question(question, answerer, keeper)).await;
    answer.await.unwrap_or_else(|_| Err(no_answer()))
}
