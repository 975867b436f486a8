//! The one path that every request takes. Each stage has a file of its own.

mod intercept;
mod invocation;
mod operation;
mod permit;
mod retry;
mod rounds;
mod route;
mod send;
mod task;

use std::sync::Arc;

pub(crate) use intercept::Interceptors;
pub use intercept::{Interceptor, ListEntry, Outcome};
pub use invocation::Invocation;
pub(crate) use operation::{Action, Operation, TaskUse};
use route::Routed;
use serde_json::value::RawValue;

use crate::agent::AgentState;
use crate::identity::Identity;
use crate::model::{Error, Item, List, ServerInfo, Step, Task};
use crate::trace::CallRecord;
use crate::upstream::Subscribed;

/// How often a request starts again because a reload came before it was sent.
const RESTARTS: usize = 8;

/// What came of an operation, by its [`Action`].
pub(crate) enum Response {
    Result(Step<Box<RawValue>>),
    List(Arc<List>),
    Item(Arc<Item>),
    Connected(ServerInfo),
    Subscribed(Box<Subscribed>),
    Task(Box<Task>),
}

/// route → interceptors → [`dispatch`]
pub(crate) async fn run(
    agent: &AgentState,
    interceptors: &Interceptors,
    caller: &Identity,
    operation: &mut Operation,
) -> Result<Response, Error> {
    let mut record = CallRecord::new(&agent.context.tracer, operation.called_tool());
    let mut restarts = 0..RESTARTS;
    loop {
        let outcome = match route::route(agent, interceptors, caller, operation, &mut record).await
        {
            Ok(ref mut routed) if routed.interceptors.is_none() => intercept::finish(routed).await,
            Ok(routed) => intercept::intercept(routed, interceptors).await,
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if error.is_replaced() && restarts.next().is_some() => {}
            outcome => return outcome.inspect_err(|error| record.failed(error)),
        }
    }
}

/// permit → rounds of input → retry { check out a connection → send }, and then its task if it made one
async fn dispatch(routed: &mut Routed<'_>) -> Result<Response, Error> {
    let _permit = permit::in_flight(routed)?;
    rounds::rounds(routed).await
}
