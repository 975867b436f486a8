use std::{fmt, io};

/// Why a gateway could not start or go on. It holds no token.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The builder was given a value that can't have its effect.
    Setting,
    /// A token is one that no client could present, or an agent has no id of its own.
    Access,
    /// The address is beyond loopback, and an agent is granted without a token.
    Unguarded,
    /// A socket or stream failed. The source is the [`io::Error`].
    Io,
    /// The host refused an agent or a reload. The source is the [`mcp_host::Error`].
    Host,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    pub(crate) fn io(message: impl Into<String>, cause: io::Error) -> Self {
        Self { source: Some(cause.into()), ..Self::new(ErrorKind::Io, message) }
    }

    pub(crate) fn host(cause: mcp_host::Error) -> Self {
        Self {
            source: Some(cause.into()),
            ..Self::new(ErrorKind::Host, "the host refused the change")
        }
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}
