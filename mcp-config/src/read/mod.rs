//! From a document's tree to entries.

mod entry;
mod file;
mod filters;
mod kept;
mod local;
mod merge;
mod oauth;
mod remote;
mod settings;
mod slips;
mod transport;
mod words;

pub(crate) use file::{FileContents, read_file, written_in_file};
pub(crate) use kept::Kept;
pub(crate) use merge::merged;
pub(crate) use slips::unknown_key;
