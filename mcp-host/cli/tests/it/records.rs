use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use mcp_host_testkit::{Action, Rule, Script};
use serde_json::{Value, json};

use crate::support::{Running, Sandbox, eventually, parse};

fn types(events: &Value) -> Vec<&str> {
    events.as_array().unwrap().iter().map(|event| event["type"].as_str().unwrap()).collect()
}

#[test]
fn the_trace_is_written_whether_the_call_succeeds_or_fails() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for (tool, exit) in [("echo", 0), ("crash", 3)] {
        sandbox.run(&format!("-c mcp.json call s {tool} --trace t.json")).exits(exit);
        let trace = parse(&sandbox.read("t.json"));
        assert_eq!(trace["mcp_servers"][0]["id"], "s");
        assert_eq!(trace["mcp_tool_calls"][0]["name"], format!("mcp/s/{tool}"));
        let order = [
            "mcp_connection_initialized",
            "mcp_tools_discovered",
            "mcp_tool_result",
            "mcp_connection_closed",
        ];
        assert_eq!(types(&trace["mcp_events"]), order);
    }
    sandbox.run("-c absent.json call s echo --trace new.json").exits(2);
    assert_eq!(
        parse(&sandbox.read("new.json")),
        json!({"mcp_servers": [], "mcp_tool_calls": [], "mcp_events": []})
    );
}

#[test]
fn a_call_that_was_never_sent_is_traced_once() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for (words, key, value) in [
        ("unlisted a=1", "name", "mcp/s/unlisted"),
        ("unlisted", "name", "mcp/s/unlisted"),
        ("echo text=a -H 'Host: h'", "code", "010109"),
    ] {
        sandbox.run(&format!("-c mcp.json call s {words} --trace t.json")).exits(2);
        let trace = parse(&sandbox.read("t.json"));
        let events = trace["mcp_events"].as_array().unwrap().iter();
        let refused: Vec<_> =
            events.filter(|it| it["type"] == "mcp_call_refused").map(|it| &it[key]).collect();
        assert_eq!(refused, [value]);
        assert_eq!(trace["mcp_tool_calls"], json!([]));
    }
}

#[test]
fn a_jsonl_trace_gets_each_event_as_it_happens() {
    let server = Script::modern().rule(Rule::tool("echo").then(Action::Hang)).http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    sandbox.write("t.jsonl", "stale\n");
    let _call = sandbox.start("-c mcp.json call s echo --trace t.jsonl");
    eventually("the call is traced", || sandbox.read("t.jsonl").contains("mcp_tool_call"));
    let events: Value = sandbox.read("t.jsonl").lines().map(parse).collect();
    assert_eq!(
        types(&events),
        ["mcp_connection_initialized", "mcp_tools_discovered", "mcp_tool_call"]
    );
}

#[test]
fn a_record_that_cannot_be_written_stops_the_run_before_it_starts() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let config = sandbox.read("mcp.json");
    sandbox.write("in.json", "{}");
    for (flags, cause) in [
        ("--trace absent/t.json", "can't write absent/t.json"),
        ("--wire ./mcp.json", "is a config"),
        ("--trace t --wire t", "a file each"),
        ("--trace ./u --wire u", "a file each"),
        ("--args @in.json --trace in.json", "another input"),
        ("text=@in.json --wire ./in.json", "another input"),
        ("--metadata @in.json --trace in.json", "another input"),
    ] {
        sandbox.run(&format!("-c mcp.json call s echo {flags}")).exits(2).says(cause);
    }
    let serve = "-c mcp.json serve --listen 127.0.0.1:0 --agents in.json --wire in.json";
    sandbox.run(serve).exits(2).says("another input");
    assert!(server.record().is_empty());
    assert_eq!(sandbox.read("in.json"), "{}");
    assert_eq!(sandbox.read("mcp.json"), config);
}

