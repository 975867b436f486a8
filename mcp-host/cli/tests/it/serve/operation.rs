use mcp_host::ErrorKind;
use mcp_host_testkit::{Script, TestServer, process_is_alive};
use serde_json::{Value, json};

use super::{agent_entry, client, echo, initialize, origin, request};
use crate::support::{Running, Sandbox};

fn call(gateway: &mut Running, tool: &str) -> Value {
    gateway.send(request(1, "tools/call", json!({"name": tool})));
    response(gateway)["result"]["structuredContent"].take()
}

fn response(gateway: &Running) -> Value {
    std::iter::repeat_with(|| gateway.receive())
        .find(|message| message["method"].is_null())
        .unwrap()
}

#[test]
fn a_changed_config_is_announced_and_drops_no_call_and_a_bad_one_is_ignored() {
    let [kept, old, new] = ["kept", "old", "new"].map(|name| Script::legacy().name(name).stdio());
    let sandbox = Sandbox::with_servers([("kept", kept.entry()), ("s", old.entry())]);
    let mut gateway = sandbox.start("-c mcp.json serve");
    initialize(&mut gateway);
    let pid = call(&mut gateway, "kept__echo")["pid"].take();

    sandbox.write("mcp.json", r#"{"mcpServers": {"#);
    assert!(gateway.stderr_line("not reloaded").starts_with("error:"));
    assert_eq!(call(&mut gateway, "s__echo")["server"], "old");

    // A question keeps this call in flight for as long as the test likes.
    gateway.send(request(3, "tools/call", json!({"name": "s__roots"})));
    let question = gateway.receive();
    sandbox.write(
        "next.json",
        json!({"mcpServers": {"kept": kept.entry(), "s": new.entry()}}).to_string(),
    );
    std::fs::rename(sandbox.path("next.json"), sandbox.path("mcp.json")).unwrap();
    assert_eq!(gateway.receive()["method"], "notifications/tools/list_changed");
    assert_eq!(call(&mut gateway, "s__echo")["server"], "new");
    assert_eq!(call(&mut gateway, "kept__echo")["pid"], pid);

    let roots = json!({"roots": [{"uri": "file:///work"}]});
    gateway.send(format!("{}\n", json!({"jsonrpc": "2.0", "id": question["id"], "result": roots})));
    assert_eq!(response(&gateway)["result"]["structuredContent"], roots);
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_follow_the_agents_file_the_env_file_and_sighup() {
    let server = Script::modern().http();
    let sandbox =
        Sandbox::with_servers([("s", server.entry_with(json!({"headers": {"X-Key": "${KEY}"}})))]);
    sandbox.write(".env", "KEY=first");
    sandbox.write("token", "one");
    sandbox.write("agents.yaml", "agents:\n  a:\n    token: ${file:token}\n");
    let gateway = sandbox
        .start("-v -c mcp.json --env-file .env serve --listen 127.0.0.1:0 --agents agents.yaml");
    let origin = origin(&gateway);
    let key = async |id, token| {
        let seen = echo(&client(agent_entry(&origin, id, token)), "s__echo", json!({})).await;
        seen.map(|mut seen| seen["headers"]["x-key"].take()).map_err(|error| error.kind())
    };
    assert_eq!(key("a", "one").await, Ok(json!("first")));

    sandbox.write("token", "two");
    gateway.signal("HUP");
    gateway.stderr_line("info: reloaded");
    assert_eq!(
        (key("a", "one").await, key("a", "two").await),
        (Err(ErrorKind::Auth), Ok(json!("first")))
    );

    sandbox.write(".env", "KEY=second");
    gateway.stderr_line("info: reloaded");
    assert_eq!(key("a", "two").await, Ok(json!("second")));

    sandbox.write("agents.yaml", "agents:\n  b:\n    tokn: three\n");
    gateway.stderr_line("not reloaded");
    assert!(key("a", "two").await.is_ok());

    sandbox.write("agents.yaml", "agents:\n  b:\n    token: three\n");
    gateway.stderr_line("info: reloaded");
    assert_eq!(
        (key("a", "two").await, key("b", "three").await),
        (Err(ErrorKind::Auth), Ok(json!("second")))
    );
}

/// Sends `signal` during a call that takes `ms`. Returns the exit code, and whether the call ended well.
async fn interrupt(
    server: &TestServer,
    options: &str,
    signal: &str,
    ms: u32,
) -> (Option<i32>, bool) {
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let gateway =
        sandbox.start(&format!("-c mcp.json serve --listen 127.0.0.1:0 --open {options}"));
    let client = client(json!({"url": origin(&gateway) + "/mcp"}));
    let (call, ()) = tokio::join!(echo(&client, "s__sleep", json!({"ms": ms})), async {
        server.wait_for(|record| record.runs("sleep").len() == 1).await;
        gateway.signal(signal);
    });
    let code = gateway.wait().code;
    assert!(!process_is_alive(server.record().starts()[0].pid));
    (code, call.is_ok())
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_finishes_calls_within_the_drain_time_and_ctrl_c_cancels_them() {
    let server = || Script::legacy().stdio();
    assert_eq!(interrupt(&server(), "", "TERM", 1000).await, (Some(0), true));
    assert_eq!(
        interrupt(&server(), "--drain-timeout 50ms", "TERM", 600_000).await,
        (Some(0), false)
    );
    assert_eq!(
        interrupt(&server(), "--drain-timeout 1h", "INT", 600_000).await,
        (Some(130), false)
    );
}

#[test]
fn a_request_past_max_requests_is_refused_and_never_sent() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let mut gateway = sandbox.start("-c mcp.json serve --max-requests 1");
    initialize(&mut gateway);
    let sleep = json!({"name": "s__sleep", "arguments": {"ms": 600_000}});
    gateway.send(request(1, "tools/call", sleep));
    server.wait_blocking(|record| record.runs("sleep").len() == 1);
    gateway.send(request(2, "tools/call", json!({"name": "s__echo"})));
    assert_eq!(response(&gateway)["error"]["data"], json!({"kind": "overloaded"}));
    assert!(server.record().calls("echo").is_empty());
}

#[test]
fn a_blank_file_is_no_reload_and_an_entry_with_a_slip_keeps_its_last_good_form() {
    let [old, new] = ["old", "new"].map(|name| Script::legacy().name(name).stdio());
    let entry = old.entry_with(json!({"env": {"KEY": "${KEY}"}}));
    let sandbox = Sandbox::with_servers([("s", entry.clone())]);
    sandbox.write(".env", "KEY=value");
    let mut gateway = sandbox.start("-v -c mcp.json --env-file .env serve");
    initialize(&mut gateway);
    let pid = call(&mut gateway, "s__echo")["pid"].take();

    for (file, blank) in [("mcp.json", ""), ("mcp.json", "\u{feff} \r\n"), (".env", "\n")] {
        let whole = sandbox.read(file);
        sandbox.write(file, blank);
        assert!(gateway.stderr_line("not reloaded").contains(&format!("{file} is blank")));
        assert_eq!(call(&mut gateway, "s__echo")["pid"], pid);
        sandbox.write(file, whole);
        gateway.stderr_line("info: reloaded");
    }

    let slip = json!({"comand": entry["command"], "env": {"AGENT": "{agent_id}"}});
    sandbox.write("mcp.json", json!({"mcpServers": {"s": slip, "t": new.entry()}}).to_string());
    gateway.stderr_line("server `s` keeps its last good entry");
    gateway.stderr_line("info: reloaded");
    assert_eq!(call(&mut gateway, "s__echo")["pid"], pid);
    assert_eq!(call(&mut gateway, "t__echo")["server"], "new");

    sandbox.write("mcp.json", "{}");
    gateway.stderr_line("info: reloaded");
    assert!(call(&mut gateway, "s__echo").is_null());
}

#[test]
fn more_clients_can_connect_than_the_soft_limit_on_files_allows() {
    use std::io::{Read, Write};
    let sandbox = Sandbox::with_servers([]);
    let serve = sandbox.command("-c mcp.json serve --listen 127.0.0.1:0 --open");
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -Sn 32 && exec "$0" "$@""#]);
    limited.arg(serve.get_program()).args(serve.get_args()).current_dir(sandbox.path(""));
    let gateway = Running::start(limited.env_clear().env("HOME", sandbox.path("")));
    let address = origin(&gateway).replace("http://", "");
    let connect = |_| {
        let (mut stream, mut status) = (std::net::TcpStream::connect(&address).unwrap(), [0; 12]);
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        stream.write_all(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 405");
        stream
    };
    let _all_open: [_; 64] = std::array::from_fn(connect);
}
