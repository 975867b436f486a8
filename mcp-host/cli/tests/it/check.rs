use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::{Running, Sandbox};

#[test]
fn check_gives_each_state_in_the_order_of_the_config_and_starts_nothing() {
    let (child, remote) = (Script::modern().stdio(), Script::modern().http());
    let needy = json!({"headers": {"A": "${CRM_TOKEN} ${input:key} {agent_id}"}});
    let sandbox = Sandbox::with_servers([
        ("z", child.entry_with(json!({"timeout": "1500ms"}))),
        ("crm", remote.entry_with(needy)),
        ("old", json!({"type": "sse", "url": remote.url()})),
        ("off", child.entry_with(json!({"disabled": true}))),
    ]);
    let report = sandbox.run("-c mcp.json check --json").exits(3).json();
    let servers = &report["servers"];
    let ready = json!({"id": "z", "transport": "stdio", "state": "ready", "missing": [],
                       "timeout_seconds": 1.5, "source": "mcp.json"});
    assert_eq!(servers[0], ready);
    assert_eq!(servers[1]["state"], "skipped");
    assert_eq!(servers[1]["transport"], "streamable_http");
    assert_eq!(servers[1]["missing"], json!(["CRM_TOKEN", "input:key", "agent_id"]));
    assert_eq!(servers[1]["timeout_seconds"], 60);
    assert!(servers[1]["reason"].as_str().unwrap().contains("CRM_TOKEN"));
    assert_eq!([&servers[2]["transport"], &servers[3]["state"]], ["sse", "disabled"]);
    let first = &report["diagnostics"][0];
    assert_eq!([&first["level"], &first["file"], &first["server"]], ["warning", "mcp.json", "crm"]);
    assert!(first["line"] == 3 && first["column"].is_u64() && first["message"].is_string());

    sandbox
        .run("-c mcp.json check")
        .exits(3)
        .prints("4 servers: 2 ready, 1 skipped, 1 disabled")
        .says("--> mcp.json:3:");
    assert_eq!(sandbox.run("-c mcp.json check --allow-missing -q").exits(0).stderr, "");
    sandbox.write("a.env", "CRM_TOKEN=x");
    let line =
        "-c mcp.json check --env-file a.env --input key=a=b --agent-dir bot --timeout 5m --json";
    assert_eq!(sandbox.run(line).exits(0).json()["servers"][0]["timeout_seconds"], 300);
    assert!(child.record().is_empty() && remote.record().is_empty());
}

#[test]
fn an_invalid_entry_outranks_a_skipped_one_and_is_never_allowed() {
    let sandbox = Sandbox::with_servers([
        ("needy", json!({"command": "${ABSENT}"})),
        ("wrong", json!({"url": "ftp://127.0.0.1/"})),
    ]);
    sandbox.run("-c mcp.json check --allow-missing -q").exits(2).says("error: server `wrong`: url");
    sandbox.run("-c mcp.json status").exits(2).prints("invalid");
    let error = &sandbox.run("-c mcp.json call wrong echo --json").exits(2).json()["error"];
    assert_eq!([&error["kind"], &error["server"]], ["config", "wrong"]);
}

#[test]
fn a_config_that_cannot_be_read_gives_an_error_and_diagnostics() {
    let sandbox = Sandbox::new();
    sandbox.write("bad.json", "{\n  \"mcpServers\": {\n");
    for command in ["check", "tools", "call a b"] {
        let document = sandbox.run(&format!("-c bad.json {command} --json")).exits(2).json();
        assert_eq!(document["error"]["kind"], "config");
        assert_eq!(document["diagnostics"][0]["file"], "bad.json");
        assert_eq!(document["diagnostics"][0]["level"], "error");
    }
    sandbox.run("-c absent.json check").exits(2).says("absent.json");
}

#[test]
fn the_dialect_option_decides_the_unit_of_a_bare_timeout() {
    let sandbox = Sandbox::with_servers([("a", json!({"command": "sh", "timeout": 2000}))]);
    let seconds = |dialect| {
        let report = sandbox.run(&format!("-c mcp.json check --json --dialect {dialect}")).json();
        report["servers"][0]["timeout_seconds"].clone()
    };
    assert_eq!([seconds("cline"), seconds("gemini")], [2000, 2]);
}

#[test]
fn explain_names_sources_and_shows_values_only_when_told_to() {
    let entry = json!({"command": "sh", "args": ["typed-argument"], "env": {"KEY": "${A}-${B}"}});
    let sandbox = Sandbox::with_servers([("files", entry)]);
    sandbox.write("1.env", "A=from-file\nB=earlier");
    sandbox.write("2.env", "B=later");
    let explain = |flags: &str| {
        let line = format!("-c mcp.json --env-file 1.env --env-file 2.env explain files {flags}");
        Running::start(sandbox.command(&line).env("A", "from-process")).finish().exits(0)
    };
    for masked in [explain("").prints("variable A, variable B"), explain("--json")] {
        assert!(!masked.stdout.contains("from-process") && !masked.stdout.contains("typed-arg"));
    }
    explain("--reveal").prints("from-process-later").prints("typed-argument").prints("executable");
    let from = json!([{"kind": "variable", "name": "A"}, {"kind": "variable", "name": "B"}]);
    for (flag, value, masked) in [("--reveal", "from-process-later", false), ("", "***", true)] {
        let values = explain(&format!("{flag} --json")).json()["values"].take();
        let key = json!({"field": "env.KEY", "value": value, "masked": masked, "from": from});
        assert!(values.as_array().unwrap().contains(&key), "{values}");
    }

    sandbox.run("-c mcp.json explain files").exits(3).prints("A (not set)");
    sandbox.run("-c mcp.json explain filez").exits(2).says("did you mean `files`?");
}

#[test]
fn explain_gives_each_kind_of_source_a_name_for_scripts() {
    let all = "${input:i}${file:f}{agent_id}${workspaceFolder}${ABSENT:-x}";
    let sandbox = Sandbox::with_servers([
        ("child", json!({"command": "sh", "args": [all], "envFile": "f"})),
        ("remote", json!({"url": "http://127.0.0.1:1", "headers": {"A": "${header:X-User-Id}"}})),
    ]);
    sandbox.write("f", "K=v");
    let mut sources = Vec::new();
    for server in ["child", "remote"] {
        let line = format!("-c mcp.json --input i=1 --agent-id a explain {server} --json");
        for value in sandbox.run(&line).exits(0).json()["values"].as_array().unwrap() {
            sources.extend_from_slice(value["from"].as_array().unwrap());
        }
    }
    for kind in ["literal", "env_file", "inherited", "lookup"] {
        assert!(sources.contains(&json!({"kind": kind})), "{kind}: {sources:?}");
    }
    for (kind, name) in [
        ("input", "i"),
        ("file", "f"),
        ("agent", "agent_id"),
        ("editor", "workspaceFolder"),
        ("unset", "ABSENT"),
        ("caller", "X-User-Id"),
    ] {
        assert!(sources.contains(&json!({"kind": kind, "name": name})), "{kind}: {sources:?}");
    }
}

#[test]
fn commands_that_send_nothing_say_that_a_caller_has_no_effect() {
    let sandbox = Sandbox::with_servers([("s", json!({"command": "sh"}))]);
    for command in ["-c mcp.json check", "-c mcp.json explain s"] {
        sandbox.run(&format!("{command} -H 'X-User-Id: u'")).exits(0).says("no effect");
        sandbox.run(&format!("{command} --metadata {{bad")).exits(2).says("not valid JSON");
    }
}
