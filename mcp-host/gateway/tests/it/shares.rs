use mcp_host_gateway::Limits;
use mcp_host_testkit::{Action, Rule, Script, TestServer};
use serde_json::json;

use crate::support::*;

async fn two_agents(server: &TestServer, change: impl FnOnce(&mut Limits)) -> Served {
    Served::to(agents(["greedy", "other"]), builder([("s", server.entry())]).limits(limits(change)))
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn one_agent_can_take_neither_every_request_nor_every_stream() {
    let server = Script::modern().http();
    let served = two_agents(&server, |it| (it.requests_in_flight, it.streams) = (4, 4)).await;
    let (greedy, other) = (served.agent("greedy", MODERN), served.agent("other", MODERN));
    let (listen, mut held) = (json!({"notifications": {}}), Vec::new());
    for (method, params) in [("tools/call", reporting(10_000)), ("subscriptions/listen", listen)] {
        for (client, status) in
            [(&greedy, 200), (&greedy, 200), (&greedy, 200), (&greedy, 503), (&other, 200)]
        {
            let response = client.send(method, params.clone()).await;
            assert_eq!(response.status, status, "{method}");
            held.push(response);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_agent_can_take_neither_every_subscription_nor_every_parked_call() {
    let server = Script::legacy().http();
    let served = two_agents(&server, |it| (it.total_subscriptions, it.parked_calls) = (4, 4)).await;
    for (n, id) in ["greedy", "greedy", "greedy", "greedy", "other"].into_iter().enumerate() {
        let (legacy, uri) = (served.agent(id, LEGACY).start().await, format!("test://items/{n}"));
        let subscribed = legacy.send("resources/subscribe", json!({"uri": uri})).await;
        let parked = served.agent(id, MODERN).answering().call("s__elicit", json!({})).await;
        for mut response in [subscribed, parked] {
            assert_eq!(response.message().await["error"]["data"]["kind"] == "overloaded", n == 3);
        }
    }
    assert_eq!(server.record().messages("resources/subscribe").len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_opens_many_sessions_loses_its_own() {
    let served = two_agents(&Script::modern().stdio(), |limits| limits.sessions = 4).await;
    let oldest = served.agent("other", LEGACY).start().await;
    let first = served.agent("greedy", LEGACY).start().await;
    for _ in 0..8 {
        served.agent("greedy", LEGACY).start().await;
    }
    served.agent("other", LEGACY).start().await;
    oldest.result("ping", json!({})).await;
    assert_eq!(first.send("ping", json!({})).await.status, 404);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_keeps_only_its_share_of_the_connections_open() {
    let server = Script::modern().http();
    let served = two_agents(&server, |limits| limits.connections = 8).await;
    let mut streams = Vec::new();
    for id in ["greedy"; 7].into_iter().chain(["other"]) {
        streams.push(served.agent(id, MODERN).listen(&[]).await);
    }
    let closing: Vec<_> = streams.iter().map(|it| it.headers.contains_key("connection")).collect();
    assert_eq!(closing, [false, false, false, false, false, false, true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_results_count_until_they_are_read_and_leave_room_for_others() {
    let server = Script::modern().http();
    let served = two_agents(&server, |limits| limits.sending_bytes = 40 << 20).await;
    let (greedy, other) = (served.agent("greedy", MODERN), served.agent("other", MODERN));
    let unread = greedy.call("s__large", json!({"bytes": 32 << 20})).await;
    let megabyte = json!({"bytes": 1 << 20});
    let error = greedy.call("s__large", megabyte.clone()).await.error(200, -32603).await;
    mentions(&error, "`sending_bytes`");
    assert_eq!(error["data"]["may_have_run"], true);
    greedy.echo("s__echo").await;
    other.call("s__large", megabyte.clone()).await.result().await;

    assert!(unread.text().await.len() > 32 << 20);
    greedy.call("s__large", megabyte).await.result().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn log_messages_that_are_not_read_are_dropped_and_the_result_is_not() {
    let params = json!({"level": "error", "data": "x".repeat(1 << 20)});
    let log = Action::Send(
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params}),
    );
    let rule = std::iter::repeat_n(log, 48).fold(Rule::tool("echo"), Rule::then);
    let server = Script::modern().sse_replies().rule(rule).http();
    let served = two_agents(&server, |_| {}).await;
    let params = json!({"name": "s__echo", "_meta": {"io.modelcontextprotocol/logLevel": "info"}});
    let unread = served.agent("greedy", LEGACY).start().await;
    unread.result("logging/setLevel", json!({"level": "info"})).await;
    let unread = unread.send("tools/call", params).await;
    served.wait_for_metric(r#"requests_total{method="tools/call",outcome="ok"} 1"#).await;
    let text = unread.text().await;
    assert!(
        text.contains("structuredContent") && (1 << 20..32 << 20).contains(&text.len()),
        "{}",
        text.len()
    );
}
