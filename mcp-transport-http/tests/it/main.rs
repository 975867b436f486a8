//! Both HTTP transports against servers on loopback.

mod connecting;
mod environment;
mod refusals;
mod replies;
mod sessions;
mod sse;
mod streams;
mod support;
mod tls;
