//! The log of every message, and of what servers write beside them.

use mcp_host_core::Scrubber;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Tracer;
use super::event::Fields;
use super::sink::Record;
use crate::model::json::{scrubbed, to_raw};

#[derive(Clone, Copy)]
pub(crate) enum Channel {
    Sent,
    Received,
    Stderr,
    Stray,
}

impl Channel {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::Received => "received",
            Self::Stderr => "stderr",
            Self::Stray => "stray",
        }
    }
}

/// One line of the wire log, with secrets replaced. It serialises to one line of JSON.
///
/// Its `type` is `sent` or `received` with a `message`, `stderr` or `stray` with a `text`, or
/// `dropped` with the `count` of records that a slow sink missed.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct WireRecord(Box<RawValue>);

impl WireRecord {
    /// The record as a JSON object.
    pub fn raw(&self) -> &RawValue {
        &self.0
    }
}

impl Record for WireRecord {
    fn bytes(&self) -> usize {
        self.0.get().len()
    }

    fn dropped(count: u64) -> Self {
        Self(to_raw(&Fields::event("dropped", None, None).with("count", &count)))
    }
}

impl Tracer {
    pub(crate) fn logs_wire(&self) -> bool {
        self.sinks.wire.is_some()
    }

    pub(crate) fn wire(&self, server_id: &str, channel: Channel, text: &str, scrubber: &Scrubber) {
        let Some(sink) = &self.sinks.wire else { return };
        let record = Fields::event(channel.as_str(), Some(server_id), self.agent_id.as_deref());
        let record = match channel {
            Channel::Sent | Channel::Received => record.with("message", &scrubbed(text, scrubber)),
            Channel::Stderr | Channel::Stray => record.with("text", &scrubber.scrub(text)),
        };
        sink.record(WireRecord(to_raw(&record)));
    }
}
