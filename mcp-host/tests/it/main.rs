//! The host through its public API, against real children and loopback servers.

mod authorizing;
mod auto_traits;
mod caller_headers;
mod caller_sessions;
mod calls;
mod catalogue;
mod changes;
mod connector;
mod deadlines;
mod examples;
mod fairness;
mod habits;
mod headers_helper;
mod interceptors;
mod isolation;
mod lifecycle;
mod limits;
mod lists;
mod model;
mod negotiation;
mod questions;
mod reloading;
mod repeats;
mod resolving;
mod support;
mod trace;
