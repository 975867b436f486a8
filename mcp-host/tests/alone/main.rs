//! Tests that need a process to themselves: they read its whole log, or count what it holds.

#[cfg(target_os = "linux")]
mod descriptors;
mod leaks;
#[cfg(target_os = "linux")]
mod random_faults;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../it/support/mod.rs"]
mod support;

use std::sync::{Mutex, PoisonError};

/// Runs `test` on a runtime of its own, while no other test runs.
fn alone(test: impl Future<Output = ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    tokio::runtime::Runtime::new().unwrap().block_on(test);
}
