use std::io::Write;
use std::process::Stdio;

use mcp_host_testkit::{Event, Script, process_is_alive};

use crate::support::{Sandbox, eventually, parse};

const SLEEP: &str = "-c mcp.json call s sleep ms=600000";

#[test]
fn a_signal_cancels_the_call_cleans_up_and_still_writes_the_trace() {
    for (signal, exit) in [("INT", 130), ("TERM", 143)] {
        let server = Script::legacy().stdio();
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        let call = sandbox.start(&format!("{SLEEP} --trace t.json"));
        let pid = server.wait_blocking(|record| record.runs("sleep").len() == 1).starts()[0].pid;
        call.signal(signal);
        assert_eq!(call.wait().exits(exit).stdout, "");
        assert_eq!(server.record().messages("notifications/cancelled").len(), 1);
        assert!(!process_is_alive(pid));
        let events = &parse(&sandbox.read("t.json"))["mcp_events"];
        assert_eq!(
            [&events[2]["type"], &events[3]["type"]],
            ["mcp_tool_result", "mcp_connection_closed"]
        );
    }
}

#[test]
fn ctrl_c_ends_a_batch_that_waits_for_input_and_deletes_its_session() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let mut batch = sandbox.start("-c mcp.json batch");
    batch.send("{\"server\":\"s\",\"tool\":\"echo\"}\n");
    assert!(batch.receive()["result"].is_object());
    batch.signal("INT");
    batch.wait().exits(130);
    assert_eq!(server.record().http("DELETE").len(), 1);
}

#[test]
fn no_child_outlives_a_program_that_is_killed() {
    let server = Script::modern().stubborn().launcher().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let call = sandbox.start(SLEEP);
    let record = server.wait_blocking(|record| record.runs("sleep").len() == 1);
    let pid = record.runs("sleep")[0].pid;
    assert!(process_is_alive(pid));
    call.signal("KILL");
    eventually("the server is gone", || !process_is_alive(pid));
}

#[test]
fn a_closed_pipe_ends_the_program_quietly_and_hides_no_failure() {
    let server = Script::legacy().http();
    let needy = serde_json::json!({"command": "${ABSENT}"});
    let sandbox = Sandbox::with_servers([("s", server.entry()), ("needy", needy)]);
    for (words, exit) in [
        ("call s large bytes=1000000", 0),
        ("tools s", 0),
        ("batch", 0),
        ("completions bash", 0),
        ("--help", 0),
        ("check --json", 3),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let (input, mut lines) = std::io::pipe().unwrap();
        lines.write_all("{\"server\":\"s\",\"tool\":\"echo\"}\n".repeat(2).as_bytes()).unwrap();
        let mut command = sandbox.command(&format!("-c mcp.json {words}"));
        let ended = command.stdin(input).stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(
            (ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)),
            (Some(exit), ""),
            "{words}"
        );
    }
    assert_eq!([server.record().runs("echo").len(), server.record().http("DELETE").len()], [1, 3]);
}

#[test]
fn a_child_that_will_not_end_loses_its_input_then_gets_sigterm_and_then_sigkill() {
    let server = Script::modern().stubborn().stdio();
    Sandbox::with_servers([("s", server.entry())]).run("-c mcp.json call s echo").exits(0);
    let record = server.record();
    let [.., Event::InputClosed(_), Event::Terminated(pid)] = record.events[..] else {
        panic!("{record:#?}");
    };
    assert!(!process_is_alive(pid));
}
