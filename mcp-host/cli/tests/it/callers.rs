use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn the_agent_options_fill_in_placeholders() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([(
        "s",
        server.entry_with(json!({"args": ["{agent_id}", "{agent_dir}"]})),
    )]);
    sandbox.run("-c mcp.json call s echo").exits(3).says("agent_id");
    sandbox.run("-c mcp.json call s echo --agent-dir bots/billing").exits(0);
    sandbox.run("-c mcp.json call s echo --agent-dir bots/billing --agent-id other").exits(0);
    let record = server.record();
    let starts = record.starts();
    assert_eq!([&starts[0].args[0], &starts[1].args[0]], ["billing", "other"]);
    assert!(std::path::Path::new(&starts[1].args[1]).ends_with("project/bots/billing"));
}

#[test]
fn a_callers_headers_reach_a_server_only_with_the_switch() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    sandbox.write(
        "caller.json",
        json!({"_mcp_headers": {"x-user-id": "file", "X-Tenant-Id": "t"}}).to_string(),
    );
    let caller = "-c mcp.json --metadata @caller.json -H 'X-User-Id: u1'";
    sandbox.run(&format!("{caller} call s echo")).exits(0).says("warning: without --passthrough");
    let before = server.record().received().len();
    assert!(server.record().received().iter().all(|it| it.header("x-user-id").is_none()));

    for command in ["call s echo", "tools", "read s test://text", "prompt s plain"] {
        assert_eq!(sandbox.run(&format!("{caller} --passthrough {command}")).exits(0).stderr, "");
    }
    for request in &server.record().received()[before..] {
        assert_eq!(
            [request.header("x-user-id"), request.header("x-tenant-id")],
            [Some("u1"), Some("t")]
        );
    }
}

#[test]
fn a_refused_caller_gets_its_code_and_nothing_is_sent() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for (flags, code) in [
        ("-H 'Host: elsewhere'", "010109"),
        ("--metadata [] -H 'X-User-Id: u'", "010109"),
        (&format!("-H 'X-User-Id: {}'", "u".repeat(4097)), "010110"),
        (r#"--metadata '{"_mcp_headers_by_server":{"other":{}}}'"#, "010111"),
    ] {
        for command in ["call s echo", "tools"] {
            let line = format!("-c mcp.json --passthrough {flags} {command}");
            sandbox.run(&line).exits(2).says(code);
            let error = &sandbox.run(&format!("{line} --json")).exits(2).json()["error"];
            assert_eq!([&error["kind"], &error["code"]], ["refused", code]);
        }
    }
    assert!(server.record().is_empty());
}
