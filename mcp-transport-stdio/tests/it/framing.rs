use std::sync::Arc;

use futures_util::StreamExt;
use mcp_host_core::{Cause, Message, Outgoing, Output};
use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn stray_lines_are_reported_and_passed_over() {
    let log = r#"{"level":"info","id":1,"method":"GET"}"#;
    let server = Script::modern()
        .rule(Rule::start().then(Action::Text("Starting up\n\n  \r\nReady\r\n".into())))
        .rule(Rule::tool("echo").then(Action::Text(format!("{log}\n"))))
        .stdio();
    let peer = Peer::start(command_of(&server)).await;
    assert_eq!(text(peer.echo(1, "hi")).await, "hi");
    assert_eq!(peer.lines(Output::Stray), ["Starting up", "Ready", log]);
}

#[tokio::test(flavor = "multi_thread")]
async fn crlf_is_read_wherever_it_divides() {
    let server = Script::modern().line_end("\r\n").chunk_bytes(1).stdio();
    let peer = Peer::start(command_of(&server)).await;
    for id in 1..3 {
        assert_eq!(text(peer.echo(id, "東京")).await, "東京");
    }
    assert!(peer.lines(Output::Stray).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_is_written_as_one_line_that_ends_in_lf() {
    let peer = Peer::start(shell(&format!("head -n 1 | tr '\\r\\n' RN >&2; {ANSWER}"))).await;
    let pretty = "{\r\n\"id\":1,\n\"text\":\"a\\nb\"\n}\r\n";
    assert_eq!(result(peer.transport.send(Outgoing::request(1, pretty.into()))).await, "done");
    until(|| !peer.lines(Output::Stderr).is_empty()).await;
    assert_eq!(peer.lines(Output::Stderr), [r#"{"id":1,"text":"a\nb"}N"#]);
}

#[tokio::test(flavor = "multi_thread")]
async fn long_lines_pass_intact_in_both_directions() {
    let server = Script::modern().stdio();
    let peer = Peer::start(command_of(&server)).await;
    let long = "0123456789abcdef".repeat(1 << 15);
    let (echo, large) = (peer.echo(1, &long), peer.call(2, "large", json!({"bytes": 5 << 20})));
    assert!(text(echo).await == long);
    assert_eq!(text(large).await.as_str().unwrap().len(), 5 << 20);
    assert_eq!(text(peer.echo(3, "small")).await, "small");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn overlapping_calls_each_get_their_own_response() {
    let server = Script::modern().stdio();
    let peer = Arc::new(Peer::start(command_of(&server)).await);
    let mut callers = tokio::task::JoinSet::new();
    for caller in 0..64 {
        let peer = Arc::clone(&peer);
        callers.spawn(async move {
            for id in caller * 10..caller * 10 + 10 {
                // Some fill the pipe, so that senders meet a writer that is waiting for room.
                let sent = id.to_string().repeat(if id % 97 == 0 { 40_000 } else { 1 });
                assert!(text(peer.echo(id, &sent)).await == sent);
            }
        });
    }
    callers.join_all().await;
    assert_eq!(server.record().runs("echo").len(), 640);
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_goes_to_its_request_and_the_rest_to_the_listener() {
    let notice = json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"});
    let server = Script::modern().rule(Rule::tool("progress").then(Action::Send(notice))).stdio();
    let peer = Peer::start(command_of(&server)).await;
    let replies = all(peer.call(1, "progress", json!({"steps": 2, "ms": 0}))).await;
    assert!(matches!(
        replies[..],
        [
            Ok(Message::Notification { .. }),
            Ok(Message::Notification { .. }),
            Ok(Message::Response { .. })
        ]
    ));
    let heard = peer.transport.listen(http::HeaderMap::new()).next().await.unwrap().unwrap();
    assert!(heard.to_json().contains("list_changed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_one_way_message_ends_once_it_is_written() {
    let peer = Peer::start(shell("cat >&2")).await;
    for number in ["1", "2"] {
        assert!(all(peer.transport.send(Outgoing::one_way(number.into()))).await.is_empty());
    }
    until(|| peer.lines(Output::Stderr) == ["1", "2"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_on_stderr_does_not_block_the_child() {
    let script = format!("read request; head -c 2000000 /dev/zero | tr '\\0' x >&2; {ANSWER}");
    assert_eq!(result(Peer::start(shell(&script)).await.echo(1, "")).await, "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_last_response_counts_without_its_line_end() {
    let peer = Peer::start(shell(&format!("read request; {ANSWER} | tr -d '\\n'"))).await;
    assert_eq!(result(peer.echo(1, "")).await, "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn sloppy_replies_end_their_calls_and_leave_the_child_usable() {
    let broken = r#"{"jsonrpc":"2.0","id":2,"result":{oops}}"#;
    let server = Script::modern()
        .rule(Rule::tool("echo").nth(1).then(Action::Text("Loading... ".into())))
        .rule(
            Rule::tool("echo").nth(2).then(Action::Text(format!("{broken}\n"))).then(Action::Hang),
        )
        .stdio();
    let peer = Peer::start(command_of(&server)).await;
    assert_eq!(text(peer.echo(1, "found")).await, "found");
    assert_eq!(peer.lines(Output::Stray), ["Loading..."]);
    assert_eq!(failure(peer.echo(2, "")).await.cause(), Cause::Protocol);
    let floats = peer.call(3, "raw", json!({"json": r#"{"mean":NaN}"#}));
    assert_eq!(result(floats).await["mean"], json!(null));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prompt_without_a_line_end_is_among_the_last_output() {
    let peer = Peer::start(shell("echo Terms; printf 'Accept? '; exec sleep 600")).await;
    let output = || peer.transport.last_output().map(|output| output.expose().to_owned());
    until(|| output().as_deref() == Some("on stdout:\nTerms\nAccept?")).await;
}
