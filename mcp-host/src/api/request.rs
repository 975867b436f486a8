//! The requests that take options, and during which a server may ask for input.

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{BoxFuture, RpcError};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Caller;
use crate::identity::Handlers;
use crate::model::json::object;
use crate::model::{Error, LogLevel, LogMessage, Progress, Started, Step, Task, Tool, ToolResult};
use crate::request::{Operation, Response, TaskUse};

/// A request that is sent when it is awaited. Dropping its future cancels it at the server.
///
/// It borrows nothing, so it can be spawned.
#[must_use = "a request is sent only when it is awaited"]
pub struct Request<T> {
    caller: Caller,
    /// Boxed, since every option moves the request.
    operation: Box<Operation>,
    wrap: fn(Box<RawValue>) -> T,
}

impl<T> Request<T> {
    pub(super) fn new(caller: &Caller, operation: Operation, wrap: fn(Box<RawValue>) -> T) -> Self {
        Self { caller: caller.clone(), operation: Box::new(operation), wrap }
    }

    pub(super) fn with_arguments(mut self, arguments: &impl Serialize) -> Self {
        self.operation.set_arguments(arguments);
        self
    }

    /// Overrides the server's `timeout`.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.operation.timeout = Some(timeout);
        self
    }

    /// Reports the server's progress to `report`, which must not block.
    pub fn on_progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.operation.observer.on_progress = Some(Arc::new(report));
        self
    }

    /// Reports the server's log messages about this request, from `level` up, to `report`, which
    /// must not block. A legacy server has one level for its whole session, which
    /// [`server_log_level`](crate::HostBuilder::server_log_level) sets.
    pub fn on_log(
        mut self,
        level: LogLevel,
        report: impl Fn(LogMessage) + Send + Sync + 'static,
    ) -> Self {
        self.operation.observer.on_log = Some((level, Arc::new(report)));
        self
    }

    /// Answers this request's questions with `handlers`, in place of the host's. A legacy server
    /// asks only what the host's handlers declared when its session began.
    pub fn handlers(mut self, handlers: Handlers) -> Self {
        self.operation.observer.handlers = Some(Arc::new(handlers));
        self
    }

    /// Declares these client capabilities to a modern server, in place of those of the handlers.
    /// This is for use with [`step`](Self::step), where someone else answers.
    pub fn capabilities(mut self, capabilities: impl Serialize) -> Self {
        self.operation.capabilities =
            self.operation.check(object(&capabilities, "the capabilities"));
        self
    }

    /// Adds members to the request's `_meta`, such as `traceparent`, beside those added before. The host's own, which are
    /// `progressToken` and those under `io.modelcontextprotocol/`, are left out.
    pub fn meta(mut self, meta: impl Serialize) -> Self {
        if let Some(meta) = self.operation.check(object(&meta, "`_meta`")) {
            self.operation.add_meta(&meta);
        }
        self
    }

    /// Continues after [`Step::InputRequired`]. The rest of the request must be as it was.
    /// `responses` is an object with a result under each key that was asked for, or `null`.
    pub fn resume(mut self, request_state: Option<&str>, responses: impl Serialize) -> Self {
        let responses = self.operation.check(object(&responses, "the input responses"));
        self.operation.resume(request_state, responses);
        self
    }

    /// Sends the request, and hands `input_required` back rather than asking the handlers. A legacy
    /// server's questions still go to the handlers, since they can't be put off.
    pub async fn step(mut self) -> Result<Step<T>, Error> {
        self.operation.returns_input = true;
        match self.caller.run(&mut self.operation).await? {
            Response::Result(step) => Ok(step.map(self.wrap)),
            _ => Err(Error::wrongly_answered()),
        }
    }
}

impl Request<ToolResult> {
    /// Sends the call, as a task if the server can, and gives that task's handle without waiting.
    /// Come back with [`Caller::task_result`].
    pub async fn start(mut self) -> Result<Started, Error> {
        self.operation.task_use = TaskUse::Returned;
        match self.caller.run(&mut self.operation).await? {
            Response::Result(Step::Complete(result)) => Ok(Started::Complete((self.wrap)(result))),
            Response::Task(task) => Ok(Started::Task(*task)),
            _ => Err(Error::wrongly_answered()),
        }
    }

    /// Runs the call as a task if the server can, and reports that task and each change of it to
    /// `report`, which must not block. The wait for the task then has no time-out.
    pub fn on_task(mut self, report: impl Fn(&Task) + Send + Sync + 'static) -> Self {
        self.operation.task_use = TaskUse::Preferred;
        self.operation.on_task = Some(Arc::new(report));
        self
    }

    /// Shows `check` the tool's definition just before the call is sent. If it objects, the call
    /// fails with the kind [`Usage`](crate::ErrorKind::Usage) and that [`rpc_error`](Error::rpc_error).
    pub fn check_tool(
        mut self,
        check: impl Fn(&Tool) -> Result<(), RpcError> + Send + Sync + 'static,
    ) -> Self {
        self.operation.tool_check = Some(Arc::new(check));
        self
    }

    /// Never runs the call as a task, so the server refuses it if the tool requires one.
    pub fn without_task(mut self) -> Self {
        self.operation.task_use = TaskUse::Never;
        self
    }
}

impl<T: 'static> IntoFuture for Request<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.caller.run(&mut self.operation).await? {
                Response::Result(Step::Complete(result)) => Ok((self.wrap)(result)),
                _ => Err(Error::wrongly_answered()),
            }
        })
    }
}

impl<T> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("method", &self.operation.method()).finish_non_exhaustive()
    }
}
