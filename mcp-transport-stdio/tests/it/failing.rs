use mcp_host_core::{Cause, ConnectOptions, Delivery, Outgoing, ReceiveLimits, TransportError};
use mcp_host_testkit::{Action, Rule, Script, process_is_alive};
use serde_json::json;

use crate::support::*;

fn verdict(error: &TransportError) -> (Delivery, Cause) {
    (error.delivery(), error.cause())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_fails_the_call_with_its_status_and_later_ones_as_not_sent() {
    let server = Script::modern().stdio();
    let peer = Peer::start(command_of(&server)).await;
    let error = failure(peer.call(1, "crash", json!({"code": 7, "stderr": "bad key k-123"}))).await;
    assert_eq!(verdict(&error), (Delivery::Unknown, Cause::Closed));
    assert_eq!(error.to_string(), "the server exited with status 7");
    assert_eq!(error.detail().unwrap().expose(), "bad key k-123");
    assert!(!format!("{error:?}").contains("k-123"));

    for later in [peer.echo(2, ""), peer.transport.send(Outgoing::one_way("{}".into()))] {
        assert_eq!(verdict(&failure(later).await), (Delivery::NotSent, Cause::Closed));
    }
    assert_eq!(failure(peer.transport.listen(Default::default())).await.cause(), Cause::Closed);
    assert_eq!(server.record().received().len(), 1);
    peer.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_error_holds_stray_output_and_whole_last_lines_of_stderr() {
    let script = "echo Usage: srv; seq -f 'line-%g' 9000 >&2; printf unfinished >&2; kill -9 $$";
    let error = failure(Peer::start(shell(script)).await.echo(1, "")).await;
    assert!(error.to_string().contains("SIGKILL"), "{error}");
    let detail = error.detail().unwrap().expose();
    assert!(detail.starts_with("on stdout:\nUsage: srv\non stderr:\nline-"), "{detail}");
    assert!(detail.ends_with("line-9000\nunfinished") && detail.len() < 9000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_grandchild_that_holds_the_pipes_delays_nothing_and_is_ended() {
    let script = "trap '' TERM; sleep 600 & echo $!; read request; echo oops >&2; exit 3";
    let peer = Peer::start(shell(script)).await;
    let grandchild = peer.pids().await[0];
    let error = failure(peer.echo(1, "")).await;
    assert_eq!(error.to_string(), "the server exited with status 3");
    assert!(error.detail().unwrap().expose().ends_with("oops"));
    until(|| !process_is_alive(grandchild)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_closes_stdout_and_lives_on_is_ended() {
    let script = "echo $$; read request; echo oops >&2; exec sleep 600 >&-";
    let peer = Peer::start(shell(script)).await;
    let child = peer.pids().await[0];
    let error = failure(peer.echo(1, "")).await;
    assert_eq!(verdict(&error), (Delivery::Unknown, Cause::Closed));
    assert_eq!(error.to_string(), "the server closed its stdout");
    assert!(error.detail().unwrap().expose().ends_with("oops"));
    until(|| !process_is_alive(child)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_meets_a_closed_stdin_was_not_sent() {
    let peer = Peer::start(shell("exec <&-; echo $$; exec sleep 600")).await;
    peer.pids().await;
    let error = failure(peer.echo(1, &"x".repeat(1 << 20))).await;
    assert_eq!(verdict(&error), (Delivery::NotSent, Cause::Closed));
    assert_eq!(error.to_string(), "the server closed its stdin");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_the_child_could_read_whole_has_an_unknown_outcome() {
    let peer = Peer::start(shell("read first; head -c 100 >/dev/null; exit 1")).await;
    let (read, cut_off) = (peer.echo(1, ""), peer.echo(2, &"x".repeat(2 << 20)));
    let behind = [peer.echo(3, ""), peer.transport.send(Outgoing::one_way("{}".into()))];
    assert_eq!(failure(read).await.delivery(), Delivery::Unknown);
    for unsent in [cut_off].into_iter().chain(behind) {
        let error = failure(unsent).await;
        assert_eq!(error.delivery(), Delivery::NotSent);
        assert_eq!(error.to_string(), "the server exited with status 1");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_queue_for_a_child_that_does_not_read_is_bounded() {
    let peer = Peer::start(shell("exec sleep 600")).await;
    let send = |id| peer.transport.send(Outgoing::request(id, "x".repeat(33 << 20)));
    let queued = [send(1), send(2)];
    let error = failure(peer.echo(3, "")).await;
    assert_eq!(verdict(&error), (Delivery::NotSent, Cause::Overloaded));
    assert!(error.to_string().contains("64 MiB"));
    drop(peer);
    for replies in queued {
        assert_eq!(verdict(&failure(replies).await), (Delivery::NotSent, Cause::Closed));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_line_that_never_ends_fails_at_the_limit_and_finishes_the_transport() {
    for (limits, cause, name) in [
        (ReceiveLimits::new(1 << 20, 1 << 30), Cause::Protocol, "1 MiB (`message_bytes`)"),
        (ReceiveLimits::new(1 << 30, 1 << 20), Cause::Overloaded, "1 MiB (`receiving_bytes`)"),
    ] {
        let server = Script::modern().rule(Rule::tool("echo").then(Action::Endless)).stdio();
        let options = ConnectOptions::new().with_limits(limits.clone());
        let peer = Peer::try_start(command_of(&server), options).await.unwrap();
        let error = failure(peer.echo(1, "")).await;
        assert_eq!(verdict(&error), (Delivery::Unknown, cause));
        assert!(error.to_string().contains(name), "{error}");

        assert_eq!(verdict(&failure(peer.echo(2, "")).await), (Delivery::NotSent, Cause::Closed));
        assert_eq!(failure(peer.transport.listen(Default::default())).await.cause(), Cause::Closed);
        limits.meter().add(1 << 20).expect("the bytes were not given back");
        until(|| !process_is_alive(server.record().starts()[0].pid)).await;
    }
}
