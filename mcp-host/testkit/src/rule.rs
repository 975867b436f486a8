//! Faults: which messages they strike, and what happens then.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Received;

/// A condition, and the actions to take when it holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub(crate) at_start: bool,
    method: Option<String>,
    tool: Option<String>,
    http_method: Option<String>,
    params: Vec<(String, Value)>,
    headers: Vec<(String, String)>,
    unless_headers: Vec<(String, String)>,
    without_headers: Vec<String>,
    start: Option<usize>,
    skip: u64,
    times: Option<u64>,
    chance: Option<(f64, u64)>,
    pub(crate) actions: Vec<Action>,
    #[serde(skip)]
    seen: u64,
}

impl Rule {
    /// Matches every message and every HTTP request.
    pub fn any() -> Self {
        Self::default()
    }

    /// Matches a JSON-RPC method.
    pub fn on(method: &str) -> Self {
        Self { method: Some(method.into()), ..Self::default() }
    }

    /// Matches calls of one tool.
    pub fn tool(name: &str) -> Self {
        Self { tool: Some(name.into()), ..Self::on("tools/call") }
    }

    /// Matches an HTTP method, such as `GET`.
    pub fn http(method: &str) -> Self {
        Self { http_method: Some(method.into()), ..Self::default() }
    }

    /// Matches the start of a stdio child, before it reads anything.
    pub fn start() -> Self {
        Self { at_start: true, ..Self::default() }
    }

    /// Only where `params` holds this value at this JSON pointer, such as `/cursor`.
    pub fn param(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        self.params.push((pointer.into(), value.into()));
        self
    }

    /// Only requests with this header value.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Only requests that lack this header value.
    pub fn unless_header(mut self, name: &str, value: &str) -> Self {
        self.unless_headers.push((name.into(), value.into()));
        self
    }

    /// Only requests that lack this header.
    pub fn without_header(mut self, name: &str) -> Self {
        self.without_headers.push(name.into());
        self
    }

    /// Only in the nth start of a child, from 1. Every other count begins anew in each process.
    pub fn in_start(self, nth: usize) -> Self {
        Self { start: Some(nth), ..self }
    }

    /// Only the nth match, from 1.
    pub fn nth(self, nth: u64) -> Self {
        self.after(nth - 1).times(1)
    }

    /// Passes over the first `count` matches.
    pub fn after(self, count: u64) -> Self {
        Self { skip: count, ..self }
    }

    /// Strikes this many times at most.
    pub fn times(self, times: u64) -> Self {
        Self { times: Some(times), ..self }
    }

    /// Strikes with this probability. The seed and the start's number fix the sequence.
    pub fn chance(self, probability: f64, seed: u64) -> Self {
        Self { chance: Some((probability, seed)), ..self }
    }

    /// Adds an action. Unless one ends the exchange, the normal answer follows the last.
    pub fn then(mut self, action: Action) -> Self {
        self.actions.push(action);
        self
    }

    /// Counts a match and says whether to act. `None` stands for the start of the process.
    pub(crate) fn strikes(&mut self, received: Option<&Received>, start: usize) -> bool {
        let matches = received.map_or(self.at_start, |received| self.matches(received));
        if !matches || self.start.is_some_and(|wanted| wanted != start) {
            return false;
        }
        self.seen += 1;
        let draw = |seed: u64| unit_interval(mix(mix(mix(seed) ^ start as u64) ^ self.seen));
        self.seen > self.skip
            && self.times.is_none_or(|times| self.seen - self.skip <= times)
            && self.chance.is_none_or(|(probability, seed)| draw(seed) < probability)
    }

    fn matches(&self, received: &Received) -> bool {
        let same = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_deref() == found;
        let has = |(name, value): &(String, String)| received.header(name) == Some(value);
        !self.at_start
            && same(&self.method, received.method())
            && same(&self.tool, received.tool())
            && same(&self.http_method, received.http_method.as_deref())
            && self.params.iter().all(|(at, value)| received.params().pointer(at) == Some(value))
            && self.headers.iter().all(has)
            && !self.unless_headers.iter().any(has)
            && self.without_headers.iter().all(|name| received.header(name).is_none())
    }
}

/// One step of SplitMix64.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

fn unit_interval(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// What a [`Rule`] does. Those up to `Cut` go on to the next action; the rest end the exchange.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Waits this many milliseconds.
    Delay(u64),
    /// Waits until this file is there. See [`Latch`](crate::Latch).
    WaitForFile(PathBuf),
    /// Writes a line to stderr.
    Stderr(String),
    /// Writes this text, as it is, to stdout or into the event stream.
    Text(String),
    /// Sends this JSON-RPC message ahead of the reply.
    Send(Value),
    /// Ends every session, and the streams that belong to it.
    ForgetSessions,
    /// Does the request's work and discards the reply.
    Run,
    /// Closes the event stream after an event id. A GET with `Last-Event-ID` gets the rest.
    Cut {
        /// The stream's `retry` field.
        retry_ms: u64,
    },
    /// Never answers. At a child's start: never reads.
    Hang,
    /// Exits with this code. A server in this process drops every connection and session.
    Exit(i32),
    /// Closes the connection with no more bytes. A child exits with 0.
    Drop,
    /// Answers with this HTTP response. stdio ignores it.
    Http {
        /// The status code.
        status: u16,
        /// The headers, beside `Content-Length`.
        headers: Vec<(String, String)>,
        /// The body. `{id}` stands for the request's id.
        body: String,
    },
    /// Answers with this JSON-RPC error object.
    Error(Value),
    /// Answers with this text as the `result`, byte for byte.
    Result(String),
    /// Answers with a page of a list whose `nextCursor` is new each time.
    EndlessPages,
    /// Writes these bytes in place of the reply: to stdout, or to the socket, which then closes.
    Bytes(Vec<u8>),
    /// Answers with a message that breaks off in the middle of its JSON.
    Garbage,
    /// Answers with a line, or a body, that never ends.
    Endless,
}

impl Action {
    /// An HTTP response with no body.
    pub fn status(status: u16) -> Self {
        Self::http(status, &[], "")
    }

    /// An HTTP response.
    pub fn http(status: u16, headers: &[(&str, &str)], body: &str) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self::Http { status, headers, body: body.into() }
    }

    /// A JSON-RPC error.
    pub fn error(code: i64, message: &str) -> Self {
        Self::Error(json!({"code": code, "message": message}))
    }

    /// A result, with nothing added to it.
    pub fn result(result: Value) -> Self {
        Self::Result(result.to_string())
    }
}
