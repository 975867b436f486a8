use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn every_era_of_client_reaches_every_era_and_transport_of_server() {
    let servers = [
        Script::modern().stdio(),
        Script::modern().http(),
        Script::legacy().stdio(),
        Script::legacy().http(),
        Script::speaking(["2024-11-05"]).sse(),
    ];
    let ids = ["a", "b", "c", "d", "e"];
    let served =
        Served::open(builder::<5>(std::array::from_fn(|i| (ids[i], servers[i].entry())))).await;
    for revision in [MODERN, LEGACY, "2025-03-26"] {
        let client = served.client(revision).start().await;
        for id in ids {
            let response = client.call(&format!("{id}__echo"), json!({"text": revision})).await;
            assert_eq!(response.headers["content-type"], "application/json");
            let result = response.result().await;
            assert_eq!(result["content"][0]["text"], revision);
            assert!(revision != MODERN || result["resultType"] == "complete", "{result}");
        }
    }
    for record in servers.iter().map(|server| server.record()) {
        assert_eq!((record.runs("echo").len(), record.violations()), (3, vec![]));
        assert!(record.messages("initialize").len() <= 1, "clients share one session");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_arrives_as_it_was_written_with_what_the_revision_requires() {
    let server = Script::legacy().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let members = r#""z":123456789012345678901234567890,"content":[],"x":{"resultType":"inner"}"#;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        let written = format!("{{\r\n{members}}}");
        let text = client.call("s__raw", json!({"json": written})).await.text().await;
        assert!(text.contains(members) && !text.contains(['\r', '\n']), "{text}");
        assert_eq!(
            text.matches(r#""resultType":"complete""#).count(),
            usize::from(revision == MODERN)
        );
    }
    for written in ["{}", "{ }", r#"{"a":1,"resultType":"complete"}"#, r#"{"_meta":{"a":1}}"#] {
        let text =
            served.client(MODERN).call("s__raw", json!({"json": written})).await.text().await;
        serde_json::from_str::<serde_json::Value>(&text).unwrap();
        assert_eq!(
            (text.matches("resultType").count(), text.matches("_meta").count()),
            (1, 1),
            "{text}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_client_is_spared_output_that_is_no_object() {
    let tool = json!({"name": "rows", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}});
    let result =
        Action::result(json!({"resultType": "complete", "content": [], "structuredContent": [1]}));
    let server = Script::modern().only_tools([tool]).rule(Rule::tool("rows").then(result)).http();
    let served = Served::open(builder([("s", server.entry())])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        let tool = &client.result("tools/list", json!({})).await["tools"][0];
        assert_eq!(tool["name"], "s__rows");
        assert_eq!(tool["outputSchema"].is_object(), revision == MODERN);
        assert_eq!(client.echo("s__rows").await.is_array(), revision == MODERN);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_comes_under_the_clients_token_and_before_the_result() {
    for (revision, script) in pairs() {
        let server = script.http();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        let meta = json!({"progressToken": "mine", "traceparent": "00-trace"});
        let params = json!({"name": "s__progress", "arguments": {"steps": 3}, "_meta": meta});
        let mut response = client.send("tools/call", params.clone()).await;
        for step in 1..=3 {
            let progress = &response.message().await["params"];
            assert_eq!(
                (&progress["progressToken"], &progress["progress"]),
                (&json!("mine"), &json!(step))
            );
        }
        response.result().await;
        assert_eq!(
            server.record().runs("progress")[0].params()["_meta"]["traceparent"],
            "00-trace"
        );

        let plain = client.with("accept", "application/json").send("tools/call", params).await;
        assert_eq!(plain.headers["content-type"], "application/json");
        plain.result().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn log_messages_reach_only_a_client_that_asks_for_them() {
    for (revision, script) in pairs() {
        let server = script.stdio();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        let mut params =
            json!({"name": "s__log", "arguments": {"level": "error", "message": "hi"}});
        let unasked = params.clone();
        if revision == MODERN {
            params["_meta"]["io.modelcontextprotocol/logLevel"] = "warning".into();
        } else {
            client.result("logging/setLevel", json!({"level": "warning"})).await;
        }
        let mut response = client.send("tools/call", params).await;
        assert_eq!(response.hear("notifications/message").await["data"], "hi");
        response.text().await;
        served.client(revision).start().await.result("tools/call", unasked).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancellation_reaches_the_server() {
    for (revision, script) in pairs() {
        let server = script.http();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        let caller = client.clone();
        let call = tokio::spawn(async move {
            caller.call("s__sleep", json!({"ms": 600_000})).await.next().await
        });
        server.wait_for(|record| record.runs("sleep").len() == 1).await;
        if revision == MODERN {
            call.abort();
        } else {
            client
                .tell(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}))
                .await;
            assert_eq!(call.await.unwrap(), None);
        }
        server.wait_for(|record| record.cancelled().len() == 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_call_outlives_its_connection_but_not_its_session() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client(LEGACY).start().await;
    drop(client.send("tools/call", reporting(6)).await);
    served.wait_for_metric(r#"requests_total{method="tools/call",outcome="ok"} 1"#).await;

    let _streaming = client.send("tools/call", reporting(10_000)).await;
    assert_eq!(client.http("DELETE", "").await.status, 200);
    server.wait_for(|record| record.cancelled().len() == 1).await;
    client.send("ping", json!({})).await.error(404, -32600).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_keep_their_meaning_and_never_invite_a_second_run() {
    let server =
        Script::legacy().rule(Rule::tool("echo").then(Action::Run).then(Action::Drop)).http();
    let skipped = json!({"url": "${UNSET_URL}"});
    let served = Served::open(builder([("s", server.entry()), ("off", skipped)])).await;
    let client = served.client(MODERN);
    let fail = |code: i64| client.call("s__fail", json!({"code": code, "message": "its words"}));
    assert_eq!(fail(4711).await.error(200, 4711).await["message"], "its words");
    fail(-32020).await.error(200, -32603).await;
    fail(-32002).await.error(200, -32602).await;
    mentions(&client.call("s__ecoh", json!({})).await.error(200, -32602).await, "`echo`");
    mentions(&client.call("off__x", json!({})).await.error(200, -32603).await, "UNSET_URL");
    let broken = client.call("s__echo", json!({})).await.error(200, -32603).await;
    assert_eq!(
        broken["data"],
        json!({"kind": "outcome_unknown", "server": "s", "may_have_run": true})
    );
    assert_eq!(server.record().calls("echo").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn prompts_resources_and_completions_go_to_their_own_server() {
    let listed = |key: &str, item| Action::result(json!({key: [item]}));
    let contents = Action::result(json!({"contents": [], "ttlMs": 5000, "cacheScope": "public"}));
    let db = Script::legacy()
        .rule(
            Rule::on("resources/list")
                .then(listed("resources", json!({"uri": "db://schema", "name": "s"}))),
        )
        .rule(Rule::on("resources/templates/list").then(listed(
            "resourceTemplates",
            json!({"uriTemplate": "db://rows/{id}", "name": "r"}),
        )))
        .rule(Rule::on("resources/read").then(contents))
        .http();
    let files = Script::modern().http();
    let served = Served::open(builder([("db", db.entry()), ("files", files.entry())])).await;
    let client = served.client(MODERN);
    for uri in ["db://schema", "db://rows/7", "db://linked-from-a-result"] {
        let result = client.result("resources/read", json!({"uri": uri})).await;
        assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(5000), &json!("private")));
    }
    client.result("resources/read", json!({"uri": "test://items/3"})).await;
    client.send("resources/read", json!({"uri": "other://x"})).await.error(200, -32602).await;
    let legacy = served.client(LEGACY).start().await;
    legacy.send("resources/read", json!({"uri": "other://x"})).await.error(200, -32002).await;
    assert_eq!(
        [&db, &files].map(|server| server.record().messages("resources/read").len()),
        [3, 1]
    );

    client.result("prompts/get", json!({"name": "db__greet", "arguments": {"name": "Al"}})).await;
    assert_eq!(db.record().messages("prompts/get")[0].params()["name"], "greet");
    let prompt = json!({"type": "ref/prompt", "name": "files__greet"});
    let params = json!({"ref": prompt, "argument": {"name": "name", "value": "b"}});
    assert_eq!(
        client.result("completion/complete", params).await["completion"]["values"],
        json!(["bob"])
    );
    assert_eq!(files.record().messages("completion/complete")[0].params()["ref"]["name"], "greet");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_uri_is_not_guessed_at_while_a_server_that_may_own_it_is_down() {
    let owner = Script::legacy().rule(Rule::any().then(Action::status(500))).http();
    let other = Script::modern().http();
    let served = Served::open(builder([("crm", owner.entry()), ("other", other.entry())])).await;
    let (client, uri) = (served.client(MODERN), "crm://customer/42");
    let error = client.send("resources/read", json!({"uri": uri})).await.error(200, -32602).await;
    mentions(&error, "`crm` could not be asked");
    assert_eq!(error["data"], json!({"kind": "not_found", "uri": uri}));
    assert!(other.record().messages("resources/read").is_empty());
    client.result("resources/read", json!({"uri": "test://text"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_ran_before_the_host_was_out_of_room_says_so_and_is_no_503() {
    let server = Script::modern().only_tools(["large"]).http();
    let mut host_limits = mcp_host::Limits::default();
    host_limits.receiving_bytes = 50_000;
    let host = mcp_host::Host::builder(config([("s", server.entry())])).limits(host_limits);
    let served = Served::open(mcp_host_gateway::Gateway::builder(host)).await;
    let response = served.client(MODERN).call("s__large", json!({"bytes": 100_000})).await;
    assert_eq!(
        response.error(200, -32603).await["data"],
        json!({"kind": "overloaded", "server": "s", "may_have_run": true})
    );
    assert_eq!(server.record().runs("large").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_to_a_host_that_has_shut_down_is_503_and_did_not_run() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    served.gateway.host().shutdown().await.unwrap();
    let response = served.client(MODERN).call("s__echo", json!({})).await;
    assert!(response.headers.contains_key("retry-after"));
    assert_eq!(response.error(503, -32603).await["data"], json!({"kind": "closed"}));
    assert!(server.record().is_empty());
}