#[test]
fn a_cleanup_failure_is_reported_beside_the_first_error() {
    let server = Script::legacy().rule(Rule::http("DELETE").then(Action::status(500))).http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for quiet in ["", "-q"] {
        let line = format!("-c mcp.json call s fail code=-32000 message=first {quiet}");
        let call = sandbox.run(&line).exits(1).says("first").says("warning: ");
        assert_eq!(call.stderr.matches("500").count(), 1, "{}", call.stderr);
        let error = &sandbox.run(&format!("{line} --json")).exits(1).json()["error"];
        assert!(error["kind"] == "rpc" && error["cleanup"][0].as_str().unwrap().contains("500"));
    }
    sandbox.run("-c mcp.json call s echo text=done").exits(0).prints("done").says("500");
}

#[test]
fn no_secret_reaches_a_log_an_error_the_trace_or_the_wire_file() {
    let secrets =
        ["variable", "input", "env-file", "caller", "query"].map(|it| format!("MARKED-{it}"));
    let all = secrets.join(" ");
    let of_child = secrets[..3].join(" ");
    let child = Script::modern().rule(Rule::start().then(Action::Stderr(of_child.clone())));
    let child =
        child.rule(Rule::tool("echo").then(Action::Stderr(of_child)).then(Action::Exit(1))).stdio();
    let remote =
        Script::legacy().rule(Rule::tool("echo").then(Action::http(500, &[], &all))).http();
    let values = json!({"A": "${A}", "B": "${input:b}", "C": "${C}"});
    let url = format!("{}?key={}", remote.url(), secrets[4]);
    let sandbox = Sandbox::with_servers([
        ("child", child.entry_with(json!({"env": values}))),
        ("remote", json!({"url": url, "headers": values})),
    ]);
    sandbox.write("a.env", "C=MARKED-env-file");
    let options = "-c mcp.json --env-file a.env --input b=MARKED-input --passthrough \
                   -H 'X-User-Id: MARKED-caller' --trace t.json --wire w.jsonl";
    let mut seen = String::new();
    for command in [
        "call child echo",
        "call remote echo --json",
        "status",
        "check",
        "explain remote",
        "call remote add -H MARKED-slip",
    ] {
        for (flag, level) in [("-vv", ""), ("", "trace,hyper=trace,reqwest=trace,hyper_util=trace")]
        {
            let mut command = sandbox.command(&format!("{options} {command} {flag}"));
            let run = Running::start(command.env("A", &secrets[0]).env("RUST_LOG", level)).finish();
            seen.extend([run.stdout, run.stderr, sandbox.read("t.json"), sandbox.read("w.jsonl")]);
        }
    }
    let leaks: Vec<_> =
        seen.lines().filter(|it| it.contains("MARKED") || it.contains("127.0.0.1")).collect();
    assert_eq!(leaks, [""; 0]);
    for evidence in ["debug: ", r#""type":"stderr""#, r#""type":"sent""#, "mcp_tool_result"] {
        assert!(seen.contains(evidence), "{evidence}");
    }
    assert_eq!(remote.record().calls("echo")[0].header("x-user-id"), Some("MARKED-caller"));
    assert_eq!(child.record().starts()[0].env["C"], "MARKED-env-file");
}

#[test]
fn verbose_shows_a_servers_log_message_once_in_either_era() {
    for server in [Script::modern().stdio(), Script::legacy().stdio(), Script::legacy().http()] {
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        let call = sandbox.run("-c mcp.json call s log level=error message=hello -v").exits(0);
        assert_eq!(call.stderr.matches("info: server `s`: hello").count(), 1, "{}", call.stderr);
    }
}

#[test]
fn flags_and_rust_log_decide_how_much_is_said() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let said = |flags: &str, level: &str| {
        let mut command = sandbox.command(&format!(
            "-c mcp.json call s log level=error message=hello -H 'X-User-Id: u' {flags}"
        ));
        let stderr = Running::start(command.env("RUST_LOG", level)).finish().exits(0).stderr;
        ["warning: ", "hello", "debug: "].map(|text| stderr.contains(text))
    };
    assert_eq!(said("-q", ""), [false, false, false]);
    assert_eq!(said("", "error"), [false, false, false]);
    assert_eq!(said("", "other=trace"), [true, false, false]);
    assert_eq!(said("-v", ""), [true, true, false]);
    assert_eq!(said("-q -v", ""), [true, true, false]);
    assert_eq!(said("-v -q", ""), [false, false, false]);
    assert_eq!(said("-vv", "error"), [true, true, true]);
}

