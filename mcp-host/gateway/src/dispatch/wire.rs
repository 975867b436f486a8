//! JSON-RPC messages as text.

use http::StatusCode;
use mcp_host::protocol::{Message, RequestId, RpcError};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Failure, Reply};

const ALWAYS_SERIALISES: &str = "maps with string keys always serialise";
const BATCH_MESSAGES: usize = 1_000;

/// One line or body from a client.
pub(crate) enum Incoming {
    One(Message),
    /// Revision 2025-03-26 allows these.
    Batch(Vec<Message>),
}

impl Incoming {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let malformed =
            |code, what: &str| Failure::new(code, what).with_status(StatusCode::BAD_REQUEST);
        // Replacing the wrong bytes would run a tool on arguments that nobody sent.
        let text = str::from_utf8(bytes)
            .map_err(|_| malformed(RpcError::PARSE_ERROR, "the message is not UTF-8"))?;
        let unreadable = |error: mcp_host::protocol::ParseError| {
            malformed(error.code(), &format!("the message is {error}"))
        };
        if !text.trim_start().starts_with('[') {
            return Message::parse(bytes).map(Self::One).map_err(unreadable);
        }
        let mut batch = Vec::new();
        Message::parse_each(bytes, |message| batch.push(message)).map_err(unreadable)?;
        if batch.len() > BATCH_MESSAGES {
            let message = format!("a batch holds at most {BATCH_MESSAGES} messages");
            return Err(Failure::refusal(StatusCode::BAD_REQUEST, message));
        }
        Ok(Self::Batch(batch))
    }
}

/// Serialises one of this crate's own values, whose keys are all strings.
pub(super) fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect(ALWAYS_SERIALISES)
}

pub(super) fn text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect(ALWAYS_SERIALISES)
}

pub(super) fn into_text(raw: Box<RawValue>) -> String {
    Box::<str>::from(raw).into()
}

pub(super) fn response(id: &RequestId, result: &str) -> String {
    one_line([r#"{"jsonrpc":"2.0","id":"#, &text(id), r#","result":"#, result, "}"].concat())
}

pub(super) fn notification(method: &str, params: &(impl Serialize + ?Sized)) -> String {
    message(&Message::Notification { method: method.into(), params: Some(raw(params)) })
}

pub(super) fn message(message: &Message) -> String {
    one_line(message.to_json())
}

pub(super) fn batch(replies: Vec<Option<Reply>>) -> Option<Reply> {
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
pub(crate) fn unguessable() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|_| Failure::new(RpcError::INTERNAL_ERROR, "the system has no random numbers"))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}
