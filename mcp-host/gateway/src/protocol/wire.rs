//! JSON-RPC messages as text.

use http::StatusCode;
use mcp_host::RawObject;
use mcp_host::protocol::{Message, RequestId};
use serde::Serialize;
use serde_json::value::RawValue;

const ALWAYS_SERIALISES: &str = "maps with string keys always serialise";

/// A JSON-RPC response, and the status that it has over HTTP.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) json: String,
}

/// Serialises one of this crate's own values, whose keys are all strings.
pub(crate) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect(ALWAYS_SERIALISES)
}

pub(crate) fn text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect(ALWAYS_SERIALISES)
}

/// Sets a member to one of this crate's own values.
pub(crate) fn set(object: &mut RawObject, key: &str, value: &(impl Serialize + ?Sized)) {
    object.insert(key, value).expect(ALWAYS_SERIALISES);
}

pub(crate) fn response(id: &RequestId, result: &str) -> String {
    one_line([r#"{"jsonrpc":"2.0","id":"#, &text(id), r#","result":"#, result, "}"].concat())
}

pub(crate) fn notification(method: &str, params: &(impl Serialize + ?Sized)) -> String {
    message(&Message::Notification { method: method.into(), params: Some(raw(params)) })
}

pub(crate) fn message(message: &Message) -> String {
    one_line(message.to_json())
}

pub(crate) fn batch(replies: Vec<Option<Reply>>) -> Option<Reply> {
    let replies: Vec<_> = replies.into_iter().flatten().map(|reply| reply.json).collect();
    let json = format!("[{}]", replies.join(","));
    (!replies.is_empty()).then_some(Reply { status: StatusCode::OK, json })
}

/// Lines and events end at a line break, which in JSON can only be white space.
fn one_line(json: String) -> String {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], ""),
        None => json,
    }
}

/// 128 random bits, in hexadecimal.
pub(crate) fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of random numbers");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
