#![doc = include_str!("../README.md")]

mod agent;
mod builder;
mod caller;
mod catalogue;
mod connection;
mod error;
mod host;
mod json;
mod limits;
mod mailbox;
mod notices;
mod questions;
mod quota;
mod request;
mod results;
mod server;
mod server_info;
mod shared;
mod subscription;
mod suggest;
mod trace;
mod watch;

pub use agent::{Agent, AgentHandle};
pub use builder::HostBuilder;
pub use caller::{Caller, metadata};
pub use catalogue::{Catalogue, Listing, Prompt, Resource, ResourceTemplate, Tool};
pub use error::{CleanupError, Error, ErrorKind};
pub use host::Host;
pub use json::RawObject;
pub use limits::Limits;
pub use mcp_config::{self as config, Config, ServerSpec};
pub use mcp_host_core::{self as protocol, ProtocolVersion, RpcError, Secret, TransportKind};
#[cfg(feature = "http")]
pub use mcp_transport_http::HttpConnector;
#[cfg(feature = "oauth")]
pub use mcp_transport_oauth as oauth;
pub use notices::{LogLevel, LogMessage, Progress};
pub use questions::{Handlers, Question};
pub use request::{InputRequired, Request, Step};
pub use results::{Completion, Content, PromptMessage, PromptResult, ResourceResult, ToolResult};
pub use server::Server;
pub use server_info::{ServerInfo, ServerState};
pub use subscription::{ResourceUpdate, Subscription};
pub use trace::{Trace, TraceEvent, WireRecord};
pub use watch::{Change, ListChange, Watch};

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/callers.md")]
#[doc = include_str!("../../docs/trace.md")]
#[doc = include_str!("../../docs/security.md")]
struct Manual;
