use std::process::Stdio;

use mcp_host_core::{Cause, ConnectOptions, Delivery, Outgoing, Output};
use mcp_host_testkit::process_is_alive;
use mcp_transport_stdio::ChildProcess;
use rustix::process::{Pid, test_kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

/// A launcher and its server, which both ignore the end of input and SIGTERM.
const STUBBORN: &str = "trap '' TERM; sleep 600 & echo $$ $!; wait";

/// Whether the process is there at all, be it as a zombie.
fn exists(pid: u32) -> bool {
    test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok()
}

async fn until_dead(pids: &[u32]) {
    until(|| !pids.iter().copied().any(process_is_alive)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_gets_its_last_message_and_exits_by_itself() {
    let (child, mut output, mut input) =
        ChildProcess::spawn(&shell("cat; echo bye >&2; exit 4"), ConnectOptions::new())
            .await
            .unwrap();
    input.write_all(b"plain bytes").await.unwrap();
    input.shutdown().await.unwrap();
    let mut echoed = String::new();
    output.read_to_string(&mut echoed).await.unwrap();
    assert_eq!(echoed, "plain bytes");
    assert_eq!(child.wait().await.unwrap().code(), Some(4));
    assert_eq!(child.stderr_tail().expose(), "bye");
    child.close().await.unwrap();
    assert!(!exists(child.id()));
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_shuts_stdin_first_and_sends_sigterm_next() {
    let script =
        "trap 'echo term >&2; exit' TERM; echo $$; cat >&2; echo eof >&2; sleep 600 & wait";
    let peer = Peer::start(shell(script)).await;
    let child = peer.pids().await[0];
    let _unread = peer.transport.send(Outgoing::one_way("first".into()));
    let _unread = peer.transport.send(Outgoing::one_way("last".into()));
    peer.close().await;
    assert!(!exists(child));
    until(|| peer.lines(Output::Stderr) == ["first", "last", "eof", "term"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_kills_a_stubborn_group_and_no_other() {
    let (peer, other) = (Peer::start(shell(STUBBORN)).await, Peer::start(shell(STUBBORN)).await);
    let (pids, others) = (peer.pids().await, other.pids().await);
    let waiting = peer.echo(1, "");
    tokio::join!(peer.close(), peer.close());
    assert!(!exists(pids[0]));
    until_dead(&pids).await;
    assert!(others.into_iter().all(process_is_alive));

    let error = failure(waiting).await;
    assert_eq!((error.delivery(), error.cause()), (Delivery::Unknown, Cause::Closed));
    assert_eq!(failure(peer.echo(2, "")).await.delivery(), Delivery::NotSent);
    peer.close().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_ends_what_a_polite_child_leaves_behind() {
    let peer = Peer::start(shell("sleep 600 >/dev/null 2>&1 & echo $!; read line")).await;
    let pids = peer.pids().await;
    peer.close().await;
    until_dead(&pids).await;
}

#[test]
fn dropping_kills_the_group_and_reaps_the_child_with_no_runtime_running() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for runtime_goes_first in [false, true] {
        let mut first = Some(runtime());
        let peer = first.as_ref().unwrap().block_on(Peer::start(shell(STUBBORN)));
        let pids = first.as_ref().unwrap().block_on(peer.pids());
        first.take_if(|_| runtime_goes_first);
        drop(peer);
        let deadline = std::time::Instant::now() + PATIENCE;
        while exists(pids[0]) || process_is_alive(pids[1]) {
            assert!(std::time::Instant::now() < deadline, "a process is left");
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_outlives_a_host_that_is_killed() {
    let mut host =
        host_process("ending::host_to_be_killed").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
    let pids: Vec<u32> = loop {
        let line = lines.next_line().await.unwrap().expect("the host ended");
        if let Some((_, pids)) = line.split_once("started ") {
            break serde_json::from_str(pids).unwrap();
        }
    };
    assert!(pids.len() == 4 && pids.iter().copied().all(process_is_alive));
    host.kill().await.unwrap();
    until_dead(&pids).await;
}

#[tokio::test]
#[ignore = "runs as a child of another test"]
async fn host_to_be_killed() {
    // The second child must not inherit the pipe of the first one's guard.
    let (first, second) = (Peer::start(shell(STUBBORN)).await, Peer::start(shell(STUBBORN)).await);
    println!("started {:?}", [first.pids().await, second.pids().await].concat());
    tokio::time::sleep(PATIENCE).await;
    panic!("this process was not killed");
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn no_process_descriptor_or_task_is_left() {
    let host = host_process("ending::host_that_counts").output().await.unwrap();
    assert!(String::from_utf8_lossy(&host.stdout).contains("1 passed"), "{host:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "runs as a child of another test"]
async fn host_that_counts() {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let tasks = tokio::runtime::Handle::current().metrics();
    let before = descriptors();

    Peer::start(shell("read line")).await.close().await;
    failure(Peer::start(shell("exit 1")).await.echo(1, "")).await;
    Peer::start(shell(STUBBORN)).await.pids().await;
    until(|| waitid(WaitId::All, peek).is_err()).await;
    until(|| descriptors() == before && tasks.num_alive_tasks() == 0).await;
}
