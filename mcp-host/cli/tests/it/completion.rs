use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use mcp_host_testkit::{Script, TestServer};
use serde_json::{Value, json};

use crate::support::{Running, Sandbox};

fn server() -> TestServer {
    let filter = json!({"type": "object", "properties": {"status": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"filter": filter, "q": {}}});
    let find =
        json!({"name": "find", "description": "Uses the-secret-key.", "inputSchema": schema});
    Script::modern().only_tools(["fetch", "f;reboot"]).tool(find).stdio()
}

fn configure(sandbox: &Sandbox, entry: Value) {
    sandbox.write("mcp.json", json!({"mcpServers": {"crm": entry}}).to_string());
}

/// What is offered for the last word of `line`.
fn complete(sandbox: &Sandbox, line: &str) -> Vec<String> {
    let mut command = sandbox.command("-- mcp-host -c mcp.json");
    command.args(line.split(' ')).env("MCP_HOST_COMPLETE", "fish");
    let offered = Running::start(&mut command).finish().exits(0).stdout;
    let words = offered.lines().filter_map(|line| line.split('\t').next());
    words.map(str::to_owned).collect()
}

fn cached_files(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries(sandbox.home().join(".cache/mcp-host/lists")).flat_map(entries).collect()
}

#[test]
fn names_come_from_the_config_and_the_cache_and_nothing_is_started() {
    let (sandbox, server) = (Sandbox::new(), server());
    configure(&sandbox, server.entry());
    assert_eq!(complete(&sandbox, "desc"), ["describe"]);
    assert_eq!(complete(&sandbox, "status "), ["crm"]);
    assert_eq!(complete(&sandbox, "call crm find --ar"), ["--args"]);
    assert!(complete(&sandbox, "--trace t.json call crm f").is_empty());
    assert!(server.record().is_empty() && !sandbox.path("t.json").exists());

    sandbox.run("-c mcp.json tools").exits(0);
    assert_eq!(complete(&sandbox, "call crm f"), ["fetch", "find"]);
    assert_eq!(complete(&sandbox, "describe 'crm' fi"), ["find"]);
    assert_eq!(complete(&sandbox, "call crm find q=1 "), ["filter=", "filter.status=", "q="]);
    assert_eq!(server.record().starts().len(), 1);
}

#[test]
fn a_list_is_private_and_belongs_to_its_connection_agent_and_caller() {
    use std::os::unix::fs::PermissionsExt;
    let (sandbox, server) = (Sandbox::new(), server());
    let with_key = |key: &str| server.entry_with(json!({"env": {"API_KEY": key}}));
    configure(&sandbox, with_key("the-secret-key"));
    sandbox.run("-c mcp.json status").exits(0);
    let [file] = &cached_files(&sandbox)[..] else { panic!("there should be one list") };
    assert!(!fs::read_to_string(file).unwrap().contains("the-secret-key"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    for other in ["--agent-id other", "-H X-User-Id:u"] {
        assert!(complete(&sandbox, &format!("{other} call crm f")).is_empty(), "{other}");
    }
    configure(&sandbox, with_key("another-secret-key"));
    assert!(complete(&sandbox, "call crm f").is_empty());
    let mut narrowed = with_key("the-secret-key");
    narrowed["exclude_tools"] = json!(["fetch"]);
    configure(&sandbox, narrowed);
    assert_eq!(complete(&sandbox, "call crm f"), ["find"]);
    sandbox.run("-c mcp.json status").exits(0);
    assert_eq!(complete(&sandbox, "call crm f"), ["find"]);
    configure(&sandbox, with_key("the-secret-key"));
    assert!(complete(&sandbox, "call crm f").is_empty());
}

#[test]
fn a_list_lasts_for_a_day_or_until_a_logout_and_a_broken_one_is_a_miss() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("crm", server.entry())]);
    let age = |file: &PathBuf| {
        let yesterday = SystemTime::now() - Duration::from_secs(25 * 3600);
        File::open(file).unwrap().set_modified(yesterday).unwrap();
    };
    let spoil = |file: &PathBuf| fs::write(file, "{").unwrap();
    let log_out = |_: &PathBuf| drop(sandbox.run("-c mcp.json logout crm").exits(0));
    for end in [&age as &dyn Fn(&PathBuf), &spoil, &log_out] {
        sandbox.run("-c mcp.json describe crm echo").exits(0);
        assert_eq!(complete(&sandbox, "call crm ec"), ["echo"]);
        end(&cached_files(&sandbox)[0]);
        assert!(complete(&sandbox, "call crm ec").is_empty());
    }
}

#[test]
fn each_shell_gets_a_script_that_asks_the_program() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        Sandbox::new().run(&format!("completions {shell}")).exits(0).prints("MCP_HOST_COMPLETE");
    }
}
