//! The events of a server's life.

use mcp_config::{Resolution, ResolvedServer, State};
use mcp_host_core::Scrubber;
use serde_json::value::RawValue;

use super::Tracer;
use super::event::{CONNECTION_INITIALIZED, Fields};
use crate::model::json::member;
use crate::model::{Error, Item, List, ServerInfo};

const CONNECTION_FAILED: &str = "mcp_connection_failed";
const LISTED_TOOLS: usize = 1000;

impl Tracer {
    /// Records why an entry that was just resolved can't be used, if that is so.
    pub(crate) fn unavailable(&self, resolution: &Resolution) {
        let kind = match resolution.state() {
            State::Skipped => "mcp_server_skipped",
            State::Invalid => CONNECTION_FAILED,
            _ => return,
        };
        self.emit(kind, Some(resolution.spec().id()), |event| {
            let missing = Some(resolution.missing()).filter(|missing| !missing.is_empty());
            event.with("missing", &missing).with("reason", &resolution.reason())
        });
    }

    pub(crate) fn connection_failed(&self, server_id: &str, error: &Error) {
        self.emit(CONNECTION_FAILED, Some(server_id), |event| event.with("reason", error.reason()));
    }

    pub(crate) fn connection_initialized(&self, server: &ResolvedServer, info: &ServerInfo) {
        self.emit(CONNECTION_INITIALIZED, Some(server.id()), |event| {
            identify(event, server, info)
                .with("protocol_version", info.protocol_version().as_str())
                .with("server_name", &info.name())
                .with("server_title", &info.title())
                .with("server_version", &info.version())
                .with("capabilities", info.capabilities())
        });
    }

    pub(crate) fn connection_closed(&self, server: &ResolvedServer, info: &ServerInfo) {
        self.emit("mcp_connection_closed", Some(server.id()), |event| {
            identify(event, server, info)
        });
    }

    pub(crate) fn tools_discovered(
        &self,
        server_id: &str,
        list: &List,
        scrubber: impl FnOnce() -> Scrubber,
    ) {
        self.emit("mcp_tools_discovered", Some(server_id), |event| {
            let scrubber = scrubber();
            let tools = list.items.iter().take(LISTED_TOOLS);
            let tools: Vec<_> = tools.map(|tool| describe(tool, &scrubber)).collect();
            let is_cut = |tool: &Fields| {
                tool.flag("input_schema_truncated") || tool.flag("output_schema_truncated")
            };
            let is_truncated =
                !list.is_complete || tools.len() < list.items.len() || tools.iter().any(is_cut);
            event.with("tools", &tools).with("tools_truncated", &is_truncated)
        });
    }
}

fn identify(event: Fields, server: &ResolvedServer, info: &ServerInfo) -> Fields {
    let command = server.endpoint().command().map(|c| server.scrubber().scrub(c.program_name()));
    event
        .with("id", server.id())
        .with("transport", info.transport().as_str())
        .with("command", &command)
}

fn describe(tool: &Item, scrubber: &Scrubber) -> Fields {
    let description = member::<String>(&tool.definition, "description");
    let schema =
        |key| member::<Option<&RawValue>>(&tool.definition, key).flatten().map(RawValue::get);
    Fields::default()
        .with("name", &scrubber.excerpt(&tool.key))
        .with("description", &description.map(|text| scrubber.excerpt(&text)))
        .with_payload("input_schema", schema("inputSchema"), scrubber)
        .with_payload("output_schema", schema("outputSchema"), scrubber)
}
