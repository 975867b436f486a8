//! The JSON shape, and the wording, that `check`, `status` and the listing commands share.

use std::collections::BTreeMap;
use std::time::Duration;

use console::{StyledObject, style};
use mcp_host::config::{Diagnostic, Resolution, State};
use mcp_host::{Server, ServerInfo, ServerSpec};
use serde::Serialize;
use serde_json::Number;
use serde_json::value::RawValue;

use crate::client::Client;
use crate::failure::{DiagnosticJson, Problem};
use crate::ui;

#[derive(Serialize)]
pub(super) struct Inventory<'a> {
    servers: &'a [Entry],
    #[serde(skip_serializing_if = "Option::is_none")]
    complete: Option<bool>,
    diagnostics: Vec<DiagnosticJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Problem>,
}

impl<'a> Inventory<'a> {
    pub(super) fn new(servers: &'a [Entry], files: &'a [Diagnostic]) -> Self {
        let of_entries = servers.iter().flat_map(|entry| entry.resolution.diagnostics());
        let diagnostics = files.iter().chain(of_entries).map(DiagnosticJson::from).collect();
        Self { servers, complete: None, diagnostics, error: None }
    }

    pub(super) fn of_list(self, is_complete: bool, error: Option<&'a Problem>) -> Self {
        Self { complete: Some(is_complete), error, ..self }
    }
}

/// One server.
#[derive(Serialize)]
pub(super) struct Entry {
    pub(super) id: String,
    pub(super) transport: Option<String>,
    pub(super) state: &'static str,
    missing: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    timeout_seconds: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) hides: Vec<String>,
    #[serde(flatten)]
    pub(super) contact: Option<Contact>,
    /// What the command adds, by key.
    #[serde(flatten)]
    added: BTreeMap<&'static str, Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<Problem>,
    #[serde(skip)]
    pub(super) resolution: Resolution,
}

/// What a connected server says of itself.
#[derive(Serialize)]
pub(super) struct Contact {
    pub(super) protocol_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) server_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) server_version: Option<String>,
}

impl Entry {
    pub(super) fn new(resolution: &Resolution, timeout: Option<Duration>) -> Self {
        let spec = resolution.spec();
        let source = |spec: &ServerSpec| spec.file().map(|path| path.display().to_string());
        Self {
            id: spec.id().to_owned(),
            transport: spec.transport().map(|kind| kind.to_string()),
            state: resolution.state().as_str(),
            missing: resolution.missing().to_vec(),
            reason: resolution.reason().map(str::to_owned),
            timeout_seconds: seconds(timeout.unwrap_or(spec.timeout())),
            source: source(spec),
            hides: spec.hides().filter_map(|hidden| source(&hidden)).collect(),
            contact: None,
            added: BTreeMap::new(),
            error: None,
            resolution: resolution.clone(),
        }
    }

    /// Connects to `server` and asks it for something. The entry tells how that went.
    pub(super) async fn visit<T>(
        client: &Client<'_>,
        server: &Server,
        ask: impl Future<Output = Result<T, mcp_host::Error>>,
    ) -> (Self, Option<T>) {
        let mut entry = Self::new(server.resolution(), Some(server.timeout()));
        let visited = async {
            match server.connect().await {
                // The rules allow nothing of it, so it is not started and its lists are empty.
                Err(error) if error.rule().is_some_and(|rule| rule != "address") => {}
                info => entry.connected(&info?),
            }
            ask.await
        };
        match visited.await {
            Ok(answer) => (entry, Some(answer)),
            Err(error) => {
                entry.failed(client.context.advise(error.into()));
                (entry, None)
            }
        }
    }

    fn connected(&mut self, info: &ServerInfo) {
        self.state = "connected";
        self.transport = Some(info.transport().to_string());
        self.contact = Some(Contact {
            protocol_version: info.protocol_version().to_string(),
            server_name: info.name().map(str::to_owned),
            server_version: info.version().map(str::to_owned),
        });
    }

    fn failed(&mut self, problem: Problem) {
        if self.resolution.state() == State::Ready {
            self.state = "failed";
            self.reason = Some(problem.reason().to_owned());
        }
        self.error = Some(problem);
    }

    pub(super) fn add(&mut self, key: &'static str, value: &impl Serialize) {
        self.added.extend(serde_json::value::to_raw_value(value).ok().map(|value| (key, value)));
    }

    /// The cells that every table of servers begins with.
    pub(super) fn cells(&self) -> [String; 3] {
        let transport = self.transport.as_deref().unwrap_or("-");
        let name = style(ui::inline(&self.id)).bold();
        [name.to_string(), painted(self.state).to_string(), transport.to_owned()]
    }
}

fn seconds(time: Duration) -> Option<Number> {
    match time.subsec_nanos() {
        0 => Some(time.as_secs().into()),
        _ => Number::from_f64(time.as_secs_f64()),
    }
}

pub(super) fn painted(state: &str) -> StyledObject<&str> {
    match state {
        "ready" | "connected" => style(state).green(),
        "skipped" => style(state).yellow(),
        "disabled" => style(state).dim(),
        _ => style(state).red(),
    }
}

/// "3 servers: 2 ready, 1 skipped"
pub(super) fn tally(entries: &[Entry]) -> String {
    let states = ["ready", "connected", "failed", "skipped", "invalid", "disabled"];
    let counts = states.map(|state| (entries.iter().filter(|it| it.state == state).count(), state));
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, state)| format!("{count} {state}")).collect();
    format!("{}: {}", ui::counted(entries.len(), "server"), counts.join(", "))
}

/// A table of servers with its tally, or a word on why there is none.
pub(super) fn report(table: &ui::Table, entries: &[Entry]) -> String {
    match entries {
        [] => format!("No servers were found: {}.\n", crate::context::NO_SERVERS),
        _ => format!("{table}\n{}\n", tally(entries)),
    }
}
