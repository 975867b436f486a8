//! What is sent again, and what never is.

use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_host::ErrorKind;
use mcp_host_testkit::{Action, Rule};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_may_have_run_is_never_sent_again() {
    let page = Action::http(502, &[("content-type", "text/html")], "<html>Bad gateway</html>");
    let mut cases = pairs(&ALL, &[Action::Drop, Action::Exit(3)]);
    cases.extend(pairs(&REMOTE, &[page, Action::status(500), Action::status(504)]));
    let torn = Action::Bytes(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".into());
    cases.extend(pairs(&STREAMABLE, &[torn]));
    let mut cases = pairs(&cases, &[ErrorKind::OutcomeUnknown]);
    let nonsense = pairs(&STREAMABLE, &[Action::Garbage, Action::status(200)]);
    cases.extend(pairs(&nonsense, &[ErrorKind::Protocol]));
    each(cases, async |((kind, ending), expected)| {
        let hints = json!({"readOnlyHint": true, "idempotentHint": true});
        let rule = Rule::tool("pay").then(Action::Run).then(ending);
        let rig = Rig::new(
            kind.serve(|s| s.tool(json!({"name": "pay", "annotations": hints})).rule(rule)),
        );
        let error = fails(soon(rig.call("pay", json!({}))).await, expected, &["unknown"]);
        assert!(error.may_have_run() && !error.reason().contains("<html>"), "{error}");
        rig.echo().await.unwrap();
        assert_eq!(rig.record().calls("pay").len(), 1);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_gives_the_exit_status_and_the_last_words() {
    each(STDIO, async |kind| {
        let rig = Rig::new(kind.plain());
        let crash = rig.call("crash", json!({"code": 42, "stderr": "out of \u{1b}[1mcheese"}));
        let error = fails(soon(crash).await, ErrorKind::OutcomeUnknown, &["42", "cheese"]);
        assert!(!error.reason().contains('\u{1b}'));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_only_request_is_repeated_once() {
    let methods = ["tools/list", "resources/read", "prompts/get"];
    each(pairs(&pairs(&ALL, &methods), &[true, false]), async |((kind, method), heals)| {
        let rule = Rule::on(method).then(Action::Drop);
        let rig = Rig::new(kind.with_rule(if heals { rule.in_start(1).times(1) } else { rule }));
        let error = match method {
            "tools/list" => rig.server.tools().await.err(),
            "resources/read" => rig.server.read_resource("test://text").await.err(),
            _ => rig.server.get_prompt("plain", ()).await.err(),
        };
        assert_eq!(error.map(|error| error.may_have_run()), (!heals).then_some(false));
        assert_eq!(rig.count(method), 2);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_on_an_expired_session_share_a_new_one_and_run_once() {
    each([LegacyHttp, Sse], async |kind| {
        let rig = Rig::new(kind.plain());
        rig.tool_names().await;
        rig.peer.forget_sessions();
        if kind == Sse {
            // Its stream ends too, and a call in flight at that moment has an unknown outcome.
            until(|| matches!(rig.server.state(), mcp_host::ServerState::Ready)).await;
        }
        try_join_all((0..8).map(|_| rig.echo().into_future())).await.unwrap();
        let record = rig.finish().await;
        assert_eq!((record.runs("echo").len(), record.messages("initialize").len()), (8, 2));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_session_is_renewed_once_however_the_server_says_so() {
    let body = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#;
    let refusals =
        [Action::ForgetSessions, Action::http(400, &[("content-type", "application/json")], body)];
    each(pairs(&refusals, &[1, 9]), async |(refusal, times)| {
        let rig = Rig::new(LegacyHttp.with_rule(Rule::tool("echo").times(times).then(refusal)));
        assert_eq!(rig.echo().await.err().map(|e| e.may_have_run()), (times > 1).then_some(false));
        assert_eq!(rig.record().calls("echo").len(), 2);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_header_mismatch_is_repaired_by_listing_again() {
    let rig = Rig::new(ModernHttp.serve(|script| script.only_tools(["query"])));
    rig.call("query", json!({"zone": "a"})).await.unwrap();
    let schema = json!({"properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}});
    rig.peer.update(|script| script.only_tools([json!({"name": "query", "inputSchema": schema})]));
    assert_eq!(
        echoed(rig.call("query", json!({"zone": "b"}))).await["headers"]["mcp-param-zone"],
        "b"
    );
    assert_eq!((rig.record().calls("query").len(), rig.record().runs("query").len()), (3, 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_modern_refusal_of_headers_or_revision_repeats_a_call() {
    each(pairs(&ALL, &[-32020, -32022, -32021, -32603]), async |(kind, code)| {
        let rig = Rig::new(kind.plain());
        let error = fails(rig.call("fail", json!({"code": code})).await, ErrorKind::Rpc, &[]);
        assert_eq!(error.rpc_error().unwrap().code(), code);
        let repeats = kind.is_modern() && [-32020, -32022].contains(&code);
        assert_eq!(rig.record().calls("fail").len(), 1 + usize::from(repeats));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cut_legacy_stream_is_resumed_and_the_call_is_not_sent_again() {
    let cut = Rule::tool("echo").then(Action::Cut { retry_ms: 10 });
    let rig = Rig::new(LegacyHttp.serve(|script| script.event_ids().rule(cut)));
    rig.as_user("u").call("echo", ()).await.unwrap();
    let record = rig.finish().await;
    let resumed = record.http("GET").into_iter().find(|get| get.header("last-event-id").is_some());
    assert_eq!((resumed.unwrap().header("x-user-id"), record.calls("echo").len()), (Some("u"), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_to_wait_is_reported_and_honoured() {
    let waits = [("120", 120), ("Fri, 01 Jan 2100 00:00:00 GMT", 300)];
    let cases = pairs(&[Rule::any(), Rule::tool("echo")], &waits);
    each(pairs(&REMOTE, &cases), async |(kind, (rule, (header, seconds)))| {
        let refusal = Action::http(429, &[("retry-after", header)], "");
        let rig = Rig::new(kind.with_rule(rule.times(1).then(refusal)));
        let error = fails(rig.echo().await, ErrorKind::Connect, &["429", "wait"]);
        assert!(
            error.retry_after().unwrap() >= Duration::from_secs(seconds) && !error.may_have_run()
        );
        let (calls, wait) = (rig.count("tools/call"), rig.echo().await.unwrap_err().retry_after());
        assert!((seconds - 30..=seconds).contains(&wait.unwrap().as_secs()));
        assert!(calls <= 1 && calls == rig.count("tools/call"));
    })
    .await;
}
