#![doc = include_str!("../README.md")]

mod callback;
mod challenge;
mod client;
mod discovery;
mod flights;
mod login;
mod oauth;
mod record;
mod remote;
mod scopes;
mod session;
mod store;
mod token;
mod vault;

pub use login::{LoginAnswer, LoginPrompt};
pub use mcp_host_core as protocol;
pub use mcp_transport_http::HttpConnector;
pub use oauth::{OAuth, OAuthBuilder};
pub use record::TokenRecord;
pub use store::{FileStore, MemoryStore, StoreKey, StoreLock, TokenStore};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in one request must not fail all the others.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/oauth.md")]
struct Manual;
