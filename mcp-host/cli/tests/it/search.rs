use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::Sandbox;

fn names(found: &Value) -> Vec<&str> {
    found["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn a_search_starts_only_the_servers_that_have_no_cached_list() {
    let (math, crm) =
        (Script::modern().stdio(), Script::legacy().only_tools(["addContact"]).stdio());
    let gone = json!({"command": "/nonexistent"});
    let sandbox =
        Sandbox::with_servers([("math", math.entry()), ("crm", crm.entry()), ("gone", gone)]);
    let starts = || [&math, &crm].map(|server| server.record().starts().len());
    sandbox.run("-c mcp.json tools math").exits(0);

    let found = sandbox.run("-c mcp.json --json search add contacts").exits(0).says("gone").json();
    assert_eq!(names(&found)[..2], ["crm__addContact", "math__add"]);
    let keys = ["description", "inputSchema", "name", "score", "server", "tool"];
    assert_eq!(Vec::from_iter(found["tools"][0].as_object().unwrap().keys()), keys);
    assert_eq!(
        names(&sandbox.run("-c mcp.json --json search add --limit 1").json()),
        ["math__add"]
    );
    sandbox.run("-c mcp.json search numbers").exits(0).prints("math__add").prints("Adds two");
    sandbox.run("-c mcp.json search zebra").exits(0).says("no tool matches");
    assert_eq!(starts(), [1, 1]);
    sandbox.run("-c mcp.json search add --refresh").exits(0);
    assert_eq!(starts(), [2, 2]);
}

#[test]
fn a_search_that_no_server_answers_fails() {
    let sandbox = Sandbox::with_servers([("gone", json!({"command": "/nonexistent"}))]);
    let found = sandbox.run("-c mcp.json --json search add").exits(3).json();
    assert_eq!((&found["tools"], &found["error"]["kind"]), (&json!([]), &json!("connect")));
}

#[test]
fn tools_are_printed_for_a_provider_less_those_that_it_would_refuse() {
    let server = Script::modern().only_tools(["add"]).stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry()), ("7z", server.entry())]);
    let tools = sandbox.run("-c mcp.json tools --format openai").exits(0).json();
    assert_eq!((&tools[0]["type"], tools.as_array().unwrap().len()), (&json!("function"), 2));
    let tools = sandbox.run("-c mcp.json tools --format gemini").exits(0).says("7z__add").json();
    assert_eq!((&tools[0]["name"], tools.get(1)), (&json!("s__add"), None));
    assert_eq!(
        sandbox.run("-c mcp.json tools --format anthropic --search zebra").json(),
        json!([])
    );
}

#[test]
fn a_call_waits_for_its_task_and_ctrl_c_cancels_that() {
    for script in [Script::modern(), Script::legacy()] {
        let server = script.tasks().stdio();
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        sandbox.run("-c mcp.json call s report").exits(0).prints("report is done");
        let polls = server.record().messages("tasks/get").len();
        let call = sandbox.start("-c mcp.json call s report seconds=600");
        server.wait_blocking(|it| it.messages("tasks/get").len() > polls);
        call.signal("INT");
        call.wait().exits(130);
        assert_eq!(server.record().messages("tasks/cancel").len(), 1);
    }
}
