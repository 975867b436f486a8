//! Calls that go on after their request has been answered.
//!
//! Each is an ordinary call to the host, which waits for the server's own task. So interceptors see
//! its result, and a client of either era can have a task of a server of either.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use mcp_host::{Caller, Error, ErrorKind, Permit, Question, Server, Step};
use parking_lot::{Mutex, MutexGuard};
use serde_json::value::RawValue;
use tokio::sync::{broadcast, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::bound::Bound;
use super::caller_key::CallerKey;
use super::limits::Limits;
use super::questions::Answer;
use super::upstream_call::{Event, UpstreamCall};
use crate::protocol::{Failure, Line, results, wire};

/// How long a task stays once its end has been read, for a client that lost the response.
const AFTER_READING: Duration = Duration::from_secs(5 * 60);
const QUEUED_NOTIFICATIONS: usize = 16;

/// Each task with what runs it, which ends when it is removed or the gateway is dropped.
type Table = Mutex<HashMap<String, (Arc<Task>, AbortOnDropHandle<()>)>>;

pub(crate) struct Tasks {
    all: Arc<Table>,
    count: Bound,
    bytes: Bound,
    lifetime: Duration,
}

pub(crate) struct Task {
    pub(crate) id: String,
    pub(crate) server: Server,
    pub(crate) created: SystemTime,
    /// Progress and log messages, for a legacy client that waits for the result.
    pub(crate) notifications: broadcast::Sender<Line>,
    pub(crate) changes: watch::Sender<()>,
    owner: CallerKey,
    started: Instant,
    state: Mutex<TaskState>,
    cancelled: CancellationToken,
    is_read: CancellationToken,
}

pub(crate) struct TaskState {
    pub(crate) updated: SystemTime,
    pub(crate) ttl: Duration,
    pub(crate) message: Option<String>,
    pub(crate) end: Option<TaskEnd>,
    questions: Vec<(String, Question, oneshot::Sender<Answer>)>,
}

#[derive(Clone)]
pub(crate) enum TaskEnd {
    Completed(Arc<RawValue>),
    Failed(Error),
    Cancelled,
}

impl Tasks {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            all: Arc::default(),
            count: Bound::new("tasks", limits.tasks),
            bytes: Bound::new("task_bytes", limits.task_bytes),
            lifetime: limits.task_lifetime,
        }
    }

    /// Lets `call` go on as a task of `caller`'s.
    pub(crate) fn start(
        &self,
        call: UpstreamCall,
        server: &Server,
        message: Option<&str>,
        caller: &Caller,
    ) -> Result<Arc<Task>, Failure> {
        let permit = self.count.acquire(caller.agent_id(), 1)?;
        let (created, message) = (SystemTime::now(), message.map(Into::into));
        let state = TaskState {
            updated: created,
            ttl: self.lifetime,
            message,
            end: None,
            questions: Vec::new(),
        };
        let task = Arc::new(Task {
            id: wire::random_id(),
            server: server.clone(),
            created,
            notifications: broadcast::Sender::new(QUEUED_NOTIFICATIONS),
            changes: watch::Sender::new(()),
            owner: CallerKey::owner(caller),
            started: Instant::now(),
            state: Mutex::new(state),
            cancelled: CancellationToken::new(),
            is_read: CancellationToken::new(),
        });
        let (own, table) = (Arc::clone(&task), Arc::downgrade(&self.all));
        let (bytes, lifetime) = (self.bytes.clone(), self.lifetime);
        let life = async move {
            let _permit = permit;
            let _ = timeout(lifetime, own.live(call, &bytes)).await;
            own.cancel();
            if let Some(table) = table.upgrade() {
                table.lock().remove(&own.id);
            }
        };
        // Locked first, so that it can't be removed before it is there.
        let mut all = self.all.lock();
        all.insert(
            task.id.clone(),
            (Arc::clone(&task), AbortOnDropHandle::new(tokio::spawn(life))),
        );
        Ok(task)
    }

    /// Another's task looks like one that never was.
    pub(crate) fn find(&self, id: &str, caller: &Caller) -> Result<Arc<Task>, Failure> {
        let found = self.all.lock().get(id).map(|(task, _)| Arc::clone(task));
        found
            .filter(|task| task.owner == CallerKey::owner(caller))
            .ok_or_else(|| Failure::invalid_params("there is no such task; it may have expired"))
    }
}

