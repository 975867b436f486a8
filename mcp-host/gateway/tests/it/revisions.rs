use mcp_host_testkit::{Action, Rule, Script};
use serde_json::{Value, json};

use crate::support::*;

const PAGE: &str = "https://pay.example/connect";

/// A legacy server whose `echo` wants a visit to a page, this many times.
fn wanting_page(times: u64) -> Script {
    let page = json!({"mode": "url", "url": PAGE, "message": "Connect.", "elicitationId": "41"});
    let error = json!({"code": -32042, "message": "Log in.", "data": {"elicitations": [page]}});
    let body = format!(r#"{{"jsonrpc":"2.0","id":{{id}},"error":{error}}}"#);
    let reply = Action::http(200, &[("content-type", "application/json")], &body);
    Script::legacy().rule(Rule::tool("echo").times(times).then(reply))
}

fn takes_urls() -> Value {
    json!({"elicitation": {"url": {}}})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_gets_only_the_content_types_of_its_revision_and_loses_nothing() {
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="});
    let link = json!({"type": "resource_link", "uri": "notes://today", "name": "today"});
    let messages = [&audio, &link].map(|content| json!({"role": "user", "content": content}));
    let server = Script::legacy()
        .rule(answers("tools/call", json!({"content": [audio, link]})))
        .rule(answers("prompts/get", json!({"messages": messages})))
        .http();
    let served = Served::open(builder([("s", server.entry())])).await;
    for (revision, types) in [
        ("2024-11-05", ["resource", "text"]),
        ("2025-03-26", ["audio", "text"]),
        ("2025-06-18", ["audio", "resource_link"]),
        (MODERN, ["audio", "resource_link"]),
    ] {
        let client = served.client(revision).start().await;
        let content = client.call("s__echo", json!({})).await.result().await["content"].take();
        assert_eq!(column(&content, "type"), types);
        assert!(["UklGRg==", "notes://today"].iter().all(|it| content.to_string().contains(it)));
        let messages = &client.result("prompts/get", json!({"name": "s__plain"})).await["messages"];
        assert_eq!(json!([messages[0]["content"], messages[1]["content"]]), content);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_gets_only_the_error_codes_of_its_revision() {
    let (old, new) = (Script::legacy().http(), Script::modern().http());
    let served = Served::open(builder([("old", old.entry()), ("new", new.entry())])).await;
    for (revision, tool, sent, status, code) in [
        (MODERN, "old__fail", -32021, 200, -32603),
        (MODERN, "old__fail", -32050, 200, -32603),
        (MODERN, "old__fail", -32019, 200, -32019),
        (MODERN, "new__fail", -32021, 400, -32021),
        (LEGACY, "new__fail", -32021, 200, -32603),
        (LEGACY, "old__fail", -32021, 200, -32021),
        (LEGACY, "old__fail", -32050, 200, -32050),
    ] {
        let client = served.client(revision).start().await;
        let failed = client.call(tool, json!({"code": sent, "message": "quota"})).await;
        mentions(&failed.error(status, code).await, "quota");
    }
    let (client, gone) = (served.client(LEGACY).start().await, "mcp-host://server/new/test://gone");
    client.send("resources/read", json!({"uri": gone})).await.error(200, -32002).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_clients_request_fails_under_status_200_and_its_session_does_not() {
    let server = Script::modern().http();
    let limits = limits(|limits| limits.requests_in_flight = 1);
    let served = Served::open(builder([("s", server.entry())]).limits(limits)).await;
    let client = served.client(LEGACY).start().await;
    client.send("tools/call", json!([1])).await.error(200, -32602).await;
    let _busy = served.client(MODERN).send("tools/call", reporting(10_000)).await;
    let error = client.call("s__echo", json!({})).await.error(200, -32603).await;
    assert_eq!(error["data"]["kind"], "overloaded");
    let refused =
        served.client(LEGACY).send("initialize", json!({"protocolVersion": LEGACY})).await;
    assert!(!refused.headers.contains_key("mcp-session-id"));
    client.with("mcp-session-id", "other").send("ping", json!({})).await.error(404, -32600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_client_is_sent_to_a_legacy_servers_page_once_and_then_gets_the_result() {
    let server = wanting_page(2).http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client(MODERN).declaring(takes_urls());
    let interim = client.result("tools/call", json!({"name": "s__echo"})).await;
    let (key, question) = interim["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(question["params"], json!({"mode": "url", "url": PAGE, "message": "Connect."}));
    let answer = |action| {
        let responses = json!({key: {"action": action}});
        json!({"name": "s__echo", "requestState": interim["requestState"], "inputResponses": responses})
    };
    mentions(
        &client.send("tools/call", answer("decline")).await.error(200, -32603).await,
        "declined",
    );
    assert_eq!(server.record().calls("echo").len(), 1);

    let result = client.result("tools/call", answer("accept")).await;
    assert_eq!(result["structuredContent"]["tool"], "echo");
    let record = server.record();
    assert!(record.calls("echo").iter().all(|call| call.params()["inputResponses"].is_null()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_cannot_be_sent_to_a_page_is_told_its_url() {
    let server = wanting_page(9).http();
    let served = Served::open(builder([("s", server.entry())])).await;
    for revision in [MODERN, "2025-06-18"] {
        let failed = served.client(revision).start().await.call("s__echo", json!({})).await;
        mentions(&failed.error(200, -32603).await, PAGE);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_legacy_client_that_was_sent_to_a_page_hears_that_it_is_done() {
    let server = wanting_page(1).http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let start = || served.client(LEGACY).declaring(takes_urls()).start();
    let (client, other) = (start().await, start().await);
    let (mut stream, others) = (client.listen(&[]).await, other.listen(&[]).await);
    client.call("s__echo", json!({})).await.error(200, -32042).await;
    let method = "notifications/elicitation/complete";
    let done = json!({"method": method, "params": {"elicitationId": "41"}});
    other.call("s__notify", done).await.result().await;
    assert_eq!(stream.hear(method).await["elicitationId"], "41");
    other.http("DELETE", "").await;
    assert!(!others.text().await.contains(method));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_client_gets_an_id_for_a_modern_servers_page_and_hears_of_its_end() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client(LEGACY).declaring(takes_urls()).start().await;
    let params = json!({"mode": "url", "message": "Sign in", "url": PAGE});
    let mut call =
        client.call("s__ask", json!({"method": "elicitation/create", "params": params})).await;
    let asked = call.message().await;
    let id = &asked["params"]["elicitationId"];
    assert!(asked["params"]["url"] == PAGE && id.is_string(), "{asked}");
    client.tell(json!({"id": asked["id"], "result": {"action": "accept"}})).await;
    assert_eq!(&call.hear("notifications/elicitation/complete").await["elicitationId"], id);
    call.result().await;
}
