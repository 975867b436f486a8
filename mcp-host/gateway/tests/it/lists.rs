use std::collections::HashSet;
use std::time::Duration;

use mcp_host_testkit::{Action, Latch, Rule, Script, skip_when};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_merged_into_one_private_page_without_the_servers_that_fail() {
    let first = Script::modern()
        .only_tools(["b", "a"])
        .page_size(1)
        .ttl_ms(9000)
        .cache_scope("public")
        .http();
    let second = Script::legacy().only_tools(["a"]).http();
    let broken = Script::legacy().rule(Rule::any().then(Action::status(500))).http();
    let servers = [
        ("z", first.entry()),
        ("broken", broken.entry()),
        ("skipped", json!({"url": "${UNSET}"})),
        ("y", second.entry()),
    ];
    let served = Served::open(builder(servers)).await;
    let client = served.client(MODERN);
    assert_eq!(client.tools().await, ["z__b", "z__a", "y__a"]);
    let lists = [
        ("prompts/list", "prompts", "name", &["z__greet", "z__plain", "y__greet", "y__plain"][..]),
        (
            "resources/list",
            "resources",
            "name",
            &["text", "image", "headers", "text", "image", "headers"],
        ),
        (
            "resources/templates/list",
            "resourceTemplates",
            "uriTemplate",
            &["test://items/{id}", "mcp-host://server/y/test://items/{id}"],
        ),
    ];
    for (method, member, key, expected) in lists {
        let result = client.result(method, json!({})).await;
        assert_eq!(column(&result[member], key), expected);
        let hints = json!([
            result["resultType"],
            result["ttlMs"],
            result["cacheScope"],
            result["nextCursor"]
        ]);
        assert_eq!(hints, json!(["complete", 0, "private", null]));
    }
    let stale = client.send("tools/list", json!({"cursor": "made-up"})).await;
    assert_eq!(stale.error(200, -32602).await["data"], json!({"kind": "usage"}));
}

