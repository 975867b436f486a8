//! No agent or server takes all of what a host's agents share.

use mcp_host::{Agent, AgentHandle, Caller, ErrorKind, Host, ServerState};
use mcp_host_testkit::{Action, Rule};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

fn agents(host: &Host) -> [AgentHandle; 2] {
    ["greedy", "modest"].map(|id| host.agent(Agent::new(id).unwrap().passthrough(true)).unwrap())
}

fn user(agent: &AgentHandle, n: usize) -> Caller {
    agent.caller(&json!({"_mcp_headers": {"X-User-Id": n.to_string()}})).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn hung_servers_with_many_callers_hold_up_no_other() {
    let (hung, healthy) =
        (LegacyHttp.with_rule(Rule::any().then(Action::Hang)), ModernHttp.plain());
    let never = hung.entry_with(json!({"connect_timeout": "1h", "protocol": "2025-11-25"}));
    let agent = agent_on(json!({"a": never, "b": never, "c": never, "healthy": healthy.entry()}));
    for (server, stuck) in [("a__echo", 48), ("b__echo", 56), ("c__echo", 57)] {
        (0..70).for_each(|n| drop(tokio::spawn(user(&agent, n).call(server, ()).into_future())));
        hung.wait_for(|record| record.received().len() >= stuck).await;
    }
    soon(agent.call("healthy__echo", ())).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn one_agent_cannot_take_every_place_in_flight() {
    let peer = ModernHttp.plain();
    let host = limited(|limits| limits.requests_in_flight = 8)(builder(json!({"s": peer.entry()})));
    let [greedy, modest] = agents(&host.build());
    for running in 1..=6 {
        tokio::spawn(greedy.call("s__sleep", json!({"ms": 600_000})).into_future());
        peer.wait_for(|record| record.runs("sleep").len() == running).await;
    }
    fails(greedy.call("s__echo", ()).await, ErrorKind::Overloaded, &["`requests_in_flight`"]);
    modest.call("s__echo", ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_with_many_callers_evicts_its_own_sessions_and_no_watched_one() {
    let peer = LegacyHttp.plain();
    let host =
        limited(|limits| limits.connections = 16)(builder(json!({"s": peer.entry()}))).build();
    let [greedy, modest] = agents(&host);
    let watched = user(&greedy, 0);
    let _watch = watched.watch();
    for caller in
        [user(&modest, 0), watched.clone()].into_iter().chain((1..60).map(|n| user(&greedy, n)))
    {
        caller.call("s__echo", ()).await.unwrap();
    }
    let is_open =
        |caller: &Caller| matches!(caller.server("s").unwrap().state(), ServerState::Connected(_));
    assert_eq!([&user(&modest, 0), &watched, &user(&greedy, 1)].map(is_open), [true, true, false]);
    assert_eq!(peer.record().messages("initialize").len(), 61);
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_are_bounded() {
    each([LegacyStdio, ModernStdio], async |kind| {
        let rig = Rig::with_host(kind.plain(), limited(|limits| limits.subscriptions = 1));
        let first = rig.server.subscribe("test://text").await.unwrap();
        fails(
            rig.server.subscribe("test://image").await,
            ErrorKind::Overloaded,
            &["`subscriptions`"],
        );
        drop(first);
        drop(eventually(async || rig.server.subscribe("test://image").await.ok()).await);
    })
    .await;
}
