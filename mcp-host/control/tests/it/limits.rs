use std::sync::Arc;

use mcp_host::{Agent, Config, Host, Reload, User};
use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::{agent, control, fate, rules};

#[tokio::test(flavor = "multi_thread")]
async fn each_user_has_a_budget_that_denials_and_reloads_leave_alone() {
    let server = Script::dual().http();
    let limits = "limits: [{id: fair, per: [user], calls: 2, every: 1h}]";
    let control =
        control(&format!("default: allow\nrules: [{{effect: deny, tools: add}}]\n{limits}"));
    let config = Config::parse(&json!({"mcpServers": {"s": server.entry()}}).to_string()).unwrap();
    let host = Host::builder(config).build();
    let install = |control| host.prepare(Reload::new().interceptors(vec![Arc::new(control)]));
    install(control.clone()).unwrap().commit();
    let agent = host.agent(Agent::anonymous()).unwrap();
    let [ann, bob] = ["ann", "bob"].map(|id| agent.with_user(User::new(id)));

    assert_eq!(fate(ann.call("s__add", ()).await), "denied #1");
    for expected in ["ok", "ok", "rate_limited fair"] {
        assert_eq!(fate(ann.call("s__echo", ()).await), expected);
    }
    install(control.rules(rules(&format!("default: allow\n{limits}")))).unwrap().commit();
    let wait = ann.call("s__echo", ()).await.unwrap_err().retry_after().unwrap();
    assert!((1500..=1800).contains(&wait.as_secs()), "{wait:?}");
    assert_eq!(fate(bob.call("s__add", json!({"a": 1, "b": 2})).await), "ok");
    assert_eq!(server.record().messages("tools/call").len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_given_up_frees_its_place() {
    let server = Script::dual().rule(Rule::tool("sleep").then(Action::Hang)).http();
    let agent = agent(server.entry(), control("default: allow\nlimits: [{concurrent: 1}]"));
    let hung = tokio::spawn(agent.call("s__sleep", ()).into_future());
    server.wait_for(|record| !record.calls("sleep").is_empty()).await;
    assert_eq!(fate(agent.call("s__echo", ()).await), "rate_limited #1");
    hung.abort();
    assert!(hung.await.unwrap_err().is_cancelled());
    assert_eq!(fate(agent.call("s__echo", ()).await), "ok");
}
