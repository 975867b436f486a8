//! An agent's table of servers, and how one table gives way to the next.

pub(crate) mod admission;
mod description;
mod state;
mod table;

pub use description::Agent;
pub(crate) use state::{AgentState, Rebuild, Source};
pub(crate) use table::{Slot, Table};
