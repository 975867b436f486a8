//! Who may use the gateway over HTTP.

mod access;
mod endpoints;
mod origins;

pub use self::access::Access;
pub(crate) use self::access::{Place, bearer};
pub(crate) use self::endpoints::{Endpoint, Endpoints};
pub(crate) use self::origins::{Trusted, is_loopback};
