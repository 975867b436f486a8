//! The protocol's methods, and the resources and prompts behind them.

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::call::{Answer, Call, Stop, error, reserved, text};
use super::sessions::{State, Subscription};
use super::{conformance, tasks, tools};
use crate::{Event, lock};

/// A PNG of one pixel, in base64.
pub(super) const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

pub(super) async fn dispatch(call: &Call<'_>) -> Answer {
    let mut capabilities = call.engine.script().capabilities.clone();
    let capability = match call.method().split('/').next() {
        Some("completion") => Some("completions"),
        family @ Some("tools" | "resources" | "prompts" | "logging") => family,
        _ => None,
    };
    if capability.is_some_and(|capability| capabilities.get(capability).is_none()) {
        return Err(error(-32601, "Method not found"));
    }
    let has_tasks = call.engine.script().tasks;
    if has_tasks {
        tasks::declare(call, &mut capabilities);
    }
    if has_tasks && let Some(answer) = tasks::dispatch(call).await {
        return answer;
    }
    let for_the_suite = call.engine.script().conformance;
    if for_the_suite && let Some(answer) = conformance::dispatch(call).await {
        return answer;
    }
    match (call.method(), call.era.session()) {
        ("server/discover", None) => Ok(json!({
            "supportedVersions": call.engine.script().revisions, "capabilities": capabilities,
        })),
        ("subscriptions/listen", None) => listen(call).await,
        ("tools/list", _) => page(call, tools::visible(call.engine, call.received)),
        ("tools/call", _) => tools::call(call).await,
        ("resources/list", _) => page(call, resources()),
        ("resources/templates/list", _) => page(call, templates()),
        ("resources/read", _) => read(call),
        ("prompts/list", _) => page(call, prompts()),
        ("prompts/get", _) => prompt(call),
        ("completion/complete", _) => Ok(complete(call)),
        (_, Some(session)) => legacy(call, &mut lock(&session.state), capabilities),
        _ => Err(error(-32601, "Method not found")),
    }
}

fn legacy(call: &Call<'_>, state: &mut State, capabilities: Value) -> Answer {
    match call.method() {
        "initialize" => {
            return Ok(json!({
                "protocolVersion": state.revision,
                "capabilities": capabilities,
                "serverInfo": call.server_info(),
            }));
        }
        "ping" => {}
        "logging/setLevel" => state.log_level = Some(call.param("level").into()),
        "resources/subscribe" => _ = state.subscribed.insert(call.param("uri").into()),
        "resources/unsubscribe" => _ = state.subscribed.remove(call.param("uri")),
        _ => return Err(error(-32601, "Method not found")),
    }
    Ok(json!({}))
}

async fn listen(call: &Call<'_>) -> Answer {
    let (id, filter) = (call.received.id().clone(), &call.received.params()["notifications"]);
    if !filter.is_object() {
        return Err(error(-32602, "notifications is required"));
    }
    let meta = json!({reserved("subscriptionId"): id});
    let acknowledgement = json!({"_meta": meta, "notifications": filter});
    call.sink.notify("notifications/subscriptions/acknowledged", acknowledgement);
    let (open, ended) = oneshot::channel();
    let subscription = Subscription { id, filter: filter.clone(), sink: call.sink.clone(), open };
    lock(&call.engine.subscriptions).push(subscription);
    call.engine.record(Event::Listening(call.received.clone()));
    let _ = ended.await;
    Ok(json!({"_meta": meta}))
}

pub(super) fn list_key(method: &str) -> &str {
    match method {
        "resources/templates/list" => "resourceTemplates",
        _ => method.trim_end_matches("/list"),
    }
}

pub(super) fn page(call: &Call<'_>, items: Vec<Value>) -> Answer {
    let from = match call.received.params().get("cursor") {
        None => Some(0),
        Some(cursor) => {
            cursor.as_str().and_then(|cursor| cursor.strip_prefix("from ")?.parse().ok())
        }
    };
    let from = from.filter(|from| *from <= items.len()).ok_or(error(-32602, "Invalid cursor"))?;
    let to = from.saturating_add(call.engine.script().page_size).min(items.len());
    let mut result = json!({list_key(call.method()): items[from..to]});
    if to < items.len() {
        result["nextCursor"] = json!(format!("from {to}"));
    }
    Ok(result)
}

fn resources() -> Vec<Value> {
    vec![
        json!({"uri": "test://text", "name": "text", "mimeType": "text/plain"}),
        json!({"uri": "test://image", "name": "image", "mimeType": "image/png"}),
        json!({"uri": "test://headers", "name": "headers", "mimeType": "application/json"}),
    ]
}

fn templates() -> Vec<Value> {
    vec![json!({"uriTemplate": "test://items/{id}", "name": "item", "mimeType": "text/plain"})]
}

fn read(call: &Call<'_>) -> Answer {
    let uri = call.param("uri");
    match (uri, uri.strip_prefix("test://items/")) {
        ("test://text", _) => contents(call, "text/plain", "text", "Hello from the testkit"),
        ("test://image", _) => contents(call, "image/png", "blob", PIXEL),
        ("test://headers", _) => {
            contents(call, "application/json", "text", &tools::headers(call).to_string())
        }
        (_, Some(id)) => contents(call, "text/plain", "text", &format!("Item {id}")),
        _ => Err(not_found(call)),
    }
}

pub(super) fn contents(call: &Call<'_>, media_type: &str, key: &str, content: &str) -> Answer {
    Ok(json!({"contents": [{"uri": call.param("uri"), "mimeType": media_type, key: content}]}))
}

pub(super) fn not_found(call: &Call<'_>) -> Stop {
    let code = if call.is_modern() { -32602 } else { -32002 };
    let data = json!({"uri": call.param("uri")});
    Stop::Error(json!({"code": code, "message": "Resource not found", "data": data}))
}

fn prompts() -> Vec<Value> {
    let arguments = json!([{"name": "name", "required": true}]);
    vec![
        json!({"name": "greet", "description": "Greets someone.", "arguments": arguments}),
        json!({"name": "plain", "description": "Takes no arguments."}),
    ]
}

fn prompt(call: &Call<'_>) -> Answer {
    let line = match (call.param("name"), call.argument("name").as_str()) {
        ("greet", Some(name)) => format!("Hello, {name}!"),
        ("greet", None) => return Err(error(-32602, "name is required")),
        ("plain", _) => "A plain prompt".into(),
        _ => return Err(error(-32602, "Unknown prompt")),
    };
    Ok(json!({"messages": [{"role": "user", "content": text(line)}]}))
}

fn complete(call: &Call<'_>) -> Value {
    let typed = call.received.params()["argument"]["value"].as_str().unwrap_or_default();
    let values: Vec<_> =
        ["alice", "alan", "bob"].into_iter().filter(|value| value.starts_with(typed)).collect();
    json!({"completion": {"values": values, "total": values.len(), "hasMore": false}})
}
