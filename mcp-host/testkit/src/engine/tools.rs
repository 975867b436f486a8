//! The built-in tools.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::Engine;
use super::call::{Answer, Call, Stop, error, text};
use super::methods::PIXEL;
use crate::script::Tool;
use crate::{Event, Received};

/// Each tool's name, description, and parameters as `name:type`.
const BUILTIN: [(&str, &str, &str); 17] = [
    ("echo", "Returns what it received.", "text:string"),
    ("add", "Adds two numbers.", "a:number b:number"),
    ("sleep", "Waits, then echoes.", "ms:integer"),
    ("progress", "Reports progress, then echoes.", "steps:integer ms:integer"),
    ("large", "Returns a long text.", "bytes:integer"),
    ("image", "Returns a picture.", ""),
    ("raw", "Returns the given JSON text as its result.", "json:string"),
    ("fail", "Fails: with a code, as a JSON-RPC error.", "message:string code:integer"),
    ("crash", "Exits without answering.", "code:integer stderr:string"),
    ("elicit", "Asks the user.", "message:string schema:object rounds:integer"),
    ("sample", "Asks the model.", "prompt:string"),
    ("roots", "Asks for the roots.", ""),
    ("ask", "Sends the client any request, declared or not.", "method:string params:object"),
    ("log", "Sends a log message.", "level:string message:string"),
    ("change_tools", "Adds or removes a tool and says so.", "add:string remove:string"),
    ("notify", "Notifies every listener.", "method:string params:object"),
    ("mirror", "Echoes; its region is mirrored in a header.", "region:string"),
];

static DEFINITIONS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut tools: Vec<_> = BUILTIN.into_iter().map(define).collect();
    for tool in tools.iter_mut().filter(|tool| tool["name"] == "mirror") {
        tool["inputSchema"]["properties"]["region"]["x-mcp-header"] = json!("Region");
    }
    tools
});

pub(super) fn define((name, description, parameters): (&str, &str, &str)) -> Value {
    let parameters = parameters.split(' ').filter_map(|parameter| parameter.split_once(':'));
    let properties: Map<_, _> =
        parameters.map(|(name, kind)| (name.into(), json!({"type": kind}))).collect();
    let schema = json!({"type": "object", "properties": properties});
    json!({"name": name, "description": description, "inputSchema": schema})
}

/// The tools that this request may see and that pass a test.
fn select(engine: &Engine, received: &Received, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
    let script = engine.script();
    let builtin = DEFINITIONS.iter().filter(|_| script.builtin_tools);
    let tasks = if script.tasks { super::tasks::tools() } else { Vec::new() };
    let builtin = builtin.chain(&tasks);
    let added = script.tools.iter().filter(|tool| {
        let header = tool.only_with_header.as_ref();
        header.is_none_or(|(name, value)| received.header(name) == Some(value))
    });
    builtin.chain(added.map(|tool| &tool.definition)).filter(|tool| keep(tool)).cloned().collect()
}

pub(super) fn visible(engine: &Engine, received: &Received) -> Vec<Value> {
    select(engine, received, |_| true)
}

/// The definition of the tool that this request calls.
pub(super) fn find(engine: &Engine, received: &Received) -> Option<Value> {
    let name = received.tool()?;
    select(engine, received, |tool| tool["name"] == name).pop()
}

pub(super) fn said(line: impl Into<String>) -> Value {
    json!({"content": [text(line)]})
}

pub(super) async fn call(call: &Call<'_>) -> Answer {
    let name = call.param("name");
    if find(call.engine, call.received).is_none() {
        return Err(error(-32602, &format!("Unknown tool: {name}")));
    }
    call.engine.record(Event::Ran(call.received.clone()));
    let number = |name, default| call.argument(name).as_u64().unwrap_or(default);
    let string = |name, default| call.argument(name).as_str().unwrap_or(default);
    match name {
        "add" => return add(call),
        "large" => return Ok(said("x".repeat(number("bytes", 1 << 20) as usize))),
        "image" => return Ok(json!({"content": [image()]})),
        "raw" => return Err(Stop::Raw(string("json", "{}").into())),
        "fail" => return fail(call, string("message", "the tool failed")),
        "crash" => return crash(call, number("code", 1) as i32),
        "elicit" | "sample" | "roots" | "ask" => return ask(call, number("rounds", 1)).await,
        "sleep" => sleep(Duration::from_millis(number("ms", 0))).await,
        "progress" => {
            for step in 1..=number("steps", 3) {
                sleep(Duration::from_millis(number("ms", 0))).await;
                call.progress(step, number("steps", 3));
            }
        }
        "log" => call.log(string("level", "info"), &json!(string("message", "a log message"))),
        "change_tools" => change_tools(call),
        "notify" => call.engine.broadcast(string("method", ""), call.argument("params").clone()),
        _ => {}
    }
    Ok(echo(call))
}

