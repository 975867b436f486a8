//! Reloading a config, and refreshing variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_host::config::Variables;
use mcp_host::{Agent, Change, ErrorKind, Host, Reload, ServerSpec, ServerState};
use mcp_host_testkit::{Action, Latch, Rule, process_is_alive, skip_when};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

fn is_alive(echo: &Value) -> bool {
    process_is_alive(echo["pid"].as_u64().unwrap() as u32)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_keeps_what_is_unchanged_and_lets_the_rest_finish() {
    let latch = Latch::closed();
    let peer = LegacyStdio.with_rule(Rule::tool("sleep").then(latch.wait()));
    let entry = |arg| peer.entry_with(json!({"args": [arg]}));
    let host =
        builder(json!({"kept": entry("bot"), "changed": entry("1"), "gone": entry("g")})).build();
    let agent = host.agent(bot()).unwrap();
    let (held, mut watch) = (agent.server("changed").unwrap(), agent.watch());
    let kept = echoed(agent.call("kept__echo", ())).await;
    let slow = ["changed__sleep", "gone__sleep"]
        .map(|name| tokio::spawn(echoed(agent.call(name, json!({"ms": 0})))));
    peer.wait_for(|record| record.calls("sleep").len() == 2).await;

    host.reload(config(
        json!({"new": entry("n"), "changed": entry("2"), "kept": entry("{agent_id}")}),
    ));
    assert_eq!(next_change(&mut watch).await, ("changed".to_owned(), Change::Tools));
    let current = echoed(held.call("echo", ())).await;
    assert_eq!(peer.record().starts().last().unwrap().args, ["2"]);
    latch.open();
    for call in slow {
        let old = call.await.unwrap();
        until(|| !is_alive(&old)).await;
    }
    assert!(is_alive(&current));
    assert_eq!(echoed(agent.call("kept__echo", ())).await["pid"], kept["pid"]);
    agent.call("new__echo", ()).await.unwrap();
    fails(agent.call("gone__echo", ()).await, ErrorKind::NotFound, &["`gone`"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_replaces_a_session_only_if_its_values_have_changed() {
    let vault = Vault::default().set("KEY", "old");
    let entry = json!({"headers": {"X-Key": "${KEY}"}});
    let rig = Rig::build(LegacyHttp.plain(), entry, |host| host, bot().variables(vault.clone()));
    let first = echoed(rig.echo()).await;
    rig.agent.refresh().unwrap();
    vault.set("KEY", "new");
    assert_eq!(echoed(rig.echo()).await["session"], first["session"]);
    rig.agent.refresh().unwrap();
    let second = echoed(rig.echo()).await;
    assert_eq!(second["headers"]["x-key"], "new");
    assert_ne!(second["session"], first["session"]);
    let record = rig.peer.wait_for(|record| !record.http("DELETE").is_empty()).await;
    assert_eq!(record.http("DELETE")[0].header("x-key"), Some("old"));

    rig.agent.update(bot().variables([("OTHER", "")])).unwrap();
    fails(rig.echo().await, ErrorKind::Skipped, &["KEY"]);
    rig.peer.wait_for(|record| record.http("DELETE").len() == 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_waits_for_a_connection_follows_the_reload() {
    each(ALL, async |kind| {
        let (rig, new) = (Rig::new(kind.with_rule(Rule::any().then(Action::Hang))), kind.plain());
        let call = tokio::spawn(rig.echo().into_future());
        rig.peer.wait_for(|record| !record.received().is_empty()).await;
        rig.host.reload(config(json!({"s": new.entry()})));
        soon(call).await.unwrap().unwrap();
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_filter_holds_for_handles_and_requests_made_before() {
    let rig = Rig::new(ModernHttp.plain());
    rig.echo().await.unwrap();
    let prepared = rig.echo();
    rig.agent
        .reload(config(json!({"s": rig.peer.entry_with(json!({"exclude_tools": ["echo"]}))})))
        .unwrap();
    fails(prepared.await, ErrorKind::NotFound, &["filtered"]);
    assert!(!rig.tool_names().await.contains(&"echo".to_owned()));
    assert_eq!(rig.count("tools/call"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_handle_tells_why_its_server_can_no_longer_be_used() {
    let rig = Rig::new(ModernHttp.plain());
    let state_after = |servers| {
        rig.host.reload(config(servers));
        rig.server.state()
    };
    let skipped = state_after(json!({"s": {"url": "${UNSET}"}}));
    assert!(matches!(skipped, ServerState::Skipped(why) if why.missing() == ["UNSET"]));
    let invalid = state_after(json!({"s": {"url": "no url"}}));
    assert!(matches!(invalid, ServerState::Invalid(why) if why.kind() == ErrorKind::Config));
    assert!(matches!(state_after(json!({"t": rig.peer.entry()})), ServerState::Removed));
    assert!(matches!(state_after(json!({"s": rig.peer.entry()})), ServerState::Ready));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_agent_or_host_refuses_every_change() {
    each(["agent", "host"], async |closed| {
        let Rig { host, agent, server, peer } = Rig::new(ModernHttp.plain());
        if closed == "agent" { agent.close().await } else { host.shutdown().await }.unwrap();
        for outcome in [
            agent.add_server(ServerSpec::from_json("t", &peer.entry())),
            agent.reload(config(json!({"t": peer.entry()}))),
            agent.refresh(),
            agent.update(bot()),
            Err(agent.retry_failed().await.remove(0)),
        ] {
            assert_eq!(fails(outcome, ErrorKind::Closed, &[closed]).http_status(), 503);
        }
        assert!(matches!(server.state(), ServerState::Removed));
    })
    .await;
}

#[test]
fn agents_can_be_found_while_entries_are_being_resolved() {
    struct Looking(Host);
    impl Variables for Looking {
        fn value(&self, _: &str) -> Option<String> {
            self.0.find_agent("first").map(|_| "found".to_owned())
        }
    }
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let servers = json!({"s": {"command": "unused", "args": ["${KEY}"]}});
        let host = builder(servers.clone()).build();
        host.agent(Agent::new("first").unwrap()).unwrap();
        let agent = host.agent(bot().variables(Looking(host.clone()))).unwrap();
        host.reload(config(servers));
        done.send(agent.server("s").unwrap().state()).unwrap();
    });
    assert!(matches!(is_done.recv_timeout(PATIENCE), Ok(ServerState::Ready)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watched_server_is_resolved_again_before_it_is_retried() {
    let vault = Vault::default().set("KEY", "old");
    let peer = ModernHttp.with_rule(Rule::any().header("x-key", "old").then(Action::status(503)));
    let entry = json!({"headers": {"X-Key": "${KEY}"}});
    let rig = Rig::build(peer, entry, |host| host, bot().variables(vault.clone()));
    let mut watch = rig.agent.watch();
    fails(rig.echo().await, ErrorKind::Connect, &["503"]);
    vault.set("KEY", "new");
    assert_eq!(next_change(&mut watch).await, ("s".to_owned(), Change::Tools));
    assert_eq!(echoed(rig.echo()).await["headers"]["x-key"], "new");
}

#[tokio::test]
async fn a_new_time_out_or_filter_applies_and_keeps_the_child() {
    let rig = Rig::new(LegacyStdio.plain());
    let (first, mut watch) = (echoed(rig.echo()).await, rig.agent.watch());
    let reload = |extra| rig.host.reload(config(json!({"s": rig.peer.entry_with(extra)})));
    reload(json!({"include_tools": ["echo", "sleep"], "timeout": "7s"}));
    assert_eq!(next_change(&mut watch).await, ("s".to_owned(), Change::Tools));
    assert_eq!(rig.tool_names().await, ["echo", "sleep"]);
    fails(rig.call("add", json!({})).await, ErrorKind::NotFound, &["filtered"]);
    reload(json!({"timeout": "20s"}));
    let running = rig.peer.wait_for(|record| !record.runs("sleep").is_empty());
    let call = skip_when(rig.call("sleep", json!({"ms": 600_000})), running, BRIEF).await;
    fails(call, ErrorKind::Timeout, &["20s"]);
    reload(json!({}));
    rig.call("add", json!({"a": 1, "b": 2})).await.unwrap();
    assert_eq!(echoed(rig.echo()).await["pid"], first["pid"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_sees_half_of_a_reload() {
    let (secret, public) = (ModernHttp.plain(), ModernHttp.plain());
    let narrow =
        || (json!({"secret": secret.entry(), "public": public.entry()}), bot().servers(["public"]));
    let wide = || (json!({"public": public.entry()}), bot());
    let host = builder(narrow().0).build();
    let agent = host.agent(narrow().1).unwrap();
    let calling = tokio::spawn(async move {
        while agent.call("secret__echo", ()).await.unwrap_err().kind() == ErrorKind::NotFound {
            tokio::task::yield_now().await;
        }
    });
    for (servers, agent) in (0..300).flat_map(|_| [wide(), narrow()]) {
        host.prepare(Reload::new().config(config(servers)).agent(agent)).unwrap().commit();
    }
    assert!(!calling.is_finished() && secret.record().is_empty());
    host.shutdown().await.unwrap();
    calling.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_adds_updates_and_removes_agents_or_changes_nothing() {
    let rig = Rig::new(LegacyStdio.plain());
    let (first, other) = (echoed(rig.echo()).await, || Agent::new("other").unwrap());
    drop(rig.host.prepare(Reload::new().config(config(json!({}))).agent(other())).unwrap());
    fails(
        rig.host.prepare(Reload::new().agent(other()).agent(other())),
        ErrorKind::Usage,
        &["two"],
    );
    assert!(rig.host.find_agent("other").is_none());

    let handles = rig.host.prepare(Reload::new().agent(other()).agent(bot())).unwrap().commit();
    assert_eq!(echoed(handles[1].call("s__echo", ())).await["pid"], first["pid"]);
    rig.host.prepare(Reload::new().remove_agent(&rig.agent)).unwrap().commit();
    fails(rig.echo().await, ErrorKind::Closed, &["closed"]);
    until(|| !is_alive(&first)).await;
    handles[0].call("s__echo", ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_whose_handshake_a_reload_overtakes_is_deleted() {
    let latch = Latch::closed();
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("initialize").then(latch.wait())));
    let call = tokio::spawn(rig.echo().into_future());
    rig.peer.wait_for(|record| !record.messages("initialize").is_empty()).await;
    rig.host.reload(config(json!({})));
    latch.open();
    fails(call.await.unwrap(), ErrorKind::NotFound, &["`s`"]);
    let record = rig.peer.wait_for(|record| !record.http("DELETE").is_empty()).await;
    assert!(record.http("DELETE")[0].header("mcp-session-id").is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn servers_that_code_adds_or_removes_outlast_updates_but_not_the_agents_own_reload() {
    let rig = Rig::new(ModernHttp.plain());
    let ids = || rig.agent.servers().iter().map(|it| it.id().to_owned()).collect::<Vec<_>>();
    rig.agent.add_server(ServerSpec::http("added", rig.peer.url())).unwrap();
    rig.agent.remove_server("s").unwrap();
    fails(rig.agent.remove_server("s"), ErrorKind::NotFound, &["`s`"]);
    rig.agent.update(bot()).unwrap();
    rig.host.reload(config(json!({"s": rig.peer.entry()})));
    assert_eq!(ids(), ["added"]);
    rig.agent.call("added__echo", ()).await.unwrap();
    rig.agent.reload(config(json!({}))).unwrap();
    assert_eq!(ids(), ["s"]);
}

#[test]
fn adding_a_server_resolves_no_other() {
    struct Counting(Arc<AtomicUsize>);
    impl Variables for Counting {
        fn value(&self, name: &str) -> Option<String> {
            self.0.fetch_add(usize::from(name == "URL"), Ordering::Relaxed);
            Some("http://127.0.0.1:1/".to_owned())
        }
    }
    let reads = Arc::default();
    let agent =
        builder(json!({})).build().agent(bot().variables(Counting(Arc::clone(&reads)))).unwrap();
    (0..200).for_each(|n| agent.add_server(ServerSpec::http(format!("s{n}"), "${URL}")).unwrap());
    assert_eq!((agent.servers().len(), reads.load(Ordering::Relaxed)), (200, 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_is_closed_while_a_reload_is_prepared_stays_off_the_host() {
    let rig = Rig::new(ModernHttp.plain());
    let prepared = rig.host.prepare(Reload::new().agent(bot())).unwrap();
    futures_util::FutureExt::now_or_never(rig.agent.close()).unwrap().unwrap();
    prepared.commit();
    assert!(rig.host.find_agent("bot").is_none());
}
