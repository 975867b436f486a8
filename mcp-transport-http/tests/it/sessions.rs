use mcp_host_core::{Cause, Delivery};
use mcp_host_testkit::{Action, Rule, Script};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_session_is_named_in_every_request_and_deleted_once() {
    let server = Script::legacy().http();
    let peer = Peer::legacy(&server).await;
    peer.assert_works(1).await;
    peer.close().await.unwrap();
    peer.close().await.unwrap();

    let record = server.record();
    let [hello, notice, call, delete] = record.received()[..] else { panic!("{record:?}") };
    let session = call.header("mcp-session-id");
    assert!(session.is_some() && hello.header("mcp-session-id").is_none());
    assert!([notice, delete].iter().all(|request| request.header("mcp-session-id") == session));
    assert_eq!(
        (delete.http_method.as_deref(), delete.header("x-owner")),
        (Some("DELETE"), Some("ann"))
    );
    assert!(record.violations().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_offered_to_a_modern_request_is_not_adopted() {
    for status in [200, 400] {
        let offer = Action::http(status, &[JSON, ("mcp-session-id", "stray")], DONE);
        let server =
            Script::legacy().sessionless().rule(Rule::tool("echo").nth(1).then(offer)).http();
        let peer = Peer::modern(&server).await;
        all(peer.echo(1)).await;
        peer.initialize().await.close().await.unwrap();
        let record = server.record();
        assert!(record.received().iter().all(|request| request.header("mcp-session-id").is_none()));
        assert!(record.http("DELETE").is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_session_is_told_from_other_refusals() {
    let rpc = |code: i64, text: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":null,"error":{{"code":{code},"message":"{text}"}}}}"#)
    };
    for (action, cause) in [
        (Action::ForgetSessions, Cause::SessionExpired),
        (
            Action::http(400, &[], &rpc(-32000, "Bad Request: No valid session ID provided")),
            Cause::SessionExpired,
        ),
        (Action::http(400, &[], "Session not found"), Cause::SessionExpired),
        (Action::http(400, &[], &rpc(-32602, "`session` must be a string")), Cause::Status),
        (Action::http(404, &[], &rpc(-32601, "Method not found")), Cause::Status),
        (Action::http(400, &[], &rpc(-32602, "Unknown session `tab`")), Cause::Status),
        (Action::http(401, &[], "Unauthorized: Session not found"), Cause::SessionExpired),
        (Action::http(401, &[("www-authenticate", "Bearer")], "Session expired"), Cause::Status),
    ] {
        let server = faulty(Script::legacy(), [action]).http();
        let peer = Peer::legacy(&server).await;
        assert_failure(&failure(peer.echo(1)).await, Delivery::Refused, cause, "HTTP 4");
        peer.close().await.unwrap();
        assert_eq!(server.record().http("DELETE").is_empty(), cause == Cause::SessionExpired);
    }
    let server = faulty(Script::legacy().sessionless(), [Action::status(404)]).http();
    assert_eq!(failure(Peer::legacy(&server).await.echo(1)).await.cause(), Cause::Status);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_delete_is_reported_unless_nothing_is_left_to_delete() {
    for (action, is_ok) in [
        (Action::status(404), true),
        (Action::status(405), true),
        (Action::status(500), false),
        (Action::Hang, false),
    ] {
        let server = Script::legacy().rule(Rule::http("DELETE").then(action)).http();
        assert_eq!(Peer::legacy(&server).await.close().await.is_ok(), is_ok);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_or_dropping_fails_what_waits_and_sends_nothing_more() {
    for (closes, is_sse) in [(true, false), (false, false), (true, true), (false, true)] {
        let script = faulty(Script::legacy(), [Action::Hang]);
        let server = if is_sse { script.sse() } else { script.http() };
        let peer = Peer::legacy(&server).await;
        let (waiting, listening) =
            (tokio::spawn(failure(peer.echo(1))), tokio::spawn(failure(peer.listen())));
        server.wait_for(|record| record.calls("echo").len() == 1).await;
        let unpolled = [peer.echo(2), peer.notify("notifications/roots/list_changed")];
        if closes {
            peer.close().await.unwrap()
        } else {
            drop(peer)
        }

        assert_failure(&waiting.await.unwrap(), Delivery::Unknown, Cause::Closed, "closed");
        assert_eq!(listening.await.unwrap().cause(), Cause::Closed);
        for replies in unpolled {
            assert_failure(&failure(replies).await, Delivery::NotSent, Cause::Closed, "closed");
        }
        assert_eq!(server.record().methods().last(), Some(&"tools/call"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_about_sessions_ends_ours_only_if_a_ping_meets_it_too() {
    let body = r#"{"jsonrpc":"2.0","id":{id},"error":{"code":-32005,"message":"Stale SESSION"}}"#;
    for (status, body) in [(200, body), (500, body), (409, body), (422, "session? what session?")] {
        for meets_ping in [true, false] {
            let rule = if meets_ping { Rule::http("POST") } else { Rule::tool("echo") };
            let server = Script::legacy().http();
            let peer = Peer::legacy(&server).await;
            server.add_rule(rule.then(Action::http(status, &[], body)));
            let error = all(peer.echo(1)).await.pop().unwrap().err();
            let is_expired = error.is_some_and(|error| {
                (error.cause(), error.delivery()) == (Cause::SessionExpired, Delivery::Refused)
            });
            assert_eq!(is_expired, meets_ping, "{status}");
            assert_eq!(server.record().methods()[2..], ["tools/call", "ping"]);
        }
    }
}
