//! The requests about a task: those of the Tasks extension, and those of 2025-11-25.

use std::collections::HashSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use humantime::format_rfc3339_millis;
use mcp_host::{RawObject, RpcError, Server};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use super::client::Client;
use super::{outcome, questions};
use crate::protocol::{Failure, Method, Request, TASKS_EXTENSION, results, wire};
use crate::state::{Task, TaskEnd, TaskState, UpstreamCall, no_answer};

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// A poll reaches no server.
const POLL_INTERVAL_MS: u64 = 500;

/// Lets the call go on as a task, and gives the result that says so.
pub(super) fn start(
    call: UpstreamCall,
    server: &Server,
    message: Option<&str>,
    request: &Request,
    client: &Client,
) -> Result<String, Failure> {
    let task = client.state.tasks.start(call, server, message, &client.caller)?;
    let mut created = describe(&task, &task.state(), request);
    // It may have got further already, but this result has no place for the details.
    wire::set(&mut created, "status", "working");
    if request.is_modern() {
        wire::set(&mut created, "resultType", "task");
        return Ok(results::complete(created));
    }
    let mut result = RawObject::default();
    wire::set(&mut result, "task", &created);
    Ok(wire::text(&result))
}

pub(super) async fn handle(request: &Request, client: &Client) -> Result<String, Failure> {
    let lacking = if request.is_modern() { Method::TaskResult } else { Method::UpdateTask };
    if request.method == lacking {
        return Err(Failure::new(RpcError::METHOD_NOT_FOUND, "Method not found"));
    }
    if request.is_modern() && !request.capabilities.tasks {
        let data = json!({"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}});
        let message = "the client does not declare the Tasks extension";
        return Err(Failure::new(RpcError::MISSING_CAPABILITY, message).with_data(&data));
    }
    let task = client.state.tasks.find(request.subject()?, &client.caller)?;
    match (request.method, request.is_modern()) {
        (Method::TaskResult, _) => return legacy_result(&task, request, client).await,
        (Method::GetTask, true) => return Ok(results::complete(detailed(&task, request, client))),
        (Method::GetTask, false) => {}
        (Method::CancelTask, false) if task.state().end.is_some() => {
            return Err(Failure::invalid_params("the task has ended already"));
        }
        (Method::CancelTask, _) => {
            task.cancel();
            // Its owner is done with it.
            task.read_end();
        }
        _ => {
            let responses = request.input_responses.as_deref().and_then(RawObject::parse);
            let responses = responses
                .ok_or_else(|| Failure::invalid_params("`inputResponses` must be an object"))?;
            responses.iter().for_each(|(key, answer)| task.answer(key, Ok(answer.to_owned())));
        }
    }
    match request.is_modern() {
        true => Ok(results::complete(RawObject::default())),
        false => Ok(wire::text(&describe(&task, &task.state(), request))),
    }
}

fn describe(task: &Task, state: &TaskState, request: &Request) -> RawObject<'static> {
    let (mut object, unit) = (RawObject::default(), if request.is_modern() { "Ms" } else { "" });
    wire::set(&mut object, "taskId", &task.id);
    wire::set(&mut object, "status", state.status());
    if let Some(message) = &state.message {
        wire::set(&mut object, "statusMessage", message);
    }
    wire::set(&mut object, "createdAt", &format_rfc3339_millis(task.created).to_string());
    wire::set(&mut object, "lastUpdatedAt", &format_rfc3339_millis(state.updated).to_string());
    wire::set(&mut object, &format!("ttl{unit}"), &(state.ttl.as_millis() as u64));
    wire::set(&mut object, &format!("pollInterval{unit}"), &POLL_INTERVAL_MS);
    object
}

/// The task with its questions, result or error, as the extension has it.
fn detailed(task: &Task, request: &Request, client: &Client) -> RawObject<'static> {
    let state = task.state();
    let (mut object, mut asked) = (describe(task, &state, request), RawObject::default());
    for (key, question) in state.questions() {
        let mut entry = RawObject::default();
        wire::set(&mut entry, "method", question.method());
        wire::set(&mut entry, "params", question.params());
        wire::set(&mut asked, key, &entry);
    }
    if !asked.is_empty() {
        wire::set(&mut object, "inputRequests", &asked);
    }
    if state.end.is_none() {
        return object;
    }
    drop(state);
    match task.read_end() {
        Some(TaskEnd::Completed(result)) => {
            object.set("result", rendered(&result, task, request, client));
        }
        Some(TaskEnd::Failed(error)) => {
            let failure = outcome::failure(error, &task.server, request);
            let error =
                failure.for_audience(client.is_operator).for_revision(request.version).into_error();
            wire::set(&mut object, "statusMessage", error.message());
            wire::set(&mut object, "error", &error);
        }
        Some(TaskEnd::Cancelled) | None => {}
    }
    object
}

fn rendered(result: &RawValue, task: &Task, request: &Request, client: &Client) -> Box<RawValue> {
    let text = outcome::result(result, &task.server, request, client);
    RawValue::from_string(text).expect("a result is JSON")
}

/// Waits for the end, and meanwhile passes on what the server says and asks.
async fn legacy_result(task: &Task, request: &Request, client: &Client) -> Result<String, Failure> {
    let (mut changes, mut notifications) =
        (task.changes.subscribe(), task.notifications.subscribe());
    let (mut asked, mut answers) = (HashSet::new(), FuturesUnordered::new());
    let end = loop {
        if let Some(end) = task.read_end() {
            break end;
        }
        for (key, question) in
            task.state().questions().filter(|(key, _)| asked.insert(key.to_string()))
        {
            let (params, _) = questions::params(question, request.version);
            answers.push(ask(
                key.to_owned(),
                question.method().to_owned(),
                related(&params, task),
                client,
            ));
        }
        tokio::select! {
            biased;
            Ok(message) = notifications.recv() => drop(client.outbox.send(message).await),
            Some((key, answer)) = answers.next() => task.answer(&key, answer),
            _ = changes.changed() => {}
        }
    };
    match end {
        TaskEnd::Completed(result) => {
            Ok(related(&rendered(&result, task, request, client), task).get().to_owned())
        }
        TaskEnd::Failed(error) => Err(outcome::failure(error, &task.server, request)),
        TaskEnd::Cancelled => Err(Failure::invalid_params("the task was cancelled")),
    }
}

/// If this is dropped, the question stays open for the next `tasks/result`.
async fn ask(
    key: String,
    method: String,
    params: Box<RawValue>,
    client: &Client,
) -> (String, Result<Box<RawValue>, RpcError>) {
    let (answerer, answer) = oneshot::channel();
    let Some(session) = &client.session else { return (key, Err(no_answer())) };
    let _open = session.ask(&client.outbox, &method, params, answerer).await;
    (key, answer.await.unwrap_or_else(|_| Err(no_answer())))
}

/// In 2025-11-25, a task's questions and its result name it.
fn related(object: &RawValue, task: &Task) -> Box<RawValue> {
    let mut object = RawObject::parse(object).unwrap_or_default();
    let mut meta = object.get_as::<RawObject>("_meta").unwrap_or_default();
    wire::set(&mut meta, RELATED_TASK, &json!({"taskId": task.id}));
    object.set("_meta", meta.to_raw());
    object.to_raw()
}
