//! Thousands of interleaved calls, judged by the servers' own records.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use mcp_host::{Agent, AgentHandle, Caller, ErrorKind};
use mcp_host_testkit::{Action, Received, Record, Rule};
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;

use crate::support::*;

const AGENTS: usize = 4;
const USERS: usize = 8;
const WORKERS: u64 = 32;
const CALLS_EACH: u64 = 100;

/// Every value starts with its owner, `AGENT/USER`. User 0 brings nothing, and odd ones are known
/// by an identity key and renew their token on each call.
fn caller(agent: &AgentHandle, user: usize, call: u64) -> Caller {
    let owner = format!("{}/{user}", agent.agent_id().unwrap());
    let renewal = if user % 2 == 1 { call } else { 0 };
    let token = |server| {
        (format!("s{server}"), json!({"Authorization": format!("{owner} s{server} {renewal}")}))
    };
    let tokens: Map<_, _> =
        (0..ALL.len()).filter(|&server| !ALL[server].is_stdio()).map(token).collect();
    let metadata = json!({
        "_mcp_headers": {"X-User-Id": owner, "X-Team": owner, "X-Request-Id": format!("{owner} {call}")},
        "_mcp_headers_by_server": tokens,
    });
    match user {
        0 => Caller::clone(agent),
        _ if user % 2 == 1 => agent.caller(&metadata).unwrap().with_identity(user.to_string()),
        _ => agent.caller(&metadata).unwrap(),
    }
}

/// Makes a worker's calls, and returns how many of them were answered.
async fn work(agents: Vec<AgentHandle>, worker: u64) -> u64 {
    let (mut random, mut answered) = (fastrand::Rng::with_seed(worker), 0);
    for call in worker * CALLS_EACH..(worker + 1) * CALLS_EACH {
        let (agent, user) = (&agents[random.usize(..AGENTS)], random.usize(..USERS));
        let (server, is_abandoned) = (random.usize(..ALL.len()), random.u8(..10) == 0);
        let owner = format!("{}/{user}", agent.agent_id().unwrap());
        let arguments = json!({"owner": owner, "call": call, "ms": if is_abandoned { 60_000 } else { random.u8(..3).into() }});
        let request = caller(agent, user, call).call(&format!("s{server}__sleep"), &arguments);
        let patience = if is_abandoned { Duration::from_millis(20) } else { PATIENCE };
        match request.timeout(patience).await {
            Ok(result) => {
                assert_eq!(parsed(result.structured_content().unwrap())["arguments"], arguments);
                answered += 1;
            }
            Err(error) if error.kind() == ErrorKind::Timeout => assert!(is_abandoned, "{error}"),
            Err(error) => {
                assert!(LEGACY.contains(&ALL[server]) && !ALL[server].is_stdio(), "{error}")
            }
        }
    }
    answered
}

/// The one owner of all the values in a request.
fn owner_of(request: &Received, server: usize) -> String {
    let nobody = format!("{}/0", request.header("x-agent").unwrap());
    let owner = request.header("x-user-id").unwrap_or(&nobody);
    assert_eq!(owner.split('/').next(), request.header("x-agent"), "{request:?}");
    assert_eq!(request.header("x-team"), None);
    let words = |name| {
        request.header_values(name).join(",").split(' ').map(String::from).collect::<Vec<_>>()
    };
    let expected = if owner == nobody { "" } else { owner };
    assert_eq!([&words("x-org")[0], &words("authorization")[0]], [expected; 2], "{request:?}");
    assert!(owner == nobody || words("authorization")[1] == format!("s{server}"), "{request:?}");
    if request.header("x-request-id").is_some() {
        assert_eq!(
            (&*words("x-request-id")[0], request.http_method.as_deref()),
            (owner, Some("POST"))
        );
    }
    if request.tool().is_some() {
        assert_eq!(request.arguments()["owner"], owner);
        assert!(
            owner == nobody
                || words("x-request-id")[1].parse().ok() == request.arguments()["call"].as_u64()
        );
    }
    owner.to_owned()
}

fn check_remote(record: &Record, server: usize) {
    let (mut owners, mut sessions) = (HashSet::new(), HashMap::new());
    for request in record.received() {
        let owner = owner_of(request, server);
        if let Some(session) = &request.session {
            assert_eq!(*sessions.entry(session).or_insert(owner.clone()), owner, "{request:?}");
        }
        owners.insert(owner);
    }
    assert_eq!(owners.len(), AGENTS * USERS);
    if !ALL[server].is_modern() {
        assert!(sessions.len() > owners.len(), "no session expired");
        assert!(record.http("GET").len() >= owners.len());
    }
    assert_eq!(record.http("DELETE").is_empty(), ALL[server] != Kind::LegacyHttp);
}

fn check_children(record: &Record) {
    let agents: HashMap<_, _> =
        record.starts().iter().map(|start| (start.pid, &start.args[0])).collect();
    assert_eq!(agents.len(), AGENTS);
    for call in record.calls("sleep") {
        assert!(call.arguments()["owner"].as_str().unwrap().starts_with(agents[&call.pid]));
        assert_eq!(call.raw.matches("agent").count(), 1, "{call:?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn no_request_carries_another_callers_value() {
    let expiry = Rule::tool("sleep").chance(0.006, 1).then(Action::ForgetSessions);
    let peers = ALL.map(|kind| {
        kind.serve(|script| match kind.is_stdio() {
            true => script.only_tools(["sleep"]),
            false => script.only_tools(["sleep"]).rule(expiry.clone()),
        })
    });
    let entry = |(index, kind): (usize, Kind)| {
        let extra = match kind.is_stdio() {
            true => json!({"args": ["{agent_id}"]}),
            false => json!({"headers": {"X-Agent": "{agent_id}", "X-Org": "${header:X-Team}"}}),
        };
        (format!("s{index}"), peers[index].entry_with(extra))
    };
    let host = builder(Value::Object(ALL.into_iter().enumerate().map(entry).collect())).build();
    let agent = |n| host.agent(Agent::new(format!("agent{n}")).unwrap().passthrough(true)).unwrap();
    let agents: Vec<_> = (0..AGENTS).map(agent).collect();

    let workers: JoinSet<_> = (0..WORKERS).map(|worker| work(agents.clone(), worker)).collect();
    let answered: u64 = workers.join_all().await.into_iter().sum();
    assert!(answered > WORKERS * CALLS_EACH * 3 / 4, "only {answered} calls were answered");
    host.shutdown().await.unwrap();

    for (server, peer) in peers.iter().enumerate() {
        let record = peer.record();
        if ALL[server].is_stdio() {
            check_children(&record)
        } else {
            check_remote(&record, server)
        }
        let runs = record.runs("sleep");
        let distinct: HashSet<_> =
            runs.iter().map(|run| run.arguments()["call"].as_u64()).collect();
        assert_eq!(distinct.len(), runs.len());
        assert!(!record.cancelled().is_empty());
        assert!(record.cancelled().iter().all(|call| call.arguments()["ms"] == 60_000));
        assert_eq!(record.violations(), [""; 0]);
    }
}
