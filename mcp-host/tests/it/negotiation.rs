//! Agreeing on a revision and a transport.

use std::time::Duration;

use mcp_host::{ErrorKind, ServerState};
use mcp_host_testkit::{self as kit, Action, Latch, Rule, Script, TestServer, skip, skip_when};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

const PROBE: &str = "server/discover";

async fn agreed(rig: &Rig) -> &'static str {
    rig.echo().await.unwrap();
    rig.server.connect().await.unwrap().protocol_version().as_str()
}

fn untyped(peer: TestServer) -> Rig {
    Rig::with_entry(peer, json!({"type": null}))
}

fn unsupported(supported: Value) -> Action {
    Action::Error(json!({"code": -32022, "message": "no", "data": {"supported": supported}}))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_transport_speaks_every_revision() {
    let modern = pairs(&MODERN, &[kit::MODERN]);
    each(modern.into_iter().chain(pairs(&LEGACY, &kit::LEGACY)), async |(kind, revision)| {
        let peer = kind.serve(|_| Script::speaking([revision]));
        let rig = Rig::with_host(peer, |host| host.client_info("app", "9"));
        assert!(matches!(rig.server.state(), ServerState::Ready));
        assert_eq!(rig.call("echo", json!({"text": "hi"})).await.unwrap().text(), "hi");
        rig.server.ping().await.unwrap();
        let ServerState::Connected(info) = rig.server.state() else { panic!("not connected") };
        assert_eq!(info.protocol_version().as_str(), revision);
        assert_eq!(info.transport().as_str(), kind.transport());
        assert_eq!((info.name(), info.version()), (Some("testkit"), Some("1.2.3")));
        let record = rig.finish().await;
        assert_eq!(record.messages("initialize").len(), usize::from(!kind.is_modern()));
        assert_eq!(record.messages("ping").len(), usize::from(!kind.is_modern()));
        assert_eq!(record.http("DELETE").len(), usize::from(kind == LegacyHttp));
        let client = match kind.is_modern() {
            true => &record.runs("echo")[0].params()["_meta"]["io.modelcontextprotocol/clientInfo"],
            false => &record.messages("initialize")[0].params()["clientInfo"],
        };
        assert_eq!(*client, json!({"name": "app", "version": "9"}));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_of_both_eras_is_used_as_modern_unless_pinned() {
    let pins = [None, Some(kit::MODERN), Some("2025-11-25"), Some("2024-11-05")];
    each(pairs(&MODERN, &pins), async |(kind, pin)| {
        let rig = Rig::with_entry(kind.serve(|_| Script::dual()), json!({"protocol": pin}));
        let expected = pin.unwrap_or(kit::MODERN);
        assert_eq!(agreed(&rig).await, expected);
        assert_eq!(rig.count(PROBE), usize::from(expected == kit::MODERN));
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pin_that_the_server_does_not_speak_is_named() {
    let cases =
        [(kit::MODERN, "2025-11-25"), ("2025-06-18", "2025-03-26"), ("2025-06-18", kit::MODERN)];
    each(pairs(&MODERN, &cases), async |(kind, (pin, spoken))| {
        let peer = kind.serve(|_| Script::speaking([spoken]));
        let rig = Rig::with_entry(peer, json!({"protocol": pin}));
        fails(rig.echo().await, ErrorKind::Protocol, &[pin, "`protocol`"]);
        assert_eq!(rig.count("tools/list"), 0);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_with_no_revision_in_common_is_explained() {
    each(pairs(&MODERN, &["2099-01-01", "2023-01-01"]), async |(kind, revision)| {
        let rig = Rig::new(kind.serve(|_| Script::speaking([revision])));
        fails(rig.echo().await, ErrorKind::Protocol, &[revision]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_an_older_server_makes_of_the_probe_leads_to_initialize() {
    let everywhere = [
        Action::error(-32601, "Method not found"),
        Action::error(-32602, "Invalid request parameters"),
        Action::error(-32002, "not initialized"),
        Action::error(0, ""),
        Action::result(json!({})),
        Action::result(Value::Null),
        Action::result(json!({"supportedVersions": ["2025-11-25"]})),
        unsupported(json!(["2025-11-25"])),
        Action::Drop,
    ];
    let html = Action::http(400, &[("content-type", "text/html")], "<h1>Bad</h1>");
    let statuses = [202, 404, 405, 406, 422, 500].map(Action::status);
    let mut cases = pairs(&[LegacyStdio, LegacyHttp], &everywhere);
    cases.extend(statuses.into_iter().chain([html]).map(|answer| (LegacyHttp, answer)));
    each(cases, async |(kind, answer)| {
        let rig = Rig::new(kind.with_rule(Rule::on(PROBE).then(answer)));
        assert_eq!(agreed(&rig).await, "2025-11-25");
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_silent_child_is_sent_initialize_and_a_late_answer_still_counts() {
    let (start, probe) = (Rule::start, || Rule::on(PROBE));
    let cases = [
        (Script::legacy().rule(probe().then(Action::Hang)), probe(), "2025-11-25"),
        (Script::legacy(), start(), "2025-11-25"),
        (Script::legacy(), probe(), "2025-11-25"),
        (Script::modern(), start(), kit::MODERN),
        (Script::modern(), probe(), kit::MODERN),
        // It has answered `initialize` too, and such a child stays legacy from then on.
        (Script::dual(), start(), "2025-11-25"),
    ];
    for (script, slow, revision) in cases {
        let latch = Latch::closed();
        let rig = Rig::new(script.rule(slow.then(latch.wait())).stdio());
        let late = async {
            rig.peer.wait_for(|record| !record.starts().is_empty()).await;
            skip(Duration::from_secs(3)).await;
            latch.open();
        };
        assert_eq!(tokio::join!(agreed(&rig), late).0, revision);
        let record = rig.finish().await;
        assert_eq!(record.methods()[..2], [PROBE, "initialize"]);
        assert_eq!(record.starts().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_exits_on_the_probe_is_started_again_and_never_probed_again() {
    let rig = Rig::new(LegacyStdio.with_rule(Rule::on(PROBE).then(Action::Exit(1))));
    assert_eq!(agreed(&rig).await, "2025-11-25");
    assert_eq!(rig.record().starts().len(), 2);
    rig.call("crash", json!({})).await.unwrap_err();
    rig.echo().await.unwrap();
    assert_eq!((rig.record().starts().len(), rig.count(PROBE)), (3, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_decisive_answer_serves_later_callers() {
    let rig = Rig::new(LegacyHttp.plain());
    for user in ["a", "b", "c"] {
        rig.as_user(user).connect().await.unwrap();
    }
    assert_eq!((rig.count(PROBE), rig.count("initialize")), (1, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_revision_is_tried_once_more_with_a_listed_one() {
    each(MODERN, async |kind| {
        let refusal = Rule::on(PROBE).then(unsupported(json!(["2099-01-01", kit::MODERN])));
        let once = Rig::new(kind.with_rule(refusal.clone().times(1)));
        assert_eq!(agreed(&once).await, kit::MODERN);
        let always = Rig::new(kind.with_rule(refusal));
        fails(always.echo().await, ErrorKind::Protocol, &["revision"]);
        assert_eq!(always.record().methods(), [PROBE, PROBE]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_entry_without_a_type_falls_back_to_sse() {
    let rig = untyped(Sse.plain());
    rig.echo().await.unwrap();
    assert_eq!(rig.server.connect().await.unwrap().transport().as_str(), "sse");
    rig.as_user("later").connect().await.unwrap();
    assert_eq!(rig.count(PROBE), 1);

    let typed = Rig::with_entry(Sse.plain(), json!({"type": "streamable-http"}));
    fails(typed.echo().await, ErrorKind::Connect, &["405"]);
    assert!(typed.record().http("GET").is_empty());
}

#[tokio::test]
async fn a_refusal_or_a_time_out_is_never_a_cause_for_fallback() {
    let failures = [
        (Action::status(401), ErrorKind::Auth, "401"),
        (Action::http(403, &[("www-authenticate", "Bearer")], ""), ErrorKind::Auth, "403"),
        (Action::status(429), ErrorKind::Connect, "429"),
        (Action::Hang, ErrorKind::Timeout, "`connect_timeout`"),
    ];
    for (step, (action, kind, word)) in pairs(&[PROBE, "initialize"], &failures) {
        let peer = LegacyHttp.with_rule(Rule::on(step).then(action));
        // Shorter than the silence after which a probe is followed by `initialize`.
        let limit = if kind == ErrorKind::Timeout { "1s" } else { "30s" };
        let rig = Rig::with_entry(peer, json!({"type": null, "connect_timeout": limit}));
        let hung =
            rig.peer.wait_for(|it| kind == ErrorKind::Timeout && !it.messages(step).is_empty());
        fails(skip_when(rig.echo(), hung, Duration::from_secs(1)).await, kind, &[word]);
        assert!(matches!(rig.server.state(), ServerState::Failed(_)));
        assert!(rig.record().http("GET").is_empty());
        assert!(rig.count("initialize") <= usize::from(step == "initialize"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_to_connect_is_not_remembered_as_an_era() {
    let rig = untyped(Script::dual().http());
    rig.peer.stop();
    let error = fails(rig.echo().await, ErrorKind::Connect, &["refused"]);
    assert!(!error.reason().contains("SSE"), "{error}");
    rig.peer.restart();
    assert!(rig.agent.retry_failed().await.is_empty());
    assert_eq!(agreed(&rig).await, kit::MODERN);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_web_page_is_named_by_its_type_and_not_dumped() {
    let page = Action::http(200, &[("content-type", "text/html")], "<html>Welcome</html>");
    let rig = untyped(LegacyHttp.with_rule(Rule::any().then(page)));
    let error = fails(rig.echo().await, ErrorKind::Protocol, &["text/html"]);
    assert!(!error.reason().contains("<html>"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_replaced_by_one_of_another_era_is_followed() {
    let cases = [(LegacyHttp, kit::MODERN), (ModernHttp, "2025-06-18")];
    let children = [(LegacyStdio, kit::MODERN), (ModernStdio, "2025-06-18")];
    each(cases.into_iter().chain(children), async |(kind, revision)| {
        let rig = Rig::new(kind.plain());
        rig.echo().await.unwrap();
        rig.peer.update(|_| Script::speaking([revision]));
        match kind.is_stdio() {
            true => drop(rig.call("crash", json!({})).await),
            false => rig.peer.forget_sessions(),
        }
        // The call that finds out may fail, but the server must not stay out of reach.
        let _ = rig.echo().await;
        assert_eq!(agreed(&rig).await, revision);
    })
    .await;
}
