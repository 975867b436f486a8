//! The gateway as its clients see it, with servers that record what reaches them.

mod agents;
mod calls;
mod changes;
mod guards;
mod lists;
mod operation;
mod protocol;
mod questions;
mod stdio;
mod support;
