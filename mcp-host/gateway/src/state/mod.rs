//! What the gateway keeps between messages, and the bounds on it.

mod bound;
mod caller_key;
mod limits;
mod metrics;
mod parking;
mod questions;
mod session;
mod sessions;
mod slow_lists;
mod upstream_call;

pub(crate) use self::bound::Bound;
pub(crate) use self::caller_key::CallerKey;
pub use self::limits::Limits;
pub(crate) use self::metrics::{Metrics, Outcome};
pub(crate) use self::parking::{Parking, RequestState, Resumed};
pub(crate) use self::questions::refusals;
pub(crate) use self::session::Session;
pub(crate) use self::sessions::{Owner, Sessions};
pub(crate) use self::slow_lists::{Arrivals, Item, Items, SlowLists};
pub(crate) use self::upstream_call::{Ending, Event, UpstreamCall};

/// All that a gateway's clients share, on whichever transport they come.
pub(crate) struct State {
    pub(crate) only_server: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    pub(crate) requests: Bound,
    pub(crate) streams: Bound,
    pub(crate) sessions: Sessions,
    pub(crate) parking: Parking,
    pub(crate) slow_lists: SlowLists,
}

impl State {
    pub(crate) fn new(only_server: Option<String>, limits: Limits) -> Self {
        Self {
            metrics: Metrics::new(),
            requests: Bound::new("requests_in_flight", limits.requests_in_flight),
            streams: Bound::new("streams", limits.streams),
            sessions: Sessions::default(),
            parking: Parking::default(),
            slow_lists: SlowLists::new(),
            only_server,
            limits,
        }
    }
}
