//! The one retry loop. A request is sent again only if it was not sent, was refused before it ran,
//! or is read-only, and then once for each cause.

use std::sync::Arc;

use mcp_host_core::{Cause, Delivery, RpcError};

use super::Response;
use super::route::Routed;
use super::send::send;
use crate::client::Failure;
use crate::model::{Error, ErrorKind};
use crate::pool::Pooled;
use crate::upstream::{Connection, Sender};

/// Why a request may be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    NotSent,
    ReadOnly,
    SessionExpired,
    Unauthorized,
    InsufficientScope,
    /// A modern server says that our idea of the tool's headers is out of date.
    StaleList,
    RefusedRevision,
}

pub(super) async fn with_retries(
    routed: &mut Routed<'_>,
    sender: &Arc<Sender>,
    held: &mut Option<Pooled<Connection>>,
) -> Result<Response, Error> {
    let (upstream, mut tried) = (&sender.upstream, Vec::new());
    loop {
        let checked_out = match held.take() {
            Some(connection) => Ok(connection),
            None => upstream.checkout(sender).await,
        };
        let (failure, reason) = match checked_out {
            Ok(connection) => {
                let connection = held.insert(connection);
                // Boxed, since two small futures are cheaper to make than a large one.
                let failure = match Box::pin(send(routed, sender, connection)).await {
                    Ok(response) => return Ok(response),
                    Err(failure) => failure,
                };
                upstream.note_failure(connection, sender, &failure);
                let reason = reason_after_sending(&failure, connection);
                if reason == Some(Reason::StaleList) {
                    connection.forget_tools();
                }
                (failure, reason)
            }
            // Connecting has had its own attempts, so only better credentials can help.
            Err(failure) => {
                let reason = credentials_wanted(&failure);
                (failure, reason)
            }
        };
        let repaired = match reason.filter(|reason| !tried.contains(reason)) {
            _ if upstream.host().stop.is_cancelled() => Err(failure.error.clone()),
            None => Err(failure.error.clone()),
            Some(Reason::Unauthorized | Reason::InsufficientScope) => {
                Box::pin(upstream.authorize(sender, &failure)).await
            }
            Some(_) => Ok(()),
        };
        if let Err(mut error) = repaired {
            if held.is_none() && failure.wants_credentials() {
                upstream.connect_failed(sender, &error);
            }
            if let Some(hint) =
                sender.headers.withheld_hint().filter(|_| error.kind() == ErrorKind::Auth)
            {
                error = error.and(hint);
            }
            return Err(error);
        }
        tried.extend(reason);
        *held = None;
    }
}

fn credentials_wanted(failure: &Failure) -> Option<Reason> {
    let reason = if failure.status() == Some(401) {
        Reason::Unauthorized
    } else {
        Reason::InsufficientScope
    };
    failure.wants_credentials().then_some(reason)
}

fn reason_after_sending(failure: &Failure, connection: &Connection) -> Option<Reason> {
    // Before 2026-07-28 these codes were any server's to use, also after a tool had run.
    match failure.rpc_code().filter(|_| !connection.client.revision().has_session) {
        Some(RpcError::HEADER_MISMATCH) => return Some(Reason::StaleList),
        Some(RpcError::UNSUPPORTED_VERSION) => return Some(Reason::RefusedRevision),
        _ if failure.error.kind() == ErrorKind::Rpc => return None,
        _ => {}
    }
    // This goes by the message that failed, which may be the list that a call needs first.
    let is_repeatable = !failure.error.may_have_run();
    match (failure.cause()?, failure.delivery()?) {
        (Cause::Denied | Cause::Overloaded | Cause::Protocol, _) => None,
        (_, Delivery::NotSent) => Some(Reason::NotSent),
        (Cause::SessionExpired, Delivery::Refused) => Some(Reason::SessionExpired),
        (_, Delivery::Refused) => credentials_wanted(failure),
        (_, Delivery::Unknown) if is_repeatable && failure.error.retry_after().is_none() => {
            Some(Reason::ReadOnly)
        }
        (_, Delivery::Unknown) => None,
    }
}
