//! `instances: shared`: one child or session for all agents.

use std::future::ready;

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcp_host::config::Policy;
use mcp_host::{Agent, AgentHandle, Change, ErrorKind, Handlers, Host, LogLevel, Question};
use mcp_host_testkit::{Latch, Rule, TestServer, process_is_alive};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

fn shared(peer: &TestServer, mut extra: Value) -> Value {
    extra["instances"] = "shared".into();
    json!({"s": peer.entry_with(extra)})
}

fn agents<const N: usize>(host: &Host, ids: [&str; N]) -> [AgentHandle; N] {
    ids.map(|id| host.agent(Agent::new(id).unwrap()).unwrap())
}

async fn pid(agent: &AgentHandle) -> u32 {
    echoed(agent.call("s__echo", ())).await["pid"].as_u64().unwrap() as u32
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_agents_make_one_process_or_session_and_one_list() {
    each([ModernStdio, LegacyStdio, LegacyHttp], async |kind| {
        let peer = kind.plain();
        let host = builder(shared(&peer, json!({}))).build();
        let agents: Vec<_> =
            (0..1000).map(|n| host.agent(Agent::new(format!("a{n}")).unwrap()).unwrap()).collect();
        for (some, first) in agents.chunks(100).zip((0..).step_by(100)) {
            let calls = some.iter().zip(first..).map(async |(agent, n)| {
                assert_eq!(
                    echoed(agent.call("s__echo", json!({"n": n}))).await["arguments"]["n"],
                    n
                );
            });
            join_all(calls).await;
        }
        assert_eq!(host.connection_count(), 1);
        host.shutdown().await.unwrap();
        let record = peer.record();
        assert_eq!(record.starts().len(), usize::from(kind.is_stdio()));
        assert_eq!((record.messages("tools/list").len(), record.runs("echo").len()), (1, 1000));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_equal_values_and_address_rules_share_and_each_agent_keeps_its_filters() {
    let peer = ModernStdio.serve(|script| script.only_tools(["add", "echo", "sleep"]));
    let entry = json!({"env": {"KEY": "${KEY}"}, "exclude_tools": ["${HIDDEN}"]});
    let host = builder(shared(&peer, entry)).build();
    let agent = |id, key, hidden, policy| {
        let agent = Agent::new(id).unwrap().variables([("KEY", key), ("HIDDEN", hidden)]);
        host.agent(agent.policy(policy)).unwrap()
    };
    let (a, b) = (agent("a", "1", "add", Policy::new()), agent("b", "1", "sleep", Policy::new()));
    let other_key = agent("c", "2", "add", Policy::new());
    let other_policy = agent("d", "1", "add", Policy::new().deny_private([]));
    assert_eq!(pid(&a).await, pid(&b).await);
    assert_ne!(pid(&a).await, pid(&other_key).await);
    assert_ne!(pid(&a).await, pid(&other_policy).await);
    assert_eq!(names(a.tools().await.items()), ["echo", "sleep"]);
    assert_eq!(names(b.tools().await.items()), ["add", "echo"]);
    fails(a.call("s__add", ()).await, ErrorKind::NotFound, &["filtered"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_child_outlives_reloads_and_every_agent_but_the_last() {
    let latch = Latch::closed();
    let peer = LegacyStdio.with_rule(Rule::tool("sleep").then(latch.wait()));
    let host = builder(shared(&peer, json!({}))).build();
    let [a, b, c] = agents(&host, ["a", "b", "c"]);
    let (first, kept) = (pid(&a).await, a.server("s").unwrap());
    host.reload(config(shared(&peer, json!({"timeout": "2m"}))));
    let call = tokio::spawn(a.call("s__sleep", json!({"ms": 0})).into_future());
    peer.wait_for(|record| !record.calls("sleep").is_empty()).await;
    tokio::join!(biased; a.close(), async { latch.open() }).0.unwrap();
    soon(call).await.unwrap().unwrap();
    fails(kept.call("echo", ()).await, ErrorKind::Closed, &[]);
    assert_eq!(pid(&b).await, first);

    host.reload(config(shared(&peer, json!({"env": {"NEW": "1"}}))));
    let second = pid(&c).await;
    assert_eq!((second != first, pid(&b).await), (true, second));
    until(|| !process_is_alive(first)).await;
    b.remove_server("s").unwrap();
    assert_eq!(pid(&c).await, second);
    c.close().await.unwrap();
    assert!(!process_is_alive(second));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_or_log_of_one_agents_call_reaches_no_other() {
    let peer = LegacyStdio.plain();
    let name = |question: Question| {
        ready(Ok(json!({"action": "accept", "content": {"name": question.agent_id()}})))
    };
    let roots = |question: Question| {
        ready(Ok(json!({"roots": [{"uri": format!("file:///{}", question.agent_id().unwrap())}]})))
    };
    let handlers = Handlers::new().form(name).roots(roots);
    let host = builder(shared(&peer, json!({}))).handlers(handlers).build();
    let [a, b] = agents(&host, ["a", "b"]);
    for (agent, id) in [(&a, "a"), (&b, "b")] {
        assert_eq!(echoed(agent.call("s__elicit", ())).await["content"]["name"], id);
        assert_eq!(
            echoed(agent.call("s__roots", ())).await["roots"][0]["uri"],
            format!("file:///{id}")
        );
    }

    let (logs, mut overheard) = (Heard::new(), b.server("s").unwrap().notifications());
    let sleep = b.call("s__sleep", json!({"ms": 600_000})).on_log(LogLevel::Debug, logs.sink());
    let _sleep = tokio::spawn(sleep.into_future());
    peer.wait_for(|record| !record.runs("sleep").is_empty()).await;
    assert_eq!(echoed(a.call("s__elicit", ())).await["action"], "decline");
    a.call("s__log", json!({"level": "error", "message": "of a"})).await.unwrap();
    a.call("s__change_tools", json!({"add": ["new"]})).await.unwrap();
    let first = soon(overheard.received()).await.unwrap();
    assert_eq!((first.method(), logs.all().len()), ("notifications/tools/list_changed", 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn watchers_and_subscriptions_follow_their_own_agents_entry() {
    let peer = LegacyStdio.plain();
    let host = builder(shared(&peer, json!({}))).build();
    let [a, leaving] = agents(&host, ["a", "leaving"]);
    let late = host.agent(Agent::new("late").unwrap().servers([""; 0])).unwrap();
    let mut watches = [&a, &leaving, &late].map(|agent| agent.watch());
    let mut subscription = leaving.server("s").unwrap().subscribe("test://text").await.unwrap();

    leaving.remove_server("s").unwrap();
    late.update(Agent::new("late").unwrap()).unwrap();
    assert!(soon(subscription.updated()).await.is_none());
    peer.wait_for(|record| record.messages("resources/unsubscribe").len() == 1).await;
    for watch in &mut watches {
        while watch.changed().now_or_never().is_some() {}
    }
    a.call("s__change_tools", json!({"add": ["new"]})).await.unwrap();
    let [of_a, of_leaving, of_late] = &mut watches;
    assert_eq!(next_change(of_a).await, ("s".into(), Change::Tools));
    assert_eq!(next_change(of_late).await, ("s".into(), Change::Tools));
    assert!(of_leaving.changed().now_or_never().is_none());

    a.call("s__crash", json!({"code": 1})).await.unwrap_err();
    peer.wait_for(|record| record.starts().len() == 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shared_entry_gets_no_token_and_equal_keys_of_two_agents_are_two_callers() {
    let peer = LegacyHttp.plain();
    let host = builder(shared(&peer, json!({}))).authorizer(tokens::Tokens("token")).build();
    for id in ["a", "b"] {
        let agent = host.agent(Agent::new(id).unwrap().passthrough(true)).unwrap();
        let headers = json!({"_mcp_headers": {"X-User-Id": id, "Authorization": "Bearer theirs"}});
        agent.caller(&headers).unwrap().with_identity("u1").call("s__echo", ()).await.unwrap();
        fails(agent.server("s").unwrap().login().await, ErrorKind::Usage, &["`instances: shared`"]);
    }
    let record = peer.record();
    assert_eq!(record.messages("initialize").len(), 2);
    assert!(record.received().iter().all(|request| request.header("authorization").is_none()));
}
