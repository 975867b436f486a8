//! What happens at each of the host's limits.

use mcp_host::{Error, ErrorKind, ServerState, ToolResult};
use mcp_host_testkit::{Action, Rule};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::support::Kind::*;
use crate::support::*;

/// Starts a call that goes on until it is aborted.
async fn occupy(rig: &Rig, user: &str) -> JoinHandle<Result<ToolResult, Error>> {
    let before = rig.record().runs("sleep").len();
    let call = tokio::spawn(rig.as_user(user).call("sleep", json!({"ms": 600_000})).into_future());
    rig.peer.wait_for(|record| record.runs("sleep").len() > before).await;
    call
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_past_the_limit_fails_its_call_and_a_large_one_arrives_whole() {
    each(ALL, async |kind| {
        let peer = kind.with_rule(Rule::tool("image").then(Action::Endless));
        let rig = Rig::with_host(peer, limited(|limits| limits.message_bytes = 1 << 20));
        for (tool, arguments) in [("large", json!({"bytes": 1 << 20})), ("image", json!({}))] {
            let call = soon(rig.call(tool, arguments)).await;
            let error = fails(call, ErrorKind::Protocol, &["`message_bytes`"]);
            assert!(error.may_have_run() && rig.record().calls(tool).len() == 1);
        }
        assert_eq!(
            rig.call("large", json!({"bytes": 1_000_000})).await.unwrap().text().len(),
            1_000_000
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_room_to_receive_is_overload_and_fails_no_server() {
    each(ALL, async |kind| {
        let rig = Rig::with_host(kind.plain(), limited(|limits| limits.receiving_bytes = 100_000));
        let call = rig.call("large", json!({"bytes": 1 << 20}));
        assert!(fails(call.await, ErrorKind::Overloaded, &["`receiving_bytes`"]).may_have_run());
        assert!(!matches!(rig.server.state(), ServerState::Failed(_)));
        rig.echo().await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_past_the_limit_is_refused_until_another_ends() {
    let rig = Rig::with_host(ModernStdio.plain(), limited(|limits| limits.requests_in_flight = 2));
    let (first, _second) = (occupy(&rig, "a").await, occupy(&rig, "b").await);
    let error = fails(rig.echo().await, ErrorKind::Overloaded, &["`requests_in_flight`"]);
    assert!(error.http_status() == 503 && !error.may_have_run());
    first.abort();
    first.await.unwrap_err();
    rig.echo().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_idlest_session_makes_room_and_a_busy_one_never_does() {
    let rig = Rig::with_host(LegacyHttp.plain(), limited(|limits| limits.connections = 3));
    let busy = occupy(&rig, "busy").await;
    for user in ["a", "b", "a", "c"] {
        rig.as_user(user).call("echo", ()).await.unwrap();
    }
    let record = rig.peer.wait_for(|record| !record.http("DELETE").is_empty()).await;
    assert_eq!(
        (record.http("DELETE")[0].header("x-user-id"), rig.host.connection_count()),
        (Some("b"), 3)
    );

    let _others = (occupy(&rig, "a").await, occupy(&rig, "c").await);
    fails(rig.as_user("d").call("echo", ()).await, ErrorKind::Overloaded, &["`connections`"]);
    assert!(matches!(rig.as_user("d").state(), ServerState::Ready) && !busy.is_finished());
    busy.abort();
    busy.await.unwrap_err();
    rig.as_user("d").call("echo", ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_least_recently_used_list_makes_room() {
    let rig = Rig::with_host(LegacyHttp.plain(), limited(|limits| limits.cached_lists = 2));
    for user in ["a", "b", "a", "c", "a", "c", "b"] {
        rig.as_user(user).call("echo", ()).await.unwrap();
    }
    let record = rig.record();
    let listers: Vec<_> =
        record.messages("tools/list").iter().flat_map(|r| r.header("x-user-id")).collect();
    assert_eq!(listers, ["a", "b", "c", "b"]);
}
