use std::borrow::Cow;
use std::fmt;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// The id that ties a response to its request.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub enum RequestId {
    /// An integer.
    Number(i64),
    /// A string.
    String(String),
}

impl RequestId {
    /// The id as a number, also where a peer has sent a number back in quotes.
    pub fn as_number(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::String(text) => text.parse().ok(),
        }
    }
}

impl<'de> Deserialize<'de> for RequestId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde_json::Value;
        let id = match Value::deserialize(deserializer)? {
            Value::String(text) => Some(Self::String(text)),
            // Peers that hold every number as a float send 1 back as 1.0.
            Value::Number(number) => number
                .as_i64()
                .or(number
                    .as_f64()
                    .filter(|f| f.fract() == 0.0 && f.abs() < 9e15)
                    .map(|f| f as i64))
                .map(Self::Number),
            _ => None,
        };
        id.ok_or_else(|| serde::de::Error::custom("an id is an integer or a string"))
    }
}

/// A JSON-RPC error object. Its text comes from outside, so `Debug` shows the code alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct RpcError {
    #[serde(default = "internal_error")]
    code: i64,
    #[serde(default)]
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
}

fn internal_error() -> i64 {
    RpcError::INTERNAL_ERROR
}

impl RpcError {
    /// The text was not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The JSON was not a request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// No such method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The peer failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// The `Mcp-*` headers don't match the body.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server does not speak the request's revision.
    pub const UNSUPPORTED_VERSION: i64 = -32022;

    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Adds the `data` member.
    #[must_use]
    pub fn with_data(self, data: Box<RawValue>) -> Self {
        Self { data: Some(data), ..self }
    }

    /// The code.
    pub fn code(&self) -> i64 {
        self.code
    }

    /// The message.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The `data` member, as written.
    pub fn data(&self) -> Option<&RawValue> {
        self.data.as_deref()
    }

    /// Reads an `error` member, also one that is a bare string or has a code that is no number.
    fn from_member(member: &RawValue) -> Self {
        serde_json::from_str(member.get()).unwrap_or_else(|_| {
            let text = serde_json::from_str(member.get()).unwrap_or(member.get().to_owned());
            Self::new(Self::INTERNAL_ERROR, text)
        })
    }
}

/// Like `Debug`, it leaves out the [`message`](Self::message), which may repeat a secret.
impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JSON-RPC error {}", self.code)
    }
}

impl std::error::Error for RpcError {}

impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RpcError").field("code", &self.code).finish_non_exhaustive()
    }
}

/// One JSON-RPC message. Parameters and results stay as written, and `Debug` leaves them out.
#[derive(Clone)]
pub enum Message {
    /// Asks for a response.
    Request {
        /// Comes back in the response.
        id: RequestId,
        /// What is asked.
        method: String,
        /// The parameters.
        params: Option<Box<RawValue>>,
    },
    /// Asks for none.
    Notification {
        /// What is told.
        method: String,
        /// The parameters.
        params: Option<Box<RawValue>>,
    },
    /// Answers a request.
    Response {
        /// The request's id, unless the peer could not read it.
        id: Option<RequestId>,
        /// The result or the error.
        outcome: Result<Box<RawValue>, RpcError>,
    },
}

#[derive(Deserialize)]
struct Incoming<'a> {
    jsonrpc: Option<IgnoredAny>,
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn even_if_null<'de, D: Deserializer<'de>>(member: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(member).map(Some)
}

#[derive(Serialize)]
struct Written<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RequestId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RpcError>,
}

