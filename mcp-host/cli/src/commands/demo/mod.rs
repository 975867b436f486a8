//! `demo`: the real host on one config, for two agents, and what the servers saw of it.

mod denial;
mod servers;
mod story;

use mcp_host::config::Scope;
use mcp_host::{Agent, Config, ErrorKind, Host, HostBuilder, ServerState};
use mcp_transport_http::HttpConnector;
use serde::Serialize;
use serde_json::{Value, json};

use self::denial::Denial;
pub(super) use self::servers::serve_stdio;
use self::servers::{Crm, RECORD_URI, Received};
use crate::client::until_stopped;
use crate::context::Context;
use crate::failure::{Exit, Outcome, Problem};
use crate::login::Login;
use crate::ui;

const CONFIG: &str = include_str!("config.json");

/// What an agent is given.
#[derive(Clone, Copy, Serialize)]
struct Role {
    id: &'static str,
    token: &'static str,
    passthrough: bool,
    /// Who it works for.
    user: &'static str,
    customer: &'static str,
}

const ROLES: [Role; 2] = [
    Role {
        id: "billing",
        token: "billing-token",
        passthrough: true,
        user: "u-17",
        customer: "Acme",
    },
    Role {
        id: "support",
        token: "support-token",
        passthrough: false,
        user: "u-42",
        customer: "Globex",
    },
];

/// All that happened.
#[derive(Serialize)]
struct Demo {
    config: &'static str,
    agents: Vec<Turn>,
    denial: Denial,
    received: Records,
}

/// What one agent found and did.
#[derive(Serialize)]
struct Turn {
    #[serde(flatten)]
    role: Role,
    servers: Vec<Standing>,
    calls: Vec<Call>,
}

#[derive(Serialize)]
struct Standing {
    id: String,
    state: &'static str,
    detail: String,
}

#[derive(Serialize)]
struct Call {
    tool: &'static str,
    arguments: Value,
    text: String,
}

/// The servers' own records.
#[derive(Default, Serialize)]
struct Records {
    notes: Vec<Received>,
    crm: Vec<Received>,
    search_requests: usize,
}

pub(super) fn run(context: &Context) -> Outcome {
    until_stopped(async |session| {
        let unable =
            |error| Problem::new(ErrorKind::Connect, format!("the demo can't start: {error}"));
        let crm = Crm::start().await.map_err(unable)?;
        let program = std::env::current_exe().map_err(unable)?.display().to_string();
        // The demo's requests stay on this machine, whatever proxy the environment names.
        let build = |host: HostBuilder| {
            Ok(host.connector("streamable_http", HttpConnector::direct()).build())
        };
        let started = context.session(Config::parse(CONFIG)?, Scope::new(), Login::Never, build)?;
        let host = &session.insert(started).host;

        let (mut agents, mut received) = (Vec::new(), Records::default());
        for role in ROLES {
            let (turn, notes) = take_turn(host, role, &program, crm.port).await?;
            agents.push(turn);
            received.notes.extend(notes);
        }
        let denial = Denial::provoke(host, ROLES[1]).await?;
        let mut demo = Demo { config: CONFIG, agents, denial, received };
        let record = crm.record();
        demo.received.search_requests = record.paths.iter().filter(|it| *it == "/search").count();
        demo.received.crm = record.calls;
        ui::print(if context.options.json { ui::json(&demo) } else { story::tell(&demo) })?;
        Ok(Exit::Done)
    })
}

/// Runs one agent, and fetches its child's record.
async fn take_turn(
    host: &Host,
    role: Role,
    program: &str,
    port: u16,
) -> Result<(Turn, Vec<Received>), Problem> {
    let variables =
        [("THIS_PROGRAM", program), ("CRM_PORT", &port.to_string()), ("CRM_TOKEN", role.token)];
    let variables = variables.map(|(name, value)| (name, value.to_owned()));
    let agent =
        host.agent(Agent::new(role.id)?.variables(variables).passthrough(role.passthrough))?;
    let caller = agent.caller(&json!({"_mcp_headers": {"X-User-Id": role.user}}))?;

    let mut calls = Vec::new();
    for (tool, arguments) in [
        ("crm__find", json!({"name": role.customer})),
        ("notes__add", json!({"text": format!("Call {}", role.customer)})),
    ] {
        let text = caller.call(tool, &arguments).await?.text();
        calls.push(Call { tool, arguments, text });
    }
    let servers = caller.servers().iter().map(standing).collect();
    let record = agent.server("notes")?.read_resource(RECORD_URI).await?.text();
    let record =
        serde_json::from_str(&record).map_err(|error| Problem::new(ErrorKind::Protocol, error))?;
    Ok((Turn { role, servers, calls }, record))
}

fn standing(server: &mcp_host::Server) -> Standing {
    let (state, detail) = match server.state() {
        ServerState::Connected(info) => {
            ("connected", format!("{}, revision {}", info.transport(), info.protocol_version()))
        }
        _ => {
            let resolution = server.resolution();
            (resolution.state().as_str(), resolution.reason().unwrap_or_default().to_owned())
        }
    };
    Standing { id: server.id().to_owned(), state, detail }
}
