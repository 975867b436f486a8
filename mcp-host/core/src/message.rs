use std::borrow::Cow;
use std::fmt;

use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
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
        deserializer.deserialize_any(IdVisitor)
    }
}

struct IdVisitor;

impl Visitor<'_> for IdVisitor {
    type Value = RequestId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer or a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<RequestId, E> {
        Ok(RequestId::String(text.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<RequestId, E> {
        Ok(RequestId::Number(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<RequestId, E> {
        number.try_into().map(RequestId::Number).map_err(E::custom)
    }

    /// Peers that hold every number as a float send 1 back as 1.0.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<RequestId, E> {
        if number.fract() != 0.0 || number.abs() >= 9e15 {
            return Err(E::invalid_value(de::Unexpected::Float(number), &self));
        }
        Ok(RequestId::Number(number as i64))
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
    /// The most messages that a batch may hold.
    pub const BATCH_LIMIT: usize = 1000;

    /// Reads one message. A byte-order mark is passed over, and invalid UTF-8 is replaced.
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        Self::parse_text(&decode(bytes))
    }

    /// Reads one message, or a batch as revision 2025-03-26 allows, and hands each to `each`.
    /// A batch with a wrong member, or with more than [`BATCH_LIMIT`](Self::BATCH_LIMIT), hands over
    /// nothing.
    pub fn parse_each(bytes: &[u8], each: impl FnMut(Self)) -> Result<(), ParseError> {
        Self::parse_each_text(&decode(bytes), each)
    }

    pub(crate) fn parse_each_text(text: &str, each: impl FnMut(Self)) -> Result<(), ParseError> {
        if !text.trim_start().starts_with('[') {
            return Self::parse_text(text).map(each);
        }
        let members = batch_members(text)?;
        let batch: Result<Vec<_>, _> = members.iter().map(|m| Self::parse_text(m.get())).collect();
        let batch = batch?;
        if batch.is_empty() {
            return Err(ParseError::NOT_RPC);
        }
        batch.into_iter().for_each(each);
        Ok(())
    }

    pub(crate) fn parse_text(text: &str) -> Result<Self, ParseError> {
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

/// The members of a batch. It stops reading at the first one past the limit.
fn batch_members(text: &str) -> Result<Vec<&RawValue>, ParseError> {
    struct Members<'a, 'de>(&'a mut Vec<&'de RawValue>);

    impl<'de> Visitor<'de> for Members<'_, 'de> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a batch")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut batch: A) -> Result<(), A::Error> {
            while self.0.len() <= Message::BATCH_LIMIT
                && let Some(member) = batch.next_element()?
            {
                self.0.push(member);
            }
            Ok(())
        }
    }

    let mut members = Vec::new();
    let mut json = serde_json::Deserializer::from_str(text);
    let outcome = json.deserialize_seq(Members(&mut members)).and_then(|()| json.end());
    if members.len() > Message::BATCH_LIMIT {
        return Err(ParseError::LONG_BATCH);
    }
    outcome.map(|()| members).map_err(ParseError::from_json)
}

pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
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
pub struct ParseError(Fault);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fault {
    NotJson,
    NotRpc,
    LongBatch,
}

impl ParseError {
    const NOT_RPC: Self = Self(Fault::NotRpc);
    pub(crate) const NOT_JSON: Self = Self(Fault::NotJson);
    pub(crate) const LONG_BATCH: Self = Self(Fault::LongBatch);

    fn from_json(error: serde_json::Error) -> Self {
        if error.is_data() { Self::NOT_RPC } else { Self::NOT_JSON }
    }

    /// The JSON-RPC code with which a server answers such bytes.
    pub fn code(&self) -> i64 {
        match self.0 {
            Fault::NotJson => RpcError::PARSE_ERROR,
            Fault::NotRpc | Fault::LongBatch => RpcError::INVALID_REQUEST,
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Fault::NotJson => "not valid JSON",
            Fault::NotRpc => "not a JSON-RPC message",
            Fault::LongBatch => "a batch of more than 1,000 messages",
        })
    }
}

impl std::error::Error for ParseError {}