impl Message {
    /// Reads one message. A byte-order mark is passed over, and invalid UTF-8 is replaced.
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        Self::parse_text(&decode(bytes))
    }

    /// Reads one message, or a batch as revision 2025-03-26 allows, and hands each to `each`.
    /// A batch with a wrong member hands over nothing.
    pub fn parse_each(bytes: &[u8], mut each: impl FnMut(Self)) -> Result<(), ParseError> {
        let text = decode(bytes);
        if !text.trim_start().starts_with('[') {
            return Self::parse_text(&text).map(&mut each);
        }
        let members: Vec<&RawValue> = serde_json::from_str(&text).map_err(ParseError::from_json)?;
        let batch: Result<Vec<_>, _> = members.iter().map(|m| Self::parse_text(m.get())).collect();
        let batch = batch?;
        if batch.is_empty() {
            return Err(ParseError::NOT_RPC);
        }
        batch.into_iter().for_each(each);
        Ok(())
    }

    fn parse_text(text: &str) -> Result<Self, ParseError> {
        if let Some((id, result)) = usual_result(text) {
            let (id, outcome) = (Some(RequestId::Number(id)), Ok(result.to_owned()));
            return Ok(Self::Response { id, outcome });
        }
        let incoming: Incoming = serde_json::from_str(text).map_err(ParseError::from_json)?;
        let Incoming { jsonrpc, id, method, params, result, error } = incoming;
        // Some servers leave `jsonrpc` out of a response. Without it or an id this is a log line,
        // and so is the record of an HTTP request, which has an id and a method.
        let is_rpc = jsonrpc.is_some() || (id.is_some() && method.is_none());
        if !is_rpc || !text.trim_start().starts_with('{') {
            return Err(ParseError::NOT_RPC);
        }
        let params = params.map(RawValue::to_owned);
        match (method, id, error, result) {
            (Some(method), Some(id), ..) => Ok(Self::Request { id, method, params }),
            (Some(method), None, ..) => Ok(Self::Notification { method, params }),
            (None, id, Some(error), _) => {
                Ok(Self::Response { id, outcome: Err(RpcError::from_member(error)) })
            }
            (None, id, None, Some(result)) => {
                Ok(Self::Response { id, outcome: Ok(result.to_owned()) })
            }
            (None, _, None, None) => Err(ParseError::NOT_RPC),
        }
    }

    /// The message as JSON. It holds line breaks if its payload does.
    pub fn to_json(&self) -> String {
        let mut written = Written {
            jsonrpc: "2.0",
            id: None,
            method: None,
            params: None,
            result: None,
            error: None,
        };
        match self {
            Self::Request { id, method, params } => {
                (written.id, written.method) = (Some(id), Some(method.as_str()));
                written.params = params.as_deref();
            }
            Self::Notification { method, params } => {
                (written.method, written.params) = (Some(method.as_str()), params.as_deref());
            }
            Self::Response { id, outcome } => {
                written.id = id.as_ref();
                (written.result, written.error) = (outcome.as_deref().ok(), outcome.as_ref().err());
            }
        }
        serde_json::to_string(&written).expect("strings and raw JSON always serialise")
    }
}

/// The id and the result, if they stand exactly as most SDKs write them: in the specification's
/// order, or in TypeScript's. Parsing that envelope takes as long as checking a small result.
fn usual_result(text: &str) -> Option<(i64, &RawValue)> {
    let is_digit = |char: char| char.is_ascii_digit();
    let members = text.strip_suffix('}')?;
    let (id, result) = if let Some(rest) = members.strip_prefix(r#"{"jsonrpc":"2.0","id":"#) {
        let (id, rest) = rest.split_at(rest.find(|char| !is_digit(char))?);
        (id, rest.strip_prefix(r#","result":"#)?)
    } else {
        let rest = members.strip_prefix(r#"{"result":"#)?;
        let (rest, id) = rest.split_at(rest.trim_end_matches(is_digit).len());
        (id, rest.strip_suffix(r#","jsonrpc":"2.0","id":"#)?)
    };
    // JSON allows no leading zero.
    let id = id.parse().ok().filter(|_| !id.starts_with('0'))?;
    Some((id, serde_json::from_str(result).ok()?))
}

fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // The strict check is several times faster than the lossy one.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request { id, method, params: _ } => write!(f, "Request({id:?}, {method:?})"),
            Self::Notification { method, params: _ } => write!(f, "Notification({method:?})"),
            Self::Response { id, outcome } => {
                write!(f, "Response({id:?}, {:?})", outcome.as_ref().map(|_| ..))
            }
        }
    }
}

/// The bytes are not a JSON-RPC message. It holds none of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    is_json: bool,
}

impl ParseError {
    const NOT_RPC: Self = Self { is_json: true };

    fn from_json(error: serde_json::Error) -> Self {
        Self { is_json: error.is_data() }
    }

    /// The JSON-RPC code with which a server answers such bytes.
    pub fn code(&self) -> i64 {
        if self.is_json { RpcError::INVALID_REQUEST } else { RpcError::PARSE_ERROR }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_json { "not a JSON-RPC message" } else { "not valid JSON" })
    }
}

impl std::error::Error for ParseError {}
