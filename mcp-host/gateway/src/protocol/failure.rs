//! Errors, as a client is told of them.

use http::StatusCode;
use mcp_host::protocol::{Message, RequestId, RpcError};
use mcp_host::{Error, ErrorKind};
use serde_json::{Map, Value, json};

use super::wire::{self, Reply};

/// Two codes that only the legacy revisions have.
pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
const URL_ELICITATION_REQUIRED: i64 = -32042;

pub(crate) struct Failure {
    status: StatusCode,
    error: RpcError,
}

impl Failure {
    pub(crate) fn new(code: i64, message: impl Into<String>) -> Self {
        Self { status: StatusCode::OK, error: RpcError::new(code, message) }
    }

    pub(crate) fn of_kind(kind: ErrorKind, code: i64, message: impl Into<String>) -> Self {
        Self::new(code, message).with_data(&json!({"kind": kind.as_str()}))
    }

    /// A request that is turned down for how it was sent.
    pub(crate) fn refusal(status: StatusCode, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Usage, RpcError::INVALID_REQUEST, message).with_status(status)
    }

    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Usage, RpcError::INVALID_PARAMS, message)
    }

    pub(crate) fn overloaded(message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Overloaded, RpcError::INTERNAL_ERROR, message)
            .with_status(StatusCode::SERVICE_UNAVAILABLE)
    }

    pub(crate) fn at_limit(setting: &str, limit: usize) -> Self {
        Self::overloaded(format!("the gateway is at its limit of {limit} (`{setting}`)"))
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        let message =
            format!("a message is larger than the limit of {limit} bytes (`message_bytes`)");
        Self::refusal(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn with_data(self, data: &Value) -> Self {
        Self { error: self.error.with_data(wire::raw(data)), ..self }
    }

    /// Adds a member to data that is the gateway's own.
    pub(crate) fn with_member(self, key: &str, value: impl Into<Value>) -> Self {
        let data = self.error.data().and_then(|data| serde_json::from_str(data.get()).ok());
        let mut data: Map<_, _> = data.unwrap_or_default();
        data.insert(key.to_owned(), value.into());
        self.with_data(&data.into())
    }

    /// Marks a call that has begun. No status may then invite the client to repeat it.
    pub(crate) fn after_start(self) -> Self {
        self.with_member("may_have_run", true).with_status(StatusCode::OK)
    }

    fn with_code(self, code: i64) -> Self {
        let mut error = RpcError::new(code, self.error.message());
        if let Some(data) = self.error.data() {
            error = error.with_data(data.to_owned());
        }
        Self { error, ..self }
    }

    /// Gives it the code and status that the client's revision has for it.
    pub(crate) fn for_era(self, is_modern: bool) -> Self {
        match self.error.code() {
            _ if !is_modern => self,
            RpcError::METHOD_NOT_FOUND => self.with_status(StatusCode::NOT_FOUND),
            RpcError::MISSING_CAPABILITY => self.with_status(StatusCode::BAD_REQUEST),
            RESOURCE_NOT_FOUND => self.with_code(RpcError::INVALID_PARAMS),
            URL_ELICITATION_REQUIRED => self.with_code(RpcError::INTERNAL_ERROR),
            _ => self,
        }
    }

    pub(crate) fn reply(self, id: Option<&RequestId>) -> Reply {
        let response = Message::Response { id: id.cloned(), outcome: Err(self.error) };
        Reply { status: self.status, json: wire::message(&response) }
    }

    fn relayed(error: &RpcError) -> Self {
        let failure = Self { status: StatusCode::OK, error: error.clone() };
        match error.code() {
            // These are about our request, and would make the client send its own again.
            RpcError::HEADER_MISMATCH | RpcError::UNSUPPORTED_VERSION => {
                failure.with_code(RpcError::INTERNAL_ERROR)
            }
            _ => failure,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (code, status) = match (error.kind(), error.rpc_error()) {
            (ErrorKind::Rpc, Some(error)) => return Self::relayed(error),
            (ErrorKind::Usage | ErrorKind::NotFound, _) => {
                (RpcError::INVALID_PARAMS, StatusCode::OK)
            }
            (ErrorKind::Refused, _) => (RpcError::INVALID_PARAMS, error.http_status()),
            (ErrorKind::Overloaded | ErrorKind::Closed, _) => {
                (RpcError::INTERNAL_ERROR, error.http_status())
            }
            _ => (RpcError::INTERNAL_ERROR, StatusCode::OK),
        };
        let mut failure = Self::of_kind(error.kind(), code, error.to_string()).with_status(status);
        for (key, value) in [("server", error.server_id()), ("code", error.refusal_code())] {
            if let Some(value) = value {
                failure = failure.with_member(key, value);
            }
        }
        if error.may_have_run() { failure.after_start() } else { failure }
    }
}
