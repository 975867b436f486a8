//! Finds the messages in what servers really write.

use std::borrow::Cow;

use memchr::memmem;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::message::decode;
use crate::{Cause, Delivery, Message, ParseError, RequestId, TransportError, repair};

/// How many objects of one noisy text are looked at. Each may cost a pass over the rest.
const OBJECTS: usize = 16;
const SERVER_REQUESTS: [&str; 3] = ["elicitation/create", "sampling/createMessage", "roots/list"];

/// A part of one line, event or body from a server.
#[derive(Debug)]
pub enum Received<'a> {
    /// A message.
    Message(Message),
    /// The response to this request can't be read, so waiting for it is of no use.
    Unreadable(i64, TransportError),
    /// Text beside a message, such as a log line that lacks its end.
    Noise(&'a str),
}

impl Received<'_> {
    /// As [`Message::parse_each`], and forgiving: text may surround a message, `NaN` and `Infinity`
    /// become `null`, and half a surrogate pair becomes U+FFFD. It fails if it has handed over nothing.
    pub fn parse_each(bytes: &[u8], mut each: impl FnMut(Received<'_>)) -> Result<(), ParseError> {
        let text = decode(bytes);
        let text = repair::surrogates(&text);
        match Message::parse_each_text(&text, |message| each(Received::Message(message))) {
            Err(error) if error != ParseError::LONG_BATCH && salvage(&text, each) => Ok(()),
            outcome => outcome,
        }
    }
}

/// Looks at each outermost object in `text`, and says whether one was meant as a message.
fn salvage(text: &str, mut each: impl FnMut(Received<'_>)) -> bool {
    // Where the last message ended, and where the search goes on.
    let (mut taken, mut searched) = (0, 0);
    for _ in 0..OBJECTS {
        let Some(start) = object_start(text, searched) else { break };
        let (object, length) = repair::object(&text[start..]);
        searched = start + length;
        let noise = text[taken..start].trim();
        let found = match Message::parse_text(&object) {
            Ok(message) if noise.is_empty() || is_from_server(&message, &object) => {
                Received::Message(message)
            }
            Ok(_) => continue,
            Err(why) => {
                // Where the JSON is broken, the object's end is not known either.
                let end = if why == ParseError::NOT_JSON { text.len() } else { searched };
                let Some(id) = response_id(&text[start..end]) else { continue };
                searched = end;
                let message = format!("the server's response is {why}");
                let error = TransportError::new(Delivery::Unknown, Cause::Protocol, message);
                Received::Unreadable(id, error)
            }
        };
        if !noise.is_empty() {
            each(Received::Noise(noise));
        }
        each(found);
        taken = searched;
    }
    let rest = text[taken..].trim();
    if taken > 0 && !rest.is_empty() {
        each(Received::Noise(rest));
    }
    taken > 0
}

fn object_start(text: &str, from: usize) -> Option<usize> {
    let mut braces = text[from..].match_indices('{').map(|(at, _)| from + at);
    braces.find(|at| text[at + 1..].trim_start().starts_with('"'))
}

/// Servers also log what they receive, and that must not be taken for their own words.
fn is_from_server(message: &Message, object: &str) -> bool {
    #[derive(Deserialize)]
    struct ClientResult {
        #[serde(rename = "roots", alias = "action", alias = "model")]
        _member: IgnoredAny,
    }
    match message {
        _ if !object.contains("\"jsonrpc\"") => false,
        Message::Request { method, .. } => SERVER_REQUESTS.contains(&method.as_str()),
        Message::Notification { .. } => false,
        Message::Response { outcome: Err(_), .. } => true,
        Message::Response { outcome: Ok(result), .. } => {
            serde_json::from_str::<ClientResult>(result.get()).is_err()
        }
    }
}

/// The id of a response that can't be parsed. It stands before the payload, or last of all.
fn response_id(text: &str) -> Option<i64> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<RequestId>,
        method: Option<IgnoredAny>,
    }
    let find = |key: &str| memmem::find(text.as_bytes(), key.as_bytes());
    find("\"jsonrpc\"")?;
    let head = match [find("\"result\""), find("\"error\"")].into_iter().flatten().min() {
        Some(payload) => Cow::Owned(format!("{}\"\":0}}", &text[..payload])),
        None => Cow::Borrowed(text),
    };
    match serde_json::from_str(&head).ok()? {
        Envelope { method: Some(_), .. } => None,
        Envelope { id: Some(id), .. } => id.as_number(),
        Envelope { id: None, .. } => {
            let tail = format!("{{{}", &text[text.rfind("\"id\"")?..]);
            serde_json::from_str::<Envelope>(&tail).ok()?.id?.as_number()
        }
    }
}
