//! Coming back to a task.

use super::{Caller, Request};
use crate::model::{Error, RawResult, Task, ToolResult};
use crate::request::{Action, Operation};

impl Caller {
    /// Asks the server where a task stands now.
    pub async fn task(&self, task: &Task) -> Result<Task, Error> {
        let (state, server) =
            (self.about(task, "tasks/get").await?, self.server(task.server_id())?);
        Task::parse(server.id(), state.raw(), &server.upstream()?.scrubber(self.identity()))
    }

    /// Waits for a task's result, and answers its questions meanwhile. Dropping the request, or its
    /// time-out, leaves the task running.
    pub fn task_result(&self, task: &Task) -> Request<ToolResult> {
        let action = Action::Resume(Box::new(task.clone()));
        let operation = Operation::new(Some(task.server_id()), "tasks/result", action);
        Request::new(self, operation, ToolResult::from_raw)
    }

    /// Asks the server to cancel a task.
    pub async fn cancel_task(&self, task: &Task) -> Result<(), Error> {
        self.about(task, "tasks/cancel").await.map(drop)
    }

    fn about(&self, task: &Task, method: &'static str) -> Request<RawResult> {
        let operation = Operation::about_task(task.server_id(), method, task.id());
        Request::new(self, operation, RawResult::from_raw)
    }
}
