//! The three tools that stand in for the catalogue.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_host::{BoxFuture, Error, Host, Interceptor, Invocation, ListEntry, Outcome, ToolIndex};
use mcp_host_gateway::Gateway;
use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::*;

async fn found(client: &Client, query: &str) -> Vec<String> {
    let result = client.call("search_tools", json!({"query": query})).await.result().await;
    let text: Value = result["content"][0]["text"].as_str().unwrap().parse().unwrap();
    assert_eq!(text, result["structuredContent"]);
    column(&text["tools"], "name")
}

async fn refusal(client: &Client, tool: &str, arguments: Value) -> String {
    let result = client.call(tool, arguments).await.result().await;
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_finds_describes_and_calls() {
    for (revision, script) in pairs() {
        let server = script.http();
        let served =
            Served::open(builder([("s", server.entry())]).pin("s__echo").pin("s__no")).await;
        let client = served.client(revision).start().await;
        assert_eq!(client.tools().await, ["search_tools", "describe_tool", "call_tool", "s__echo"]);
        assert_eq!(found(&client, "adding numbers").await[0], "s__add");
        let described =
            client.call("describe_tool", json!({"name": "s__add"})).await.result().await;
        assert_eq!(described["structuredContent"]["description"], "Adds two numbers.");
        let call = json!({"name": "s__mirror", "arguments": {"region": "eu"}});
        let result = client.call("call_tool", call).await.result().await;
        assert_eq!(result["structuredContent"]["arguments"], json!({"region": "eu"}));
        assert_eq!(client.echo("s__sleep").await["tool"], "sleep");

        assert!(
            refusal(&client, "call_tool", json!({"name": "s__nope"})).await.contains("no tool")
        );
        assert!(
            refusal(&client, "call_tool", json!({"name": "s__add", "a": 1})).await.contains("`a`")
        );
        assert!(refusal(&client, "search_tools", json!({})).await.contains("`query`"));
        assert!(server.record().calls("add").is_empty() && server.record().violations().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_served_alone_keeps_its_names() {
    let server = Script::modern().http();
    let served = Served::open(builder([("s", server.entry())]).only_server("s").pin("add")).await;
    let client = served.client(MODERN);
    assert_eq!(client.tools().await[3..], ["add"]);
    assert_eq!(found(&client, "echo").await[0], "echo");
    let result = client.call("call_tool", json!({"name": "echo"})).await.result().await;
    assert_eq!(result["structuredContent"]["tool"], "echo");
}

/// Keeps the agent `guest` from the server `vault`.
struct NoVault;

impl Interceptor for NoVault {
    fn intercept<'a>(&'a self, it: Invocation<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        if (it.identity().agent_id(), it.server_id()) == (Some("guest"), "vault")
            && it.name().is_some()
        {
            return Box::pin(async { Err(Error::denied("vault", "not for guests")) });
        }
        it.proceed()
    }

    fn shows(&self, it: &ListEntry<'_>) -> bool {
        (it.identity().agent_id(), it.server_id()) != (Some("guest"), "vault")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_lists_share_an_index_and_nobody_finds_what_they_may_not_list() {
    let [open, vault] = ["echo", "unlock"].map(|tool| Script::modern().only_tools([tool]).http());
    let host = Host::builder(config([("open", open.entry()), ("vault", vault.entry())]));
    let made = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&made);
    let builder = Gateway::builder(host.interceptor(NoVault)).pin("vault__unlock").search_with(
        move |tools| {
            count.fetch_add(1, Ordering::Relaxed);
            ToolIndex::new(tools)
        },
    );
    let served = Served::to(agents(["a", "b", "guest"]), builder).await;
    for id in ["a", "b", "a"] {
        assert_eq!(found(&served.agent(id, MODERN), "unlock").await, ["vault__unlock"]);
    }
    assert_eq!(made.load(Ordering::Relaxed), 1);

    let guest = served.agent("guest", MODERN);
    assert_eq!(found(&guest, "vault__unlock").await, [""; 0]);
    let listed = guest.result("tools/list", json!({})).await.to_string();
    assert!(listed.contains("Servers: open.") && !listed.contains("vault"), "{listed}");
    for tool in ["describe_tool", "call_tool"] {
        assert!(refusal(&guest, tool, json!({"name": "vault__unlock"})).await.contains("guests"));
    }
    assert!(vault.record().calls("unlock").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_list_for_500_tools_is_under_two_percent_of_the_whole() {
    let tools = (0..500).map(|n| {
        let schema = json!({"type": "object", "properties": {"id": {"type": "string"}}});
        json!({"name": format!("tool_{n}"), "description": "Reads one record.", "inputSchema": schema})
    });
    let server = Script::modern().only_tools(tools).http();
    let mut sizes = Vec::new();
    for builder in [builder([("s", server.entry())]), builder([("s", server.entry())]).search()] {
        let served = Served::open(builder).await;
        sizes.push(served.client(MODERN).send("tools/list", json!({})).await.text().await.len());
    }
    assert!(sizes[1] * 50 < sizes[0], "{sizes:?}");
}
