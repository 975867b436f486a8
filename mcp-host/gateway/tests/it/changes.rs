use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_change_of_tools_is_announced_and_then_listed() {
    for (revision, script) in pairs() {
        let server = script.ttl_ms(600_000).stdio();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        assert!(client.tools().await.contains(&"s__echo".into()));
        let mut changes = client.listen(&[]).await;
        client
            .call("s__change_tools", json!({"add": "fresh", "remove": "echo"}))
            .await
            .result()
            .await;
        let params = changes.hear("notifications/tools/list_changed").await;
        assert_eq!(
            params["_meta"]["io.modelcontextprotocol/subscriptionId"] == 1,
            revision == MODERN
        );
        let tools = client.tools().await;
        assert!(tools.contains(&"s__fresh".into()) && !tools.contains(&"s__echo".into()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_update_of_a_resource_reaches_its_subscriber() {
    for (revision, script) in pairs() {
        let server = script.stdio();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        let mut changes = client.listen(&["test://text"]).await;
        for uri in ["test://image", "test://text"] {
            let update =
                json!({"method": "notifications/resources/updated", "params": {"uri": uri}});
            client.call("s__notify", update).await.result().await;
        }
        assert_eq!(changes.hear("notifications/resources/updated").await["uri"], "test://text");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ending_a_subscription_ends_it_at_the_server() {
    let server = Script::legacy().http();
    let served =
        Served::open(builder([("s", server.entry())]).limits(limits(|l| l.subscriptions = 1)))
            .await;
    let client = served.client(LEGACY).start().await;
    client.result("resources/subscribe", json!({"uri": "test://text"})).await;
    let excess = client.send("resources/subscribe", json!({"uri": "test://image"})).await;
    mentions(&excess.error(200, -32602).await, "`subscriptions`");
    client.result("resources/unsubscribe", json!({"uri": "test://text"})).await;
    drop(served.client(MODERN).listen(&["test://headers"]).await);
    server.wait_for(|record| record.messages("resources/unsubscribe").len() == 2).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_stream_carries_only_what_was_asked_for_and_ends_in_good_order() {
    let server = Script::modern().http();
    let served = Served::open(builder([])).await;
    let mut changes = served.client(MODERN).listen(&[]).await;
    served.gateway.host().reload(config([("a", server.entry()), ("b", server.entry())]));
    assert_eq!(changes.message().await["method"], "notifications/tools/list_changed");
    served.shutdown.cancel();
    assert_eq!(changes.result().await["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sessions_newer_stream_replaces_the_older() {
    let server = Script::modern().http();
    let served = Served::open(builder([])).await;
    let client = served.client(LEGACY).start().await;
    let (mut older, mut newer) = (client.listen(&[]).await, client.listen(&[]).await);
    assert_eq!(older.next().await, None);
    served.gateway.host().reload(config([("s", server.entry())]));
    newer.hear("notifications/prompts/list_changed").await;
    drop(newer);
    served.wait_for_metric("streams 0").await;
}
