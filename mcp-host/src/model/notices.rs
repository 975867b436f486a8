//! What a server tells while it works. Its text has had secrets replaced.

use mcp_host_core::Scrubber;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::json::{member, scrubbed};

/// How far a request has got. It serialises to the protocol's parameters, less the token.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    progress: serde_json::Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

impl Progress {
    pub(crate) fn parse(params: &RawValue, scrubber: &Scrubber) -> Option<Self> {
        let message = member::<String>(params, "message").map(|text| scrubber.excerpt(&text));
        Some(Self {
            progress: member(params, "progress")?,
            total: member(params, "total"),
            message,
        })
    }

    /// The work done, in the server's own unit.
    pub fn done(&self) -> f64 {
        self.progress.as_f64().unwrap_or_default()
    }

    /// All the work, if the server knows it.
    pub fn total(&self) -> Option<f64> {
        self.total.as_ref()?.as_f64()
    }

    /// What the server is doing.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

/// The severity of a log message, as in syslog. More severe levels compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum LogLevel {
    /// Detail for debugging.
    Debug,
    /// Ordinary events.
    Info,
    /// Normal events that matter.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone has to act at once.
    Alert,
    /// The server is unusable.
    Emergency,
}

impl LogLevel {
    /// The level as it is written on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Notice => "notice",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Critical => "critical",
            Self::Alert => "alert",
            Self::Emergency => "emergency",
        }
    }
}

/// A server's log message. It serialises to the protocol's parameters.
#[derive(Clone, Debug, Serialize)]
pub struct LogMessage {
    level: LogLevel,
    #[serde(skip_serializing_if = "Option::is_none")]
    logger: Option<String>,
    data: Box<RawValue>,
}

impl LogMessage {
    pub(crate) fn parse(params: &RawValue, scrubber: &Scrubber) -> Option<Self> {
        Some(Self {
            level: member(params, "level").unwrap_or(LogLevel::Info),
            logger: member::<String>(params, "logger").map(|name| scrubber.excerpt(&name)),
            data: scrubbed(member::<&RawValue>(params, "data")?.get(), scrubber),
        })
    }

    /// Its severity.
    pub fn level(&self) -> LogLevel {
        self.level
    }

    /// The part of the server that it is from.
    pub fn logger(&self) -> Option<&str> {
        self.logger.as_deref()
    }

    /// The message: a string, or any other JSON.
    pub fn data(&self) -> &RawValue {
        &self.data
    }
}

/// Any notification of a server. It serialises to `method` and `params`.
#[derive(Clone, Serialize)]
pub struct Notification {
    method: String,
    params: Box<RawValue>,
}

impl Notification {
    pub(crate) fn parse(method: &str, params: &RawValue, scrubber: &Scrubber) -> Self {
        Self { method: scrubber.excerpt(method), params: scrubbed(params.get(), scrubber) }
    }

    /// Such as `notifications/tools/list_changed`.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Its parameters, or `null`.
    pub fn params(&self) -> &RawValue {
        &self.params
    }
}

impl std::fmt::Debug for Notification {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Notification").field("method", &self.method).finish_non_exhaustive()
    }
}
