//! The bounds on requests, of which each agent and server has a fair share.

use super::route::Routed;
use crate::limiter::Permit;
use crate::model::Error;

pub(super) fn in_flight(routed: &Routed<'_>) -> Result<Permit, Error> {
    let upstream = &routed.upstream;
    upstream
        .host()
        .in_flight
        .try_acquire(upstream.holder)
        .ok_or_else(|| Error::overloaded("requests_in_flight"))
}

/// Held while interceptors decide, so that those who wait there take no place of a request in flight.
pub(super) fn intercepted(routed: &Routed<'_>) -> Result<Permit, Error> {
    let upstream = &routed.upstream;
    upstream
        .host()
        .intercepted
        .try_acquire(upstream.holder)
        .ok_or_else(|| Error::overloaded("intercepted_requests"))
}
