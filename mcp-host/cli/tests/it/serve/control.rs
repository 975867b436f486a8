//! Rules and the audit log at the gateway.

use std::collections::HashSet;
use std::future::ready;
use std::io::{Read, Write};
use std::process::Command;

use mcp_host::{Caller, ErrorKind, Handlers, Step};
use mcp_host_testkit::Script;
use serde_json::{Value, json};

use super::{client, echo, origin, request};
use crate::support::{BINARY, Running, Sandbox, eventually, parse};

const SERVE: &str = "-v -c mcp.json --rules rules.yaml --audit audit.jsonl serve";
const LISTEN: &str = "--listen 127.0.0.1:0 --open";
const ERAS: [&str; 2] = ["2026-07-28", "2025-11-25"];

fn governed(entry: Value, rules: &str) -> Sandbox {
    let sandbox = Sandbox::with_servers([("s", entry)]);
    sandbox.write("rules.yaml", rules);
    sandbox
}

fn client_of(origin: &str, revision: &str) -> Caller {
    Caller::clone(&client(json!({"url": format!("{origin}/mcp"), "protocol": revision})))
}

/// Each record that has `key`, as its value there.
fn column(sandbox: &Sandbox, file: &str, key: &str) -> Vec<Value> {
    let text = sandbox.read(file);
    let records = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter_map(|record| record.get(key).cloned()).collect()
}

