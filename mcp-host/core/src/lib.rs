#![doc = include_str!("../README.md")]

pub mod address;
mod auth;
mod elicitation;
mod endpoint;
mod failure;
mod guard;
pub mod headers;
mod limits;
mod message;
mod pending_login;
mod raw_object;
mod received;
mod repair;
mod router;
mod scrubber;
mod secret;
pub mod state;
pub mod suggest;
mod transport;
mod version;

pub use auth::{AuthError, Authorizer, Credentials, Grant, Grantee, OAuthSettings};
pub use elicitation::ElicitationModes;
pub use endpoint::{Command, Endpoint, TransportKind};
pub use failure::{Cause, Delivery, TransportError};
pub use limits::{MessageMeter, ReceiveLimits};
pub use message::{Message, ParseError, RequestId, RpcError};
pub use pending_login::PendingLogin;
pub use raw_object::RawObject;
pub use received::Received;
pub use router::Router;
pub use scrubber::{Scrubber, escape_controls};
pub use secret::{Secret, is_credential_name};
pub use transport::{BoxFuture, ConnectOptions, Connector, Outgoing, Output, Replies, Transport};
pub use version::{ProtocolVersion, UnknownVersion};
