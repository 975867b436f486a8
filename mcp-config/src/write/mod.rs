//! Writes configs: one entry into a host's file, or all entries in our own form.

mod edit;
mod export;
mod secrets;
mod value;

pub use edit::{EditError, NewServer};
pub use export::Export;
