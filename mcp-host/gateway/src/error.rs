use std::io;
use std::net::SocketAddr;

/// Why a gateway could not start or go on. It holds no token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A token is one that no client could present.
    #[error("the token for {0} is empty, or holds a control character")]
    #[non_exhaustive]
    Token(String),
    /// Each of several agents needs an id of its own.
    #[error("{0}")]
    #[non_exhaustive]
    Agents(String),
    /// Anyone who can reach the address could use the servers.
    #[error("{0} is not a loopback address, so serving on it needs a token")]
    #[non_exhaustive]
    Unguarded(SocketAddr),
    /// The address can't be bound.
    #[error("can't listen on {address}: {cause}")]
    #[non_exhaustive]
    Bind {
        /// The address that was asked for.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The stream to a stdio client failed.
    #[error("the connection to the client failed: {0}")]
    #[non_exhaustive]
    Stdio(io::Error),
    /// The host refused an agent.
    #[error(transparent)]
    Host(#[from] mcp_host::Error),
}
