use mcp_host_testkit::{Script, TestServer};
use serde_json::{Value, json};

use crate::support::*;

/// A server with these resources and templates, whose tool `link` returns a link to `link://1`.
fn offering(uris: &[&str], templates: &[&str]) -> TestServer {
    let items = |key: &str, all: &[&str]| {
        Value::from_iter(all.iter().map(|it| json!({key: it, "name": "n"})))
    };
    let link = json!({"type": "resource_link", "uri": "link://1", "name": "n"});
    let view = json!({"name": "show", "_meta": {"ui": {"resourceUri": "ui://view"}}});
    Script::legacy()
        .only_tools([json!({"name": "link"}), view])
        .rule(answers("resources/list", json!({"resources": items("uri", uris)})))
        .rule(answers(
            "resources/templates/list",
            json!({"resourceTemplates": items("uriTemplate", templates)}),
        ))
        .rule(answers("resources/read", json!({"contents": [{"uri": "x://same", "text": ""}]})))
        .rule(answers("tools/call", json!({"content": [link]})))
        .http()
}

/// Reads `uri`, and checks that `server` was asked for `own`.
async fn assert_reaches(client: &Client, uri: &str, server: &TestServer, own: &str) -> Value {
    let before = server.record().messages("resources/read").len();
    let result = client.result("resources/read", json!({"uri": uri})).await;
    let record = server.record();
    let reads = record.messages("resources/read");
    assert!(reads.len() == before + 1 && reads[before].params()["uri"] == own, "{uri}");
    result
}

#[tokio::test(flavor = "multi_thread")]
async fn each_listed_uri_and_template_leads_to_its_server_and_changes_only_if_it_collides() {
    let a = offering(&["x://same", "x://a"], &["t://{id}"]);
    let b =
        offering(&["x://same", "x://b", "mcp-host://server/a/x://a"], &["t://b/{id}", "u://{id}"]);
    let served = Served::open(builder([("a", a.entry()), ("b", b.entry())])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        let uris = column(&client.result("resources/list", json!({})).await["resources"], "uri");
        assert_eq!([&uris[0], &uris[1], &uris[3]], ["x://same", "x://a", "x://b"]);
        for (at, server) in [(0, &a), (2, &b)] {
            let result = assert_reaches(&client, &uris[at], server, "x://same").await;
            assert_eq!(result["contents"][0]["uri"], uris[at]);
        }
        assert_reaches(&client, &uris[4], &b, "mcp-host://server/a/x://a").await;

        let listed = client.result("resources/templates/list", json!({})).await;
        let templates = column(&listed["resourceTemplates"], "uriTemplate");
        assert_eq!([&templates[0], &templates[2]], ["t://{id}", "u://{id}"]);
        assert_reaches(&client, "t://b/7", &a, "t://b/7").await;
        assert_reaches(&client, &templates[1].replace("{id}", "7"), &b, "t://b/7").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn links_and_views_that_no_list_has_lead_to_their_server() {
    let (a, b) = (offering(&[], &[]), offering(&[], &[]));
    let served = Served::open(builder([("a", a.entry()), ("b", b.entry())])).await;
    let client = served.client(MODERN);
    for (tool, server, is_unchanged) in
        [("b__link", &b, true), ("a__link", &a, false), ("b__link", &b, true)]
    {
        let uri =
            column(&client.call(tool, json!({})).await.result().await["content"], "uri").remove(0);
        assert_eq!(uri == "link://1", is_unchanged);
        assert_reaches(&client, &uri, server, "link://1").await;
    }
    assert_reaches(&client, "ui://view", &a, "ui://view").await;
    let tools = client.result("tools/list", json!({})).await;
    for (at, server) in [(1, &a), (3, &b)] {
        let uri = tools["tools"][at]["_meta"]["ui"]["resourceUri"].as_str().unwrap();
        assert!(uri.starts_with("ui://"));
        assert_reaches(&client, uri, server, "ui://view").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_uri_with_its_server_in_it_can_be_subscribed_to_and_opens_no_other_agents_server() {
    let (a, b) = (Script::legacy().stdio(), Script::legacy().stdio());
    let agent = |id| mcp_host::Agent::new(id).unwrap();
    let access = [(agent("all"), "all-token"), (agent("narrow").servers(["a"]), "narrow-token")];
    let access = mcp_host_gateway::Access::agents(access).unwrap();
    let served = Served::to(access, builder([("a", a.entry()), ("b", b.entry())])).await;
    let uri = "mcp-host://server/b/test://text";
    served
        .agent("narrow", MODERN)
        .send("resources/read", json!({"uri": uri}))
        .await
        .error(200, -32602)
        .await;
    assert!(b.record().is_empty());

    let client = served.agent("all", MODERN);
    let mut changes = client.listen(&[uri]).await;
    let update =
        json!({"method": "notifications/resources/updated", "params": {"uri": "test://text"}});
    client.call("b__notify", update).await.result().await;
    assert_eq!(changes.hear("notifications/resources/updated").await["uri"], uri);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_view_calls_its_servers_tools_by_their_own_names() {
    let (views, plain) = (offering(&[], &[]), Script::legacy().only_tools(["link"]).http());
    let served = Served::open(builder([("plain", plain.entry()), ("views", views.entry())])).await;
    let client =
        served.client(MODERN).declaring(json!({"extensions": {"io.modelcontextprotocol/ui": {}}}));
    client.tools().await;
    client.call("link", json!({})).await.result().await;
    served.client(MODERN).call("link", json!({})).await.error(200, -32602).await;
    assert_eq!([&views, &plain].map(|it| it.record().calls("link").len()), [1, 0]);
}
