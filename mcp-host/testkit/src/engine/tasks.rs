//! Tools that run as tasks, in both eras. The official suite knows all but `report` by name.

use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::admission::meta;
use super::call::{Answer, Call, Stop, error, reserved};
use super::tools::{define, said};
use crate::{Event, lock};

/// Each tool's name, parameters and `taskSupport`.
const TOOLS: [(&str, &str, &str); 8] = [
    ("greet", "name:string", "forbidden"),
    ("slow_compute", "seconds:number", "optional"),
    ("report", "seconds:number", "required"),
    ("failing_job", "", "required"),
    ("protocol_error_job", "", "optional"),
    ("confirm_delete", "filename:string", "optional"),
    ("multi_input", "", "optional"),
    ("test_tool_with_task", "", "required"),
];
const TIME: &str = "2026-01-01T00:00:00Z";
const POLL_MS: u64 = 20;

#[derive(Clone)]
pub(super) struct Task {
    id: String,
    tool: String,
    ends: Instant,
    progress_token: Value,
    /// Those that are still open, by key.
    questions: Map<String, Value>,
    answers: Map<String, Value>,
    is_cancelled: bool,
}

pub(super) fn tools() -> Vec<Value> {
    let define = |(name, parameters, support): (&str, &str, &str)| {
        let mut tool = define((name, "May run as a task.", parameters));
        tool["execution"] = json!({"taskSupport": support});
        tool
    };
    TOOLS.into_iter().map(define).collect()
}

pub(super) fn declare(call: &Call<'_>, capabilities: &mut Value) {
    if call.is_modern() {
        capabilities["extensions"][reserved("tasks")] = json!({});
    } else {
        capabilities["tasks"] = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
    }
}

/// Answers the requests that concern tasks, and leaves the rest.
pub(super) async fn dispatch(call: &Call<'_>) -> Option<Answer> {
    Some(match (call.method(), call.is_modern()) {
        ("tools/call", _) => {
            let (.., support) = TOOLS.iter().find(|(name, ..)| *name == call.param("name"))?;
            start(call, support).await
        }
        ("tasks/get" | "tasks/update" | "tasks/cancel", true) if !is_declared(call) => {
            Err(undeclared())
        }
        ("tasks/get", _) => change(call, |_| {}).map(|task| task.state(call)),
        ("tasks/update", true) => {
            change(call, |task| task.take(&call.received.params()["inputResponses"]))
                .map(|_| json!({}))
        }
        ("tasks/cancel", is_modern) => {
            let cancelled = change(call, |task| task.is_cancelled |= task.status() != "completed");
            cancelled.map(|task| if is_modern { json!({}) } else { task.state(call) })
        }
        ("tasks/result", false) => result(call).await,
        _ => return None,
    })
}

fn is_declared(call: &Call<'_>) -> bool {
    meta(call.received, "clientCapabilities")["extensions"][reserved("tasks")].is_object()
}

fn undeclared() -> Stop {
    let data = json!({"requiredCapabilities": {"extensions": {reserved("tasks"): {}}}});
    Stop::Error(
        json!({"code": -32021, "message": "the client did not declare tasks", "data": data}),
    )
}

fn form(field: &str) -> Value {
    let schema = json!({"type": "object", "properties": {field: {"type": "string"}}});
    json!({"method": "elicitation/create", "params": {"message": field, "requestedSchema": schema}})
}