pub(super) fn headers(call: &Call<'_>) -> Value {
    call.received.headers.iter().cloned().collect()
}

fn echo(call: &Call<'_>) -> Value {
    let arguments = call.received.arguments();
    let line = call.argument("text").as_str().map_or_else(|| arguments.to_string(), String::from);
    json!({
        "content": [text(line)],
        "structuredContent": {
            "server": call.engine.script().name,
            "tool": call.param("name"),
            "arguments": arguments,
            "headers": headers(call),
            "session": call.received.session,
            "pid": call.received.pid,
        },
    })
}

fn add(call: &Call<'_>) -> Answer {
    match (call.argument("a").as_f64(), call.argument("b").as_f64()) {
        (Some(a), Some(b)) => Ok(said((a + b).to_string())),
        _ => Err(error(-32602, "a and b are numbers")),
    }
}

fn fail(call: &Call<'_>, message: &str) -> Answer {
    match call.argument("code").as_i64() {
        Some(code) => Err(error(code, message)),
        None => Ok(json!({"content": [text(message)], "isError": true})),
    }
}

fn crash(call: &Call<'_>, code: i32) -> Answer {
    if let Some(line) = call.argument("stderr").as_str() {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
    call.engine.exit(code, call.sink);
    Err(Stop::Silence)
}

fn change_tools(call: &Call<'_>) {
    let mut script = call.engine.script();
    if std::mem::take(&mut script.builtin_tools) {
        let own = |tool: &Value| Tool { definition: tool.clone(), only_with_header: None };
        script.tools.splice(0..0, DEFINITIONS.iter().map(own));
    }
    script.tools.retain(|tool| tool.definition["name"] != *call.argument("remove"));
    if !call.argument("add").is_null() {
        *script = script.clone().tool(call.argument("add").clone());
    }
    drop(script);
    call.engine.broadcast("notifications/tools/list_changed", Value::Null);
}

pub(super) fn image() -> Value {
    json!({"type": "image", "data": PIXEL, "mimeType": "image/png"})
}

pub(super) fn list_roots() -> Value {
    json!({"method": "roots/list", "params": {}})
}

pub(super) fn elicitation(message: &str, schema: &Value) -> Value {
    let params = json!({"message": message, "requestedSchema": schema});
    json!({"method": "elicitation/create", "params": params})
}

pub(super) fn sampling(prompt: &str) -> Value {
    let params = json!({"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 100});
    json!({"method": "sampling/createMessage", "params": params})
}

fn question(call: &Call<'_>) -> Value {
    let string = |name, default| call.argument(name).as_str().unwrap_or(default);
    let form = json!({
        "type": "object",
        "properties": {"name": {"type": "string"}, "colour": {"type": "string", "default": "green"}},
        "required": ["name"],
    });
    let given = |name| call.received.arguments().get(name);
    match call.param("name") {
        "elicit" => {
            elicitation(string("message", "Who are you?"), given("schema").unwrap_or(&form))
        }
        "sample" => sampling(string("prompt", "Say hello")),
        "roots" => list_roots(),
        _ => {
            json!({"method": string("method", "ping"), "params": given("params").unwrap_or(&json!({}))})
        }
    }
}

/// Asks the same question `rounds` times and returns the last answer.
async fn ask(call: &Call<'_>, rounds: u64) -> Answer {
    let question = question(call);
    if call.param("name") != "ask" {
        call.require(&question)?;
    }
    let resumed = call.param("requestState").strip_prefix("round ");
    let mut answer = Value::Null;
    for round in resumed.and_then(|round| round.parse().ok()).unwrap_or(1)..=rounds {
        let state = format!("round {round}");
        answer = call.ask(json!({"answer": question}), Some(&state)).await?["answer"].take();
    }
    Ok(json!({"content": [text(answer.to_string())], "structuredContent": answer}))
}
