#![doc = include_str!("../README.md")]

mod body;
mod client;
mod connector;
mod decoder;
mod events;
mod failure;
mod gate;
mod proxy;
mod refusal;
mod sse;
mod streamable;
mod tls;

pub use connector::HttpConnector;
pub use mcp_host_core as protocol;
