//! The transports. HTTP is written on bare sockets, since faults need control of every byte.

pub(crate) mod http;
pub(crate) mod request;
mod response;
pub(crate) mod site;
pub(crate) mod stdio;

use std::time::Duration;

/// The start of a reply that never ends, and what follows it again and again.
const ENDLESS_START: &str = r#"{"jsonrpc":"2.0","result":{"text":""#;
static ENDLESS_FILLER: [u8; 1 << 16] = [b'x'; 1 << 16];

/// Long enough that two pieces rarely arrive in one read.
const BETWEEN_PIECES: Duration = Duration::from_micros(100);