#[test]
fn an_earlier_record_is_replaced_only_by_a_run_that_starts() {
    let sandbox = Sandbox::with_servers([]);
    for flag in ["--trace t.json", "--trace t.jsonl", "--wire w.jsonl"] {
        let name = flag.split_once(' ').unwrap().1;
        sandbox.write(name, "earlier\n".repeat(100));
        sandbox.run(&format!("-c absent.json status {flag}")).exits(2);
        assert_eq!(sandbox.read(name), "earlier\n".repeat(100));
        sandbox.run(&format!("-c mcp.json status {flag}")).exits(0);
        assert!(!sandbox.read(name).contains("earlier"));
    }
}

#[cfg(unix)]
#[test]
fn only_their_owner_can_read_new_and_replaced_records() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::with_servers([]);
    sandbox.write("w.jsonl", "");
    std::fs::set_permissions(sandbox.path("w.jsonl"), PermissionsExt::from_mode(0o666)).unwrap();
    sandbox.run("-c mcp.json status --trace t.json --wire w.jsonl").exits(0);
    for name in ["t.json", "w.jsonl"] {
        assert_eq!(sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_dash_sends_records_to_stderr() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let call = sandbox.run("-c mcp.json call s echo text=hi --wire - --trace -").exits(0);
    let events: Value = call.stderr.lines().map(parse).collect();
    assert!(["sent", "mcp_tool_result"].iter().all(|it| types(&events).contains(it)), "{events}");
    assert!(call.stdout == "hi\n" && !sandbox.path("-").exists());
}

#[test]
fn serve_refuses_a_trace_that_it_would_have_to_keep_in_memory() {
    let sandbox = Sandbox::with_servers([]);
    sandbox.run("-c mcp.json serve --trace t.json").exits(2).says(".jsonl");
    assert!(!sandbox.path("t.json").exists());
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn lines_that_find_no_room_are_reported_at_once_and_counted_in_their_place() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; ulimit -f 128; exec "$0" -c mcp.json batch --wire w"#]);
    shell.arg(crate::support::BINARY).current_dir(sandbox.path("")).env_clear();
    let mut batch = Running::start(shell.env("HOME", sandbox.home()));
    let large = json!({"server": "s", "tool": "large", "arguments": {"bytes": 200_000}});
    batch.send(format!("{large}\n"));
    batch.stderr_line("events are being lost");
    batch.send(format!("{large}\n"));
    let ended = batch.finish().exits(2).says("it lacks 2 events");
    assert!(!ended.stderr.contains("being lost"), "{}", ended.stderr);
    let lines: Value = sandbox.read("w").lines().map(parse).collect();
    assert!(types(&lines).ends_with(&["sent", "dropped", "sent", "dropped"]), "{lines}");
}

#[test]
fn a_gateway_drops_and_counts_what_nobody_reads_on_stderr() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for is_read_later in [true, false] {
        let mut command = sandbox.command("-c mcp.json serve --wire -");
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut gateway = command.spawn().unwrap();
        let mut replies = BufReader::new(gateway.stdout.take().unwrap()).lines();
        let large = json!({"name": "s__large", "arguments": {"bytes": 600_000}});
        let calls = std::iter::repeat_n(("tools/call", large), 8);
        let greeting = ("initialize", json!({"protocolVersion": "2025-06-18"}));
        for (method, params) in [greeting].into_iter().chain(calls) {
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            writeln!(gateway.stdin.as_mut().unwrap(), "{request}").unwrap();
            assert!(parse(&replies.next().unwrap().unwrap())["result"].is_object());
        }
        if is_read_later {
            let mut said = BufReader::new(gateway.stderr.take().unwrap()).lines();
            assert!(said.any(|line| line.unwrap().contains("lines dropped: ")));
        }
        drop(gateway.stdin.take());
        eventually("the gateway ends", || gateway.try_wait().unwrap().is_some());
        assert!(gateway.wait().unwrap().success());
    }
}
