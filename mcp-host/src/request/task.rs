//! Waits for a task. Its call has run, so nothing here may lead to that being sent again.

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host_core::{RawObject, RpcError};
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::retry::with_retries;
use super::rounds::{ask_each, check_round};
use super::route::Routed;
use super::{Operation, Response};
use crate::client::{Hook, ProgressRoute, RELATED_TASK, timed_out};
use crate::model::json::{member, to_raw};
use crate::model::time::after;
use crate::model::{Error, ErrorKind, Step, Task, TaskStatus};
use crate::pool::Pooled;
use crate::trace::CallRecord;
use crate::upstream::{Connection, Sender};

/// For a server that names no interval, and the shortest that one may name.
const USUAL_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
/// A task outlives a broken connection, so a message about it is tried this often.
const ATTEMPTS: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

struct Wait<'a> {
    routed: &'a Routed<'a>,
    sender: &'a Arc<Sender>,
    connection: Mutex<Pooled<Connection>>,
    id: &'a str,
    /// Whether giving up cancels the task: it was started for this wait, and has not ended.
    cancels: bool,
}

pub(super) async fn wait(
    routed: &Routed<'_>,
    sender: &Arc<Sender>,
    connection: Pooled<Connection>,
    task: Task,
) -> Result<Box<RawValue>, Error> {
    let is_legacy = connection.client.revision().has_session;
    let cancels = routed.operation.called_tool().is_some();
    let mut wait = Wait { routed, sender, connection: connection.into(), id: task.id(), cancels };
    // A legacy server asks its questions, and at last answers, on a request that stays open.
    let blocking = async { if is_legacy { wait.legacy_result().await } else { pending().await } };
    let end = tokio::select! {
        biased;
        end = blocking => end,
        end = wait.poll(task.clone(), is_legacy) => end,
    };
    wait.cancels &= end.is_err();
    end.flatten()
        .map_err(|error| error.with(|it| (it.may_have_run, it.is_replaced) = (true, false)))
}

/// The outer error is the wait's, and the inner one the task's own.
type End = Result<Result<Box<RawValue>, Error>, Error>;

