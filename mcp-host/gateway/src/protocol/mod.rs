//! What clients send and are sent, in each revision. It keeps nothing and does no I/O.

mod capabilities;
pub(crate) mod content;
pub(crate) mod definitions;
mod failure;
mod incoming;
mod method;
pub(crate) mod mirrored;
mod request;
pub(crate) mod results;
pub(crate) mod search_tools;
pub(crate) mod uris;
pub(crate) mod url_elicitation;
pub(crate) mod wire;

pub(crate) use self::capabilities::{Capabilities, TASKS_EXTENSION};
pub(crate) use self::failure::{Failure, RESOURCE_NOT_FOUND};
pub(crate) use self::incoming::Incoming;
pub(crate) use self::method::{ListKind, Method};
pub(crate) use self::request::{Request, supported_versions};
pub(crate) use self::wire::{Line, Reply};
