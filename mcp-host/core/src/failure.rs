use std::fmt;
use std::time::Duration;

use http::StatusCode;

use crate::{RpcError, Secret};

/// What became of a message. Whether it may be sent again is decided from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The server can't have received it.
    NotSent,
    /// The server turned it down without acting on it.
    Refused,
    /// The server may have acted on it.
    Unknown,
}

/// Why a transport failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The server could not be started or reached, or one exchange broke off.
    Io,
    /// This transport is finished: the child died, or the stream that carried the session ended.
    Closed,
    /// The server no longer knows this transport's session. Only a new one helps.
    SessionExpired,
    /// The server answered with an HTTP status that is no success.
    Status,
    /// The server sent what the protocol or a limit does not allow.
    Protocol,
    /// This process is out of room, file descriptors included. The server is not at fault.
    Overloaded,
    /// The endpoint's [guard](crate::address::AddressGuard) refuses the address. Nothing was dialled.
    Denied,
}

/// A transport's failure.
///
/// `Display` gives the transport's own words, which hold no secret. Whatever the server said is
/// kept apart, in [`detail`](Self::detail), to be scrubbed before it is shown.
#[derive(Clone, Debug)]
pub struct TransportError(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    delivery: Delivery,
    cause: Cause,
    message: String,
    detail: Option<Secret>,
    status: Option<StatusCode>,
    challenge: Option<Secret>,
    retry_after: Option<Duration>,
    rpc_error: Option<RpcError>,
}

impl TransportError {
    /// A failure, with a message that holds nothing secret and nothing from the server.
    pub fn new(delivery: Delivery, cause: Cause, message: impl Into<String>) -> Self {
        Self(Box::new(Failure {
            delivery,
            cause,
            message: message.into(),
            detail: None,
            status: None,
            challenge: None,
            retry_after: None,
            rpc_error: None,
        }))
    }

    /// The same failure, as it befell another message.
    #[must_use]
    pub fn with_delivery(mut self, delivery: Delivery) -> Self {
        self.0.delivery = delivery;
        self
    }

    /// Adds text from outside: the tail of a child's stderr, or the body of a refusal.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Into<Secret>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Adds the HTTP status.
    #[must_use]
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Adds the `WWW-Authenticate` header, with several joined by commas.
    #[must_use]
    pub fn with_challenge(mut self, challenge: impl Into<Secret>) -> Self {
        self.0.challenge = Some(challenge.into());
        self
    }

    /// Adds how long the server asked us to wait.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Adds the JSON-RPC error that a refusal's body held.
    #[must_use]
    pub fn with_rpc_error(mut self, error: RpcError) -> Self {
        self.0.rpc_error = Some(error);
        self
    }

    /// What became of the message.
    pub fn delivery(&self) -> Delivery {
        self.0.delivery
    }

    /// Why it failed.
    pub fn cause(&self) -> Cause {
        self.0.cause
    }

    /// Text from outside, not yet scrubbed.
    pub fn detail(&self) -> Option<&Secret> {
        self.0.detail.as_ref()
    }

    /// The HTTP status.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.status
    }

    /// The `WWW-Authenticate` header.
    pub fn challenge(&self) -> Option<&Secret> {
        self.0.challenge.as_ref()
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The JSON-RPC error in a refusal's body.
    pub fn rpc_error(&self) -> Option<&RpcError> {
        self.0.rpc_error.as_ref()
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for TransportError {}
