//! Servers that are killed, hung and corrupted at random, under load.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant};

use mcp_host::{Agent, AgentHandle, Error, ErrorKind};
use mcp_host_testkit::{Action, Rule, Script, TestServer, process_is_alive};
use serde_json::{Map, json};
use tokio::task::JoinSet;

use crate::support::*;

const SEED: u64 = 4;
const AGENTS: usize = 2;
const WORKERS: u64 = 4;
const CALLS_EACH: u64 = 40;
/// Three attempts, each of connecting (1 s), listing and calling (0.3 s each), and time to spare.
const DEADLINE: Duration = Duration::from_secs(8);

#[derive(Debug, PartialEq)]
struct Census {
    children: usize,
    descriptors: usize,
    tasks: usize,
}

fn census() -> Census {
    let own = std::process::id().to_string();
    let stats = fs::read_dir("/proc").unwrap().flatten();
    let stats = stats.filter_map(|process| fs::read_to_string(process.path().join("stat")).ok());
    let is_child =
        |stat: &String| stat.rsplit(") ").next().unwrap().split(' ').nth(1) == Some(&own);
    Census {
        children: stats.filter(is_child).count(),
        descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
        tasks: tokio::runtime::Handle::current().metrics().num_alive_tasks(),
    }
}

/// A server in a process of its own, so that its descriptors are not counted.
fn start(kind: Kind, is_faulty: bool) -> TestServer {
    let mut faults = vec![
        Action::Hang,
        Action::Drop,
        Action::Garbage,
        Action::Endless,
        Action::Bytes(b"\xff\x00{]\n".into()),
    ];
    faults.extend(match kind.is_stdio() {
        true => vec![Action::Exit(9)],
        false => vec![Action::status(502)],
    });
    let after_running =
        faults.iter().map(|fault| Rule::tool("echo").then(Action::Run).then(fault.clone()));
    let mut rules: Vec<_> = after_running.collect();
    rules.extend([Action::Hang, Action::Drop].map(|fault| Rule::on("tools/list").then(fault)));
    rules.push(Rule::on("initialize").then(Action::Hang));
    if !kind.is_stdio() {
        rules.push(Rule::tool("echo").then(Action::ForgetSessions));
    }
    let rules = rules.into_iter().zip(SEED * 100..).map(|(rule, seed)| rule.chance(0.015, seed));
    let script = if kind.is_modern() { Script::modern() } else { Script::legacy() };
    let script = rules.filter(|_| is_faulty).fold(script.only_tools(["echo"]), Script::rule);
    match kind {
        Kind::ModernStdio => script.stdio(),
        Kind::LegacyStdio => script.launcher().stdio(),
        Kind::Sse => script.sse_process(),
        _ => script.http_process(),
    }
}

/// Makes one worker's calls to one server, and returns their errors.
async fn work(agent: AgentHandle, server: String, worker: u64) -> Vec<Error> {
    let caller = agent.caller(&json!({"_mcp_headers": {"X-User-Id": (worker % 2).to_string()}}));
    let (server, mut errors) = (caller.unwrap().server(&server).unwrap(), Vec::new());
    for call in 0..CALLS_EACH {
        let text = format!("{}/{worker}/{call}", agent.agent_id().unwrap());
        let outcome = tokio::time::timeout(DEADLINE, server.call("echo", json!({"text": text})));
        match outcome.await.expect("a call outlived its deadline") {
            Ok(result) => assert_eq!(result.text(), text),
            Err(error) => errors.push(error),
        }
        pause(20).await;
    }
    errors
}

/// Runs the load on a host of its own, and returns the errors.
async fn load(faulty: &[TestServer], healthy: &[TestServer], doomed: &TestServer) -> Vec<Error> {
    let hasty = json!({"timeout": "300ms", "connect_timeout": "1s"});
    let mut servers = Map::new();
    for (index, (faulty, healthy)) in faulty.iter().zip(healthy).enumerate() {
        servers.insert(format!("faulty{index}"), faulty.entry_with(hasty.clone()));
        servers.insert(format!("healthy{index}"), healthy.entry());
    }
    servers.insert("doomed".into(), doomed.entry_with(hasty));
    let host =
        limited(|limits| limits.message_bytes = 1 << 18)(builder(servers.clone().into())).build();
    let mut workers = JoinSet::new();
    for agent in 0..AGENTS {
        let agent =
            host.agent(Agent::new(format!("agent{agent}")).unwrap().passthrough(true)).unwrap();
        for (server, worker) in pairs(&Vec::from_iter(servers.keys()), &Vec::from_iter(0..WORKERS))
        {
            workers.spawn(work(agent.clone(), server.clone(), worker));
        }
    }
    doomed.wait_for(|record| record.runs("echo").len() > 20).await;
    doomed.stop();
    let errors = workers.join_all().await.concat();
    if let Err(cleanup) = soon(host.shutdown()).await {
        assert!(
            cleanup.failures().iter().all(|failure| failure.server_id() == Some("doomed")),
            "{cleanup}"
        );
    }
    errors
}

#[test]
fn random_faults_stay_with_their_servers_and_leave_nothing_behind() {
    crate::alone(async {
        let [faulty, healthy] =
            [true, false].map(|is_faulty| ALL.map(|kind| start(kind, is_faulty)));
        let before = census();
        let doomed = start(Kind::LegacyHttp, false);
        let errors = load(&faulty, &healthy, &doomed).await;

        for (index, server) in faulty.iter().chain([&doomed]).enumerate() {
            let record = server.record();
            let runs = record.runs("echo");
            let distinct: HashSet<_> = runs.iter().map(|run| run.arguments().to_string()).collect();
            assert_eq!(distinct.len(), runs.len(), "a call ran twice on server {index}");
            assert!(runs.len() > 20, "server {index} was hardly used");
        }
        let failing: HashSet<_> = errors.iter().map(|error| error.server_id().unwrap()).collect();
        assert!(failing.iter().all(|server| !server.starts_with("healthy")), "{errors:#?}");
        assert_eq!(failing.len(), faulty.len() + 1);
        for kind in [ErrorKind::Timeout, ErrorKind::OutcomeUnknown, ErrorKind::Connect] {
            assert!(errors.iter().any(|error| error.kind() == kind), "no {kind:?} came about");
        }
        for (kind, server) in ALL.iter().zip(&healthy).filter(|(kind, _)| !kind.is_modern()) {
            let sessions = if kind.is_stdio() { AGENTS } else { AGENTS * 2 };
            assert_eq!(server.record().messages("initialize").len(), sessions);
        }

        drop(doomed);
        let since = Instant::now();
        while census() != before && since.elapsed() < Duration::from_secs(10) {
            pause(20).await;
        }
        assert_eq!(census(), before);
        for server in faulty.iter().take(STDIO.len()).chain(healthy.iter().take(STDIO.len())) {
            assert!(server.record().starts().iter().all(|start| !process_is_alive(start.pid)));
        }
    });
}
