//! The records of one request.

use mcp_host::{Error, ErrorKind, Invocation, Outcome, TraceContext};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::AuditLog;
use super::line::Line;
use super::writer::Writer;
use crate::json::respell;

/// It is `None` without a log, and once all is written. If it is dropped before, it records that
/// the request was given up.
pub(crate) struct Entry<'l>(Option<Open<'l>>);

struct Open<'l> {
    writer: &'l Writer,
    call_id: String,
    trace: Option<TraceContext>,
    request: Line,
    arguments: Line,
    rule: Option<&'l str>,
    allowed_at: Option<Instant>,
}

impl<'l> Entry<'l> {
    pub(crate) fn new(log: Option<&'l AuditLog>, invocation: &Invocation, call_id: &str) -> Self {
        let Some(log) = log else { return Self(None) };
        let (identity, arguments) = (invocation.identity(), invocation.arguments());
        let request = Line::members()
            .with("agent", identity.agent_id())
            .with("user", identity.user().map(|user| user.id()))
            .with("server", Some(invocation.server_id()))
            .with("method", Some(invocation.method()))
            .with("name", invocation.name());
        let scrubbed =
            |json| RawValue::from_string(respell(json, |text| invocation.scrub(text))).ok();
        let arguments = Line::members()
            .with("arguments_sha256", arguments.map(hash))
            .with("arguments", arguments.filter(|_| log.has_arguments).and_then(scrubbed));
        let (writer, call_id) = (&log.shared.writer, call_id.to_owned());
        let trace = invocation.trace_context();
        Self(Some(Open {
            writer,
            call_id,
            trace,
            request,
            arguments,
            rule: None,
            allowed_at: None,
        }))
    }

    pub(crate) fn decided_by(&mut self, rule: &'l str) {
        if let Some(open) = &mut self.0 {
            open.rule = Some(rule);
        }
    }

    pub(crate) fn discard(&mut self) {
        self.0 = None;
    }

    /// The request must not be sent unless this succeeds.
    pub(crate) async fn allowed(&mut self, approved_by: Option<&str>) -> Result<(), Error> {
        let Some(open) = &mut self.0 else { return Ok(()) };
        open.allowed_at = Some(Instant::now());
        let line = open.decision("allowed", open.rule).with("approved_by", approved_by);
        if open.writer.write(&line.and(&open.arguments).end()).await {
            return Ok(());
        }
        // The decision may yet get through a slow pipe, and must not stand alone then.
        open.writer.post(&open.outcome(ErrorKind::Overloaded.as_str()));
        self.discard();
        let message = "the audit log can't be written, so the request was not sent";
        Err(Error::new(ErrorKind::Overloaded, message))
    }

    pub(crate) async fn refused(&mut self, error: Error) -> Error {
        let Some(open) = self.0.take() else { return error };
        let line = match error.kind() {
            ErrorKind::Denied | ErrorKind::RateLimited => {
                open.decision(error.kind().as_str(), error.rule()).and(&open.arguments).end()
            }
            other => open.undecided(other.as_str()),
        };
        open.writer.write(&line).await;
        error
    }

    pub(crate) async fn ended(&mut self, ended: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let Some(open) = self.0.take() else { return ended };
        open.writer.write(&open.outcome(Outcome::name(&ended))).await;
        ended
    }
}

impl Open<'_> {
    fn line(&self, kind: &str) -> Line {
        let line = Line::new(kind).with("call_id", Some(&self.call_id));
        line.with("trace_id", self.trace.as_ref().map(TraceContext::trace_id))
    }

    fn decision(&self, decision: &str, rule: Option<&str>) -> Line {
        let line = self.line("decision").and(&self.request);
        line.with("decision", Some(decision)).with("rule", rule)
    }

    /// The decision for a request that ended before there was one.
    fn undecided(&self, error: &str) -> Vec<u8> {
        let line = self.decision("denied", self.rule).with("error", Some(error));
        line.and(&self.arguments).end()
    }

    fn outcome(&self, outcome: &str) -> Vec<u8> {
        let millis = self.allowed_at.map(|start| start.elapsed().as_micros() as f64 / 1000.0);
        self.line("outcome").with("outcome", Some(outcome)).with("duration_ms", millis).end()
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        match &self.0 {
            Some(open) if open.allowed_at.is_some() => {
                open.writer.post(&open.outcome(Outcome::CANCELLED))
            }
            Some(open) => open.writer.post(&open.undecided(Outcome::CANCELLED)),
            None => {}
        }
    }
}

fn hash(arguments: &RawValue) -> String {
    format!("{:x}", Sha256::digest(arguments.get()))
}
