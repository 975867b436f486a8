//! Cost at ten times the usual size. A total should be linear, and one call should cost the same.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mcp_host::{Agent, Caller, Host};
use mcp_host_benches::configs::{Fleet, Syntax};
use mcp_host_benches::texts::{self, Case};
use mcp_interp::Template;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use crate::calls::client::{Client, call_for};
use crate::calls::{IN_FLIGHT, ours};
use crate::first_check;
use crate::measure::{Sample, Side, race};
use crate::protocol::Era;
use crate::report::{Report, show};
use crate::server::Script;
use crate::server::http::HttpServer;

pub(crate) const LINEAR: f64 = 12.0;
const FLAT: f64 = 1.2;
/// With a quarter as many, noise alone moves a ratio of ten by two.
pub(crate) const ROUNDS: usize = 45;
/// For work that takes seconds.
const FEW_ROUNDS: usize = 11;
const STRETCH: Duration = Duration::from_millis(250);

pub(crate) fn run(report: &mut Report) -> Result<()> {
    tenfold(report, "KiB of template: parse and render", 4, (LINEAR, ROUNDS), template)?;
    for (syntax, name) in Syntax::ALL {
        tenfold(
            report,
            &format!("servers: check {name} once"),
            1_000,
            (LINEAR, ROUNDS),
            |name, size| first_check::side(name, syntax, size),
        )?;
        tenfold(
            report,
            &format!("servers: check {name} in a loop"),
            1_000,
            (LINEAR, ROUNDS),
            |name, size| {
                let fleet = Fleet::new(syntax, size);
                Ok(Side::repeating(name, 10_000 / size as u64, move || fleet.check()))
            },
        )?;
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let server = HttpServer::start()?;
    let crowd = |agents, callers| Crowd::over_http(&server, agents, callers);
    let tools = |size| Crowd::with_tools(size);
    phases(report, &runtime, "tools", 100, &tools)?;
    phases(report, &runtime, "agents", 100, &|size| crowd(size, 1))?;
    phases(report, &runtime, "callers", 1_000, &|size| crowd(1, size))
}

pub(crate) fn tenfold<'a>(
    report: &mut Report,
    what: &str,
    usual: usize,
    (target, rounds): (f64, usize),
    side: impl Fn(String, usize) -> Result<Side<'a>>,
) -> Result<()> {
    let party = |size| side(format!("{size} {what}"), size).map(|side| vec![side]);
    let sides = race([party(usual)?, party(usual * 10)?], rounds)?;
    show(&sides);
    report.at_most(target, sides[1].over(&sides[0]), &sides[0].name);
    Ok(())
}

fn template(name: String, kib: usize) -> Result<Side<'static>> {
    let (case, variables) = (Case::mixed(kib), texts::variables());
    Ok(Side::repeating(name, 20_000 / kib as u64, move || {
        let out = Template::parse(&case.text)?.render(|key| variables.get(key.variable()?))?;
        ensure!(out == case.expected, "the template renders wrongly");
        Ok(())
    }))
}

/// Measures setting a crowd up until all have their tools, and then its calls.
fn phases(
    report: &mut Report,
    runtime: &Runtime,
    what: &str,
    usual: usize,
    crowd: &dyn Fn(usize) -> Result<Crowd>,
) -> Result<()> {
    tenfold(
        report,
        &format!("{what}: connect and list"),
        usual,
        (LINEAR, FEW_ROUNDS),
        |name, size| {
            Ok(Side::new(name, move || {
                let start = Instant::now();
                let crowd = crowd(size)?;
                runtime.block_on(crowd.list())?;
                let sample = Sample::of(start.elapsed(), 1);
                runtime.block_on(crowd.host.shutdown())?;
                Ok(sample)
            }))
        },
    )?;
    tenfold(report, &format!("{what}: one call"), usual, (FLAT, FEW_ROUNDS), |name, size| {
        let crowd = Arc::new(crowd(size)?);
        runtime.block_on(crowd.list())?;
        Ok(Side::new(name, move || {
            let (elapsed, calls) = runtime.block_on(call_for(&crowd, IN_FLIGHT, STRETCH))?;
            Ok(Sample::of(elapsed, calls))
        }))
    })
}

/// A host, and the callers who take turns on it.
struct Crowd {
    host: Host,
    callers: Vec<Caller>,
    tools: usize,
}

impl Crowd {
    fn with_tools(tools: usize) -> Result<Self> {
        let host = ours::host(&Script::new(Era::Modern).with_tools(tools).entry()?)?;
        let callers = vec![Caller::clone(&*host.agent(Agent::new("bench")?)?)];
        Ok(Self { host, callers, tools })
    }

    fn over_http(server: &HttpServer, agents: usize, callers_each: usize) -> Result<Self> {
        let host = ours::host(&json!({"url": server.url("/modern/{agent_id}")}))?;
        let mut callers = Vec::new();
        for agent in 0..agents {
            let agent = host.agent(Agent::new(format!("agent-{agent}"))?.passthrough(true))?;
            for user in 0..callers_each {
                let headers = json!({"X-User-Id": format!("user-{user}")});
                callers.push(agent.caller(&json!({"_mcp_headers": headers}))?);
            }
        }
        Ok(Self { host, callers, tools: crate::server::TOOLS.len() })
    }

    async fn list(&self) -> Result<()> {
        for caller in &self.callers {
            let listed = (&caller.tools().await).into_iter().count();
            ensure!(listed == self.tools, "{listed} tools were listed, not {}", self.tools);
        }
        Ok(())
    }
}

impl Client for Crowd {
    async fn call(&self, id: u64) -> Result<()> {
        ours::echo(&self.callers[id as usize % self.callers.len()], id).await
    }
}
