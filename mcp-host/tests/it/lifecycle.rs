//! Connecting, reconnecting and closing.

use std::time::Duration;

use futures_util::future::join_all;
use mcp_host::{Agent, ErrorKind, ServerState};
use mcp_host_testkit::{Action, Latch, Rule, Script, process_is_alive, skip};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

fn is_running(rig: &Rig) -> bool {
    rig.record().starts().iter().any(|start| process_is_alive(start.pid))
}

#[tokio::test]
async fn a_hung_server_holds_up_no_other_and_no_shutdown() {
    in_turn(ALL, async |kind| {
        let (hung, healthy) = (kind.with_rule(Rule::any().then(Action::Hang)), kind.plain());
        let within = |limit| hung.entry_with(json!({"connect_timeout": limit}));
        let host =
            builder(json!({"a": within("1h"), "b": within("20s"), "c": healthy.entry()})).build();
        let agent = host.agent(bot()).unwrap();
        let everything = tokio::spawn({
            let agent = agent.clone();
            async move { agent.tools().await }
        });
        healthy.wait_for(|record| !record.messages("tools/list").is_empty()).await;
        soon(agent.call("c__echo", ())).await.unwrap();
        let (timed_out, ()) = tokio::join!(agent.call("b__echo", ()), skip(BRIEF));
        fails(timed_out, ErrorKind::Timeout, &["`b`", "`connect_timeout`"]);
        assert!(matches!(agent.server("a").unwrap().state(), ServerState::Connecting));
        soon(host.shutdown()).await.unwrap();
        assert_eq!(soon(everything).await.unwrap().unavailable().len(), 2);
        assert!(hung.record().starts().iter().all(|start| !process_is_alive(start.pid)));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_child_is_started_again_once_from_its_template() {
    each(STDIO, async |kind| {
        let vault = Vault::default().set("KEY", "old");
        let entry = json!({"args": ["{agent_id}-${KEY}"]});
        let rig = Rig::build(kind.plain(), entry, |host| host, bot().variables(vault.clone()));
        rig.call("crash", json!({})).await.unwrap_err();
        vault.set("KEY", "new");
        for outcome in join_all((0..8).map(|_| rig.echo().into_future())).await {
            outcome.unwrap();
        }
        let record = rig.finish().await;
        assert_eq!(
            record.starts().iter().map(|s| &s.args[0]).collect::<Vec<_>>(),
            ["bot-old", "bot-new"]
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restarted_server_is_used_again() {
    each(REMOTE, async |kind| {
        let rig = Rig::new(kind.plain());
        rig.echo().await.unwrap();
        rig.peer.stop();
        rig.server.ping().await.unwrap_err();
        assert!(!fails(rig.echo().await, ErrorKind::Connect, &["refused"]).may_have_run());
        rig.peer.restart();
        eventually(async || rig.echo().await.ok()).await;
        assert_eq!(rig.record().runs("echo").len(), 2);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_dies_at_start_is_explained_by_its_last_words() {
    let dying =
        Rule::start().then(Action::Stderr("no module named mcp".into())).then(Action::Exit(7));
    let rig = Rig::new(LegacyStdio.with_rule(dying));
    let error = fails(rig.echo().await, ErrorKind::Connect, &["7", "no module named mcp"]);
    assert!(!error.may_have_run() && rig.record().starts().len() <= 2);
    rig.finish().await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_until_it_is_needed_but_a_busy_one_is_not() {
    for kind in ALL {
        let latch = Latch::closed();
        let peer = kind.with_rule(Rule::tool("echo").then(latch.wait()));
        let rig = Rig::with_entry(peer, json!({"idle_timeout": "10s"}));
        let call = tokio::spawn(rig.echo().into_future());
        rig.peer.wait_for(|record| !record.calls("echo").is_empty()).await;
        skip(Duration::from_secs(40)).await;
        assert_eq!(rig.host.connection_count(), 1);
        latch.open();
        call.await.unwrap().unwrap();
        // No further, since the session's end has a time-out of its own.
        skip(Duration::from_millis(10_100)).await;
        assert_eq!(rig.host.connection_count(), 0);
        until(|| !is_running(&rig)).await;
        rig.peer
            .wait_for(|record| record.http("DELETE").len() == usize::from(kind == LegacyHttp))
            .await;
        rig.echo().await.unwrap();
        rig.finish().await;
    }
}

#[tokio::test]
async fn by_default_a_session_idles_for_ten_minutes_and_a_child_for_ever() {
    let (remote, child) = (Rig::new(ModernHttp.plain()), Rig::new(LegacyStdio.plain()));
    tokio::try_join!(remote.echo(), child.echo()).unwrap();
    tokio::time::pause();
    for (seconds, open) in [(570, 1), (60, 0), (86_400, 0)] {
        pause(seconds * 1000).await;
        assert_eq!((remote.host.connection_count(), child.host.connection_count()), (open, 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_ends_even_a_stubborn_grandchild_and_refuses_further_use() {
    let rig = Rig::new(Script::legacy().launcher().stubborn().stdio());
    rig.echo().await.unwrap();
    assert_eq!(rig.finish().await.starts().len(), 2);
    until(|| !is_running(&rig)).await;
    fails(rig.echo().await, ErrorKind::Closed, &["shut down"]);
    fails(rig.host.agent(Agent::anonymous()), ErrorKind::Closed, &["shut down"]);
    assert_eq!(rig.finish().await.starts().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_host_closes_its_children_and_sessions() {
    each([LegacyStdio, LegacyHttp], async |kind| {
        let peer = kind.plain();
        agent_on(json!({"s": peer.entry()})).call("s__echo", ()).await.unwrap();
        peer.wait_for(|record| match record.starts().first() {
            Some(start) => !process_is_alive(start.pid),
            None => !record.http("DELETE").is_empty(),
        })
        .await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_failure_to_clean_up_is_reported() {
    let peer = LegacyHttp.with_rule(Rule::http("DELETE").then(Action::status(500)));
    let host = builder(json!({"a": peer.entry(), "b": peer.entry()})).build();
    assert!(host.agent(bot()).unwrap().tools().await.unavailable().is_empty());
    let report = host.shutdown().await.unwrap_err();
    assert_eq!(report.failures().len(), 2);
    mentions(&report, &["`a`", "`b`", "500"]);
}

#[tokio::test]
async fn a_session_whose_handshake_fails_halfway_is_deleted() {
    let odd = Rig::new(Script::speaking(["2023-01-01"]).http());
    let hang = Rule::on("notifications/initialized").then(Action::Hang);
    let stuck = Rig::with_entry(LegacyHttp.with_rule(hang), json!({"connect_timeout": "1h"}));
    odd.echo().await.unwrap_err();
    let waiting = async {
        stuck.peer.wait_for(|it| !it.messages("notifications/initialized").is_empty()).await;
        tokio::time::pause();
    };
    tokio::join!(stuck.echo(), waiting).0.unwrap_err();
    tokio::time::resume();
    for rig in [odd, stuck] {
        let cleanup = rig.host.shutdown().await;
        assert_eq!(rig.record().http("DELETE").len(), 1);
        assert_eq!((rig.record().violations(), cleanup.ok()), (vec![], Some(())));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_an_agent_lets_its_calls_finish_and_leaves_the_others() {
    let latch = Latch::closed();
    let rig = Rig::new(LegacyStdio.with_rule(Rule::tool("sleep").then(latch.wait())));
    let other = rig.host.agent(Agent::new("other").unwrap()).unwrap();
    let pid = echoed(other.call("s__echo", ())).await["pid"].take();
    let call = tokio::spawn(echoed(rig.call("sleep", json!({"ms": 0}))));
    rig.peer.wait_for(|record| !record.calls("sleep").is_empty()).await;
    tokio::join!(biased; rig.agent.close(), async { latch.open() }).0.unwrap();
    assert!(!process_is_alive(call.await.unwrap()["pid"].as_u64().unwrap() as u32));
    fails(rig.echo().await, ErrorKind::Closed, &["closed"]);
    mentions(&rig.agent.tools().await.unavailable()[0], &["closed"]);
    assert_eq!(echoed(other.call("s__echo", ())).await["pid"], pid);
    assert!(rig.host.find_agent("bot").is_none());
    rig.host.agent(bot()).unwrap().call("s__echo", ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_dies_under_every_call_is_backed_off_from_until_it_serves() {
    each(STDIO, async |kind| {
        let rig = Rig::new(kind.plain());
        let crash = async || rig.call("crash", json!({"stderr": "out of luck"})).await.unwrap_err();
        assert!(crash().await.may_have_run() && crash().await.may_have_run());
        let ServerState::Failed(error) = rig.server.state() else { panic!("it is not held") };
        mentions(&error, &["out of luck", "keeps ending"]);
        let held = eventually(async || Some(crash().await).filter(|e| !e.may_have_run())).await;
        assert!(held.kind() == ErrorKind::Connect && held.retry_after().is_some());
        assert_eq!(rig.record().starts().len(), rig.record().calls("crash").len());

        assert!(rig.agent.retry_failed().await.is_empty());
        for _ in 0..3 {
            rig.echo().await.unwrap();
            assert!(crash().await.may_have_run());
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_does_not_report_an_outage_that_has_healed() {
    let rig = Rig::new(LegacyHttp.plain());
    rig.echo().await.unwrap();
    rig.peer.stop();
    eventually(async || rig.server.ping().await.err().filter(|e| e.retry_after().is_some())).await;
    rig.peer.restart();
    assert!(rig.agent.retry_failed().await.is_empty());
    rig.echo().await.unwrap();
    rig.host.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_childs_last_words_can_be_taken_out_of_an_error() {
    let rig = Rig::new(LegacyStdio.plain());
    let crash = rig.call("crash", json!({"code": 42, "stderr": "what alice asked"})).await;
    let error = fails(crash, ErrorKind::OutcomeUnknown, &["alice"]).without_stderr();
    assert!(error.reason().contains("42") && !error.reason().contains("alice"), "{error}");
}
