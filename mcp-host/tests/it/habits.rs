//! Servers that depart from the specification in ways that are common in the field.

use mcp_host::{ErrorKind, Handlers};
use mcp_host_testkit::{Action, Rule, Script};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_probe_that_is_blocked_or_unanswered_leads_to_initialize() {
    let blocked = Action::http(403, &[("content-type", "text/html")], "<html>Blocked</html>");
    each([blocked, Action::Hang], async |action| {
        let rig = Rig::new(LegacyHttp.with_rule(Rule::on("server/discover").then(action)));
        assert_eq!(echoed(rig.echo()).await["headers"]["mcp-protocol-version"], "2025-11-25");
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_revision_is_followed_by_an_older_one() {
    let listing = json!({"code": -32602, "message": "no", "data": {"supported": ["2025-03-26"]}});
    let wordy = json!({"code": -32600, "message": "Unsupported protocol version"});
    let unrelated = json!({"code": -32603, "message": "the database is down"});
    for (refusal, offers) in [(listing, 2), (wordy, 3), (unrelated, 1)] {
        let heard = Heard::new();
        let server = Memory::legacy().on_message(heard.sink()).with(move |message, peer| {
            match message["params"]["protocolVersion"].as_str() {
                Some("2025-03-26") => peer.reply(message, json!({"protocolVersion": "2025-03-26"})),
                Some(_) => peer.refuse(message, refusal.clone()),
                None => return false,
            }
            true
        });
        let call =
            on_memory(server, json!({})).build().agent(bot()).unwrap().call("s__work", ()).await;
        assert_eq!((call.is_ok(), count(&heard, "initialize")), (offers > 1, offers));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_refuses_elicitation_modes_is_offered_plain_capabilities() {
    let heard = Heard::<Value>::new();
    let server = Memory::legacy().on_message(heard.sink()).with(|message, peer| {
        let is_refused = message["params"]["capabilities"]["elicitation"]["form"].is_object();
        if is_refused {
            peer.refuse(message, json!({"code": -32603, "message": "Unrecognized field"}));
        }
        is_refused
    });
    let handlers = Handlers::new().form(|_| async { Ok(json!({"action": "cancel"})) });
    let agent = on_memory(server, json!({})).handlers(handlers).build().agent(bot()).unwrap();
    agent.call("s__work", ()).await.unwrap();
    let last = heard.all().into_iter().rfind(|message| message["method"] == "initialize").unwrap();
    assert_eq!(last["params"]["capabilities"], json!({"elicitation": {}}));
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_arguments_under_status_400_keep_the_session() {
    let body =
        r#"{"jsonrpc":"2.0","id":{id},"error":{"code":-32602,"message":"n must be positive"}}"#;
    let refusal = Action::http(400, &[("content-type", "application/json")], body);
    let rig = Rig::new(LegacyHttp.with_rule(Rule::tool("add").then(refusal)));
    let first = echoed(rig.echo()).await;
    fails(rig.call("add", json!({})).await, ErrorKind::Rpc, &["positive"]);
    assert_eq!(echoed(rig.echo()).await["session"], first["session"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn trace_context_reaches_the_server_and_splits_no_session() {
    let names = ["traceparent", "tracestate", "baggage"];
    let rig = Rig::with_entry(LegacyHttp.plain(), json!({"passthrough": names}));
    for (n, name) in names.into_iter().cycle().take(6).enumerate() {
        let echo = echoed(rig.caller(json!({name: n.to_string()})).call("s__echo", ())).await;
        assert_eq!(echo["headers"][name], n.to_string());
    }
    let record = rig.finish().await;
    assert_eq!(record.messages("initialize").len(), 1);
    assert_eq!(record.http("DELETE")[0].header("baggage"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_list_stands_for_an_empty_object_in_a_definition() {
    let tool = json!({"name": "php", "annotations": [], "inputSchema": {"type": "object", "properties": []}});
    let rig = Rig::new(Script::legacy().tool(tool).http());
    let definition = parsed(&rig.server.tool("php").await.unwrap().definition_as("php"));
    assert_eq!(
        definition,
        json!({"name": "php", "inputSchema": {"type": "object", "properties": {}}})
    );
    rig.call("php", json!({})).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_with_too_many_questions_is_refused() {
    let questions: serde_json::Map<_, _> =
        (0..101).map(|n| (n.to_string(), json!({"method": "ping"}))).collect();
    let asking =
        Action::result(json!({"resultType": "input_required", "inputRequests": questions}));
    let rig = Rig::new(ModernHttp.with_rule(Rule::tool("echo").then(asking)));
    fails(rig.echo().await, ErrorKind::Protocol, &["100 questions"]);
    assert_eq!(rig.count("tools/call"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_task_asks_or_logs_on_a_shared_channel_reaches_no_other_caller() {
    let heard = Heard::<Value>::new();
    let server = Memory::legacy().on_message(heard.sink()).with(|message, peer| {
        let tasks = json!({"tasks": {"requests": {"tools": {"call": {}}}}});
        let tool = json!({"name": "work", "execution": {"taskSupport": "optional"}});
        match message["method"].as_str() {
            Some("initialize") => {
                peer.reply(message, json!({"protocolVersion": "2025-11-25", "capabilities": tasks}))
            }
            Some("tools/list") => peer.reply(message, json!({"tools": [tool]})),
            Some("tools/call") if message["params"]["task"].is_object() => {
                peer.reply(message, json!({"task": {"taskId": "t", "status": "working"}}));
            }
            Some("tools/call") => {
                let meta = json!({"io.modelcontextprotocol/related-task": {"taskId": "t"}});
                peer.send(
                    json!({"id": "q", "method": "elicitation/create", "params": {"_meta": meta}}),
                );
                return false;
            }
            _ => return false,
        }
        true
    });
    let handlers = Handlers::new().form(|_| async { Ok(json!({"action": "accept"})) });
    let agent = on_memory(server, json!({})).handlers(handlers).build().agent(bot()).unwrap();
    agent.with_identity("alice").call("s__work", ()).start().await.unwrap();
    let logs = Heard::new();
    let call = agent.with_identity("bob").call("s__work", json!({"log": "of the task"}));
    call.on_log(mcp_host::LogLevel::Info, logs.sink()).await.unwrap();
    let answer = eventually(async || heard.all().into_iter().find(|it| it["id"] == "q")).await;
    assert_eq!((&answer["result"]["action"], logs.all().len()), (&json!("decline"), 0));
}
