//! What the specification requires of a client's message.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::call::reserved;
use super::{Engine, Session, Sink, Transport, tools};
use crate::{Event, MODERN, Received, lock};

pub(super) enum Era {
    Modern,
    Legacy(Arc<Session>),
}

impl Era {
    pub(super) fn session(&self) -> Option<&Arc<Session>> {
        match self {
            Self::Modern => None,
            Self::Legacy(session) => Some(session),
        }
    }
}

pub(super) struct Refusal {
    status: u16,
    error: Value,
    /// False where a correct client can meet it too, as when it probes.
    is_violation: bool,
}

fn refusal(status: u16, code: i64, message: &str) -> Refusal {
    Refusal { status, error: json!({"code": code, "message": message}), is_violation: false }
}

fn violation(status: u16, code: i64, message: &str) -> Refusal {
    Refusal { is_violation: true, ..refusal(status, code, message) }
}

fn has_modern_meta(received: &Received) -> bool {
    !meta(received, "protocolVersion").is_null()
}

pub(super) fn claims_modern(received: &Received) -> bool {
    has_modern_meta(received)
        || received.method() == Some("server/discover")
        || received.header("mcp-protocol-version").is_some_and(|revision| revision >= MODERN)
}

pub(super) fn is_local(origin: &str) -> bool {
    matches!(origin.split(':').nth(1), Some("//localhost" | "//127.0.0.1"))
}

pub(super) fn meta<'a>(received: &'a Received, key: &str) -> &'a Value {
    &received.params()["_meta"][reserved(key)]
}

impl Engine {
    pub(super) fn refuse(&self, received: &Received, refusal: Refusal, sink: &Sink) {
        if refusal.is_violation {
            let what = received.method().or(received.http_method.as_deref()).unwrap_or("message");
            self.record(Event::Violation(format!("{what}: {}", refusal.error["message"])));
        }
        let has_status = match self.transport {
            Transport::Stdio => false,
            Transport::Streamable => true,
            Transport::Sse => self.session_of(received).is_none(),
        };
        if has_status && self.transport == Transport::Sse {
            sink.status(refusal.status);
        } else if has_status || received.is_request() {
            sink.error(received.id(), refusal.status, &refusal.error);
        }
    }

    pub(super) fn admit(&self, received: &Received) -> Result<Era, Refusal> {
        if self.transport == Transport::Sse && self.session_of(received).is_none() {
            let status = if received.session.is_some() { 404 } else { 405 };
            return Err(refusal(status, -32000, "no such session"));
        }
        self.check_envelope(received)?;
        let (has_modern, has_legacy) = {
            let script = self.script();
            (script.has_modern(), script.preferred_legacy().is_some())
        };
        if received.method() == Some("initialize") && !has_modern_meta(received) {
            return match has_legacy {
                true => self.initialize(received).map(Era::Legacy),
                false => Err(self.unsupported(&received.params()["protocolVersion"])),
            };
        }
        if !has_legacy || (has_modern && claims_modern(received)) {
            return self.check_modern(received).map(|()| Era::Modern);
        }
        // On one channel a notification does not show its era.
        if self.transport != Transport::Streamable && !received.is_request() {
            return self.legacy_session(received).map(Era::Legacy);
        }
        self.check_legacy(received).map(Era::Legacy)
    }

    fn check_envelope(&self, received: &Received) -> Result<(), Refusal> {
        let message = &received.message;
        if message["jsonrpc"] != "2.0" {
            return Err(violation(400, -32600, "not a JSON-RPC 2.0 message"));
        }
        if message.get("id").is_some_and(|id| !id.is_string() && !id.is_i64() && !id.is_u64()) {
            return Err(violation(400, -32600, "an id is a string or an integer"));
        }
        if message.get("params").is_some_and(|params| !params.is_object()) {
            return Err(violation(400, -32600, "params is an object"));
        }
        if self.transport != Transport::Stdio && !mentions(received, "content-type", JSON) {
            return Err(violation(415, -32600, "Content-Type must be application/json"));
        }
        let accepts_both = [JSON, EVENTS].iter().all(|kind| mentions(received, "accept", kind));
        if self.transport == Transport::Streamable && !accepts_both {
            return Err(violation(406, -32600, "Accept must list JSON and event streams"));
        }
        Ok(())
    }

    fn unsupported(&self, requested: &Value) -> Refusal {
        let mut refusal = refusal(400, -32022, "Unsupported protocol version");
        refusal.error["data"] =
            json!({"supported": self.script().revisions, "requested": requested});
        refusal
    }

    fn check_modern(&self, received: &Received) -> Result<(), Refusal> {
        if received.method().is_none() {
            return Err(violation(400, -32600, "a modern client sends no responses"));
        }
        if !received.is_request() {
            return Ok(());
        }
        let requested = meta(received, "protocolVersion");
        let (Some(revision), true) =
            (requested.as_str(), meta(received, "clientCapabilities").is_object())
        else {
            return Err(violation(400, -32602, "_meta lacks the version or the capabilities"));
        };
        if self.transport == Transport::Streamable {
            expect_header(received, "mcp-protocol-version", requested)?;
        }
        if revision < MODERN || !self.script().supports(revision) {
            return Err(self.unsupported(requested));
        }
        if self.transport == Transport::Streamable {
            self.check_mirrored_headers(received)?;
        }
        Ok(())
    }

