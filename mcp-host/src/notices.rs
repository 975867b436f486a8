//! What a server tells while it works. Its text has had secrets replaced.

use mcp_host_core::Scrubber;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::caller::Values;
use crate::connection::Target;
use crate::json::{member, scrubbed};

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

    /// Passes a message on to `tracing`. A server's troubles are not the host's, so even its
    /// errors are only information here.
    pub(crate) fn trace(params: &RawValue, source: &Target, caller: &Values) {
        let level = || member(params, "level").unwrap_or(LogLevel::Info).as_str();
        let text = || {
            let data = member::<&RawValue>(params, "data").map_or("", RawValue::get);
            source.scrubber(caller).excerpt(&serde_json::from_str(data).unwrap_or(data.to_owned()))
        };
        tracing::info!(target: "mcp_host::server", server = source.id(), level = level(), "{}", text());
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
