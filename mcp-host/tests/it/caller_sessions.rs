//! What is kept apart for each caller.

use mcp_host::{ErrorKind, ServerState};
use mcp_host_testkit::{Action, Rule};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_caller_sees_only_its_own_tools_even_if_the_server_calls_them_public() {
    each(REMOTE, async |kind| {
        let rig = Rig::new(kind.serve(|script| {
            let script = script.only_tools(["all"]).cache_scope("public");
            script.tool_for("x-user-id", "a", "of_a").tool_for("x-user-id", "b", "of_b")
        }));
        for (user, own) in [("a", "of_a"), ("b", "of_b"), ("a", "of_a")] {
            assert_eq!(names(&rig.as_user(user).tools().await.unwrap()), ["all", own]);
        }
        assert_eq!(rig.count("tools/list"), 2);
        assert_eq!(rig.tool_names().await, ["all"]);
        fails(rig.as_user("b").call("of_a", ()).await, ErrorKind::NotFound, &["of_a"]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_is_shared_by_those_whom_the_server_cannot_tell_apart() {
    each([LegacyHttp, Sse], async |kind| {
        let entry = json!({
            "passthrough": ["X-User-Id", "X-Request-Id", "X-Trace-Id"],
            "headers": {"X-Org": "${X-Tenant-Id}"},
        });
        let rig = Rig::with_entry(kind.plain(), entry);
        let session = async |header: &str, value: &str| {
            let caller = rig.caller(json!({"X-User-Id": "a", header: value}));
            echoed(caller.call("s__echo", ())).await["session"].take()
        };
        let first = session("X-Request-Id", "r1").await;
        for header in ["X-Request-Id", "X-Trace-Id", "Cookie"] {
            assert_eq!(session(header, "other").await, first, "{header}");
        }
        for header in ["X-User-Id", "X-Tenant-Id"] {
            assert_ne!(session(header, "other").await, first, "{header}");
        }
        rig.peer.wait_for(|record| record.listening().len() == 3).await;
        let record = rig.finish().await;
        let own = [record.http("GET"), record.http("DELETE")].concat();
        assert!(
            own.iter()
                .all(|r| r.header("x-user-id").is_some() && r.header("x-request-id").is_none())
        );
        assert_eq!(record.runs("echo")[1].header("x-request-id"), Some("other"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_identity_key_keeps_the_session_when_a_token_is_renewed() {
    let expired = Rule::any().header("authorization", "expired").then(Action::status(401));
    let rig = Rig::new(LegacyHttp.with_rule(expired));
    let call = |key: &str, token: &str| {
        rig.caller(json!({"Authorization": token})).with_identity(key).call("s__echo", ())
    };
    fails(call("ann", "expired").await, ErrorKind::Auth, &["401"]);
    let (old, new) = (echoed(call("ann", "old")).await, echoed(call("ann", "new")).await);
    assert_eq!(
        (&new["session"], &new["headers"]["authorization"]),
        (&old["session"], &json!("new"))
    );
    assert_ne!(echoed(call("bob", "old")).await["session"], old["session"]);
    let record = rig.finish().await;
    let deleted = record.http("DELETE").into_iter().find(|r| json!(r.session) == old["session"]);
    assert_eq!(deleted.unwrap().header("authorization"), Some("new"));
    assert!(!format!("{record:?}").contains("\"ann\""));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_callers_refusal_or_pause_is_not_anothers() {
    let pause = Action::http(429, &[("retry-after", "120")], "");
    let refusals = pairs(&[Rule::any(), Rule::tool("echo")], &[Action::status(401), pause]);
    each(pairs(&REMOTE, &refusals), async |(kind, (rule, action))| {
        let rig = Rig::new(kind.with_rule(rule.header("x-user-id", "bad").then(action)));
        rig.as_user("early").call("echo", ()).await.unwrap();
        rig.as_user("bad").call("echo", ()).await.unwrap_err();
        for user in ["early", "late"] {
            rig.as_user(user).call("echo", ()).await.unwrap();
            assert!(matches!(rig.as_user(user).state(), ServerState::Connected(_)));
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_does_not_move_a_token_given_for_one_url_to_another() {
    let (rig, elsewhere) = (Rig::new(ModernHttp.plain()), ModernHttp.plain());
    let metadata = json!({"_mcp_headers_by_server": {rig.peer.url(): {"Authorization": "t"}}});
    let caller = rig.agent.caller(&metadata).unwrap();
    assert_eq!(echoed(caller.call("s__echo", ())).await["headers"]["authorization"], "t");
    rig.host.reload(config(json!({"s": elsewhere.entry()})));
    assert_eq!(echoed(caller.call("s__echo", ())).await["headers"].get("authorization"), None);
}