    fn check_mirrored_headers(&self, received: &Received) -> Result<(), Refusal> {
        expect_header(received, "mcp-method", &received.message["method"])?;
        match received.method() {
            Some("tools/call" | "prompts/get") => {
                expect_header(received, "mcp-name", &received.params()["name"])?;
            }
            Some("tasks/get" | "tasks/update" | "tasks/cancel") => {
                expect_header(received, "mcp-name", &received.params()["taskId"])?;
            }
            Some("resources/read") => {
                expect_header(received, "mcp-name", &received.params()["uri"])?;
            }
            _ => {}
        }
        let Some(tool) = tools::find(self, received) else { return Ok(()) };
        // The schema may have changed since the client listed it.
        expect_parameters(received, &tool["inputSchema"], received.arguments())
            .map_err(|refusal| Refusal { is_violation: false, ..refusal })
    }

    fn initialize(&self, received: &Received) -> Result<Arc<Session>, Refusal> {
        let params = received.params();
        let is_whole = params["capabilities"].is_object()
            && ["name", "version"].iter().all(|key| params["clientInfo"][key].is_string());
        let (Some(requested), true) = (params["protocolVersion"].as_str(), is_whole) else {
            return Err(violation(400, -32602, "initialize lacks a required parameter"));
        };
        let session = match self.transport {
            Transport::Streamable if received.session.is_some() => {
                return Err(violation(400, -32600, "initialize carries a session id"));
            }
            Transport::Streamable => self.open_session(),
            _ => self.legacy_session(received)?,
        };
        let script = self.script();
        let agreed = Some(requested).filter(|wanted| *wanted < MODERN && script.supports(wanted));
        let mut state = lock(&session.state);
        state.revision = agreed.or(script.preferred_legacy()).map(String::from);
        state.capabilities = params["capabilities"].clone();
        drop(state);
        Ok(session)
    }

    fn legacy_session(&self, received: &Received) -> Result<Arc<Session>, Refusal> {
        self.session_of(received).ok_or_else(|| match received.session {
            Some(_) => refusal(404, -32001, "Session not found"),
            None if claims_modern(received) => refusal(400, -32000, "No valid session ID"),
            None => violation(400, -32000, "No valid session ID"),
        })
    }

    pub(super) fn check_legacy(&self, received: &Received) -> Result<Arc<Session>, Refusal> {
        let session = self.legacy_session(received)?;
        if claims_modern(received) {
            return Err(refusal(400, -32601, "Method not found"));
        }
        if self.transport == Transport::Streamable && session.id.is_none() {
            return Ok(session);
        }
        let state = lock(&session.state);
        let agreed = state.revision.as_deref();
        let stated = received.header("mcp-protocol-version");
        let must_state = self.transport == Transport::Streamable && agreed >= Some("2025-06-18");
        if (must_state || stated.is_some()) && stated != agreed {
            return Err(violation(400, -32600, "MCP-Protocol-Version is not the agreed one"));
        }
        if received.is_request() && received.method() != Some("ping") && !state.initialized {
            return Err(violation(400, -32600, "request before notifications/initialized"));
        }
        drop(state);
        Ok(session)
    }

    pub(super) fn check_accepts_events(&self, received: &Received) -> Result<(), Refusal> {
        let accepts = mentions(received, "accept", EVENTS);
        accepts
            .then_some(())
            .ok_or_else(|| violation(406, -32600, "Accept must list event streams"))
    }
}

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

fn mentions(received: &Received, header: &str, media_type: &str) -> bool {
    received.header_values(header).iter().any(|value| value.contains(media_type))
}

fn expect_parameters(received: &Received, schema: &Value, value: &Value) -> Result<(), Refusal> {
    if let Some(name) = schema["x-mcp-header"].as_str() {
        expect_header(received, &format!("mcp-param-{name}"), value)?;
    }
    let mut properties = schema["properties"].as_object().into_iter().flatten();
    properties.try_for_each(|(key, schema)| expect_parameters(received, schema, &value[key]))
}

/// Checks that a header mirrors a value of the body, or is absent where that is null.
fn expect_header(received: &Received, name: &str, value: &Value) -> Result<(), Refusal> {
    let agrees = match (received.header_values(name).as_slice(), value) {
        ([], Value::Null) => true,
        ([header], Value::String(text)) => decode(header).as_ref() == Some(text),
        ([header], Value::Number(number)) => header.parse().ok() == number.as_f64(),
        ([header], Value::Bool(flag)) => header.parse() == Ok(*flag),
        _ => false,
    };
    let mismatch = || violation(400, -32020, &format!("{name} does not match the body"));
    agrees.then_some(()).ok_or_else(mismatch)
}

fn decode(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => header.is_ascii().then(|| header.into()),
    }
}
