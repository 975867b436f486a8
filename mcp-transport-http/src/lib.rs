#![doc = include_str!("../README.md")]

mod body;
mod client;
mod connector;
mod cookies;
mod decoder;
mod events;
mod failure;
mod gate;
mod guard;
mod pool;
mod proxy;
mod refusal;
mod sse;
mod streamable;
mod tls;

pub use connector::HttpConnector;
pub use mcp_host_core as protocol;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one request must not fail all the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
