//! Turns each way in which an exchange can fail into an error, and the remedy that it allows.

use std::time::Duration;

use http::StatusCode;
use mcp_host_core::{
    AuthError, Cause, Delivery, ProtocolVersion, RpcError, Secret, TransportError,
};

use super::Target;
use crate::caller::Values;
use crate::{Error, ErrorKind, json};

/// What may be done about a fault. Each is tried at most once for a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Remedy {
    None,
    /// The request was not sent.
    Send,
    /// The request is read-only.
    Repeat,
    RenewSession,
    Authorize,
    StepUp,
    Relist,
    Renegotiate,
}

#[derive(Clone)]
pub(crate) struct Fault {
    pub(crate) error: Error,
    pub(super) remedy: Remedy,
    pub(super) transport: Option<TransportError>,
    /// The server's error as it was sent, where `error` has it scrubbed.
    pub(super) rejection: Option<Box<RpcError>>,
    /// The OAuth token that the request carried.
    pub(super) token: Option<Secret>,
}

/// The request that failed.
pub(super) struct Attempted<'a> {
    pub(super) target: &'a Target,
    pub(super) caller: &'a Values,
    pub(super) method: &'a str,
    pub(super) token: Option<&'a Secret>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, remedy: Remedy::None, transport: None, rejection: None, token: None }
    }
}

impl Fault {
    pub(super) fn cause(&self) -> Option<Cause> {
        self.transport.as_ref().map(TransportError::cause)
    }

    pub(super) fn status(&self) -> Option<StatusCode> {
        self.transport.as_ref()?.status()
    }

    pub(crate) fn rpc_code(&self) -> Option<i64> {
        self.error.rpc_error().map(RpcError::code)
    }

    /// Whether this is how an HTTP server answers a client of the other era, as one does that was
    /// replaced by another version. Legacy servers give their ordinary errors the status 200.
    pub(super) fn suggests_other_era(&self, version: ProtocolVersion) -> bool {
        use RpcError as E;
        let is_ordinary = matches!(
            self.rpc_code(),
            Some(
                E::HEADER_MISMATCH
                    | E::MISSING_CAPABILITY
                    | E::INVALID_PARAMS
                    | E::METHOD_NOT_FOUND
            )
        );
        match self.status().map(|status| status.as_u16()) {
            Some(400 | 404 | 405) if version.is_modern() => !is_ordinary,
            Some(400) => is_ordinary || self.rpc_code() == Some(E::UNSUPPORTED_VERSION),
            _ => false,
        }
    }

    /// Whether the session is of no further use.
    pub(super) fn ends_session(&self) -> bool {
        let unreachable = self.transport.as_ref().is_some_and(|failure| {
            failure.cause() == Cause::Io && failure.delivery() == Delivery::NotSent
        });
        unreachable || self.remedy == Remedy::Renegotiate || self.is_fatal()
    }

    /// Whether the transport is finished.
    pub(super) fn is_fatal(&self) -> bool {
        matches!(self.cause(), Some(Cause::Closed | Cause::SessionExpired))
    }
}

