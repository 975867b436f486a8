use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use mcp_host_core::{Cause, ConnectOptions, Delivery, Message, ReceiveLimits};
use mcp_host_testkit::{Action, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_is_understood_whatever_its_label() {
    let event = format!("event: message\ndata: {DONE}\n\n");
    let labels =
        ["Application/JSON; charset=utf-8", "TEXT/Event-Stream;charset=UTF-8", "text/html"];
    let bodies =
        [DONE, &format!("\u{feff}\n {DONE}"), &format!("[{DONE}]"), &event, event.trim_end()];
    for body in bodies {
        for label in labels.map(|label| vec![("content-type", label)]).into_iter().chain([vec![]]) {
            assert_eq!(payload(outcome_of(Action::http(200, &label, body)).await), "done");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn events_are_read_with_any_line_end_wherever_chunks_divide() {
    for end in ["\r\n", "\r", "\n"] {
        let script = Script::modern().sse_replies().multiline_data().line_end(end).chunk_bytes(1);
        let server = script.http();
        Peer::modern(&server).await.assert_works(1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_comes_before_the_response_and_large_results_are_whole() {
    let server = Script::modern().http();
    let peer = Peer::modern(&server).await;
    let replies = all(peer.call(1, "progress", json!({"steps": 2, "ms": 0}))).await;
    let is_response = |reply: &Result<_, _>| matches!(reply, Ok(Message::Response { .. }));
    assert_eq!(replies.iter().map(is_response).collect::<Vec<_>>(), [false, false, true]);

    for id in [2, 3] {
        let large = result(peer.call(id, "large", json!({"bytes": 3 << 20}))).await;
        assert_eq!(large["content"][0]["text"].as_str().unwrap().len(), 3 << 20);
        server.update(Script::sse_replies);
    }
    assert!(server.record().violations().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn stray_events_are_reported_and_the_responses_of_others_passed_over() {
    let noise = ": hello\n\ndata: not json\n\nevent: ping\ndata: tick\n\n".to_owned();
    let foreign = json!({"jsonrpc": "2.0", "id": 99, "result": {}});
    let server = faulty(Script::modern(), [Action::Text(noise), Action::Send(foreign)]).http();
    let stray = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&stray);
    let options =
        ConnectOptions::new().on_output(move |_, line| sink.lock().unwrap().push(line.to_owned()));
    let mut replies = all(Peer::open(&endpoint(&server), options).await.unwrap().echo(1)).await;
    assert_eq!(payload(replies.remove(0))["content"][0]["text"], "東京");
    assert_eq!(*stray.lock().unwrap(), ["not json"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_without_a_usable_id_answers_the_request() {
    for id in ["null", "\"server-error\""] {
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":1,"message":"no"}}}}"#);
        let reply = outcome_of(Action::http(200, &[JSON], &body)).await.unwrap();
        assert!(
            matches!(reply, Message::Response { id: Some(id), outcome: Err(_) } if id.as_number() == Some(1))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_without_the_response_fails_at_once() {
    let cut = "HTTP/1.1 200 \r\ncontent-length: 100\r\n\r\n{\"jsonrpc\"";
    for (action, cause, words) in [
        (Action::status(202), Cause::Protocol, "HTTP 202 Accepted"),
        (Action::status(204), Cause::Protocol, "empty body"),
        (Action::http(200, &[JSON], " \n"), Cause::Protocol, "empty body"),
        (Action::http(200, &[JSON], r#"{"ok":true}"#), Cause::Protocol, "not a JSON-RPC message"),
        (Action::http(200, &[JSON], &DONE.replace("{id}", "9")), Cause::Protocol, "no response"),
        (Action::Garbage, Cause::Protocol, "not valid JSON"),
        (Action::http(200, &[EVENTS], "id: 1\ndata:\n\n"), Cause::Io, "before the response"),
        (Action::Bytes(cut.into()), Cause::Io, "during the reply"),
        (Action::Bytes("SSH-2.0\r\n".into()), Cause::Io, "before a reply"),
    ] {
        assert_failure(&outcome_of(action).await.unwrap_err(), Delivery::Unknown, cause, words);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_never_ends_fails_at_the_limit_and_is_not_resumed() {
    for script in [Script::legacy(), Script::legacy().sse_replies().event_ids()] {
        let server = faulty(script, [Action::Endless]).http();
        let limits = ReceiveLimits::new(1 << 20, 1 << 20);
        let options = ConnectOptions::new().with_limits(limits.clone());
        let peer = Peer::open(&endpoint(&server), options).await.unwrap().initialize().await;
        assert_failure(&failure(peer.echo(1)).await, Delivery::Unknown, Cause::Protocol, "1 MiB");
        limits.meter().add(1 << 20).expect("the bytes were not given back");
        assert!(server.record().http("GET").is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_replies_closes_the_connection() {
    let server = Script::modern().http();
    let peer = Peer::modern(&server).await;
    let mut replies = peer.call(1, "progress", json!({"steps": 100_000, "ms": 10}));
    replies.next().await.unwrap().unwrap();
    drop(replies);
    let record = server.wait_for(|record| !record.disconnected().is_empty()).await;
    assert_eq!(record.disconnected()[0].id(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn sloppy_json_gives_a_result_or_an_error_at_once_on_every_transport() {
    let legacy = Script::legacy;
    for server in [legacy().http(), legacy().sse_replies().event_ids().http(), legacy().sse()] {
        let peer = Peer::legacy(&server).await;
        let raw = |id, json: &str| peer.call(id, "raw", json!({"json": json}));
        assert_eq!(result(raw(1, r#"[NaN,"\ud83d"]"#)).await, json!([null, "\u{fffd}"]));
        let error = failure(raw(2, "{'a':1}")).await;
        assert_failure(&error, Delivery::Unknown, Cause::Protocol, "not valid JSON");
        peer.assert_works(3).await;
    }
    let warned = format!("<b>Deprecated</b>: on line 3\n{DONE}");
    let reply = outcome_of(Action::http(200, &[("content-type", "text/html")], &warned)).await;
    assert_eq!(payload(reply), "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compressed_reply_is_limited_by_its_decoded_size() {
    for (bytes, fits) in [(1 << 19, true), (1 << 21, false)] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        serde_json::to_writer(&mut gzip, &json!({"id": 1, "result": "x".repeat(bytes)})).unwrap();
        let body = gzip.finish().unwrap();
        let head = format!(
            "HTTP/1.1 200 \r\ncontent-encoding: gzip\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let server = faulty(Script::modern(), [Action::Bytes([head.into(), body].concat())]).http();
        let options = ConnectOptions::new().with_limits(ReceiveLimits::new(1 << 20, 1 << 30));
        let peer = Peer::open(&endpoint(&server), options).await.unwrap();
        if fits {
            assert_eq!(result(peer.echo(1)).await.as_str().unwrap().len(), bytes);
        } else {
            assert_failure(
                &failure(peer.echo(1)).await,
                Delivery::Unknown,
                Cause::Protocol,
                "1 MiB",
            );
        }
    }
}
