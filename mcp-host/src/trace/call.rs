//! The events of one tool call.

use http::HeaderName;
use mcp_host_core::Scrubber;
use serde_json::value::RawValue;

use super::Tracer;
use super::event::{Fields, TOOL_CALL};
use crate::model::json::member;
use crate::model::{Error, reports_error};

const CALL_REFUSED: &str = "mcp_call_refused";

/// The names that a caller's headers affected.
#[derive(Clone, Default)]
pub(crate) struct HeaderChanges {
    pub(crate) added: Vec<HeaderName>,
    /// The caller's own, which gave way to a configured header or to OAuth.
    pub(crate) overridden: Vec<HeaderName>,
    /// Configured headers that were left out, for want of a caller's value.
    pub(crate) dropped: Vec<HeaderName>,
    /// The caller's credentials that were kept from a server which did not ask for them.
    pub(crate) withheld: Vec<HeaderName>,
}

/// Records a call from its start to its end, even if its future is dropped.
pub(crate) struct CallRecord {
    /// `None` without a sink, for a request that is no tool call, and once the end is recorded.
    call: Option<Box<Call>>,
    is_sent: bool,
}

struct Call {
    id: String,
    tracer: Tracer,
    server_id: Option<String>,
    tool: String,
    /// Asked for each event, since a token may be issued while the call is under way.
    scrubber: Box<dyn Fn() -> Scrubber + Send + Sync>,
}

impl CallRecord {
    pub(crate) fn new(tracer: &Tracer, tool: Option<&str>) -> Self {
        let call = tool.filter(|_| tracer.sinks.trace.is_some()).map(|tool| Call {
            id: format!("{:016x}", fastrand::u64(..)),
            tracer: tracer.clone(),
            server_id: None,
            tool: tool.to_owned(),
            scrubber: Box::new(Scrubber::new),
        });
        Self { call: call.map(Box::new), is_sent: false }
    }

    /// Notes where the call goes, and the name that its server knows the tool by.
    pub(crate) fn routed(&mut self, server_id: &str, tool: &str) {
        if let Some(call) = &mut self.call {
            (call.server_id, call.tool) = (Some(server_id.to_owned()), tool.to_owned());
        }
    }

    pub(crate) fn scrub_with<F>(&mut self, source: impl FnOnce() -> F)
    where
        F: Fn() -> Scrubber + Send + Sync + 'static,
    {
        if let Some(call) = &mut self.call {
            call.scrubber = Box::new(source());
        }
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.is_sent
    }

    pub(crate) fn sending(&mut self, arguments: Option<&RawValue>) {
        self.is_sent = true;
        if let Some(call) = &self.call {
            call.emit(TOOL_CALL, |event, scrubber| {
                event.with_payload("arguments", arguments.map(RawValue::get), scrubber)
            });
        }
    }

    pub(crate) fn failed(&mut self, error: &Error) {
        match self.call.take() {
            Some(call) if self.is_sent => call.failed(error.reason()),
            Some(call) => call.emit(CALL_REFUSED, |event, _| refusal(event, error)),
            None => {}
        }
    }

    /// The call goes on elsewhere. `flag` says how: `input_required` or `task`.
    pub(crate) fn handed_back(&mut self, flag: &'static str) {
        if let Some(call) = self.call.take() {
            call.result(|event, _| event.with("is_error", &false).with(flag, &true));
        }
    }

    pub(crate) fn completed(&mut self, result: &RawValue) {
        let Some(call) = self.call.take() else { return };
        call.result(|event, scrubber| {
            let part = |key| member::<Option<&RawValue>>(result, key).flatten().map(RawValue::get);
            event
                .with("is_error", &reports_error(result))
                .with_payload("content", part("content"), scrubber)
                .with_payload("structured_content", part("structuredContent"), scrubber)
        });
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        if let Some(call) = self.call.take().filter(|_| self.is_sent) {
            call.failed("cancelled by the client; the outcome is unknown");
        }
    }
}

impl Call {
    fn failed(&self, reason: &str) {
        self.result(|event, _| event.with("is_error", &true).with("error", reason));
    }

    fn result(&self, fill: impl FnOnce(Fields, &Scrubber) -> Fields) {
        self.emit("mcp_tool_result", fill);
    }

    fn emit(&self, kind: &'static str, fill: impl FnOnce(Fields, &Scrubber) -> Fields) {
        self.tracer.emit(kind, self.server_id.as_deref(), |event| {
            let scrubber = (self.scrubber)();
            let tool = scrubber.excerpt(&self.tool);
            let name =
                self.server_id.as_ref().map_or(tool.clone(), |id| format!("mcp/{id}/{tool}"));
            let event =
                event.with("call_id", &self.id).with("name", &name).with("tool_name", &tool);
            fill(event, &scrubber)
        });
    }
}

impl Tracer {
    /// Records a caller who was refused before naming any server or tool.
    pub(crate) fn refused_caller(&self, error: &Error) {
        self.emit(CALL_REFUSED, None, |event| refusal(event, error));
    }

    pub(crate) fn headers_applied(
        &self,
        server_id: &str,
        record: &CallRecord,
        changes: &HeaderChanges,
    ) {
        self.emit("mcp_headers_applied", Some(server_id), |event| {
            let HeaderChanges { added, overridden, dropped, withheld } = changes;
            event
                .with("call_id", &record.call.as_ref().map(|call| &call.id))
                .with("added", &names(added))
                .with("overridden", &names(overridden))
                .with("dropped", &names(dropped))
                .with("withheld", &Some(names(withheld)).filter(|names| !names.is_empty()))
        });
    }
}

fn refusal(event: Fields, error: &Error) -> Fields {
    event.with("reason", error.reason()).with("code", &error.refusal_code())
}

fn names(headers: &[HeaderName]) -> Vec<&str> {
    headers.iter().map(HeaderName::as_str).collect()
}