#[tokio::test(flavor = "multi_thread")]
async fn names_that_would_collide_stay_apart_and_reach_their_own_tool() {
    let dashed =
        Script::modern().name("dashed").only_tools(["find", "get.item", "get_item"]).http();
    let scored = Script::legacy().name("scored").only_tools(["find"]).http();
    let mut orders = Vec::new();
    for reversed in [false, true] {
        let mut servers = [("team-a", dashed.entry()), ("team_a", scored.entry())];
        servers.rotate_left(usize::from(reversed));
        let served = Served::open(builder(servers)).await;
        let (client, mut reached) = (served.client(MODERN), HashSet::new());
        for name in client.tools().await {
            let echo = client.echo(&name).await;
            reached.insert((name, format!("{} {}", echo["server"], echo["tool"])));
        }
        assert_eq!(reached.iter().map(|(_, tool)| tool).collect::<HashSet<_>>().len(), 4);
        orders.push(reached);
    }
    assert_eq!(orders[0], orders[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_served_alone_keeps_its_names_and_hides_the_others() {
    let (served_alone, other) =
        (Script::legacy().only_tools(["get.item"]).http(), Script::modern().http());
    let served = Served::open(
        builder([("s", served_alone.entry()), ("other", other.entry())]).only_server("s"),
    )
    .await;
    let client = served.client(MODERN);
    assert_eq!(client.tools().await, ["get.item"]);
    assert_eq!(client.echo("get.item").await["tool"], "get.item");
    client.call("other__echo", json!({})).await.error(200, -32602).await;
    assert!(other.record().is_empty());
}

#[tokio::test]
async fn a_hung_server_holds_up_no_list_call_read_or_shutdown() {
    let hung = Script::dual().rule(Rule::any().then(Action::Hang)).http();
    let healthy = Script::modern().only_tools(["echo"]).ttl_ms(600_000).http();
    let patient = hung.entry_with(json!({"connect_timeout": "1h"}));
    let brief = hung.entry_with(json!({"connect_timeout": "20s"}));
    let hasty = limits(|it| [it.list_timeout, it.startup_timeout] = [Duration::ZERO; 2]);
    let served = Served::open(
        builder([("hung", patient), ("brief", brief), ("ok", healthy.entry())]).limits(hasty),
    )
    .await;
    let client = served.client(MODERN);
    client.echo("ok__echo").await;
    assert!(hung.record().is_empty(), "a call touches no other server");
    soon(async { while client.tools().await != ["ok__echo"] {} }).await;
    let read = || client.send("resources/read", json!({"uri": "test://text"}));
    soon(async { while read().await.message().await["result"].is_null() {} }).await;
    let call = skip_when(client.call("brief__echo", json!({})), served.metrics(), BRIEF);
    let error = call.await.error(200, -32603).await;
    assert_eq!(error["data"]["server"], "brief");

    served.shutdown.cancel();
    soon(served.task).await.unwrap();
    soon(served.gateway.host().shutdown()).await.unwrap();
}

#[tokio::test]
async fn a_late_list_is_announced_and_served_even_if_the_server_stays_slow() {
    for revision in ERAS {
        let latch = Latch::closed();
        let server = ever_slower(&latch).http();
        let served = Served::open(builder([("slow", server.entry())]).limits(impatient())).await;
        let client = served.client(revision).start().await;
        let mut changes = client.listen(&[]).await;
        assert_eq!(tools_without(&client, &server, 1).await, [""; 0]);
        latch.open();
        changes.hear("notifications/tools/list_changed").await;
        assert_eq!(tools_without(&client, &server, 2).await, ["slow__echo"]);
    }
}

#[tokio::test]
async fn a_slow_server_is_waited_for_once_however_often_it_is_listed() {
    let server = Script::modern().rule(Rule::on("tools/list").then(Action::Hang)).http();
    let mut host_limits = mcp_host::Limits::default();
    host_limits.requests_in_flight = 2;
    let host = mcp_host::Host::builder(config([("slow", server.entry())])).limits(host_limits);
    let served = Served::open(mcp_host_gateway::Gateway::builder(host).limits(impatient())).await;
    tools_without(&served.client(MODERN), &server, 1).await;
    for _ in 0..10 {
        assert_eq!(served.client(MODERN).tools().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_server_that_replaces_a_hung_one_is_listed() {
    let hung = Script::modern().rule(Rule::on("tools/list").then(Action::Hang)).http();
    let healthy = Script::modern().only_tools(["echo"]).http();
    let entry = hung.entry_with(json!({"timeout": "1h"}));
    let served = Served::open(builder([("s", entry)]).limits(impatient())).await;
    let client = served.client(MODERN);
    tools_without(&client, &hung, 1).await;
    served.gateway.host().reload(config([("s", healthy.entry())]));
    assert_eq!(client.tools().await, ["s__echo"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_list_waits_longer_for_a_server_that_is_starting() {
    let limits = limits(|limits| limits.list_timeout = Duration::ZERO);
    for revision in ERAS {
        let (latch, script) = (Latch::closed(), Script::legacy().only_tools(["echo"]));
        let server = script.rule(Rule::start().then(latch.wait())).stdio();
        let served = Served::open(builder([("s", server.entry())]).limits(limits.clone())).await;
        let listing = async { served.client(revision).start().await.tools().await };
        let starting = async {
            server.wait_for(|record| !record.starts().is_empty()).await;
            latch.open();
        };
        assert_eq!(tokio::join!(listing, starting).0, ["s__echo"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kept_list_is_served_only_to_those_whose_lists_are_equal() {
    let script = Script::modern().only_tools(["echo"]).ttl_ms(600_000);
    let server = script.tool_for("x-agent", "c", "purge").http();
    let entry = server.entry_with(json!({"headers": {"X-Agent": "{agent_id}"}}));
    let served = Served::to(agents(["a", "b", "c"]), builder([("s", entry)])).await;
    for revision in [MODERN, LEGACY, MODERN] {
        for (id, tools) in [("a", 1), ("c", 2), ("b", 1)] {
            let list =
                served.agent(id, revision).start().await.result("tools/list", json!({})).await;
            assert_eq!(list["tools"].as_array().unwrap().len(), tools);
            assert_eq!(list["ttlMs"].is_number(), revision == MODERN);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_of_a_server_that_is_down_or_invalid_gets_that_cause() {
    let down = Script::legacy().rule(Rule::any().then(Action::status(500))).http();
    let served = Served::open(builder([("down", down.entry()), ("bad", json!({"url": 1}))])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        for (server, kind) in [("down", "connect"), ("bad", "config")] {
            for method in ["tools/call", "prompts/get"] {
                let sent = client.send(method, json!({"name": format!("{server}__x")})).await;
                assert_eq!(
                    sent.error(200, -32603).await["data"],
                    json!({"kind": kind, "server": server})
                );
            }
        }
    }
}
