//! The events of one tool call.

use std::sync::Arc;

use http::HeaderName;
use mcp_host_core::Scrubber;
use serde_json::value::RawValue;

use super::event::{Fields, TOOL_CALL, emit};
use crate::agent::Slot;
use crate::caller::{Audit, Values};
use crate::connection::{Attempts, Target};
use crate::json::member;
use crate::results::reports_error;
use crate::shared::Tenant;
use crate::{Caller, Error, Step};

const CALL_REFUSED: &str = "mcp_call_refused";

/// Records a call from its start to its end, even if its future is dropped.
pub(crate) struct CallRecord {
    /// `None` without a sink, or for a request that is no tool call.
    call: Option<Box<Call>>,
    is_sent: bool,
}

struct Call {
    id: String,
    tenant: Arc<Tenant>,
    caller: Arc<Values>,
    server_id: Option<String>,
    target: Option<Arc<Target>>,
    tool: String,
}

impl CallRecord {
    pub(crate) fn new(is_call: bool, caller: &Caller, slot: Option<&Slot>, tool: &str) -> Self {
        let tenant = &caller.live().tenant;
        let call = (is_call && tenant.shared.trace.is_some()).then(|| Call {
            id: format!("{:016x}", fastrand::u64(..)),
            tenant: Arc::clone(tenant),
            caller: Arc::clone(caller.values()),
            server_id: slot.map(|slot| slot.spec.id().to_owned()),
            target: slot.and_then(|slot| slot.target.clone()),
            tool: tool.to_owned(),
        });
        Self { call: call.map(Box::new), is_sent: false }
    }

    pub(crate) fn rename(&mut self, tool: &str) {
        self.call.iter_mut().for_each(|call| call.tool = tool.to_owned());
    }

    /// Called before each attempt. Only the first is recorded.
    pub(crate) fn sending(&mut self, attempts: &Attempts<'_>, arguments: Option<&str>) {
        let Attempts { target, pass, .. } = attempts;
        if let Some(call) = &mut self.call {
            call.target = Some(Arc::clone(target));
        }
        if std::mem::replace(&mut self.is_sent, true) {
            return;
        }
        let Audit { added, overridden, dropped } = &pass.audit;
        for name in dropped {
            let server = target.id();
            tracing::warn!(
                "server `{server}`: header `{name}` was left out, since the caller gave no value for it"
            );
        }
        if pass.has_caller() && target.carries_headers() {
            emit(&target.tenant, "mcp_headers_applied", Some(target.id()), |event| {
                let event = event.with("call_id", &self.call.as_ref().map(|call| &call.id));
                event
                    .with("added", &names(added))
                    .with("overridden", &names(overridden))
                    .with("dropped", &names(dropped))
            });
        }
        if let Some(call) = &self.call {
            call.emit(TOOL_CALL, |event, scrubber| {
                event.with_payload("arguments", arguments, scrubber)
            });
        }
    }

    pub(crate) fn finish(mut self, outcome: &Result<Step<Box<RawValue>>, Error>) {
        let Some(call) = self.call.take() else { return };
        match outcome {
            Err(error) if !self.is_sent => {
                call.emit(CALL_REFUSED, |event, _| refusal(event, error))
            }
            Err(error) => call.failed(error.reason()),
            Ok(Step::InputRequired(_)) => {
                call.result(|e, _| e.with("is_error", &false).with("input_required", &true))
            }
            Ok(Step::Complete(result)) => call.result(|event, scrubber| {
                let part =
                    |key| member::<Option<&RawValue>>(result, key).flatten().map(RawValue::get);
                event
                    .with("is_error", &reports_error(result))
                    .with_payload("content", part("content"), scrubber)
                    .with_payload("structured_content", part("structuredContent"), scrubber)
            }),
        }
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
        emit(&self.tenant, kind, self.server_id.as_deref(), |event| {
            let scrubber = self.target.as_ref().map(|target| target.scrubber(&self.caller));
            let scrubber = scrubber.unwrap_or_default();
            let tool = scrubber.excerpt(&self.tool);
            let name =
                self.server_id.as_ref().map_or(tool.clone(), |id| format!("mcp/{id}/{tool}"));
            fill(
                event.with("call_id", &self.id).with("name", &name).with("tool_name", &tool),
                &scrubber,
            )
        });
    }
}

/// Records a caller who was refused before naming any server or tool.
pub(crate) fn refused_caller(tenant: &Tenant, error: &Error) {
    emit(tenant, CALL_REFUSED, None, |event| refusal(event, error));
}

fn refusal(event: Fields, error: &Error) -> Fields {
    event.with("reason", error.reason()).with("code", &error.refusal_code())
}

fn names(headers: &[HeaderName]) -> Vec<&str> {
    headers.iter().map(HeaderName::as_str).collect()
}
