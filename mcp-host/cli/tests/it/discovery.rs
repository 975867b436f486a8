use mcp_host_testkit::{Script, TestServer};
use serde_json::{Value, json};

use crate::support::{Running, Sandbox};

/// The user's Cursor config has `shared` and `mine`, and the project's `.mcp.json` has `shared`.
fn layered() -> (Sandbox, TestServer, TestServer) {
    let (user, project) = (Script::modern().stdio(), Script::modern().stdio());
    let sandbox = Sandbox::new();
    let users = json!({"mcpServers": {"shared": user.entry(), "mine": user.entry()}});
    sandbox.write(sandbox.home().join(".cursor/mcp.json"), users.to_string());
    sandbox.write(".mcp.json", json!({"mcpServers": {"shared": project.entry()}}).to_string());
    (sandbox, user, project)
}

fn ids(report: &Value) -> Vec<&str> {
    report["servers"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect()
}

#[test]
fn files_of_the_current_directory_are_mentioned_and_run_only_when_asked_for() {
    let (sandbox, user, project) = layered();
    sandbox.run("call shared echo").exits(0).says("found .mcp.json").says("--project");
    sandbox.run("status").exits(0).says("--project");
    assert!(project.record().is_empty());
    assert_eq!(sandbox.run("call shared echo --project").exits(0).stderr, "");
    assert_eq!([user.record().runs("echo").len(), project.record().runs("echo").len()], [1, 1]);
}

#[test]
fn check_reads_the_project_unasked_and_shows_which_entry_hides_which() {
    let (sandbox, _user, _project) = layered();
    sandbox.run("check").exits(0).prints("hides the entry in ~").says("--project");
    let shared = &sandbox.run("check --json").json()["servers"][1];
    assert_eq!([&shared["id"], &shared["source"]], ["shared", ".mcp.json"]);
    assert_eq!(shared["hides"], json!([sandbox.home().join(".cursor/mcp.json")]));
}

#[test]
fn a_named_file_or_an_ad_hoc_server_turns_the_search_off() {
    let (sandbox, _user, _project) = layered();
    sandbox.write("a.json", json!({"a": {"command": "sh"}}).to_string());
    sandbox.write("b.json", json!({"b": {"command": "sh"}}).to_string());
    let check = |flags: &str| {
        let mut command = sandbox.command(&format!("check --json {flags}"));
        Running::start(command.env("MCP_HOST_CONFIG", "b.json")).finish().exits(0).json()
    };
    assert_eq!(ids(&check("")), ["b"]);
    assert_eq!(ids(&check("-c a.json")), ["a"]);
    assert_eq!(ids(&check("-c a.json --project")), ["shared", "a"]);
    assert_eq!(ids(&check("--stdio 'sh -c true'")), ["stdio"]);
}

#[test]
fn a_broken_file_that_was_found_is_reported_and_spoils_no_other() {
    let (sandbox, _user, _project) = layered();
    sandbox.write(sandbox.home().join(".gemini/settings.json"), "{ \"mcpServers\": ");
    sandbox.run("call mine echo").exits(0).says("warning:").says("settings.json");
    sandbox.run("check").exits(2).prints("2 ready");
    sandbox.run("status").exits(2).prints("2 connected");
}

#[test]
fn with_no_config_anywhere_the_way_forward_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.run("check").exits(0).prints("-c FILE");
    sandbox.run("tools").exits(0).says("-c FILE");
    sandbox.run("call crm search").exits(2).says("-c FILE");
}

#[test]
fn a_command_line_or_a_url_stands_for_a_config() {
    let (child, remote) = (Script::legacy().stdio(), Script::modern().http());
    let sandbox = Sandbox::new();
    let words = [vec![child.command().display().to_string()], child.args(), vec!["a b".into()]];
    let line = shlex::try_join(words.iter().flatten().map(String::as_str)).unwrap();
    Running::start(sandbox.command("call stdio echo text=hi --stdio").arg(line))
        .finish()
        .exits(0)
        .prints("hi");
    assert_eq!(child.record().starts()[0].args, ["a b"]);

    let url = remote.url();
    assert_eq!(ids(&sandbox.run(&format!("tools {url} --json")).exits(0).json()), ["url"]);
    assert_eq!(sandbox.run(&format!("call {url} echo -H 'X-Api-Key: k'")).exits(0).stderr, "");
    assert_eq!(remote.record().runs("echo")[0].header("x-api-key"), Some("k"));
}
