use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn status_shows_what_each_server_is_or_why_it_fails() {
    let (modern, old) = (
        Script::modern().name("shop").only_tools(["a", "b"]).http(),
        Script::speaking(["2024-11-05"]).sse(),
    );
    let dying = Rule::start().then(Action::Stderr("no licence".into())).then(Action::Exit(4));
    let dying = Script::modern().rule(dying).stdio();
    let sandbox = Sandbox::with_servers([
        ("modern", modern.entry()),
        ("old", json!({"url": old.url()})),
        ("dying", dying.entry()),
        ("off", json!({"command": "x", "enabled": false})),
    ]);
    let servers = &sandbox.run("-c mcp.json status --json").exits(3).json()["servers"];
    assert_eq!(
        [&servers[0]["state"], &servers[0]["protocol_version"]],
        ["connected", "2026-07-28"]
    );
    assert!(servers[0]["server_name"] == "shop" && servers[0]["tool_count"] == 2);
    assert!(servers[0]["elapsed_seconds"].is_f64());
    assert_eq!([&servers[1]["transport"], &servers[1]["protocol_version"]], ["sse", "2024-11-05"]);
    assert_eq!([&servers[2]["state"], &servers[2]["error"]["kind"]], ["failed", "connect"]);
    assert!(servers[2]["reason"].as_str().unwrap().contains("no licence"));

    let starts = dying.record().starts().len();
    sandbox
        .run("-c mcp.json status off modern")
        .exits(0)
        .prints("shop")
        .prints("1 connected, 1 disabled");
    assert_eq!(dying.record().starts().len(), starts);
    sandbox.run("-c mcp.json status moden").exits(2).says("did you mean `modern`?");
}

#[test]
fn lists_warn_of_unavailable_servers_and_fail_only_if_none_answered() {
    let server = Script::legacy().page_size(2).http();
    let sandbox =
        Sandbox::with_servers([("needy", json!({"command": "${ABSENT}"})), ("up", server.entry())]);
    for (command, key, name) in [
        ("tools", "tools", "echo"),
        ("prompts", "prompts", "greet"),
        ("resources", "resources", "text"),
    ] {
        sandbox
            .run(&format!("-c mcp.json {command}"))
            .exits(0)
            .prints(name)
            .says("warning: server `needy`");
        let report = sandbox.run(&format!("-c mcp.json {command} --json -q")).exits(0);
        assert_eq!(report.stderr, "");
        assert_eq!(report.json()["servers"][0]["state"], "skipped");
        assert_eq!(report.json()["servers"][0][key], json!([]));
        assert_eq!(report.json()["servers"][1][key][0]["name"], name);
        let report = sandbox.run(&format!("-c mcp.json {command} needy --json")).exits(3).json();
        assert_eq!(
            [&report["error"]["kind"], &report["servers"][0]["missing"][0]],
            ["skipped", "ABSENT"]
        );
    }
    let up = &sandbox.run("-c mcp.json resources up --json").json()["servers"][0];
    assert_eq!(up["resource_templates"][0]["uriTemplate"], "test://items/{id}");
}

#[test]
fn tools_have_typed_signatures_in_text_and_stay_as_they_were_sent_in_json() {
    let definition = r##"{"name":"search","zz":12345678901234567890123,"description":"Finds \u001b[2J\ncustomers.\n\nMore.","inputSchema":{"type":"object","required":["q"],"$defs":{"Order":{"enum":["asc","desc"]},"Loop":{"$ref":"#/$defs/Loop"}},"properties":{"q":{"type":"string"},"limit":{"type":"integer","default":10},"order":{"$ref":"#/$defs/Order"},"tags":{"anyOf":[{"type":"array","items":{"type":"string"}},{"type":"null"}]},"loop":{"$ref":"#/$defs/Loop"}}}}"##;
    let list =
        format!(r#"{{"tools":[{definition},{{"name":"other","inputSchema":{{}}}},{{"name":7}}]}}"#);
    let server = Script::legacy().rule(Rule::on("tools/list").then(Action::Result(list))).http();
    let sandbox = Sandbox::with_servers([("crm", server.entry())]);
    let signature = r#"search(q: string, limit?: integer = 10, order?: "asc" | "desc", tags?: string[] | null, loop?: any)"#;
    let text = sandbox.run("-c mcp.json tools").exits(0).prints(signature).prints("other()");
    let text = text.prints("Finds \\u{1b}[2J customers.\n").says("warning: server `crm`");
    assert!(!text.stdout.contains("More."));
    sandbox.run("-c mcp.json tools -v").prints("More.");
    sandbox.run("-c mcp.json tools --json").exits(0).prints(definition);

    let found = sandbox.run("-c mcp.json tools --search 'CUSTOMERS finds' --json").json();
    assert_eq!(found["servers"][0]["tools"].as_array().unwrap().len(), 1);
    sandbox.run("-c mcp.json tools --search nothing").exits(0).says("no tool matches");
}

#[test]
fn a_list_says_whether_it_lacks_anything() {
    let up = Script::modern().http();
    let page = json!({"tools": [{"name": "a", "inputSchema": {}}], "nextCursor": "same"});
    let cut = Script::legacy().rule(Rule::on("tools/list").then(Action::result(page))).http();
    let off = json!({"command": "x", "enabled": false});
    for (other, names, is_complete) in [
        (off.clone(), "", true),
        (off, "up other", false),
        (json!({"command": "${ABSENT}"}), "", false),
        (json!({"command": "${ABSENT}"}), "up", true),
        (cut.entry(), "", false),
    ] {
        let sandbox = Sandbox::with_servers([("up", up.entry()), ("other", other.clone())]);
        let list = sandbox.run(&format!("-c mcp.json tools {names} --json")).exits(0).json();
        assert_eq!(list["complete"], is_complete, "{other} {names}");
    }
}

#[test]
fn tools_warns_of_each_inclusion_that_matches_nothing() {
    let server = Script::modern().http();
    let entry = server.entry_with(json!({"include_tools": ["ec*", "ad", "/none.*/"]}));
    let listed = Sandbox::with_servers([("s", entry)]).run("-c mcp.json tools").exits(0);
    let listed = listed.prints("echo").says("`ad`").says("none.*");
    assert_eq!(listed.stderr.lines().count(), 2, "{}", listed.stderr);
}
