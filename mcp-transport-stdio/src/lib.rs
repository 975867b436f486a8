#![doc = include_str!("../README.md")]

mod channel;
mod child;
mod failure;
mod lines;
mod lookup;
mod outbox;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod stream;
mod supervisor;
mod tail;
mod transport;

pub use child::{ChildInput, ChildOutput, ChildProcess};
pub use mcp_host_core as protocol;
pub use stream::{StreamConnector, StreamTransport};
pub use transport::StdioConnector;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Cleanup must go on even after a panic elsewhere.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
