//! Streamable HTTP.

mod listener;
mod request;
mod response;
mod routes;
mod state;

pub use self::listener::Listener;
pub(super) use self::state::HttpState;
