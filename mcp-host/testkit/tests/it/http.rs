use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use mcp_host_testkit::{Action, LEGACY, MODERN, Rule, Script, TestServer};
use serde_json::{Value, json};

use crate::{call, initialize, modern, notification, request};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// A response, read as it arrives.
struct Reply(BufReader<TcpStream>);

impl Reply {
    /// The rest of the next line that holds this text.
    fn after(&mut self, start: &str) -> String {
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        let found = lines.find_map(|line| Some(line.split_once(start)?.1.trim().to_owned()));
        found.unwrap_or_else(|| panic!("no line holds {start}"))
    }

    fn status(&mut self) -> String {
        self.after("HTTP/1.1")
    }

    fn message(&mut self) -> Value {
        serde_json::from_str(&format!("{{{}", self.after("{"))).unwrap()
    }
}

fn send(server: &TestServer, line: &str, headers: Headers, body: &str) -> Reply {
    let mut socket = TcpStream::connect(server.address()).unwrap();
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request = format!(
        "{line} HTTP/1.1\r\nConnection: close\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes()).unwrap();
    Reply(BufReader::new(socket))
}

fn post(server: &TestServer, headers: Headers, message: Value) -> Reply {
    send(server, "POST /mcp?key=1", headers, &message.to_string())
}

fn post_modern(server: &TestServer, extra: Headers, message: Value) -> Reply {
    let mirrored = [
        ("MCP-Protocol-Version", MODERN),
        ("Mcp-Method", message["method"].as_str().unwrap()),
        ("Mcp-Name", message["params"]["name"].as_str().unwrap_or_default()),
    ];
    post(server, &[&mirrored, extra].concat(), modern(message.clone()))
}

fn open_session(server: &TestServer) -> String {
    let session = post(server, &[], initialize(LEGACY[0])).after("mcp-session-id:");
    let initialized = notification("notifications/initialized", json!({}));
    assert_eq!(post(server, &within(&session), initialized).status(), "202");
    session
}

fn within(session: &str) -> [(&str, &str); 2] {
    [("Mcp-Session-Id", session), ("MCP-Protocol-Version", LEGACY[0])]
}

#[test]
fn modern_requests_must_mirror_their_body_in_headers() {
    let server = Script::modern().http_process();
    let mirror = call(1, "mirror", json!({"region": "é"}));
    assert_eq!(post(&server, &[], modern(mirror.clone())).message()["error"]["code"], -32020);
    assert_eq!(post_modern(&server, &[], mirror.clone()).message()["error"]["code"], -32020);
    let region = [("Mcp-Param-Region", "=?base64?w6k=?=")];
    assert_eq!(post_modern(&server, &region, mirror).status(), "200");
    assert_eq!(post(&server, &[], initialize(LEGACY[0])).message()["error"]["code"], -32022);

    let record = server.record();
    assert_eq!((record.calls("mirror").len(), record.runs("mirror").len()), (3, 1));
    assert_eq!((&*record.received()[0].path, &*record.received()[0].query), ("/mcp", "key=1"));
}

#[test]
fn a_forgotten_session_gets_404_and_its_call_does_not_run() {
    let server =
        Script::legacy().rule(Rule::tool("echo").nth(2).then(Action::ForgetSessions)).http();
    let session = open_session(&server);
    let echo = |headers: Headers| post(&server, headers, call(1, "echo", json!({}))).status();
    assert_eq!(
        [echo(&within(&session)), echo(&within(&session)), echo(&[])],
        ["200", "404", "400"]
    );
    assert_eq!(server.record().runs("echo").len(), 1);
}

#[test]
fn a_cut_stream_goes_on_from_its_last_event() {
    let server = Script::legacy().rule(Rule::tool("echo").then(Action::Cut { retry_ms: 5 })).http();
    let session = open_session(&server);
    let last = post(&server, &within(&session), call(9, "echo", json!({}))).after("id:");
    let headers = [&within(&session)[..], &[("Last-Event-ID", &last)]].concat();
    assert_eq!(send(&server, "GET /mcp", &headers, "").message()["id"], 9);
}

#[test]
fn a_tool_can_run_and_then_lose_its_connection() {
    let server = Script::modern().http();
    server.add_rule(Rule::tool("echo").then(Action::Run).then(Action::Drop));
    assert_eq!(post_modern(&server, &[], call(1, "echo", json!({}))).0.bytes().count(), 0);
    assert_eq!(server.record().runs("echo").len(), 1);
}

#[test]
fn a_subscription_hears_what_it_asked_for_until_the_client_hangs_up() {
    let server = Script::modern().http();
    let listen =
        request(4, "subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let mut stream = post_modern(&server, &[], listen);
    assert_eq!(stream.message()["method"], "notifications/subscriptions/acknowledged");
    server.notify("notifications/prompts/list_changed", Value::Null);
    server.notify("notifications/tools/list_changed", Value::Null);
    assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
    drop(stream);
    let record = server.wait_blocking(|record| !record.cancelled().is_empty());
    assert_eq!(record.disconnected()[0].id(), 4);
}

#[test]
fn tools_can_depend_on_a_header_and_come_in_pages() {
    let server =
        Script::modern().only_tools(["a"]).tool_for("X-User", "u", "b").page_size(1).http();
    let list = |headers: Headers, params| {
        post_modern(&server, headers, request(1, "tools/list", params)).message()["result"].take()
    };
    assert!(list(&[], json!({}))["nextCursor"].is_null());
    let cursor = list(&[("X-User", "u")], json!({}))["nextCursor"].take();
    assert_eq!(list(&[("X-User", "u")], json!({"cursor": cursor}))["tools"][0]["name"], "b");
}

#[test]
fn http_with_sse_answers_on_the_stream() {
    let server = Script::legacy().endpoint("/rpc?s={session}").sse();
    assert_eq!(post(&server, &[], initialize(LEGACY[3])).status(), "405");
    let mut stream = send(&server, "GET /sse", &[], "");
    let line = format!("POST {}", stream.after("data:"));
    assert_eq!(send(&server, &line, &[], &initialize(LEGACY[3]).to_string()).status(), "202");
    assert_eq!(stream.message()["result"]["protocolVersion"], LEGACY[3]);
}

#[test]
fn a_stopped_server_refuses_connections_and_restarts_without_sessions() {
    let server = Script::legacy().http();
    let session = open_session(&server);
    server.stop();
    assert!(TcpStream::connect(server.address()).is_err());
    server.restart();
    assert_eq!(post(&server, &within(&session), call(1, "echo", json!({}))).status(), "404");
}
