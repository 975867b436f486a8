#![doc = include_str!("../README.md")]

mod access;
mod dispatch;
mod endpoints;
mod error;
mod gateway;
mod http;
mod limits;
mod metrics;
mod stdio;

pub use access::Access;
pub use error::{Error, ErrorKind};
pub use gateway::{Gateway, GatewayBuilder};
pub use limits::Limits;

pub use self::http::Listener;