impl Attempted<'_> {
    fn is_tool_call(&self) -> bool {
        self.method == "tools/call"
    }

    pub(super) fn transport_failed(&self, failure: TransportError) -> Fault {
        let fault = match (failure.rpc_error(), failure.status().map(|status| status.as_u16())) {
            // Modern servers give their JSON-RPC errors these two statuses.
            (Some(rpc), Some(400 | 404)) if failure.cause() == Cause::Status => self.rejected(rpc),
            _ => Fault { remedy: self.remedy(&failure), ..self.describe(&failure).into() },
        };
        Fault { transport: Some(failure), token: self.token.cloned(), ..fault }
    }

    fn remedy(&self, failure: &TransportError) -> Remedy {
        let wants_scope =
            || failure.challenge().is_some_and(|c| c.expose().contains("insufficient_scope"));
        match (failure.cause(), failure.delivery(), failure.status().map(|s| s.as_u16())) {
            (Cause::Overloaded, ..) => Remedy::None,
            (_, Delivery::NotSent, _) if failure.cause() != Cause::Protocol => Remedy::Send,
            (Cause::SessionExpired, Delivery::Refused, _) => Remedy::RenewSession,
            (_, Delivery::Refused, Some(401)) => Remedy::Authorize,
            (_, Delivery::Refused, Some(403)) if wants_scope() => Remedy::StepUp,
            (Cause::Protocol, ..) => Remedy::None,
            (_, Delivery::Unknown, _)
                if !self.is_tool_call() && failure.retry_after().is_none() =>
            {
                Remedy::Repeat
            }
            _ => Remedy::None,
        }
    }

    fn describe(&self, failure: &TransportError) -> Error {
        let may_have_run = self.is_tool_call() && failure.delivery() == Delivery::Unknown;
        let kind = match (failure.cause(), failure.status().map(|status| status.as_u16())) {
            (Cause::Overloaded, _) => ErrorKind::Overloaded,
            _ if may_have_run => ErrorKind::OutcomeUnknown,
            (_, Some(401 | 403)) => ErrorKind::Auth,
            (Cause::Protocol, _) => ErrorKind::Protocol,
            _ => ErrorKind::Connect,
        };
        let scrubber = self.target.scrubber(self.caller);
        let mut error = self.target.error(kind, scrubber.excerpt(&failure.to_string()));
        if let Some(wait) = failure.retry_after() {
            error = error.and(format_args!("the server asks for a wait of {}", span(wait)));
            error = error.with(|details| details.retry_after = Some(wait));
        }
        if may_have_run {
            error = unknown_outcome(error);
        }
        let said =
            failure.detail().map(Secret::expose).or(failure.rpc_error().map(RpcError::message));
        match said.map(|said| scrubber.excerpt(said)).filter(|said| !said.is_empty()) {
            Some(said) => error.and(format_args!("it said: {said}")),
            None => error,
        }
    }

    pub(super) fn rejected(&self, rpc: &RpcError) -> Fault {
        let scrubber = self.target.scrubber(self.caller);
        let mut clean = RpcError::new(rpc.code(), scrubber.excerpt(rpc.message()));
        if let Some(data) = rpc.data() {
            clean = clean.with_data(json::scrubbed(data.get(), &scrubber));
        }
        let message =
            format!("`{}` failed with error {}: {}", self.method, rpc.code(), clean.message());
        let error = self.target.error(ErrorKind::Rpc, message).with(|d| d.rpc = Some(clean));
        let remedy = match rpc.code() {
            RpcError::HEADER_MISMATCH => Remedy::Relist,
            RpcError::UNSUPPORTED_VERSION => Remedy::Renegotiate,
            _ => Remedy::None,
        };
        Fault { remedy, rejection: Some(Box::new(rpc.clone())), ..error.into() }
    }

    pub(super) fn timed_out(&self, limit: Duration, setting: &str) -> Fault {
        let message = format!("no answer to `{}` within {}", self.method, span(limit));
        let mut error = self.target.error(ErrorKind::Timeout, message);
        if self.is_tool_call() {
            error = unknown_outcome(error);
        }
        error.and(format_args!("raise `{setting}` to wait longer")).into()
    }
}

fn unknown_outcome(error: Error) -> Error {
    let error = error.and("the outcome is unknown, so the call was not sent again");
    error.with(|details| details.may_have_run = true)
}

impl Target {
    pub(crate) fn auth_error(&self, failure: &AuthError, caller: &Values) -> Error {
        let error =
            self.error(ErrorKind::Auth, self.scrubber(caller).excerpt(&failure.to_string()));
        error.with(|details| details.needs_login = failure.needs_login())
    }
}

/// A wait as people write it, such as `1m 30s`, rounded up to what matters at its size.
pub(super) fn span(wait: Duration) -> impl std::fmt::Display {
    let step = if wait < Duration::from_secs(2) { 1 } else { 1000 };
    let millis = u64::try_from(wait.as_millis().next_multiple_of(step)).unwrap_or(u64::MAX);
    humantime::format_duration(Duration::from_millis(millis))
}
