use futures_util::StreamExt;
use mcp_host_core::{Cause, ConnectOptions, Delivery, ReceiveLimits};
use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn messages_go_to_the_endpoint_and_opening_headers_only_with_the_stream() {
    for address in ["/rpc?s={session}", "rpc?s={session}", "{origin}/rpc?s={session}"] {
        let script = Script::legacy().endpoint(address).line_end("\r\n");
        let server =
            script.content_types("application/json", "text/event-stream; charset=utf-8").sse();
        let options = ConnectOptions::new().with_headers(headers(&[("x-opening", "1")]));
        let peer = Peer::open(&endpoint(&server), options).await.unwrap().initialize().await;
        tokio::join!(peer.assert_works(1), peer.assert_works(2));

        let record = server.record();
        assert_eq!(record.http("GET")[0].header("x-opening"), Some("1"));
        let call = record.calls("echo")[0];
        assert!(call.path == "/rpc" && call.query.starts_with("s="), "{call:?}");
        assert_eq!((call.header("x-opening"), call.header("x-owner")), (None, Some("ann")));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_on_another_origin_is_refused() {
    let elsewhere = Script::legacy().http();
    for address in [elsewhere.url(), format!("//{}/rpc", elsewhere.address())] {
        let server = Script::legacy().endpoint(&address).sse();
        let error = Peer::open(&endpoint(&server), ConnectOptions::new()).await.err().unwrap();
        assert_failure(&error, Delivery::NotSent, Cause::Protocol, "another origin");
    }
    assert!(elsewhere.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_does_not_open_says_why() {
    let page = Action::http(200, &[("content-type", "text/html")], "<p>Hello</p>");
    for (answer, delivery, cause, words) in [
        (Action::status(401), Delivery::Refused, Cause::Status, "HTTP 401"),
        (Action::status(404), Delivery::Refused, Cause::Status, "HTTP 404"),
        (Action::status(503), Delivery::NotSent, Cause::Status, "HTTP 503"),
        (page, Delivery::NotSent, Cause::Protocol, "(text/html) instead of an event stream"),
        (
            Action::http(200, &[EVENTS], ": hi\n\n"),
            Delivery::NotSent,
            Cause::Protocol,
            "`endpoint`",
        ),
    ] {
        let server = Script::legacy().rule(Rule::http("GET").then(answer)).sse();
        let error = Peer::open(&endpoint(&server), ConnectOptions::new()).await.err().unwrap();
        assert_failure(&error, delivery, cause, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_end_of_the_stream_finishes_the_transport() {
    let server = faulty(Script::legacy(), [Action::Hang]).sse();
    let peer = Peer::legacy(&server).await;
    let mut listening = peer.listen();
    server.notify("notifications/tools/list_changed", json!({}));
    assert!(listening.next().await.unwrap().unwrap().to_json().contains("list_changed"));

    let waiting = tokio::spawn(failure(peer.echo(1)));
    server.wait_for(|record| record.calls("echo").len() == 1).await;
    server.stop();
    assert_failure(&waiting.await.unwrap(), Delivery::Unknown, Cause::Closed, "");
    assert_eq!(failure(listening).await.cause(), Cause::Closed);
    assert_failure(&failure(peer.echo(2)).await, Delivery::NotSent, Cause::Closed, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_the_server_ends_in_good_order_is_closed_too() {
    let server = Script::legacy().sse();
    let peer = Peer::legacy(&server).await;
    server.end_streams();
    assert_failure(&failure(peer.listen()).await, Delivery::Unknown, Cause::Closed, "ended");
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_fails_a_notification_whose_post_hangs() {
    let server = Script::legacy().rule(Rule::on("slow").then(Action::Delay(600_000))).sse();
    let peer = Peer::legacy(&server).await;
    let waiting = tokio::spawn(failure(peer.notify("slow")));
    server.wait_for(|record| record.methods().contains(&"slow")).await;
    peer.close().await.unwrap();
    assert_failure(&waiting.await.unwrap(), Delivery::Unknown, Cause::Closed, "closed");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reply_to_a_post_settles_that_request_alone() {
    let server = Script::legacy()
        .rule(Rule::tool("echo").nth(1).then(Action::status(429)))
        .rule(Rule::tool("echo").nth(2).then(Action::http(200, &[JSON], DONE)))
        .rule(Rule::tool("echo").nth(4).then(Action::status(404)))
        .sse();
    let peer = Peer::legacy(&server).await;
    assert_failure(&failure(peer.echo(1)).await, Delivery::Refused, Cause::Status, "HTTP 429");
    assert_eq!(result(peer.echo(2)).await, "done");
    peer.assert_works(3).await;
    assert_failure(&failure(peer.echo(4)).await, Delivery::Refused, Cause::SessionExpired, "404");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_past_the_limit_finishes_the_transport() {
    let server = Script::legacy().sse();
    let options = ConnectOptions::new().with_limits(ReceiveLimits::new(1 << 20, 1 << 30));
    let peer = Peer::open(&endpoint(&server), options).await.unwrap().initialize().await;
    let error = failure(peer.call(1, "large", json!({"bytes": 2 << 20}))).await;
    assert_failure(&error, Delivery::Unknown, Cause::Protocol, "1 MiB");
    assert_failure(&failure(peer.listen()).await, Delivery::Unknown, Cause::Closed, "1 MiB");
    assert_failure(&failure(peer.echo(2)).await, Delivery::NotSent, Cause::Closed, "1 MiB");
}
