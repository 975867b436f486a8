//! `request` and `watch`.

use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn request_sends_any_method_and_prints_its_result_as_it_was_sent() {
    let result = r#"{"z":1.50,"a":[]}"#;
    for script in [Script::modern(), Script::legacy()] {
        let server = script.rule(Rule::on("acme/odd").then(Action::Result(result.into()))).http();
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        let line = "-c mcp.json request s acme/odd --params -";
        sandbox.run_with_input(line, r#"{"n":7}"#).exits(0).prints(result);
        assert_eq!(server.record().messages("acme/odd")[0].params()["n"], 7);
        let unknown = sandbox.run("-c mcp.json request s acme/unknown --json").exits(1);
        assert_eq!(unknown.json()["error"]["rpc"]["code"], -32601);
        sandbox.run("-c mcp.json request s acme/odd --params []").exits(2).says("JSON object");
    }
}

#[test]
fn request_is_no_way_round_a_filter() {
    let server = Script::modern().http();
    let sandbox =
        Sandbox::with_servers([("s", server.entry_with(json!({"exclude_tools": ["echo"]})))]);
    let call = |name: &str| {
        sandbox
            .run(&format!("-c mcp.json request s tools/call --params '{}'", json!({"name": name})))
    };
    call("echo").exits(2).says("filtered out");
    assert!(server.record().calls("echo").is_empty());
    assert_eq!(call("fail").exits(1).json()["isError"], true);
}

#[test]
fn watch_prints_notifications_and_updates_in_either_era() {
    for (server, streams) in [(Script::modern().http(), 2), (Script::legacy().http(), 1)] {
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        let watch = sandbox.start("-c mcp.json watch s test://text --json");
        watch.stderr_line("watching `s`");
        server.wait_blocking(|record| record.listening().len() == streams);
        for (method, params) in [
            ("notifications/resources/updated", json!({"uri": "test://text"})),
            ("notifications/tools/list_changed", json!({})),
        ] {
            server.notify(method, params.clone());
            let line = std::iter::repeat_with(|| watch.receive())
                .find(|it| it["method"] == method)
                .unwrap();
            assert_eq!([&line["server"], &line["params"]["uri"]], [&json!("s"), &params["uri"]]);
            assert!(line["time"].as_str().unwrap().ends_with('Z'), "{line}");
        }
    }
}

#[test]
fn watch_says_when_its_server_goes_and_comes_back() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let watch = sandbox.start("-c mcp.json watch s");
    watch.stderr_line("watching `s`");
    server.stop();
    watch.stderr_line("connecting again");
    server.restart();
    watch.stderr_line("`s` is back");
}

#[test]
fn a_result_of_the_wrong_shape_is_shown_and_not_swallowed() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let call =
        |result: &str| sandbox.run(&format!("-c mcp.json call s raw 'json={result}'")).exits(0);
    for result in [r#"{"text":"hi"}"#, r#"{"content":"hi"}"#] {
        call(result).prints(result).says("no `content` array");
    }
    let empty = call(r#"{"content":[]}"#);
    assert_eq!(empty.stdout + &empty.stderr, "");
}