impl Wait<'_> {
    async fn legacy_result(&self) -> End {
        loop {
            match self.request("tasks/result", None, Some(Duration::MAX)).await {
                Ok(result) => return Ok(Ok(without_task(result))),
                Err(error) if error.kind() == ErrorKind::Rpc => return Ok(Err(error)),
                // A proxy may cut it time and again. The polls tell whether the server is gone.
                Err(error) if is_passing(&error) => sleep(RETRY_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }

    async fn poll(&self, mut task: Task, is_legacy: bool) -> End {
        let mut watch = Watch::new(self, &task);
        let (mut asked, mut rounds, mut answers) = (HashSet::new(), 0, FuturesUnordered::new());
        loop {
            let state = self.request("tasks/get", None, self.routed.operation.timeout).await?;
            task = Task::parse(task.server_id(), &state, &self.sender.scrubber())?;
            watch.saw(&task, &state);
            if !is_legacy && let Some(outcome) = self.outcome(&task, &state) {
                return Ok(outcome);
            }
            let mut questions = member::<RawObject>(&state, "inputRequests").unwrap_or_default();
            questions.retain(|key, _| asked.insert(key.to_owned()));
            rounds += usize::from(!questions.is_empty());
            check_round(rounds, &questions, self.routed)?;
            answers.extend(
                questions.iter().map(|(key, it)| self.answer(key.to_owned(), it.to_owned())),
            );

            let interval = task.poll_interval().unwrap_or(USUAL_INTERVAL).max(SHORTEST_INTERVAL);
            tokio::select! {
                Some(answered) = answers.next() => answered?,
                () = sleep_until(after(Instant::now(), interval).min(watch.deadline()?)) => {}
            }
        }
    }

    /// What a modern task has come to, if it has ended.
    fn outcome(&self, task: &Task, state: &RawValue) -> Option<Result<Box<RawValue>, Error>> {
        let upstream = &self.routed.upstream;
        let said = task.message().unwrap_or_default();
        Some(match task.status() {
            TaskStatus::Working | TaskStatus::InputRequired => return None,
            TaskStatus::Completed => match member::<RawObject>(state, "result") {
                Some(result) => Ok(result.to_raw()),
                None => Err(upstream.error(ErrorKind::Protocol, "its task ended with no result")),
            },
            TaskStatus::Failed => {
                let unexplained = || RpcError::new(RpcError::INTERNAL_ERROR, said);
                let error = member(state, "error").unwrap_or_else(unexplained);
                Err(self.connection.lock().client.task_failed(&**self.sender, &error))
            }
            TaskStatus::Cancelled => {
                let error = upstream.error(ErrorKind::OutcomeUnknown, "its task was cancelled");
                Err(error.quoting(said, false))
            }
        })
    }

    async fn answer(&self, key: String, question: Box<RawValue>) -> Result<(), Error> {
        let mut questions = RawObject::default();
        questions.set(key, question);
        let responses = ask_each(&questions, self.sender).await?;
        self.request("tasks/update", Some(responses), self.routed.operation.timeout).await.map(drop)
    }

    /// A message about the task. It is a part of the call, so interceptors don't see it as another.
    async fn request(
        &self,
        method: &'static str,
        responses: Option<Box<RawValue>>,
        timeout: Option<Duration>,
    ) -> Result<Box<RawValue>, Error> {
        let Routed { upstream, operation: call, .. } = self.routed;
        let mut operation = Operation::about_task(upstream.id(), method, self.id);
        operation.resume(None, responses);
        (operation.timeout, operation.observer) = (timeout, call.observer.clone());
        operation.capabilities.clone_from(&call.capabilities);
        let mut record = CallRecord::new(&upstream.agent.tracer, None);
        let mut routed = self.routed.part(&operation, &mut record);
        routed.is_answering = true;
        let (mut held, mut attempts) = (Some(self.connection.lock().clone()), 1..ATTEMPTS);
        loop {
            let outcome = with_retries(&mut routed, self.sender, &mut held).await;
            if let Some(connection) = held.take() {
                *self.connection.lock() = connection;
            }
            match outcome {
                Ok(Response::Result(Step::Complete(result))) => return Ok(result),
                Ok(_) => return Err(upstream.error(ErrorKind::Protocol, "its task is malformed")),
                Err(error) if is_passing(&error) && attempts.next().is_some() => {
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let connection = self.connection.get_mut();
        if self.cancels && connection.info.cancels_tasks() {
            connection.client.cancel_task_later(self.id.to_owned(), self.sender.clone());
        }
    }
}

fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Connect | ErrorKind::OutcomeUnknown) && !error.is_replaced()
}

/// A legacy result names its task, which a plain call has no use for.
fn without_task(result: Box<RawValue>) -> Box<RawValue> {
    let Some(mut object) = RawObject::parse(&result) else { return result };
    let mut meta = object.get_as::<RawObject>("_meta").unwrap_or_default();
    meta.remove(RELATED_TASK);
    match meta.is_empty() {
        true => object.remove("_meta"),
        false => object.set("_meta", meta.to_raw()),
    }
    object.to_raw()
}

/// Reports a task's changes, each of which restarts the time-out as progress does.
struct Watch<'a> {
    wait: &'a Wait<'a>,
    started: Instant,
    changed: Instant,
    /// The task as it was last seen, with the server's time of its last change.
    seen: Option<(Task, Option<String>)>,
    messages: u64,
}

impl<'a> Watch<'a> {
    fn new(wait: &'a Wait<'a>, task: &Task) -> Self {
        let now = Instant::now();
        let mut watch = Self { wait, started: now, changed: now, seen: None, messages: 0 };
        watch.saw(task, RawValue::NULL);
        watch
    }

    fn last_progress(&self) -> Option<Instant> {
        self.wait.routed.task_progress.as_ref().and_then(ProgressRoute::last_heard)
    }

    fn saw(&mut self, task: &Task, state: &RawValue) {
        let seen = (task.clone(), member(state, "lastUpdatedAt"));
        if self.seen.as_ref() != Some(&seen) || task.status() == TaskStatus::InputRequired {
            self.changed = Instant::now();
        }
        let before = self.seen.replace(seen).map(|(task, _)| task);
        if let Some(report) = &self.wait.routed.operation.on_task
            && before.as_ref() != Some(task)
        {
            report(task);
        }
        // These count up from 1, so they would not mix with the server's own numbers.
        if let Some(message) = task.message()
            && before.as_ref().and_then(Task::message) != Some(message)
            && self.last_progress().is_none()
        {
            self.messages += 1;
            let progress = to_raw(&json!({"progress": self.messages, "message": message}));
            self.wait.sender.notify("notifications/progress", &progress);
        }
    }

    /// When the wait ends unless the task changes, or an error if that has passed.
    fn deadline(&self) -> Result<Instant, Error> {
        let Routed { upstream, server, operation, .. } = self.wait.routed;
        let own = if operation.on_task.is_some() { Some(Duration::MAX) } else { operation.timeout };
        let timeouts = upstream.timeouts(server, own);
        let changed = self.last_progress().map_or(self.changed, |it| it.max(self.changed));
        let (deadline, limit, setting) = [
            (after(changed, timeouts.timeout), timeouts.timeout, "timeout"),
            (after(self.started, timeouts.max_timeout), timeouts.max_timeout, "max_timeout"),
        ]
        .into_iter()
        .min()
        .expect("there are two");
        if Instant::now() < deadline {
            return Ok(deadline);
        }
        Err(timed_out(upstream.id(), "tools/call", limit, setting))
    }
}
