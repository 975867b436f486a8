//! An event, how one is put together, and the document that collects them.

use std::time::SystemTime;

use mcp_host_core::{RawObject, Scrubber};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::sink::Record;
use crate::model::json::{scrubbed, to_raw};

const MAX_CHARS: usize = 4096;

pub(super) const CONNECTION_INITIALIZED: &str = "mcp_connection_initialized";
pub(super) const TOOL_CALL: &str = "mcp_tool_call";

/// One event of the trace. It holds no secret, and serialises to one line of JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct TraceEvent {
    #[serde(skip)]
    kind: &'static str,
    json: Box<RawValue>,
}

impl TraceEvent {
    /// Its `type`, such as `mcp_tool_result`.
    pub fn kind(&self) -> &str {
        self.kind
    }

    /// The event as a JSON object.
    pub fn raw(&self) -> &RawValue {
        &self.json
    }

    fn without(&self, keys: &[&str]) -> Box<RawValue> {
        let mut record = RawObject::parse(&self.json).unwrap_or_default();
        record.retain(|key, _| !keys.contains(&key));
        record.to_raw()
    }
}

impl Record for TraceEvent {
    fn bytes(&self) -> usize {
        self.json.get().len()
    }

    fn dropped(count: u64) -> Self {
        Fields::event("mcp_events_dropped", None, None)
            .with("count", &count)
            .into_event("mcp_events_dropped")
    }
}

/// Collects events, and serialises to `{"mcp_servers": […], "mcp_tool_calls": […], "mcp_events": […]}`.
///
/// It keeps all that it is given, so a host that runs for long should write events out instead.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    events: Vec<TraceEvent>,
}

impl Trace {
    /// An empty trace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event.
    pub fn push(&mut self, event: TraceEvent) {
        self.events.push(event);
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &TraceEvent> {
        self.events.iter().filter(move |event| event.kind == kind)
    }
}

impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut seen = std::collections::HashSet::new();
        let servers = self.of_kind(CONNECTION_INITIALIZED);
        let servers = servers.map(|event| event.without(&["type", "time", "server_id"]));
        let servers: Vec<_> =
            servers.filter(|server| seen.insert(server.get().to_owned())).collect();
        let calls: Vec<_> = self.of_kind(TOOL_CALL).map(|event| event.without(&["type"])).collect();
        let events: Vec<_> = self.events.iter().filter(|event| event.kind != TOOL_CALL).collect();
        let mut document = serializer.serialize_map(Some(3))?;
        document.serialize_entry("mcp_servers", &servers)?;
        document.serialize_entry("mcp_tool_calls", &calls)?;
        document.serialize_entry("mcp_events", &events)?;
        document.end()
    }
}

/// A record that is being put together. A field with no value is left out.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(super) struct Fields(RawObject<'static>);

impl Fields {
    pub(super) fn event(kind: &str, server_id: Option<&str>, agent_id: Option<&str>) -> Self {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let fields = Self::default().with("type", kind).with("time", &time);
        fields.with("server_id", &server_id).with("agent_id", &agent_id)
    }

    pub(super) fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        let value = to_raw(value);
        if value.get() != "null" {
            self.0.set(key.to_owned(), value);
        }
        self
    }

    /// Adds JSON from outside: scrubbed, then cut if it is long, with a flag that says whether.
    pub(super) fn with_payload(self, key: &str, json: Option<&str>, scrubber: &Scrubber) -> Self {
        let Some(json) = json else { return self };
        let clean = scrubbed(json, scrubber);
        let cut = clean.get().char_indices().nth(MAX_CHARS).map(|(end, _)| &clean.get()[..end]);
        let fields = match cut {
            Some(cut) => self.with(key, &Self::default().with("truncated_json", cut)),
            None => self.with(key, &clean),
        };
        fields.with(&format!("{key}_truncated"), &cut.is_some())
    }

    pub(super) fn flag(&self, key: &str) -> bool {
        self.0.get_as(key) == Some(true)
    }

    pub(super) fn into_event(self, kind: &'static str) -> TraceEvent {
        TraceEvent { kind, json: self.0.to_raw() }
    }
}
