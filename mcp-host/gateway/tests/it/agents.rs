use std::error::Error;

use futures_util::future::join_all;
use mcp_host::Agent;
use mcp_host_gateway::{Access, ErrorKind};
use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_agent_has_its_own_servers_placeholders_and_switch() {
    let server = Script::modern().only_tools(["echo"]).http();
    let entry =
        server.entry_with(json!({"headers": {"X-Agent": "{agent_id}"}, "passthrough": true}));
    let narrow = Agent::new("sales team").unwrap().servers(["crm"]);
    let wide = Agent::new("billing").unwrap().passthrough(true);
    let access = Access::agents([(narrow, "sales-token"), (wide, "billing-token")]).unwrap();
    let served = Served::to(access, builder([("crm", entry.clone()), ("bank", entry)])).await;

    let sales =
        served.agent("sales", MODERN).at("/agents/sales%20team/mcp").with("x-user-id", "u1");
    assert_eq!(sales.tools().await, ["crm__echo"]);
    sales.call("bank__echo", json!({})).await.error(200, -32602).await;
    let headers = &sales.echo("crm__echo").await["headers"];
    assert_eq!(json!([headers["x-agent"], headers["x-user-id"]]), json!(["sales team", null]));
    let headers = &served.agent("billing", MODERN).with("x-user-id", "u1").echo("bank__echo").await
        ["headers"];
    assert_eq!(json!([headers["x-agent"], headers["x-user-id"]]), json!(["billing", "u1"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_gets_only_the_headers_that_its_entry_asks_for_and_never_the_gateways_token() {
    let server = Script::legacy().http();
    let reads = json!({"Authorization": "Bearer ${header:X-Crm-Token}", "X-Copy": "${header:Authorization}"});
    let servers = [
        ("bare", server.entry()),
        ("all", server.entry_with(json!({"passthrough": true}))),
        ("reads", server.entry_with(json!({"headers": reads}))),
    ];
    let served = Served::to(agents(["a"]), builder(servers)).await;
    let client = served
        .agent("a", LEGACY)
        .with("x-user-id", "u1")
        .with("x-crm-token", "crm")
        .with("x-other", "o")
        .start()
        .await;
    for (tool, expected) in [
        ("bare__echo", json!([null, null])),
        ("all__echo", json!(["u1", null])),
        ("reads__echo", json!([null, "Bearer crm"])),
    ] {
        let headers = &client.echo(tool).await["headers"];
        assert_eq!(json!([headers["x-user-id"], headers["authorization"]]), expected);
    }
    served.gateway.host().shutdown().await.unwrap();
    for (name, value) in server.record().received().iter().flat_map(|received| &received.headers) {
        assert!(!value.contains("a-token") && name != "x-other" && name != "x-crm-token", "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_share_no_list_and_no_session_even_within_one_session_of_the_gateway() {
    for (revision, script) in pairs() {
        let script = script.only_tools(["echo"]).ttl_ms(600_000).cache_scope("public");
        let server = script.tool_for("x-user-id", "admin", "purge").http();
        let served =
            Served::open(builder([("s", server.entry_with(json!({"passthrough": true})))])).await;
        let client = served.client(revision).start().await;
        assert_eq!(client.with("x-user-id", "admin").tools().await, ["s__echo", "s__purge"]);
        assert_eq!(client.with("x-user-id", "guest").tools().await, ["s__echo"]);

        let calls = (0..24).map(async |number| {
            let user = format!("u{}", number % 4);
            let echo = client.with("x-user-id", &user).echo("s__echo").await;
            assert_eq!(echo["headers"]["x-user-id"], user);
            (echo["session"].clone(), user)
        });
        let seen: Vec<(Value, String)> = join_all(calls).await;
        for (session, user) in seen.iter().filter(|(session, _)| !session.is_null()) {
            assert!(seen.iter().all(|other| (other.0 == *session) == (other.1 == *user)));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_caller_gets_its_code_before_any_stream() {
    let server = Script::modern().http();
    let entry = server.entry_with(json!({"headers": {"X-Key": "${header:X-Crm-Token:?}"}}));
    let served = Served::open(builder([("s", entry)])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        let params = json!({"name": "s__progress", "_meta": {"progressToken": 1}});
        for (client, code) in
            [(client.with("x-crm-token", &"x".repeat(4097)), "010110"), (client, "010109")]
        {
            let response = client.send("tools/call", params.clone()).await;
            assert_eq!(response.headers["content-type"], "application/json");
            assert_eq!(
                response.error(if revision == MODERN { 400 } else { 200 }, -32602).await["data"]["code"],
                code
            );
        }
    }
    assert!(server.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_serves_only_the_agent_that_opened_it() {
    let served = Served::to(agents(["a", "b"]), builder([])).await;
    let owner = served.agent("a", LEGACY).start().await;
    let other = served
        .agent("b", LEGACY)
        .with("mcp-session-id", owner.headers["mcp-session-id"].to_str().unwrap());
    assert_eq!(other.send("ping", json!({})).await.status, 404);
    for method in ["GET", "DELETE"] {
        assert_eq!(other.http(method, "").await.status, 404);
        assert_eq!(owner.with("authorization", "").http(method, "").await.status, 401);
    }
    owner.result("ping", json!({})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_grant_keeps_who_stays_and_lets_who_goes_finish() {
    let server = Script::legacy().stdio();
    let served =
        Served::to(agents(["stays", "goes", "rotates"]), builder([("s", server.entry())])).await;
    let stays = served.agent("stays", LEGACY).start().await;
    let rotates = served.agent("rotates", LEGACY).start().await;
    let (pid, mut stream) = (stays.echo("s__echo").await["pid"].take(), rotates.listen(&[]).await);
    let params = reporting(8);
    let call = served.agent("goes", MODERN).send("tools/call", params).await;

    let agent = |id| Agent::new(id).unwrap();
    served
        .gateway
        .grant(
            Access::agents([(agent("stays"), "stays-token"), (agent("rotates"), "new")]).unwrap(),
        )
        .unwrap();
    assert!(call.text().await.contains("structuredContent"));
    assert_eq!(stays.echo("s__echo").await["pid"], pid);
    assert_eq!(stream.next().await, None);
    assert_eq!(served.agent("goes", MODERN).send("tools/list", json!({})).await.status, 401);
    assert_eq!(rotates.send("ping", json!({})).await.status, 401);
    assert_eq!(
        rotates.with("authorization", "Bearer new").send("ping", json!({})).await.status,
        404
    );

    served.gateway.grant(agents(["goes"])).unwrap();
    served.agent("goes", MODERN).echo("s__echo").await;
}

#[test]
fn access_needs_usable_tokens_and_distinct_ids_and_shows_no_token() {
    let agent = || Agent::new("a").unwrap();
    for token in ["", " \n", "a\u{0}b"] {
        assert_eq!(Access::guarded(agent(), token).unwrap_err().kind(), ErrorKind::Access);
        assert!(Access::agents([(agent(), token)]).unwrap_err().to_string().contains("agent `a`"));
    }
    assert!(Access::agents([(agent(), "one"), (agent(), "two")]).is_err());
    assert!(Access::agents([(Agent::anonymous(), "one")]).is_err());
    assert!(!format!("{:?}", Access::guarded(agent(), "MARKED")).contains("MARKED"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grant_to_a_host_that_has_shut_down_fails_with_that_cause() {
    let served = Served::to(agents(["old"]), builder([])).await;
    served.gateway.host().shutdown().await.unwrap();
    let error = served.gateway.grant(agents(["new"])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Host);
    assert!(error.source().unwrap().is::<mcp_host::Error>());
    assert_eq!(served.agent("new", MODERN).send("tools/list", json!({})).await.status, 401);
}
