use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use mcp_host_testkit::{Action, Event, LEGACY, Rule, Script, TestServer, process_is_alive};
use serde_json::{Value, json};

use crate::{call, initialize, modern, notification, request};

struct Client {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Client {
    fn start(server: &TestServer) -> Self {
        let mut command = Command::new(server.command());
        command.args(server.args()).arg("extra").env("MARK", "set");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn initialized(server: &TestServer) -> Self {
        let mut client = Self::start(server);
        client.ask(initialize(LEGACY[0]));
        client.send(notification("notifications/initialized", json!({})));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    fn ask(&mut self, message: Value) -> Value {
        self.send(message);
        serde_json::from_str(&self.line()).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn each_start_is_recorded_and_can_have_its_own_fault() {
    let server = Script::legacy().rule(Rule::any().in_start(1).then(Action::Exit(7))).stdio();
    let mut first = Client::start(&server);
    first.send(initialize(LEGACY[0]));
    assert_eq!(first.child.wait().unwrap().code(), Some(7));
    let second = Client::initialized(&server);

    let record = server.record();
    let start = record.starts()[1];
    assert_eq!((start.pid, &start.args), (second.child.id(), &vec!["extra".to_owned()]));
    assert_eq!(start.env["MARK"], "set");
}

#[test]
fn a_legacy_server_rejects_the_probe_and_requires_the_handshake() {
    let server = Script::speaking(["2024-11-05"]).stdio();
    let mut client = Client::start(&server);
    let probe = client.ask(modern(request(1, "server/discover", json!({}))));
    assert_eq!(probe["error"]["code"], -32601);
    assert_eq!(client.ask(initialize(LEGACY[0]))["result"]["protocolVersion"], "2024-11-05");
    assert_eq!(server.record().violations().len(), 0);
    assert_eq!(client.ask(call(2, "echo", json!({})))["error"]["code"], -32600);
    assert_eq!(server.record().violations().len(), 1);
}

#[test]
fn a_question_takes_the_form_of_its_era() {
    let server = Script::dual().stdio();
    let mut client = Client::initialized(&server);
    let roots = json!({"roots": []});
    let question = client.ask(call(1, "roots", json!({})));
    let reply = client.ask(json!({"jsonrpc": "2.0", "id": question["id"], "result": roots}));
    assert_eq!(reply["result"]["structuredContent"], roots);

    let mut retry = modern(call(2, "roots", json!({})));
    let interim = client.ask(retry.clone());
    assert_eq!(interim["result"]["inputRequests"]["answer"]["method"], "roots/list");
    retry["params"]["requestState"] = interim["result"]["requestState"].clone();
    retry["params"]["inputResponses"] = json!({"answer": roots});
    assert_eq!(client.ask(retry)["result"]["structuredContent"], roots);
    assert_eq!(client.ask(modern(call(3, "sample", json!({}))))["error"]["code"], -32021);
}

#[test]
fn a_cancelled_call_is_recorded() {
    let server = Script::modern().stdio();
    let mut client = Client::start(&server);
    client.send(modern(call(5, "sleep", json!({"ms": 600_000}))));
    client.send(notification("notifications/cancelled", json!({"requestId": 5})));
    let record = server.wait_blocking(|record| !record.cancelled().is_empty());
    assert_eq!(record.cancelled()[0].id(), 5);
}

#[test]
fn banners_line_ends_and_raw_results_are_written_as_given() {
    let banner = Rule::start().then(Action::Text("Welcome\n".into()));
    let server = Script::modern().line_end("\r\n").chunk_bytes(3).rule(banner).stdio();
    let mut client = Client::start(&server);
    client.send(modern(call(1, "raw", json!({"json": r#"{"z":1e999, "a":0}"#}))));
    assert_eq!(client.line(), "Welcome\n");
    assert_eq!(
        client.line(),
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"z\":1e999, \"a\":0}}\r\n"
    );
}

#[test]
fn a_seed_fixes_which_calls_fail() {
    let failures = |seed| {
        let rule = Rule::tool("echo").chance(0.5, seed).then(Action::error(1, "unlucky"));
        let server = Script::modern().rule(rule).stdio();
        let mut client = Client::start(&server);
        let mut fails =
            |id: &u64| client.ask(modern(call(*id, "echo", json!({}))))["error"].is_object();
        (0..64).filter(&mut fails).collect::<Vec<_>>()
    };
    assert_eq!(failures(1), failures(1));
    assert_ne!(failures(1), failures(2));
    assert!((16..48).contains(&failures(1).len()));
}

#[cfg(unix)]
#[test]
fn a_stubborn_grandchild_outlives_its_launcher_its_input_and_sigterm() {
    let server = Script::legacy().launcher().stubborn().stdio();
    drop(Client::initialized(&server));
    let closed = |event: &Event| matches!(event, Event::InputClosed(_));
    let record = server.wait_blocking(|record| record.events.iter().any(closed));
    let [launcher, grandchild] = [0, 1].map(|index| record.starts()[index].pid);
    Command::new("sh").args(["-c", &format!("kill {grandchild}")]).status().unwrap();
    server.wait_blocking(|record| matches!(record.events.last(), Some(Event::Terminated(_))));
    assert!(process_is_alive(grandchild) && !process_is_alive(launcher));
}