async fn start(call: &Call<'_>, support: &str) -> Answer {
    let (tool, params) = (call.param("name"), call.received.params());
    let is_wanted = if call.is_modern() { is_declared(call) } else { params["task"].is_object() };
    match (support, is_wanted, call.is_modern()) {
        ("required", false, true) => return Err(undeclared()),
        ("required", false, false) | ("forbidden", true, false) => {
            return Err(error(-32601, &format!("a task is {support} for this tool")));
        }
        _ => {}
    }
    let fields: &[&str] = match tool {
        "confirm_delete" => &["confirm"],
        "multi_input" => &["name", "confirm"],
        _ => &[],
    };
    let seconds = call.argument("seconds").as_f64().unwrap_or_default();
    let mut task = Task {
        id: format!("task-{}", call.engine.next_number()),
        tool: tool.into(),
        ends: Instant::now() + Duration::from_secs_f64(seconds),
        progress_token: params["_meta"]["progressToken"].clone(),
        questions: fields.iter().map(|field| ((*field).into(), form(field))).collect(),
        answers: Map::new(),
        is_cancelled: false,
    };
    if tool == "test_tool_with_task" {
        let answers = call.ask(json!({"user_name": form("name")}), Some("asked")).await?;
        task.answers.insert("before".into(), answers);
    }
    call.engine.record(Event::Ran(call.received.clone()));
    if support == "forbidden" {
        return Ok(said(format!("Hello, {}!", call.argument("name").as_str().unwrap_or_default())));
    }
    if !is_wanted {
        sleep(Duration::from_secs_f64(seconds)).await;
        return task.outcome().map_err(Stop::Error);
    }
    let mut created = task.describe("working", call);
    lock(&call.engine.tasks).insert(task.id.clone(), task);
    if !call.is_modern() {
        return Ok(json!({"task": created}));
    }
    created["resultType"] = json!("task");
    Err(Stop::Raw(created.to_string()))
}

/// Changes the task that the request names, and gives a copy.
fn change(call: &Call<'_>, change: impl FnOnce(&mut Task)) -> Result<Task, Stop> {
    let mut tasks = lock(&call.engine.tasks);
    let task = tasks.get_mut(call.param("taskId")).ok_or(error(-32602, "Task not found"))?;
    change(task);
    Ok(task.clone())
}

async fn result(call: &Call<'_>) -> Answer {
    let task = change(call, |_| {})?;
    let progress = json!({"progressToken": task.progress_token, "progress": 7, "total": 10});
    call.sink.notify("notifications/progress", progress);
    let answers = call.ask(task.questions.into(), None).await?;
    loop {
        let task = change(call, |task| task.take(&answers))?;
        match task.status() {
            "working" => sleep(Duration::from_millis(POLL_MS)).await,
            "cancelled" => return Err(error(-32602, "Task was cancelled")),
            _ => {
                let mut result = task.outcome().map_err(Stop::Error)?;
                result["_meta"][reserved("related-task")] = json!({"taskId": task.id});
                return Ok(result);
            }
        }
    }
}

impl Task {
    fn take(&mut self, answers: &Value) {
        for (key, answer) in answers.as_object().into_iter().flatten() {
            if self.questions.remove(key).is_some() {
                self.answers.insert(key.clone(), answer.clone());
            }
        }
    }

    fn status(&self) -> &'static str {
        match self.outcome() {
            _ if self.is_cancelled => "cancelled",
            _ if !self.questions.is_empty() => "input_required",
            _ if Instant::now() < self.ends => "working",
            Ok(_) => "completed",
            Err(_) => "failed",
        }
    }

    fn outcome(&self) -> Result<Value, Value> {
        let mut result = said(format!("{} is done: {}", self.tool, json!(self.answers)));
        match &*self.tool {
            "protocol_error_job" => {
                return Err(json!({"code": -32603, "message": "the job broke"}));
            }
            "failing_job" => result["isError"] = json!(true),
            _ => {}
        }
        Ok(result)
    }

    fn describe(&self, status: &str, call: &Call<'_>) -> Value {
        let unit = if call.is_modern() { "Ms" } else { "" };
        json!({
            "taskId": self.id, "status": status, "statusMessage": format!("it is {status}"),
            "createdAt": TIME, "lastUpdatedAt": TIME,
            format!("ttl{unit}"): 600_000, format!("pollInterval{unit}"): POLL_MS,
        })
    }

    fn state(&self, call: &Call<'_>) -> Value {
        let status = self.status();
        let mut state = self.describe(status, call);
        match (status, self.outcome()) {
            _ if !call.is_modern() => {}
            ("input_required", _) => state["inputRequests"] = json!(self.questions),
            ("completed", Ok(result)) => state["result"] = result,
            ("failed", Err(error)) => state["error"] = error,
            _ => {}
        }
        state
    }
}