impl Task {
    /// Runs the call, and keeps its end until that has been read.
    async fn live(&self, call: UpstreamCall, bytes: &Bound) {
        let _room = self.cancelled.run_until_cancelled(self.run(call, bytes)).await;
        self.is_read.cancelled().await;
        sleep(AFTER_READING).await;
    }

    async fn run(&self, mut call: UpstreamCall, bytes: &Bound) -> Option<Permit> {
        let mut asked = 0;
        let ending = loop {
            match call.next().await {
                Event::End(ending) => break ending,
                Event::Notification(message) => _ = self.notifications.send(message),
                Event::Task(task) => self.change(|it| it.message = task.message().map(Into::into)),
                Event::Question(question, answerer, _) => {
                    self.change(|it| {
                        it.questions.push((results::question_key(asked), question, answerer))
                    });
                    asked += 1;
                }
            }
        };
        let (end, room) = match ending {
            Ok(Step::Complete(result)) => {
                match bytes.acquire(self.owner.agent.as_deref(), result.get().len()) {
                    Ok(room) => (TaskEnd::Completed(result.into()), Some(room)),
                    Err(_) => {
                        let message =
                            "the call ran, but there is no room to keep its result (`task_bytes`)";
                        (TaskEnd::Failed(Error::new(ErrorKind::OutcomeUnknown, message)), None)
                    }
                }
            }
            Ok(_) => {
                (TaskEnd::Failed(Error::new(ErrorKind::Protocol, "its task has no result")), None)
            }
            Err(error) => (TaskEnd::Failed(error), None),
        };
        self.end(end);
        room
    }

    fn change(&self, change: impl FnOnce(&mut TaskState)) {
        let mut state = self.state.lock();
        if state.end.is_none() {
            change(&mut state);
            state.updated = SystemTime::now();
            self.changes.send_replace(());
        }
    }

    fn end(&self, end: TaskEnd) {
        self.change(|it| (it.end, it.message, it.questions) = (Some(end), None, Vec::new()));
    }

    /// Dropping the call cancels it at the server. A task that has ended stays as it is.
    pub(crate) fn cancel(&self) {
        self.end(TaskEnd::Cancelled);
        self.cancelled.cancel();
    }

    /// An answer to a question that is not open is ignored.
    pub(crate) fn answer(&self, key: &str, answer: Answer) {
        self.change(|state| {
            if let Some(position) = state.questions.iter().position(|(open, ..)| open == key) {
                let _ = state.questions.remove(position).2.send(answer);
            }
        });
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, TaskState> {
        let mut state = self.state.lock();
        state.questions.retain(|(.., answerer)| !answerer.is_closed());
        state
    }

    /// The end, if there is one, for a client that is being sent it.
    pub(crate) fn read_end(&self) -> Option<TaskEnd> {
        let mut state = self.state.lock();
        let end = state.end.clone()?;
        state.ttl = state.ttl.min(self.started.elapsed() + AFTER_READING);
        self.is_read.cancel();
        Some(end)
    }
}

impl TaskState {
    pub(crate) fn questions(&self) -> impl Iterator<Item = (&str, &Question)> {
        self.questions.iter().map(|(key, question, _)| (key.as_str(), question))
    }

    pub(crate) fn status(&self) -> &'static str {
        match &self.end {
            Some(TaskEnd::Completed(_)) => "completed",
            Some(TaskEnd::Failed(_)) => "failed",
            Some(TaskEnd::Cancelled) => "cancelled",
            None if self.questions.is_empty() => "working",
            None => "input_required",
        }
    }
}