/// The whole HTTP response to a modern call.
fn post(origin: &str, tool: &str) -> String {
    let address = origin.trim_start_matches("http://");
    let meta = json!({"io.modelcontextprotocol/protocolVersion": ERAS[0],
        "io.modelcontextprotocol/clientCapabilities": {}});
    let body = request(1, "tools/call", json!({"name": tool, "_meta": meta}));
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-type: application/json\r\n\
         accept: application/json, text/event-stream\r\nmcp-protocol-version: {}\r\n\
         mcp-method: tools/call\r\nmcp-name: {tool}\r\ncontent-length: {}\r\n\r\n",
        ERAS[0],
        body.len()
    );
    stream.write_all((head + &body).as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_sole_server_has_the_statuses_and_reloads_of_its_rules() {
    let server = Script::dual().http();
    let limits = "limits: [{id: once, tools: echo, calls: 1, every: 1h}]";
    let rules =
        format!("default: allow\nrules: [{{id: never, effect: deny, tools: image}}]\n{limits}");
    let sandbox = governed(server.entry(), &rules);
    let gateway = sandbox.start(&format!("{SERVE} {LISTEN} --server s"));
    let origin = origin(&gateway);
    let gets = |tool, parts: &[&str]| {
        let response = post(&origin, tool);
        assert!(parts.iter().all(|part| response.contains(part)), "{response}");
    };
    let denied = ["200 OK", r#""kind":"denied""#, r#""rule":"never""#];
    let limited = ["429 Too", "retry-after: 3", r#""rule":"once""#, r#""retry_after_seconds":3"#];
    gets("image", &denied);
    assert!(server.record().is_empty());
    gets("echo", &[r#""result""#]);
    gets("echo", &limited);

    sandbox.write("rules.yaml", "default: allow\nrulez: []");
    assert!(gateway.stderr_line("not reloaded").contains("rules.yaml:2:1"));
    gets("image", &denied);
    sandbox.write("rules.yaml", format!("default: allow\n{limits}"));
    gateway.stderr_line("reloaded");
    gets("image", &[r#""result""#]);
    gets("echo", &limited);
    assert_eq!(column(&sandbox, "audit.jsonl", "outcome"), ["ok", "failed", "ok", "ok"]);

    std::fs::rename(sandbox.path("audit.jsonl"), sandbox.path("audit.1")).unwrap();
    gateway.signal("HUP");
    gateway.stderr_line("reloaded");
    gets("echo", &limited);
    assert_eq!(column(&sandbox, "audit.jsonl", "type"), ["reload", "decision"]);
}

#[test]
fn each_member_of_a_json_rpc_batch_is_judged() {
    let server = Script::dual().http();
    let sandbox = governed(server.entry(), "default: deny\nrules: [{effect: allow, tools: echo}]");
    let mut gateway = sandbox.start(SERVE);
    gateway.send(request(0, "initialize", json!({"protocolVersion": "2025-03-26"})));
    gateway.receive();
    let batch = [
        request(1, "tools/call", json!({"name": "s__echo"})),
        request(2, "tools/call", json!({"name": "s__image"})),
        request(3, "prompts/get", json!({"name": "s__plain"})),
        request(4, "resources/read", json!({"uri": "test://text"})),
        request(5, "resources/subscribe", json!({"uri": "test://text"})),
    ];
    gateway.send(format!("{}\n", Value::from_iter(batch.map(|line| parse(&line)))));
    let mut replies = std::iter::repeat_with(|| gateway.receive()).find(Value::is_array).unwrap();
    let replies = replies.as_array_mut().unwrap();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    let kinds = Value::from_iter(replies.iter().map(|it| it["error"]["data"]["kind"].clone()));
    assert_eq!(kinds, json!([null, "denied", "denied", "denied", "denied"]), "{replies:?}");
    assert_eq!(column(&sandbox, "audit.jsonl", "decision").len(), 5);
    assert_eq!(server.record().messages("tools/call").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_of_either_era_approves_by_a_form() {
    for (revision, script) in
        ERAS.into_iter().flat_map(|it| [(it, Script::legacy()), (it, Script::modern())])
    {
        let server = script.http();
        let sandbox = governed(server.entry(), "default: ask\nlimits: [{calls: 1, every: 1h}]");
        let gateway = sandbox.start(&format!("{SERVE} {LISTEN}"));
        let origin = origin(&gateway);
        let call = |action: &'static str| {
            let answer = json!({"action": action, "content": {"name": "Ann"}});
            let handlers = Handlers::new().form(move |_| ready(Ok(answer.clone())));
            let client = client_of(&origin, revision).with_handlers(handlers);
            client.server("gateway").unwrap().call("s__elicit", json!({"rounds": 2}))
        };
        let formless = echo(&client_of(&origin, revision), "s__echo", json!({})).await;
        for refused in [formless.unwrap_err(), call("decline").await.unwrap_err()] {
            assert!(refused.to_string().contains("denied by rule `default`"), "{refused}");
        }
        assert!(server.record().messages("tools/call").is_empty());
        // The server's own two questions need no further approval, and no further budget.
        assert!(call("accept").await.unwrap().raw().get().contains("Ann"), "{revision}");
        assert_eq!(column(&sandbox, "audit.jsonl", "approved_by")[0], "client");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_parked_call_runs_once_and_with_the_arguments_that_were_shown() {
    let server = Script::dual().http();
    let sandbox = governed(server.entry(), "default: ask");
    let gateway = sandbox.start(&format!("{SERVE} {LISTEN}"));
    let client = client_of(&origin(&gateway), ERAS[0]).server("gateway").unwrap();
    let call = |tool, text| {
        client.call(tool, json!({"text": text})).capabilities(json!({"elicitation": {}}))
    };
    let Step::InputRequired(form) = call("s__echo", "shown").step().await.unwrap() else {
        panic!()
    };
    let questions = parse(form.requests().unwrap().get());
    assert!(questions.to_string().contains("shown"));
    let key = questions.as_object().unwrap().keys().next().unwrap();
    let resume = |tool, text| {
        call(tool, text)
            .resume(form.request_state().as_deref(), json!({key: {"action": "accept"}}))
            .step()
    };
    assert_eq!(resume("s__image", "shown").await.err().unwrap().kind(), ErrorKind::Rpc);
    for text in ["swapped", "shown", "shown"] {
        let _either = resume("s__echo", text).await;
    }
    let record = server.record();
    let sent: Vec<_> =
        record.messages("tools/call").iter().map(|it| &it.arguments()["text"]).collect();
    assert_eq!(sent, ["shown"]);
}

#[test]
fn refused_tokens_are_recorded_and_a_dash_is_stdout() {
    let sandbox = Sandbox::with_servers([("s", Script::dual().stdio().entry())]);
    let mut command =
        sandbox.command("-c mcp.json --audit - serve --listen 127.0.0.1:0 --token-env T");
    let gateway = Running::start(command.env("T", "a-long-enough-token-for-the-gateway"));
    assert!(post(&origin(&gateway), "s__echo").contains("401 Unauthorized"));
    assert_eq!(gateway.receive()["type"], "refused_token");
}

/// Calls from 16 tasks, each until a call fails, with a text that no other call has.
fn load(origin: &str) -> tokio::task::JoinSet<mcp_host::Error> {
    let client = client_of(origin, ERAS[0]);
    let task = |task| {
        let client = client.clone();
        async move {
            let mut count = 0;
            loop {
                count += 1;
                let text = format!("{task}-{count}");
                if let Err(error) = echo(&client, "s__echo", json!({"text": text})).await {
                    return error;
                }
            }
        }
    };
    (0..16).map(task).collect()
}

fn assert_all_recorded(sandbox: &Sandbox, record: &mcp_host_testkit::Record) {
    let recorded = column(sandbox, "audit.jsonl", "arguments");
    let recorded: HashSet<_> = recorded.iter().collect();
    let calls = record.calls("echo");
    assert!(!calls.is_empty() && calls.iter().all(|call| recorded.contains(call.arguments())));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_that_is_killed_under_load_has_recorded_every_call_that_it_sent() {
    let server = Script::modern().http();
    let sandbox = governed(server.entry(), "default: allow");
    let gateway = sandbox.start(&format!("{SERVE} {LISTEN} --audit-arguments"));
    let load = load(&origin(&gateway));
    eventually("it is under load", || server.record().calls("echo").len() > 300);
    gateway.signal("KILL");
    assert_eq!(gateway.wait().code, None);
    load.join_all().await;
    assert_all_recorded(&sandbox, &server.record());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_gets_through_unrecorded_once_the_file_can_grow_no_more() {
    let server = Script::modern().http();
    let sandbox = governed(server.entry(), "default: allow");
    // Past this limit a write is cut short and then fails, as on a full disk.
    let line =
        format!("trap '' XFSZ; ulimit -f 32; exec \"$0\" {SERVE} {LISTEN} --audit-arguments");
    let mut shell = Command::new("sh");
    shell.args(["-c", &line, BINARY]).current_dir(sandbox.path("")).env("HOME", sandbox.home());
    let gateway = Running::start(&mut shell);
    let origin = origin(&gateway);
    load(&origin).join_all().await;
    gateway.stderr_line("the audit log can't be written");
    assert!(post(&origin, "s__echo").contains(r#""kind":"overloaded""#));
    assert_all_recorded(&sandbox, &server.record());
}
