use std::io::{Read, Write};
use std::net::TcpStream;

use mcp_host::ErrorKind;
use mcp_host_testkit::Script;
use serde_json::json;

use super::{agent_entry, client, documented, echo, initialize, origin, request};
use crate::support::{Running, Sandbox, parse};

#[test]
fn on_stdio_it_answers_what_was_piped_in_and_then_ends_its_children() {
    let (files, crm) = (Script::legacy().stdio(), Script::modern().http());
    let crm_entry = crm.entry_with(json!({"headers": {"X-Agent": "{agent_id}"}}));
    let sandbox = Sandbox::with_servers([
        ("files", files.entry()),
        ("crm", crm_entry),
        ("off", json!({"url": "${UNSET_URL}"})),
    ]);
    let mut gateway =
        sandbox.start("-c mcp.json --agent-id billing --passthrough -H 'X-User-Id: u1' serve");
    initialize(&mut gateway);
    gateway.send(request(1, "tools/call", json!({"name": "crm__echo"})));
    let headers = &gateway.receive()["result"]["structuredContent"]["headers"];
    assert_eq!(json!([headers["x-agent"], headers["x-user-id"]]), json!(["billing", "u1"]));

    gateway.send(request(
        2,
        "tools/call",
        json!({"name": "files__sleep", "arguments": {"ms": 100}}),
    ));
    let finished = gateway.finish().exits(0).says("server `off` is skipped").says("UNSET_URL");
    let pid = finished.json()["result"]["structuredContent"]["pid"].as_u64().unwrap();
    assert!(!mcp_host_testkit::process_is_alive(pid as u32));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_agents_and_config_work_as_it_says() {
    let (crm, sandbox, examples) = (Script::legacy().http(), Sandbox::new(), documented("json"));
    sandbox.write("agents.json", &examples[0]);
    sandbox.write("mcp.json", &examples[1]);
    let mut command =
        sandbox.command("-c mcp.json serve --listen 127.0.0.1:0 --agents agents.json");
    let gateway = Running::start(command.env("CRM_URL", crm.url()).env("BILLING_TOKEN", "t"));
    gateway.stderr_line("agent `support` is disabled");
    let origin = origin(&gateway);

    let mut entry = agent_entry(&origin, "billing", "t");
    assert!(echo(&client(entry.clone()), "crm__echo", json!({})).await.is_err());
    assert!(crm.record().is_empty());
    entry["headers"]["X-Crm-Token"] = "users".into();
    entry["headers"]["X-User-Id"] = "u1".into();
    let headers = &echo(&client(entry), "crm__echo", json!({})).await.unwrap()["headers"];
    let seen = json!([headers["x-agent"], headers["x-user-id"], headers["authorization"]]);
    assert_eq!(seen, json!(["billing", "u1", "Bearer users"]));

    let disabled = client(agent_entry(&origin, "support", "t"));
    assert_eq!(echo(&disabled, "crm__echo", json!({})).await.unwrap_err().kind(), ErrorKind::Auth);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_guards_one_server_under_its_own_names_and_is_never_logged() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    sandbox.write(".env", "TOKEN=MARKED-token");
    let line =
        "-c mcp.json --env-file .env serve --listen localhost:0 --server s --token-env TOKEN";
    let gateway = sandbox.start(&format!("{line} --log-format json -vvv"));
    let ready = parse(&gateway.stderr_line("listening on"));
    let url = format!("http://{}/mcp", ready["address"].as_str().unwrap());
    let with = |token| client(json!({"url": url, "headers": {"Authorization": token}}));
    assert_eq!(
        echo(&with("Bearer MARKED-wrong"), "echo", json!({})).await.unwrap_err().kind(),
        ErrorKind::Auth
    );
    assert_eq!(
        echo(&with("Bearer MARKED-token"), "echo", json!({})).await.unwrap()["tool"],
        "echo"
    );
    loop {
        let line = gateway.stderr_line("");
        assert!(!line.contains("MARKED"), "{line}");
        if parse(&line)["method"] == "tools/call" {
            break;
        }
    }
}

#[test]
fn what_cannot_be_served_is_refused_with_its_cause() {
    let sandbox = Sandbox::with_servers([("crm", json!({"command": "never-started"}))]);
    sandbox.write(".mcp.json", sandbox.read("mcp.json"));
    sandbox.write("agents.json", r#"{"agents": {"a": {}}}"#);
    sandbox.write(".env", "EMPTY=");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = "-c mcp.json --env-file .env serve --listen 127.0.0.1:0";
    for (line, cause) in [
        ("serve".to_owned(), "looks for no config"),
        ("--project serve".into(), "no --project"),
        ("-c missing.json serve".into(), "missing.json"),
        ("-c mcp.json serve --server crmm".into(), "no server named `crmm`; did you mean `crm`?"),
        ("-c mcp.json serve --agents agents.json".into(), "--listen"),
        ("-c mcp.json serve --listen 8080".into(), "a host and a port"),
        (
            format!("-c mcp.json serve --open --listen {}", taken.local_addr().unwrap()),
            "can't listen on",
        ),
        (format!("{listen} --open --allow-origin '*'"), "an allowed origin"),
        (format!("{listen} --open --allow-host proxy:8443"), "an allowed host"),
        (listen.into(), "add --token-env VAR or --agents FILE; or --open"),
        (format!("{listen} --open --token-env EMPTY"), "cannot be used with"),
        (format!("{listen} --token-env UNSET"), "is not set"),
        (format!("{listen} --token-env EMPTY"), "is empty"),
        (format!("{listen} --agents agents.json"), "no `token`"),
        (format!("{listen} --agents agents.json --passthrough"), "come from that file"),
        (format!("{listen} -H 'X-User-Id: u1'"), "come from its request"),
    ] {
        sandbox.run(&line).exits(2).says(cause);
    }
}

#[test]
fn a_json_log_has_fatal_errors_as_json_too() {
    let sandbox = Sandbox::with_servers([]);
    sandbox.write("bad.json", "{");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let busy = format!("-c mcp.json --open --listen {}", taken.local_addr().unwrap());
    for (options, kind) in [("-c bad.json", "config"), ("", "usage"), (&busy, "usage")] {
        for flag in ["--log-format json", "--json"] {
            let ended = sandbox.run(&format!("serve {options} {flag}")).exits(2);
            let line = ended.stderr.lines().map(parse).collect::<Vec<_>>().pop().unwrap();
            assert_eq!([&line["level"], &line["kind"]], ["ERROR", kind]);
            assert!(line["timestamp"].is_string() && line["message"].is_string(), "{line}");
            assert_eq!(ended.stdout.is_empty(), flag != "--json");
        }
    }
}

#[test]
fn the_allowed_origins_and_hosts_get_in() {
    let allowed = "--open --allow-origin https://a.example --allow-origin https://b.example \
                   --allow-host proxy.example";
    let sandbox = Sandbox::with_servers([]);
    let gateway = sandbox.start(&format!("-c mcp.json serve --listen 127.0.0.1:0 {allowed}"));
    let address = origin(&gateway).replace("http://", "");
    for (host, origin, status) in [
        ("proxy.example:8443", "https://a.example", 200),
        ("localhost", "https://b.example", 200),
        ("other.example", "https://a.example", 403),
        ("localhost", "https://c.example", 403),
    ] {
        let (mut stream, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        let head = format!("GET /metrics HTTP/1.1\r\nHost: {host}\r\nOrigin: {origin}\r\n\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{host} {origin}: {answer}");
    }
}
