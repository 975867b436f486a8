//! The events of a server's life.

use mcp_config::State;
use serde_json::value::RawValue;

use super::event::{CONNECTION_INITIALIZED, Fields, emit};
use crate::Error;
use crate::agent::Slot;
use crate::caller::Values;
use crate::catalogue::Listed;
use crate::connection::{List, Session, Target};
use crate::json::member;
use crate::shared::Tenant;

const CONNECTION_FAILED: &str = "mcp_connection_failed";
const LISTED_TOOLS: usize = 1000;

/// Records why an entry that was just resolved can't be used, if that is so.
pub(crate) fn unavailable(tenant: &Tenant, slot: &Slot) {
    let kind = match slot.resolution.state() {
        State::Skipped => "mcp_server_skipped",
        State::Invalid => CONNECTION_FAILED,
        _ => return,
    };
    emit(tenant, kind, Some(slot.spec.id()), |event| {
        let missing = Some(slot.resolution.missing()).filter(|missing| !missing.is_empty());
        event.with("missing", &missing).with("reason", &slot.resolution.reason())
    });
}

pub(crate) fn connection_failed(target: &Target, error: &Error) {
    emit(&target.tenant, CONNECTION_FAILED, Some(target.id()), |e| {
        e.with("reason", error.reason())
    });
}

pub(crate) fn connection_initialized(session: &Session) {
    let (target, info) = (&session.link.target, &session.info);
    emit(&target.tenant, CONNECTION_INITIALIZED, Some(target.id()), |event| {
        identify(event, session)
            .with("protocol_version", info.protocol_version().as_str())
            .with("server_name", &info.name())
            .with("server_title", &info.title())
            .with("server_version", &info.version())
            .with("capabilities", info.capabilities())
    });
}

pub(crate) fn connection_closed(session: &Session) {
    let target = &session.link.target;
    emit(&target.tenant, "mcp_connection_closed", Some(target.id()), |event| {
        identify(event, session)
    });
}

fn identify(event: Fields, session: &Session) -> Fields {
    let server = &session.link.target.server;
    let command = server.endpoint().command().map(|c| server.scrubber().scrub(c.program_name()));
    event
        .with("id", server.id())
        .with("transport", session.link.kind.as_str())
        .with("command", &command)
}

pub(crate) fn tools_discovered<T: Listed>(target: &Target, caller: &Values, list: &List<T>) {
    emit(&target.tenant, "mcp_tools_discovered", Some(target.id()), |event| {
        let scrubber = target.scrubber(caller);
        let describe = |tool: &T| {
            let definition = &tool.entry().definition;
            let description = member::<String>(definition, "description");
            let schema =
                |key| member::<Option<&RawValue>>(definition, key).flatten().map(RawValue::get);
            Fields::default()
                .with("name", &scrubber.excerpt(&tool.entry().key))
                .with("description", &description.map(|text| scrubber.excerpt(&text)))
                .with_payload("input_schema", schema("inputSchema"), &scrubber)
                .with_payload("output_schema", schema("outputSchema"), &scrubber)
        };
        let tools: Vec<_> = list.items.iter().take(LISTED_TOOLS).map(describe).collect();
        let is_cut = |tool: &Fields| {
            tool.flag("input_schema_truncated") || tool.flag("output_schema_truncated")
        };
        let is_truncated =
            !list.is_complete || tools.len() < list.items.len() || tools.iter().any(is_cut);
        event.with("tools", &tools).with("tools_truncated", &is_truncated)
    });
}
