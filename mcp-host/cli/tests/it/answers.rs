use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::{Running, Sandbox};

#[test]
fn forms_get_the_answers_in_order_and_any_further_one_is_declined() {
    for server in [Script::modern().stdio(), Script::legacy().stdio(), Script::legacy().http()] {
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        sandbox.write("second.json", "\u{feff}{\"name\": \"two\"}\r\n");
        let answers = r#"-c mcp.json --answer '{"name":"one"}' --answer @second.json"#;
        let input = "{\"server\":\"s\",\"tool\":\"elicit\"}\n".repeat(3);
        let batch = sandbox.run_with_input(&format!("{answers} batch"), input).exits(0);
        let batch = batch.says("no --answer is left");
        let seen = batch.stdout.lines().map(crate::support::parse);
        let seen: Vec<_> = seen.map(|mut it| it["result"]["structuredContent"].take()).collect();
        let accepted =
            |name| json!({"action": "accept", "content": {"name": name, "colour": "green"}});
        assert_eq!(seen, [accepted("one"), accepted("two"), json!({"action": "decline"})]);
        sandbox.run(&format!("{answers} call s elicit")).exits(0).says("no form was asked for 1");
    }
}

#[cfg(unix)]
#[test]
fn roots_are_offered_as_file_uris() {
    for server in [Script::modern().stdio(), Script::legacy().stdio()] {
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        sandbox.write("my docs/a", "");
        let call =
            sandbox.run("-c mcp.json call s roots --root 'my docs' --root . --json").exits(0);
        let here = format!("file://{}", sandbox.path("").canonicalize().unwrap().display());
        let roots = json!([{"uri": format!("{here}/my%20docs"), "name": "my docs"}, {"uri": here, "name": "project"}]);
        assert_eq!(call.json()["structuredContent"]["roots"], roots);
    }
}

#[test]
fn env_sets_or_passes_on_a_variable_of_the_child() {
    let (sandbox, server) = (Sandbox::new(), Script::modern().stdio());
    let words = [vec![server.command().display().to_string()], server.args()].concat();
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    let call = || {
        let mut command = sandbox.command("call stdio echo --env SET=a=b --env PASSED");
        command.args(["--stdio", &line]).env("OTHER", "x");
        command
    };
    Running::start(&mut call()).finish().exits(3).says("PASSED");
    Running::start(call().env("PASSED", "${ours}")).finish().exits(0);
    let record = server.record();
    let env = &record.starts()[0].env;
    assert!(env["SET"] == "a=b" && env["PASSED"] == "${ours}" && !env.contains_key("OTHER"));
}

#[test]
fn the_web_pages_that_an_error_requires_are_named_and_not_opened() {
    let page = Script::modern().http();
    let address = format!("{}?request=41", page.url());
    let asked = [address.as_str(), "javascript:alert(1)"]
        .map(|url| json!({"mode": "url", "url": url, "message": "Connect \u{1b}[2J it."}));
    let error =
        json!({"code": -32042, "message": "More is needed.", "data": {"elicitations": asked}});
    let body = format!(r#"{{"jsonrpc":"2.0","id":{{id}},"error":{error}}}"#);
    let reply = Action::http(200, &[("content-type", "application/json")], &body);
    let server = Script::legacy().rule(Rule::tool("echo").then(reply)).http();
    let call = Sandbox::with_servers([("s", server.entry())]).run("-c mcp.json call s echo");
    let said = call.exits(1).says(&address).says("Connect \\u{1b}[2J it.").stderr;
    assert!(!said.contains("javascript") && page.record().is_empty(), "{said}");
}
