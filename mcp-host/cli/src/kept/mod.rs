//! Servers that stay up between commands.
//!
//! A background process holds a host and a transparent gateway for each. A command keeps its own
//! host, with its own filters, rules and time-outs, and only its connector leads to that process.

mod background;
mod connector;
mod description;
mod messages;
mod server;
mod socket;

pub(crate) use background::run as run_background;
pub(crate) use connector::connect_through;
pub(crate) use messages::{Row, Selection};
pub(crate) use socket::{Lease, list, source, stop};
