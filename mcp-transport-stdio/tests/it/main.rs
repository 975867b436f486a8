//! The stdio transport against real child processes.
#![cfg(unix)]

mod ending;
mod failing;
mod framing;
mod starting;
mod streams;
mod support;
