use std::time::Duration;

use mcp_host_testkit::{Action, Rule, Script, skip};
use serde_json::{Value, json};

use crate::support::*;

fn instructing(text: &str) -> Script {
    let hello = json!({"protocolVersion": LEGACY, "capabilities": {}, "instructions": text});
    Script::legacy().rule(Rule::on("initialize").then(Action::result(hello)))
}

async fn instructions(served: &Served, revision: &'static str) -> Value {
    let method = if revision == MODERN { "server/discover" } else { "initialize" };
    served.client(revision).result(method, json!({"protocolVersion": revision})).await["instructions"].take()
}

#[tokio::test(flavor = "multi_thread")]
async fn instructions_are_merged_under_their_servers_names_or_passed_on_alone() {
    let (wiki, shop) = (instructing("Search first.").stdio(), instructing("In cents.").stdio());
    let servers = || builder([("wiki", wiki.entry()), ("shop", shop.entry())]);
    let (merged, alone) =
        (Served::open(servers()).await, Served::open(servers().only_server("shop")).await);
    for revision in ERAS {
        assert_eq!(
            instructions(&merged, revision).await,
            "# Server `wiki`, whose tools are named `wiki__…`\n\nSearch first.\n\n\
             # Server `shop`, whose tools are named `shop__…`\n\nIn cents."
        );
        assert_eq!(instructions(&alone, revision).await, "In cents.");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hung_server_does_not_keep_the_others_instructions_back() {
    let (wiki, hung) = (
        instructing("Search first.").stdio(),
        Script::legacy().rule(Rule::any().then(Action::Hang)).http(),
    );
    let servers =
        [("hung", hung.entry_with(json!({"connect_timeout": "1h"}))), ("wiki", wiki.entry())];
    let limits = limits(|it| [it.list_timeout, it.startup_timeout] = [Duration::ZERO; 2]);
    let served = Served::open(builder(servers).limits(limits)).await;
    soon(async { while instructions(&served, LEGACY).await.is_null() {} }).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn servers_hear_of_apps_only_for_the_clients_that_show_them() {
    const APPS: &str = "io.modelcontextprotocol/ui";
    let apps = json!({"mimeTypes": ["text/html;profile=mcp-app"]});
    for (revision, script) in pairs() {
        let server = script.ttl_ms(600_000).stdio();
        let served = Served::open(builder([("s", server.entry())])).await;
        let told = || server.record().received().iter().filter(|it| it.raw.contains(APPS)).count();
        served.client(revision).start().await.tools().await;
        assert_eq!(told(), 0);
        for _ in 0..2 {
            let client = served.client(revision).declaring(json!({"extensions": {APPS: apps}}));
            client.start().await.tools().await;
        }
        assert!(told() > 0);
        assert!(server.record().starts().len() <= 2, "such clients share a child");
    }
}

#[tokio::test]
async fn a_silent_call_gets_a_stream_with_comments_unless_the_client_takes_only_json() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())])).await;
    served.client(MODERN).tools().await;
    let call = |accept| {
        let client = served.client(MODERN).with("accept", accept);
        tokio::spawn(async move { client.call("s__sleep", json!({"ms": 600_000})).await })
    };
    let plain = call("application/json");
    server.wait_for(|record| record.runs("sleep").len() == 1).await;
    let streamed = call("*/*");
    server.wait_for(|record| record.runs("sleep").len() == 2).await;
    skip(Duration::from_secs(16)).await;
    assert_eq!(streamed.await.unwrap().headers["content-type"], "text/event-stream");
    assert!(!plain.is_finished());
}
