use mcp_host_testkit::{Action, Received, Rule, Script};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_handshakes_agree_on_a_revision_and_start_a_server_once() {
    let server = Script::modern().stdio();
    let served = Served::open(builder([("s", server.entry())])).await;
    let mut discovered = served.client(MODERN).result("server/discover", json!({})).await;
    assert_eq!(
        json!([discovered["supportedVersions"][0], discovered["cacheScope"]]),
        json!([MODERN, "private"])
    );
    // Each era declares tasks in its own way.
    assert!(discovered["capabilities"].as_object_mut().unwrap().remove("extensions").is_some());
    for (asked, agreed) in [
        ("2024-11-05", "2024-11-05"),
        ("2025-06-18", "2025-06-18"),
        (MODERN, LEGACY),
        ("1.0", LEGACY),
    ] {
        let mut result =
            served.client(LEGACY).result("initialize", json!({"protocolVersion": asked})).await;
        let tasks = result["capabilities"].as_object_mut().unwrap().remove("tasks");
        assert_eq!(tasks.is_some(), agreed == LEGACY);
        assert_eq!(
            json!([result["protocolVersion"], result["capabilities"]]),
            json!([agreed, discovered["capabilities"]])
        );
    }
    let failed = served.client(LEGACY).send("initialize", json!({})).await;
    assert!(!failed.headers.contains_key("mcp-session-id"));
    mentions(&failed.error(200, -32602).await, "protocolVersion");
    assert_eq!(server.record().starts().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_requests_headers_must_say_what_its_body_does() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client(MODERN).with("mcp-param-region", "=?base64?WsO8cmljaA==?=");
    let arguments = json!({"region": "Zürich"});
    for name in ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"] {
        for value in ["", "2025-11-25"] {
            let response = client.with(name, value).call("s__mirror", arguments.clone()).await;
            mentions(&response.error(400, -32020).await, name);
        }
    }
    client.call("s__mirror", json!({})).await.error(400, -32020).await;
    assert!(server.record().calls("mirror").is_empty());
    client.call("s__mirror", arguments).await.result().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_no_valid_request_gets_the_specified_error() {
    let served = Served::open(builder([])).await;
    let (modern, legacy) = (served.client(MODERN), served.client(LEGACY));
    modern.http("POST", "{").await.error(400, -32700).await;
    for body in ["[]", "{}", "7"] {
        modern.http("POST", body).await.error(400, -32600).await;
    }
    for params in [json!({}), json!([]), json!({"_meta": 7})] {
        modern
            .http("POST", &request(1, "tools/list", params).to_string())
            .await
            .error(400, -32602)
            .await;
    }
    let future = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}});
    let error = modern.with("mcp-protocol-version", "2099-01-01").send("tools/list", future).await;
    assert_eq!(error.error(400, -32022).await["data"]["supported"][0], MODERN);
    for method in ["ping", "initialize", "tasks/list", "tasks/result"] {
        modern.send(method, json!({})).await.error(404, -32601).await;
    }
    mentions(&modern.send("tools/call", json!({})).await.error(200, -32602).await, "`name`");
    assert_eq!(modern.http("GET", "").await.status, 405);
    mentions(&legacy.send("tools/list", json!({})).await.error(400, -32602).await, "`initialize`");
    legacy.start().await.send("subscriptions/listen", json!({})).await.error(200, -32601).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_gets_one_response_for_each_of_its_requests() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client("2025-03-26").start().await;
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([
        request(1, "tools/call", json!({"name": "s__echo"})),
        notification,
        request(2, "nothing", json!({}))
    ]);
    let responses: Value = client.http("POST", &batch.to_string()).await.message().await;
    assert_eq!(responses.as_array().unwrap().len(), 2);
    assert_eq!(responses[0]["result"]["structuredContent"]["tool"], "echo");
    assert_eq!(responses[1]["error"]["code"], -32601);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_served_alone_lends_its_instructions() {
    let discovered =
        json!({"supportedVersions": [MODERN], "capabilities": {}, "instructions": "Search first."});
    let server =
        Script::modern().rule(Rule::on("server/discover").then(Action::result(discovered))).http();
    let served = Served::open(builder([("s", server.entry())]).only_server("s")).await;
    served.client(MODERN).tools().await;
    let result =
        served.client(LEGACY).result("initialize", json!({"protocolVersion": LEGACY})).await;
    assert_eq!(result["instructions"], "Search first.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_server_is_told_the_clients_capabilities_less_tasks() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let extensions = json!({"io.modelcontextprotocol/tasks": {}, "io.modelcontextprotocol/ui": {}});
    let declared = json!({"sampling": {"tools": {}}, "tasks": {}, "extensions": extensions});
    for revision in ERAS {
        served.client(revision).declaring(declared.clone()).start().await.echo("s__echo").await;
    }
    let expected =
        json!({"sampling": {"tools": {}}, "extensions": {"io.modelcontextprotocol/ui": {}}});
    let record = server.record();
    let told = |run: &&Received| {
        run.params()["_meta"]["io.modelcontextprotocol/clientCapabilities"].clone()
    };
    assert_eq!(record.runs("echo").iter().map(told).collect::<Vec<_>>(), vec![expected; 2]);
}
