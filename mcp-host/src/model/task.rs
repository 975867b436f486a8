//! A tool call that goes on at its server after the request has been answered.

use std::fmt;
use std::time::Duration;

use mcp_host_core::Scrubber;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::json::member;
use super::{Error, ErrorKind, ToolResult};

pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// The handle of a task, with what was last seen of it.
///
/// It serialises, so that another process can come back to it. Some servers give a task's result to
/// whoever knows its id, so store it as you would a token. `Debug` leaves the id out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    version: Version,
    server: String,
    id: String,
    status: TaskStatus,
    message: Option<String>,
    ttl_ms: Option<u64>,
    poll_interval_ms: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Version {
    #[serde(rename = "1")]
    One,
}

/// Where a [`Task`] stands. The last three are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TaskStatus {
    /// It is running.
    Working,
    /// It has questions, which are put to the handlers of whoever waits for its result.
    InputRequired,
    /// It has a result.
    Completed,
    /// It ended in an error.
    Failed,
    /// It was cancelled.
    Cancelled,
}

/// What came of [`Request::start`](crate::Request::start).
#[derive(Clone, Debug)]
pub enum Started {
    /// The server made no task of the call.
    Complete(ToolResult),
    /// The call goes on as this task.
    Task(Task),
}

impl Task {
    /// Reads a task as either era writes it.
    pub(crate) fn parse(server: &str, task: &RawValue, scrubber: &Scrubber) -> Result<Self, Error> {
        let millis = |keys: [&str; 2]| {
            keys.into_iter().find_map(|key| member::<f64>(task, key)).map(|it| it as u64)
        };
        let malformed = || {
            let message = "its task lacks a `taskId` or a known `status`";
            Error::of_server(ErrorKind::Protocol, server, message).with(|it| it.may_have_run = true)
        };
        Ok(Self {
            version: Version::One,
            server: server.to_owned(),
            id: member(task, "taskId").ok_or_else(malformed)?,
            status: member(task, "status").ok_or_else(malformed)?,
            message: member::<String>(task, "statusMessage").map(|it| scrubber.excerpt(&it)),
            ttl_ms: millis(["ttlMs", "ttl"]),
            poll_interval_ms: millis(["pollIntervalMs", "pollInterval"]),
        })
    }

    /// The server that runs it.
    pub fn server_id(&self) -> &str {
        &self.server
    }

    /// The id that the server gave it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it stood.
    pub fn status(&self) -> TaskStatus {
        self.status
    }

    /// What the server said of that.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }

    /// How long after its start the server may forget it, if it ever does.
    pub fn ttl(&self) -> Option<Duration> {
        self.ttl_ms.map(Duration::from_millis)
    }

    /// How often the server wants to be asked about it.
    pub fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval_ms.map(Duration::from_millis)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("server_id", &self.server)
            .field("status", &self.status)
            .finish_non_exhaustive()
    }
}
