//! Tool calls through the host, through rmcp's client, and over the bare transport.
//!
//! Each client is a process of its own, so that its CPU time and memory are its own.

mod bare;
pub(crate) mod client;
pub(crate) mod ours;
mod rmcp;

use std::env;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::bare::call_once;
use crate::measure::{Sample, Side, race};
use crate::process::{Process, Sandbox};
use crate::protocol::Era;
use crate::report::{Report, show};
use crate::server::http::{HttpServer, path};

pub(crate) const IN_FLIGHT: usize = 64;
const ROUNDS: usize = 21;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Library {
    Ours,
    Rmcp,
    Bare,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Tool {
    Echo,
    Large,
}

/// What one client process does.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    library: Library,
    era: Era,
    is_threaded: bool,
    /// Without one, the server is a child.
    url: Option<String>,
    tool: Tool,
    in_flight: usize,
}

pub(crate) fn stdio_sequential(report: &mut Report) -> Result<()> {
    compare(report, 1.2, None, Tool::Echo, 1)
}

pub(crate) fn stdio_concurrent(report: &mut Report) -> Result<()> {
    compare(report, 2.8, None, Tool::Echo, IN_FLIGHT)
}

pub(crate) fn http(report: &mut Report) -> Result<()> {
    compare(report, 1.3, Some(&HttpServer::start()?), Tool::Echo, IN_FLIGHT)
}

pub(crate) fn large_result(report: &mut Report) -> Result<()> {
    compare(report, 10.0, None, Tool::Large, 1)
}

fn compare(
    report: &mut Report,
    target: f64,
    server: Option<&HttpServer>,
    tool: Tool,
    in_flight: usize,
) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let party = |library| {
        let needs_runtime = library != Library::Bare || server.is_some();
        let settings = Era::BOTH.into_iter().flat_map(|era| [(era, false), (era, true)]);
        let jobs = settings.filter(|(_, is_threaded)| needs_runtime || !is_threaded);
        let sides = jobs.map(|(era, is_threaded)| {
            let url = server.map(|server| server.url(path(era)));
            side(&sandbox, Job { library, era, is_threaded, url, tool, in_flight })
        });
        sides.collect::<Result<Vec<_>>>()
    };
    let parties = [party(Library::Ours)?, party(Library::Rmcp)?, party(Library::Bare)?];
    let sides = race(parties, ROUNDS)?;
    show(&sides);
    report.at_least(target, sides[1].over(&sides[0]), "rmcp");
    Ok(())
}

fn side(sandbox: &Sandbox, job: Job) -> Result<Side<'static>> {
    let mut command = sandbox.command(env::current_exe()?);
    let mut client = Process::start(command.arg("--client").arg(serde_json::to_string(&job)?))?;
    let library = match (job.library, &job.url) {
        (Library::Ours, _) => "mcp-host",
        (Library::Rmcp, _) => "rmcp",
        (Library::Bare, None) => "bare pipes",
        (Library::Bare, Some(_)) => "bare reqwest",
    };
    let threads = if job.is_threaded { "multi-thread" } else { "one thread" };
    Ok(Side::new(format!("{library} ({}, {threads})", job.era.revision()), move || {
        let sample = client.meter().sample(|| {
            let mut line = Vec::new();
            client.send(b"\n")?;
            client.receive(&mut line)?;
            Ok(serde_json::from_slice(&line)?)
        })?;
        Ok(match (job.tool, sample.usage) {
            (Tool::Large, Some(usage)) => Sample { seconds: usage.cpu_seconds, ..sample },
            _ => sample,
        })
    }))
}
