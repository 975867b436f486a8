//! One gateway holds 1,000 agents and 10,000 callers, who call as fast as it answers.
//!
//! Half of the callers are legacy clients, and half of each kind call a legacy server. The server
//! replies with the path, user, session and credential that it received, and all must be the caller's.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Map, json};
use tokio::time::sleep;

use super::driver::{Line, Session};
use crate::calls::IN_FLIGHT;
use crate::measure::median;
use crate::process::{Meter, Process, Sandbox};
use crate::protocol::{Era, text_of};
use crate::report::{Report, size};
use crate::server::http::HttpServer;

const AGENTS: usize = 1_000;
const CALLERS: usize = 10_000;
const MEMORY_LIMIT: f64 = 200e6;
/// How much the last third of a run may hold above the middle third.
const LEVEL: f64 = 1.03;

/// The run that must stay within the limit. Its legacy server offers no GET stream.
pub(crate) fn run(_: &mut Report) -> Result<()> {
    let peak = hold("legacy", 60)?;
    ensure!(peak < MEMORY_LIMIT, "the gateway reached {}", size(peak));
    Ok(())
}

/// The same, but each legacy session also holds a GET stream open.
pub(crate) fn with_streams(_: &mut Report) -> Result<()> {
    hold("streaming", 15).map(drop)
}

/// Returns the gateway's peak memory.
fn hold(legacy_kind: &str, seconds: usize) -> Result<f64> {
    let (server, sandbox) = (HttpServer::start()?, Sandbox::new()?);
    let (gateway, address) = start(&sandbox, &server, legacy_kind)?;
    let meter = gateway.meter();
    let idle = meter.resident_bytes()?;
    let (mut latencies, memory) = drive(address, legacy_kind, &meter, seconds)?;
    let (calls, peak) = (latencies.len(), meter.peak_bytes()?);
    latencies.sort_unstable();
    let third = |index| median(memory.iter().copied().skip(index * seconds / 3).take(seconds / 3));
    let (middle, last) = (third(1), third(2));

    println!("  {AGENTS} agents and {CALLERS} callers for {seconds} s, no error or mix-up");
    println!(
        "  {calls} calls, {}/s; median {:.1?}, 99th percentile {:.1?}",
        calls / seconds,
        latencies[calls / 2],
        latencies[calls * 99 / 100]
    );
    let [idle, first, middle_size, last_size, peak_size] =
        [idle, third(0), middle, last, peak].map(size);
    println!(
        "  memory: {idle} idle; by thirds {first}, {middle_size}, {last_size}; peak {peak_size}"
    );
    ensure!(last <= middle * LEVEL, "memory keeps rising");
    Ok(peak)
}

fn start(sandbox: &Sandbox, server: &HttpServer, legacy: &str) -> Result<(Process, SocketAddr)> {
    let entry = |kind| {
        json!({
            "url": server.url(&format!("/{kind}/{{agent_id}}")),
            "headers": {"Authorization": "Bearer ${header:X-Server-Token}"},
            "passthrough": ["X-User-Id"],
        })
    };
    let config = json!({"mcpServers": {"modern": entry("modern"), legacy: entry(legacy)}});
    let agents = (0..AGENTS).map(|agent| {
        (format!("agent-{agent}"), json!({"token": agent_token(agent), "passthrough": true}))
    });
    let agents = sandbox.write("agents.json", json!({"agents": Map::from_iter(agents)}))?;
    Process::listening(|address| {
        let mut command = super::serve(sandbox, &config, address)?;
        command.arg("--agents").arg(agents);
        Ok(command)
    })
}

fn agent_token(agent: usize) -> String {
    format!("agent-token-{agent:020}")
}

/// Returns the time of each call, and the gateway's memory at each second.
#[tokio::main(flavor = "current_thread")]
async fn drive(
    address: SocketAddr,
    legacy_kind: &str,
    meter: &Meter,
    seconds: usize,
) -> Result<(Vec<Duration>, Vec<f64>)> {
    let groups = (0..IN_FLIGHT).map(|first| Group::arrive(address, legacy_kind, first));
    let groups = try_join_all(groups).await?;
    let end = Instant::now() + Duration::from_secs(seconds as u64);
    let calling = try_join_all(groups.into_iter().map(|group| group.call_until(end)));
    let watching = async {
        let mut memory = Vec::new();
        while memory.len() < seconds {
            sleep(Duration::from_secs(1)).await;
            memory.push(meter.resident_bytes()?);
        }
        Ok(memory)
    };
    let (latencies, memory) = tokio::try_join!(calling, watching)?;
    Ok((latencies.concat(), memory))
}

/// The callers who take turns on one connection.
struct Group {
    line: Line,
    callers: Vec<Caller>,
}

struct Caller {
    session: Session,
    /// What the server must say that it received.
    received: String,
}

impl Group {
    async fn arrive(address: SocketAddr, legacy_kind: &str, first: usize) -> Result<Self> {
        let mut group = Self { line: Line::open(address).await?, callers: Vec::new() };
        for index in (first..CALLERS).step_by(IN_FLIGHT) {
            let caller = Caller::new(&mut group.line, legacy_kind, index).await?;
            caller.call(&mut group.line, 1).await?;
            group.callers.push(caller);
        }
        Ok(group)
    }

    async fn call_until(mut self, end: Instant) -> Result<Vec<Duration>> {
        let mut latencies = Vec::new();
        for (caller, id) in self.callers.iter().cycle().zip(2..) {
            let start = Instant::now();
            if start >= end {
                break;
            }
            caller.call(&mut self.line, id).await?;
            latencies.push(start.elapsed());
        }
        Ok(latencies)
    }
}

impl Caller {
    async fn new(line: &mut Line, legacy_kind: &str, index: usize) -> Result<Self> {
        let (agent, user) = (index / (CALLERS / AGENTS), format!("user-{index}"));
        let kind = ["modern", legacy_kind][index % 2];
        let (path, tool) = (format!("/agents/agent-{agent}/mcp"), format!("{kind}__whoami"));
        let token = format!("user-token-{index:030}");
        let headers = format!(
            "authorization: Bearer {}\r\nx-user-id: {user}\r\nx-server-token: {token}\r\n",
            agent_token(agent)
        );
        let session = line.session(Era::BOTH[index / 2 % 2], &path, &headers, &tool).await?;
        let identity = format!("/{kind}/agent-{agent}+{user}");
        let session_id = if kind == "modern" { "-" } else { &identity };
        Ok(Self { session, received: format!("{identity} {session_id} Bearer {token}") })
    }

    async fn call(&self, line: &mut Line, id: u64) -> Result<()> {
        let expected = format!("{} {}", self.received, text_of(id));
        line.call(&self.session, id, &expected).await.context("an error or a mix-up")
    }
}
