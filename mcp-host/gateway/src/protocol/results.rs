//! Fits a result to the client's revision. Members that need no change stay as they were written.

use std::sync::LazyLock;

use mcp_host::{ProtocolVersion, RawObject};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::wire::{raw, set, text};

static META: LazyLock<Box<RawValue>> =
    LazyLock::new(|| raw(&json!({"io.modelcontextprotocol/serverInfo": server_info()})));

pub(crate) fn server_info() -> Value {
    json!({"name": "mcp-host", "version": env!("CARGO_PKG_VERSION")})
}

/// A final result, for a modern client.
pub(crate) fn complete(mut result: RawObject) -> String {
    if result.get("resultType").is_none() {
        set(&mut result, "resultType", "complete");
    }
    if result.get("_meta").is_none() {
        result.set("_meta", META.clone());
    }
    text(&result)
}

/// A final result of the gateway's own, for a client of either era.
pub(crate) fn finished(result: RawObject, version: ProtocolVersion) -> String {
    if version.is_modern() { complete(result) } else { text(&result) }
}

/// As [`finished`], for one that is JSON already.
pub(crate) fn for_model(result: &RawValue, version: ProtocolVersion) -> String {
    finished(RawObject::parse(result).unwrap_or_default(), version)
}

/// A result that a modern client may keep, for as long as its server allowed. What a server calls
/// public may still depend on the agent or the caller, whom only the gateway knows.
pub(crate) fn cacheable(mut result: RawObject) -> String {
    let ttl = result.get_as::<f64>("ttlMs").unwrap_or(0.0) as u64;
    set(&mut result, "ttlMs", &ttl);
    set(&mut result, "cacheScope", "private");
    complete(result)
}

/// A result for a legacy client, which rejects structured content that is no object.
pub(crate) fn for_legacy(mut result: RawObject) -> String {
    if let Some(other) = result.get("structuredContent").filter(|it| !it.get().starts_with('{')) {
        let has_content =
            result.get_as::<Vec<&RawValue>>("content").is_some_and(|it| !it.is_empty());
        if !has_content && other.get() != "null" {
            let content = json!([{"type": "text", "text": other.get()}]);
            set(&mut result, "content", &content);
        }
        result.remove("structuredContent");
    }
    text(&result)
}

/// A tool's failure, in words for the model.
pub(crate) fn tool_error(message: &str) -> Box<RawValue> {
    raw(&json!({"content": [{"type": "text", "text": message}], "isError": true}))
}

/// The key of the question at this position in an `input_required` result.
pub(crate) fn question_key(position: usize) -> String {
    format!("question{position}")
}

/// An interim result for a modern client. Each question is a method and its parameters.
pub(crate) fn input_required(state: &str, questions: &[(&str, Box<RawValue>)]) -> String {
    let (mut requests, mut result) = (RawObject::default(), RawObject::default());
    for (position, (method, params)) in questions.iter().enumerate() {
        let mut request = RawObject::default();
        set(&mut request, "method", method);
        set(&mut request, "params", params);
        set(&mut requests, &question_key(position), &request);
    }
    set(&mut result, "resultType", "input_required");
    set(&mut result, "requestState", state);
    if !questions.is_empty() {
        set(&mut result, "inputRequests", &requests);
    }
    text(&result)
}
