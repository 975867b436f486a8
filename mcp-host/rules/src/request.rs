//! What is judged.

use std::fmt;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A request to a server, and who makes it.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The agent's id, unless it is anonymous.
    pub agent: Option<&'a str>,
    /// The user's id and claims.
    pub user: Option<(&'a str, &'a Map<String, Value>)>,
    /// The server's id.
    pub server: &'a str,
    /// What it asks for.
    pub subject: Subject<'a>,
    /// The arguments of a tool or a prompt.
    pub arguments: Option<&'a RawValue>,
    /// A tool's hints, once they are known.
    pub hints: Option<Hints>,
}

impl<'a> Request<'a> {
    /// A request of an anonymous agent, with no user and no arguments.
    pub fn new(server: &'a str, subject: Subject<'a>) -> Self {
        Self { agent: None, user: None, server, subject, arguments: None, hints: None }
    }
}

/// It leaves out claims and arguments.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("agent", &self.agent)
            .field("user", &self.user.map(|(id, _)| id))
            .field("server", &self.server)
            .field("subject", &self.subject)
            .finish_non_exhaustive()
    }
}

/// What a request asks for, by the server's own name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// A tool.
    Tool(&'a str),
    /// A prompt.
    Prompt(&'a str),
    /// A resource. Pass its URI through [`normalize_uri`](crate::normalize_uri), and send that.
    Resource(&'a str),
    /// Any resource that this URI template can name. It is for lists.
    Template(&'a str),
    /// A method that names none of these. Only a rule that names none either can match it.
    Other,
}

/// The specification's hints, each with its default.
pub(crate) const HINTS: [(&str, bool); 4] = [
    ("readOnlyHint", false),
    ("destructiveHint", true),
    ("idempotentHint", false),
    ("openWorldHint", true),
];

/// What a server says of its tool. The default is a tool that says nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hints(pub(crate) [bool; HINTS.len()]);

impl Hints {
    /// Reads a tool's `annotations` object. A hint that is absent or no boolean has its default.
    pub fn from_annotations(json: &str) -> Self {
        let annotations: Value = serde_json::from_str(json).unwrap_or_default();
        Self(HINTS.map(|(name, default)| annotations[name].as_bool().unwrap_or(default)))
    }
}

impl Default for Hints {
    fn default() -> Self {
        Self(HINTS.map(|(_, default)| default))
    }
}

/// The answer depends on the tool's hints. Set [`Request::hints`], and ask again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HintsNeeded;

impl fmt::Display for HintsNeeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the answer depends on the tool's hints")
    }
}

impl std::error::Error for HintsNeeded {}
