//! From a document's tree to entries.

mod entry;
mod file;
mod kept;
mod local;
mod oauth;
mod remote;
mod settings;
mod transport;
mod words;

pub(crate) use entry::unknown_key;
pub(crate) use file::{FileContents, read_file, written_in_file};
pub(crate) use kept::Kept;
