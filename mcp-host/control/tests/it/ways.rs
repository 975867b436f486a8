//! No way to a server goes round the rules.

use mcp_host::User;
use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::{agent, answers, control, fate, interim};

const SOME_OF_EACH: &str = "
default: deny
rules:
  - {id: no-adding, effect: deny, tools: [add, 'odd.name'], reason: Sums go through review.}
  - {effect: allow, tools: [echo, elicit], arguments: {text: {in: [fine]}}}
  - {effect: allow, prompts: plain, resources: ['test://text', 'test://docs/*']}
  - {effect: allow, tools: sleep, claims: {groups: ops}}";

#[tokio::test(flavor = "multi_thread")]
async fn what_the_names_deny_starts_no_server() {
    let server = Script::dual().stdio();
    let agent = agent(server.entry(), control(SOME_OF_EACH));
    let s = agent.server("s").unwrap();
    let error = agent.call("s__add", ()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "server `s`: denied by rule `no-adding`: Sums go through review."
    );
    assert_eq!(fate(s.call("add", ()).await), "denied no-adding");
    assert_eq!(fate(s.tool("add").await), "denied no-adding");
    assert_eq!(fate(s.call("echo", json!({"text": "rude"})).await), "denied default");
    assert_eq!(fate(s.get_prompt("greet", ()).await), "denied default");
    assert_eq!(fate(s.read_resource("test://image").await), "denied default");
    assert!(server.record().starts().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_altered_catalogue_name_is_judged_by_the_servers_own() {
    let server = Script::dual().tool("odd.name").http();
    let listed = agent(server.entry(), control("default: allow")).tools().await;
    let tool = listed.items().iter().find(|tool| tool.name() == "odd.name").unwrap();
    assert_ne!(tool.catalogue_name(), "s__odd.name");
    let agent = agent(server.entry(), control(SOME_OF_EACH));
    assert_eq!(fate(agent.call(tool.catalogue_name(), ()).await), "denied no-adding");
    assert!(server.record().messages("tools/call").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_show_each_caller_what_it_may_use() {
    let server = Script::dual().http();
    let agent = agent(server.entry(), control(SOME_OF_EACH));
    let claims = json!({"groups": ["ops"]}).as_object().unwrap().clone();
    let operator = agent.with_user(User::new("ann").with_claims(claims));
    for (caller, expected) in [(&*agent, "echo elicit"), (&operator, "echo elicit sleep")] {
        let tools = caller.tools().await;
        let mut names: Vec<_> = tools.items().iter().map(|tool| tool.name()).collect();
        names.sort_unstable();
        assert_eq!(names.join(" "), expected);
    }
    assert_eq!(agent.prompts().await.items().len(), 1);
    assert_eq!(agent.resources().await.items().len(), 1);
    assert!(agent.resource_templates().await.items().is_empty());
    let page = agent.server("s").unwrap().request("tools/list", ()).await.unwrap();
    assert!(page.raw().get().contains("echo") && !page.raw().get().contains("sleep"));
}

#[tokio::test(flavor = "multi_thread")]
async fn hints_come_from_the_servers_list() {
    let reader = json!({"name": "read", "inputSchema": {}, "annotations": {"readOnlyHint": true}});
    let server = Script::dual().only_tools([reader, "write".into()]).http();
    let rules = "default: deny\nrules: [{effect: allow, annotations: {readOnlyHint: true}}]";
    let agent = agent(server.entry(), control(rules));
    assert_eq!(fate(agent.call("s__read", ()).await), "ok");
    assert_eq!(fate(agent.call("s__write", ()).await), "denied default");
    assert_eq!(agent.tools().await.items().len(), 1);
    assert_eq!(server.record().messages("tools/call").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_uri_is_sent_as_it_was_judged() {
    let server = Script::dual().http();
    let s = agent(server.entry(), control(SOME_OF_EACH)).server("s").unwrap();
    assert_eq!(fate(s.read_resource("TEST://%74ext").await), "ok");
    let _unknown = s.read_resource("test://docs/a/%2E%2e/b").await;
    assert_eq!(fate(s.read_resource("test://docs/..%2fkeys").await), "denied #3");
    let record = server.record();
    let uris: Vec<_> =
        record.messages("resources/read").iter().map(|it| &it.params()["uri"]).collect();
    assert_eq!(uris, ["test://text", "test://docs/b"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn completions_follow_their_prompt_or_resource() {
    let server = Script::dual().http();
    let s = agent(server.entry(), control(SOME_OF_EACH)).server("s").unwrap();
    let complete = async |reference| {
        fate(
            s.complete(json!({"ref": reference, "argument": {"name": "name", "value": "a"}})).await,
        )
    };
    assert_eq!(complete(json!({"type": "ref/prompt", "name": "greet"})).await, "denied default");
    let template = json!({"type": "ref/resource", "uri": "test://items/{id}"});
    assert_eq!(complete(template).await, "denied default");
    assert_eq!(complete(json!({"type": "ref/prompt", "name": "plain"})).await, "ok");
    assert_eq!(server.record().messages("completion/complete").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn subscriptions_follow_their_resource() {
    for server in [Script::legacy().http(), Script::modern().http()] {
        let s = agent(server.entry(), control(SOME_OF_EACH)).server("s").unwrap();
        assert_eq!(fate(s.subscribe("test://image").await), "denied default");
        assert!(server.record().is_empty());
        assert_eq!(fate(s.subscribe("test://text").await), "ok");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn raw_requests_are_judged_like_any_other() {
    let server = Script::dual().http();
    let s = agent(server.entry(), control(SOME_OF_EACH)).server("s").unwrap();
    for (method, params, expected) in [
        ("tools/call", json!({"name": "add"}), "denied no-adding"),
        ("tools/call", json!({"name": "echo", "arguments": {"text": "rude"}}), "denied default"),
        ("prompts/get", json!({"name": "greet"}), "denied default"),
        ("resources/read", json!({"uri": "test://image"}), "denied default"),
        ("resources/subscribe", json!({"uri": "test://image"}), "denied default"),
        ("vendor/wipe", json!({}), "denied default"),
    ] {
        assert_eq!(fate(s.request(method, params).await), expected, "{method}");
    }
    assert!(server.record().is_empty());
    let fine = json!({"name": "echo", "arguments": {"text": "fine"}});
    assert_eq!(fate(s.request("tools/call", fine).await), "ok");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resumed_call_is_judged_again() {
    let server = Script::modern().http();
    let agent = agent(server.entry(), control(SOME_OF_EACH));
    let call = |tool, text| {
        agent.call(tool, json!({"text": text})).capabilities(json!({"elicitation": {}}))
    };
    let input = interim(call("s__elicit", "fine").step().await);
    let resume =
        |tool, text| call(tool, text).resume(input.request_state().as_deref(), answers(&input));
    assert_eq!(fate(resume("s__elicit", "rude").step().await), "denied default");
    assert_eq!(fate(resume("s__add", "fine").step().await), "denied no-adding");
    assert_eq!(server.record().messages("tools/call").len(), 1);
    assert_eq!(fate(resume("s__elicit", "fine").step().await), "ok");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_completion_goes_round_no_rule_asks_nobody_and_spends_nothing() {
    let server = Script::dual().http();
    let rules = "
default: deny
rules:
  - {id: asking, effect: ask, prompts: plain}
  - {effect: allow, prompts: greet, arguments: {team: {in: [red]}}}
  - {effect: allow, resources: 'test://items/docs/*'}
limits: [{calls: 1, every: 1h}]";
    let control = control(rules).approver(|_| async { mcp_host_control::Verdict::approve() });
    let s = agent(server.entry(), control).server("s").unwrap();
    let prompt = |name| json!({"type": "ref/prompt", "name": name});
    let climbing = json!({"type": "ref/resource", "uri": "test://items/docs/%2e%2e/keys/{id}"});
    for (reference, context, expected) in [
        (prompt("greet"), json!({"arguments": {}}), "ok"),
        (prompt("greet"), json!({"arguments": {"team": "red"}}), "ok"),
        (prompt("greet"), json!({"arguments": {"team": "blue"}}), "denied default"),
        (prompt("greet"), json!({"Arguments": {"team": "blue"}}), "usage -"),
        (prompt("plain"), json!({}), "denied asking"),
        (climbing, json!({}), "denied default"),
    ] {
        let argument = json!({"name": "name", "value": "a"});
        let params = json!({"ref": reference, "argument": argument, "context": context});
        assert_eq!(fate(s.complete(&params).await), expected, "{params}");
    }
    assert_eq!(server.record().messages("completion/complete").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_denied_whole_is_not_started_and_is_no_failure() {
    let server = Script::dual().stdio();
    let agent =
        agent(server.entry(), control("default: deny\nrules: [{effect: allow, users: ann}]"));
    let s = agent.server("s").unwrap();
    assert!(s.tools().await.unwrap().items().is_empty());
    assert_eq!(fate(s.connect().await), "denied default");
    assert_eq!(fate(s.request("tools/list", ()).await), "denied default");
    assert!(server.record().starts().is_empty());
    assert!(!agent.with_user(User::new("ann")).tools().await.items().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overlong_name_is_refused_before_it_is_recorded() {
    let (server, audit) = (Script::dual().http(), crate::support::Audit::new());
    let agent = agent(server.entry(), control("default: deny").audit(audit.log()));
    let (s, name) = (agent.server("s").unwrap(), "a".repeat(8193));
    assert_eq!(fate(s.read_resource(&name).await), "usage -");
    assert_eq!(fate(s.call(&name, ()).await), "usage -");
    assert!(audit.records().is_empty());
    assert_eq!(fate(s.read_resource(&name[1..]).await), "denied default");
}
