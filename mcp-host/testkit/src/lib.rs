#![doc = include_str!("../README.md")]

mod binary;
mod child;
#[cfg(feature = "clock")]
mod clock;
mod engine;
mod issuer;
mod latch;
mod login;
mod record;
mod rule;
mod script;
mod server;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use binary::binary;
#[doc(hidden)]
pub use child::main as child_main;
pub use child::process_is_alive;
#[cfg(feature = "clock")]
pub use clock::{advance, skip, skip_when};
pub use issuer::MockIssuer;
pub use latch::Latch;
pub use login::LoginServer;
pub use record::{Event, Received, Record, Start};
pub use rule::{Action, Rule};
pub use script::Script;
pub use server::TestServer;

/// The stateless revision.
pub const MODERN: &str = "2026-07-28";

/// The revisions that open with `initialize`, newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// Locks even after a panic, so that one failed assertion does not hide behind a second.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
