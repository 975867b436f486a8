//! The record of a run, for tests and audits, and the log of every message.

mod call;
mod connection;
mod event;
mod sink;
mod wire;

pub(crate) use call::{CallRecord, refused_caller};
pub(crate) use connection::{
    connection_closed, connection_failed, connection_initialized, tools_discovered, unavailable,
};
pub use event::{Trace, TraceEvent};
pub(crate) use sink::Sink;
pub use wire::WireRecord;
pub(crate) use wire::{Channel, wire};
