//! One lifecycle for every transport.
//!
//! A [`Target`] is a server as resolved for one agent. It has a [`Lane`] for each set of caller
//! values that reach it. A lane's task opens a [`Session`], keeps it until it dies, idles or is
//! retired, and closes it. A session is a [`Link`] whose revision has been agreed. Every request is
//! an [`Exchange`] on a link, made within [`Attempts`], which alone decide what is sent again.

mod askers;
mod attempts;
mod backoff;
mod converse;
mod exchange;
mod fault;
mod lane;
mod link;
mod listen;
mod lists;
mod login;
mod negotiate;
mod pages;
mod registry;
mod session;
mod supervise;
mod target;

pub(crate) use attempts::Attempts;
pub(crate) use backoff::Backoff;
pub(crate) use exchange::{Ask, Exchange, Members, Options, Reply, modern_meta};
pub(crate) use fault::Fault;
pub(crate) use lane::{Lane, Lease};
pub(crate) use link::Link;
pub(crate) use lists::{Cache, Freshness, List, Lists};
pub(crate) use registry::Registry;
pub(crate) use session::Session;
pub(crate) use target::Target;
