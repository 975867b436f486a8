//! Everything that a server saw.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A message on stdin, or an HTTP request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Received {
    /// The process that received it.
    pub pid: u32,
    /// The number of its TCP connection, from 1; 0 on stdio.
    pub connection: u64,
    /// `POST`, `GET` and so on; `None` on stdio.
    pub http_method: Option<String>,
    /// The request target up to `?`, not decoded.
    pub path: String,
    /// The request target after `?`, not decoded.
    pub query: String,
    /// The headers in order, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The session that it named, on either HTTP transport.
    pub session: Option<String>,
    /// The body, or the line with its line end.
    pub raw: String,
    /// `raw`, parsed; null if it is not JSON.
    pub message: Value,
}

impl Received {
    /// The JSON-RPC method.
    pub fn method(&self) -> Option<&str> {
        self.message["method"].as_str()
    }

    /// The JSON-RPC id, or null.
    pub fn id(&self) -> &Value {
        &self.message["id"]
    }

    /// The JSON-RPC params, or null.
    pub fn params(&self) -> &Value {
        &self.message["params"]
    }

    /// The tool, if this is a `tools/call`.
    pub fn tool(&self) -> Option<&str> {
        self.params()["name"].as_str().filter(|_| self.method() == Some("tools/call"))
    }

    /// The arguments of a tool or prompt, or null.
    pub fn arguments(&self) -> &Value {
        &self.params()["arguments"]
    }

    /// The first header of this name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).first().copied()
    }

    /// Every header of this name, in any letter case.
    pub fn header_values(&self, name: &str) -> Vec<&str> {
        let named = self.headers.iter().filter(|(found, _)| found.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.as_str()).collect()
    }

    pub(crate) fn is_request(&self) -> bool {
        self.method().is_some() && !self.id().is_null()
    }
}

/// How a child was started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// Its process id.
    pub pid: u32,
    /// Its arguments, less the testkit's own.
    pub args: Vec<String>,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    /// Its working directory.
    pub cwd: PathBuf,
}

/// One entry of a [`Record`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A child started.
    Started(Start),
    /// A message or HTTP request arrived.
    Received(Received),
    /// A tool began its work: the call was not refused.
    Ran(Received),
    /// A request in progress was cancelled, by the means of its revision and transport.
    Cancelled(Received),
    /// A GET stream or `subscriptions/listen` is ready for notifications.
    Listening(Received),
    /// The client closed the connection before this request's response had ended.
    Disconnected(Received),
    /// The client broke the specification, in the way described.
    Violation(String),
    /// This child's stdin reached its end.
    InputClosed(u32),
    /// This child got SIGTERM.
    Terminated(u32),
}

/// What a server has seen so far, in order.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Every event.
    pub events: Vec<Event>,
}

macro_rules! select {
    ($record:expr, $variant:ident) => {
        $record.events.iter().filter_map(|event| match event {
            Event::$variant(inner) => Some(inner),
            _ => None,
        })
    };
}

impl Record {
    /// Whether nothing was started and nothing arrived.
    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    /// Each start of a child.
    pub fn starts(&self) -> Vec<&Start> {
        select!(self, Started).collect()
    }

    /// Every message and HTTP request.
    pub fn received(&self) -> Vec<&Received> {
        select!(self, Received).collect()
    }

    /// The JSON-RPC methods received.
    pub fn methods(&self) -> Vec<&str> {
        select!(self, Received).filter_map(Received::method).collect()
    }

    /// The messages with this JSON-RPC method.
    pub fn messages(&self, method: &str) -> Vec<&Received> {
        select!(self, Received).filter(|received| received.method() == Some(method)).collect()
    }

    /// The requests with this HTTP method.
    pub fn http(&self, method: &str) -> Vec<&Received> {
        let wanted = |received: &&Received| received.http_method.as_deref() == Some(method);
        select!(self, Received).filter(wanted).collect()
    }

    /// The calls of this tool that arrived, refused ones included.
    pub fn calls(&self, tool: &str) -> Vec<&Received> {
        select!(self, Received).filter(|received| received.tool() == Some(tool)).collect()
    }

    /// The calls of this tool that began their work.
    pub fn runs(&self, tool: &str) -> Vec<&Received> {
        select!(self, Ran).filter(|received| received.tool() == Some(tool)).collect()
    }

    /// The requests that were cancelled while in progress.
    pub fn cancelled(&self) -> Vec<&Received> {
        select!(self, Cancelled).collect()
    }

    /// The GET streams and subscriptions that were opened.
    pub fn listening(&self) -> Vec<&Received> {
        select!(self, Listening).collect()
    }

    /// The HTTP requests whose client hung up.
    pub fn disconnected(&self) -> Vec<&Received> {
        select!(self, Disconnected).collect()
    }

    /// The ways in which the client broke the specification.
    pub fn violations(&self) -> Vec<&str> {
        select!(self, Violation).map(String::as_str).collect()
    }
}
