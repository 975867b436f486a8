use std::sync::Arc;

use mcp_host::{BoxFuture, Error, Interceptor, Invocation, ListEntry, Outcome, Reload};
use mcp_host_testkit::{Action, Latch, Rule, Script, skip_when};
use serde_json::json;

use crate::support::*;

/// Hides everything, and denies the requests that its function picks.
struct Denies(fn(&Invocation) -> bool);

impl Interceptor for Denies {
    fn intercept<'a>(&'a self, request: Invocation<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        if self.0(&request) {
            return Box::pin(async { Err(Error::denied("shut", "it is shut")) });
        }
        request.proceed()
    }

    fn shows(&self, _: &ListEntry<'_>) -> bool {
        false
    }
}

fn install(served: &Served, interceptor: Denies) {
    let reload = Reload::new().interceptors(vec![Arc::new(interceptor)]);
    served.gateway.host().prepare(reload).unwrap().commit();
}

#[tokio::test]
async fn a_late_list_does_not_outlive_the_interceptors_that_showed_it() {
    let latch = Latch::closed();
    let server = ever_slower(&latch).http();
    let served = Served::open(builder([("s", server.entry())]).limits(impatient())).await;
    let client = served.client(MODERN);
    let mut changes = client.listen(&[]).await;
    tools_without(&client, &server, 1).await;
    latch.open();
    changes.hear("notifications/tools/list_changed").await;
    assert_eq!(tools_without(&client, &server, 2).await, ["s__echo"]);
    install(&served, Denies(|_| false));
    assert_eq!(skip_when(client.tools(), served.metrics(), BRIEF).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denied_completion_starts_no_server() {
    let server = Script::dual().stdio();
    let served = Served::open(builder([("s", server.entry())]).only_server("s")).await;
    install(&served, Denies(|request| request.method() == "completion/complete"));
    let prompt = json!({"type": "ref/prompt", "name": "greet"});
    let params = json!({"ref": prompt, "argument": {"name": "name", "value": "b"}});
    let response = served.client(MODERN).send("completion/complete", params).await.message().await;
    assert_eq!(response["error"]["data"]["rule"], "shut", "{response}");
    assert!(server.record().starts().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_completions_has_none_from_the_first_request() {
    let hello = json!({"protocolVersion": LEGACY, "capabilities": {"prompts": {}},
        "serverInfo": {"name": "s", "version": "1"}});
    let unknown = Action::Error(json!({"code": -32601, "message": "no such method"}));
    let server = Script::legacy()
        .sessionless()
        .rule(Rule::on("initialize").then(Action::result(hello)))
        .rule(Rule::on("completion/complete").then(unknown))
        .http();
    let served = Served::open(builder([("s", server.entry())]).only_server("s")).await;
    let prompt = json!({"type": "ref/prompt", "name": "greet"});
    let params = json!({"ref": prompt, "argument": {"name": "name", "value": "b"}});
    let result = served.client(MODERN).result("completion/complete", params).await;
    assert_eq!(result["completion"]["values"], json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_denied_server_is_no_rival_for_a_resource() {
    let (open, shut) = (Script::dual().http(), Script::dual().http());
    let served = Served::open(builder([("shut", shut.entry()), ("open", open.entry())])).await;
    install(&served, Denies(|request| request.server_id() == "shut"));
    served.client(MODERN).result("resources/read", json!({"uri": "test://text"})).await;
    assert!(shut.record().is_empty());
}
