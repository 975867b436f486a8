use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn every_command_has_help_and_a_place_in_the_man_page_and_the_help() {
    let sandbox = Sandbox::new();
    let page = sandbox.run("man").exits(0).prints(".TH mcp-host 1").prints(r"allow\-missing");
    let help = sandbox.run("--help").exits(0).prints("\nUse them:\n  call ").prints("--config");
    let commands = "check explain status tools describe request watch call batch resources read prompts prompt login \
                    logout serve demo completions";
    for command in commands.split_whitespace() {
        sandbox.run(&format!("{command} --help")).exits(0).prints("--json").prints("--config");
        assert!(page.stdout.contains(&format!("\n{command}\n")), "{command}");
        assert_eq!(help.stdout.matches(&format!("\n  {command} ")).count(), 1, "{command}");
    }
    sandbox.run("--version").exits(0).prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn wrong_usage_exits_with_2_and_is_json_when_that_was_asked_for() {
    let sandbox = Sandbox::with_servers([]);
    for (line, cause) in [
        ("chek", "chek"),
        ("call crm", "<TOOL>"),
        ("check --env A=1", "--stdio"),
        ("status --answer []", "must be a JSON object"),
        ("status --root mcp.json", "not a directory"),
        ("serve --root .", "takes no --answer or --root"),
        ("check --timeout soon", "90s"),
        ("check --timeout 0", "above zero"),
        ("check --timeout 1e18", "within a year"),
        ("check --dialect nobody", "nobody"),
        ("check --input key", "ID=VALUE"),
        ("check --agent-id a/b", "slash"),
        ("batch --concurrency 0", "--concurrency"),
        ("status -H no-colon", "Name: value"),
        ("status -H 'X-User-Id: a' -H 'x-user-id: b'", "twice"),
        ("status --metadata {", "--metadata is not valid JSON"),
        ("serve --max-requests 0", "--max-requests"),
        ("status --metadata @absent.json", "absent.json"),
        ("status http://127.0.0.1:1/a http://127.0.0.1:1/b", "one URL"),
    ] {
        assert_eq!(sandbox.run(line).exits(2).says(cause).stdout, "");
        let error = &sandbox.run(&format!("{line} --json")).exits(2).json()["error"];
        assert_eq!(error["kind"], "usage", "{line}");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    sandbox.start("-c mcp.json batch --metadata -").wait().exits(2).prints("not valid JSON");
    sandbox.run("").exits(2).says("Usage:");
}

#[test]
fn a_repeated_option_counts_on_both_sides_of_the_command() {
    let sandbox = Sandbox::with_servers([("one", Script::modern().stdio().entry())]);
    sandbox.write("check", json!({"two": {"command": "sh"}}).to_string());
    let report = sandbox.run("-c check --json check -c mcp.json").exits(0).json();
    assert_eq!([&report["servers"][0]["id"], &report["servers"][1]["id"]], ["two", "one"]);
}

#[test]
fn no_error_names_a_hidden_command() {
    let sandbox = Sandbox::new();
    for (line, hint) in [("-v", "completions"), ("demo-serv", "demo"), ("mann", "mann")] {
        let said = sandbox.run(line).exits(2).says(hint).stderr;
        let mut words = said.split(|c: char| !c.is_alphabetic() && c != '-');
        assert!(!words.any(|word| word == "man" || word == "demo-server"), "{said}");
    }
}
