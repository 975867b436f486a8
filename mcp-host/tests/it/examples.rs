//! The crate's examples, run as a user would.

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::support::Kind::*;
use crate::support::*;

/// Starts an example in a folder with a config, which lasts as long as it is kept.
fn start(name: &str, servers: Value) -> (Child, TempDir) {
    let folder = TempDir::new().unwrap();
    let config = folder.path().join(".mcp.json");
    std::fs::write(&config, json!({"mcpServers": servers}).to_string()).unwrap();
    let test = std::env::current_exe().unwrap();
    let example = test.ancestors().nth(2).unwrap().join("examples").join(name);
    let mut command = Command::new(example);
    command.arg(config).current_dir(&folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    (command.spawn().expect("`cargo test` builds the examples, but not with `--test`"), folder)
}

async fn output(mut child: Child, input: &str) -> String {
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let output = soon(child.wait_with_output()).await.unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tool_loop_offers_tools_and_runs_what_the_model_asks_for() {
    let peer = ModernStdio.serve(|script| script.only_tools(["add"]));
    let (child, _config) = start("tool_loop", json!({"s": peer.entry()}));
    let turns = ["s__add", "s__ad"].map(|name| json!({"name": name, "input": {"a": 1, "b": 2}}));
    let output = output(child, &format!("{}\n{}\nIt is 3.\n", turns[0], turns[1])).await;
    let lines: Vec<Value> = output.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines[0]["tools"][0]["name"], "s__add");
    assert_eq!(lines[1]["content"], json!([{"type": "text", "text": "3"}]));
    assert_eq!(lines[2]["is_error"], true);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_calls_for_each_requests_caller() {
    let peer = LegacyHttp.plain();
    let (mut child, _config) = start("axum_service", json!({"s": peer.entry()}));
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let banner = soon(lines.next_line()).await.unwrap().unwrap();
    for (header, expected) in [("X-User-Id", ["200 OK", "hi"]), ("Host", ["400 Bad", "010109"])] {
        let body =
            json!({"arguments": {"text": "hi"}, "metadata": {"_mcp_headers": {header: "u1"}}})
                .to_string();
        let head = "POST /tools/s__echo HTTP/1.0\r\nContent-Type: application/json";
        let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut socket = TcpStream::connect(banner.rsplit('/').next().unwrap()).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        soon(socket.read_to_string(&mut response)).await.unwrap();
        mentions(&response, &expected);
    }
    let record = peer.record();
    let users: Vec<_> = record.calls("echo").iter().map(|call| call.header("x-user-id")).collect();
    assert_eq!(users, [Some("u1")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_official_client_runs_on_our_config() {
    let peer = LegacyStdio.serve(|script| script.only_tools(["a", "b"]));
    let (child, _config) = start("rmcp_client", json!({"s": peer.entry()}));
    assert_eq!(output(child, "").await.trim(), "s: a, b");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_readmes_program_calls_for_its_caller() {
    let read = |path| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
    let (readme, example) =
        (read("../README.md").unwrap(), read("examples/quickstart.rs").unwrap());
    assert!(readme.contains(&format!("\n{}```", example.split_once("\n\n").unwrap().1)));

    let peer = ModernHttp.serve(|script| script.tool("search"));
    let (child, _config) = start("quickstart", json!({"crm": peer.entry()}));
    mentions(&output(child, "").await, &["acme"]);
    assert_eq!(peer.record().runs("search")[0].header("x-user-id"), Some("u1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_interceptor_refuses_one_tool_and_lets_another_through() {
    let peer = ModernStdio.serve(|script| script.only_tools(["delete", "search"]));
    let (child, _config) = start("interceptor", json!({"s": peer.entry()}));
    mentions(
        &output(child, "").await,
        &["s__delete: server `s`: nothing may be deleted", "s__search: ok"],
    );
    assert_eq!((peer.record().calls("delete").len(), peer.record().calls("search").len()), (0, 1));
}
