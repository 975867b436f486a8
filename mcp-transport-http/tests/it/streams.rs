use std::time::Duration;

use futures_util::StreamExt;
use mcp_host_core::{Cause, Delivery};
use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_reply_is_resumed_from_its_last_event() {
    let server = faulty(Script::legacy(), [Action::Cut { retry_ms: 1 }]).http();
    let peer = Peer::legacy(&server).await;
    peer.assert_works(1).await;

    let record = server.record();
    let [resumed] = record.http("GET")[..] else { panic!("{record:?}") };
    assert!(resumed.header("last-event-id").unwrap().starts_with("cut-"));
    assert_eq!(resumed.header("x-owner"), Some("ann"));
    assert_eq!(record.calls("echo").len(), 1);
    assert!(record.violations().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn resuming_is_bounded_and_its_failure_never_invites_a_repeat() {
    for (answer, attempts) in [
        (Action::status(503), 5),
        (Action::Drop, 5),
        (Action::status(404), 1),
        (Action::status(401), 1),
    ] {
        let script = faulty(Script::legacy(), [Action::Cut { retry_ms: 0 }]);
        let server = script.rule(Rule::http("GET").then(answer)).http();
        let error = failure(Peer::legacy(&server).await.echo(1)).await;
        assert_failure(&error, Delivery::Unknown, Cause::Io, "could not be resumed");
        assert_eq!((error.status(), server.record().http("GET").len()), (None, attempts));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_a_get_stream_keeps_its_session() {
    let page = Action::http(200, &[("content-type", "text/html")], "<p>Hello</p>");
    for answer in [400, 404, 405, 204].map(Action::status).into_iter().chain([page]) {
        let server = Script::legacy().rule(Rule::http("GET").then(answer)).http();
        let peer = Peer::legacy(&server).await;
        assert!(all(peer.listen()).await.is_empty());
        peer.assert_works(1).await;
        peer.close().await.unwrap();
        let record = server.record();
        assert_eq!((record.http("GET").len(), record.http("DELETE").len()), (1, 1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn listening_again_goes_on_from_the_last_event() {
    let label = ("content-type", "Text/Event-Stream; charset=utf-8");
    let events = "retry: 700\nid: e1\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"news\"}\n\n";
    let server = Script::legacy()
        .rule(Rule::http("GET").header("last-event-id", "e1").then(Action::status(400)))
        .rule(Rule::http("GET").nth(1).then(Action::http(200, &[label], events)))
        .rule(Rule::http("GET").nth(3).then(Action::status(401)))
        .http();
    let peer = Peer::legacy(&server).await;
    let [Ok(news), Err(end)] = &all(peer.listen()).await[..] else {
        panic!("not news, then the end")
    };
    assert!(news.to_json().contains("news"));
    assert_eq!((end.cause(), end.retry_after()), (Cause::Io, Some(Duration::from_millis(700))));

    for status in [400, 401] {
        let error = failure(peer.listen()).await;
        assert_eq!((error.cause(), error.status().unwrap().as_u16()), (Cause::Status, status));
    }
    let record = server.record();
    let resumed: Vec<_> =
        record.http("GET").iter().map(|get| get.header("last-event-id")).collect();
    assert_eq!(resumed, [None, Some("e1"), None]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_accepted_request_may_be_answered_on_the_get_stream() {
    let answers = [1, 99].map(|id| format!("data: {}\n\n", json!({"id": id, "result": "late"})));
    let server = faulty(Script::legacy(), [Action::status(202)])
        .rule(Rule::http("GET").then(Action::http(200, &[EVENTS], &answers.concat())))
        .http();
    let peer = Peer::legacy(&server).await;
    let mut listening = peer.listen();
    let answered = tokio::spawn(result(peer.echo(1)));
    let unanswered = tokio::spawn(failure(peer.echo(2)));
    server.wait_for(|record| record.calls("echo").len() == 2).await;

    assert!(listening.next().await.unwrap().unwrap().to_json().contains("99"));
    assert_eq!(answered.await.unwrap(), "late");
    failure(listening).await;
    assert_failure(&unanswered.await.unwrap(), Delivery::Unknown, Cause::Io, "GET stream ended");
    assert_failure(&failure(peer.echo(3)).await, Delivery::Unknown, Cause::Protocol, "HTTP 202");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_is_polled_for_as_long_as_it_gives_a_stream() {
    let nothing_yet = Rule::http("GET").times(7).then(Action::http(200, &[EVENTS], ": wait\n\n"));
    let server = faulty(Script::legacy(), [Action::Cut { retry_ms: 0 }]).rule(nothing_yet).http();
    Peer::legacy(&server).await.assert_works(1).await;
    let record = server.record();
    assert_eq!((record.http("GET").len(), record.calls("echo").len()), (8, 1));
}
