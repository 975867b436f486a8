use std::fs;

use mcp_host_testkit::{Action, Rule, Script};
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn call_starts_only_its_server_and_prints_the_text_on_every_transport() {
    let bystander = Script::modern().stdio();
    for server in [Script::legacy().stdio(), Script::modern().http(), Script::legacy().sse()] {
        let sandbox = Sandbox::with_servers([("a", bystander.entry()), ("b", server.entry())]);
        let call = sandbox.run("-c mcp.json call b add a=2 b=40").exits(0);
        assert_eq!([call.stdout, call.stderr], ["42\n", ""]);
        assert_eq!(server.record().messages("tools/list").len(), 1);
    }
    assert!(bystander.record().is_empty());
}

#[test]
fn a_result_reaches_a_pipe_unaltered() {
    let result = r#"{"z":1.50,"big":123456789012345678901234,"content":[{"type":"text","text":"a\u001b[1m\r\nb"}]}"#;
    let server =
        Script::legacy().rule(Rule::tool("echo").then(Action::Result(result.into()))).http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    assert_eq!(
        sandbox.run("-c mcp.json call s echo --json").exits(0).stdout,
        format!("{result}\n")
    );
    assert_eq!(sandbox.run("-c mcp.json call s echo").stdout, "a\x1b[1m\r\nb\n");
    let structured = r#"call s raw 'json={"content":[],"structuredContent":{"b":1,"a":2}}'"#;
    assert_eq!(sandbox.run(&format!("-c mcp.json {structured}")).stdout, "{\"b\":1,\"a\":2}\n");
}

#[test]
fn each_failure_has_its_kind_and_its_exit_code() {
    let child = Script::modern().stdio();
    let garbled =
        Script::legacy().rule(Rule::on("tools/list").then(Action::Result("[]".into()))).http();
    let sandbox = Sandbox::with_servers([
        ("s", child.entry()),
        ("needy", json!({"command": "${ABSENT}"})),
        ("off", json!({"command": "x", "disabled": true})),
        ("absent", json!({"command": "no-such-program-here"})),
        ("garbled", garbled.entry()),
    ]);
    for (words, kind, exit, cause) in [
        ("s fail code=-32000 message=nope", "rpc", 1, "nope"),
        ("s ecoh", "not_found", 2, "did you mean `echo`?"),
        ("s add a=one", "usage", 2, "`a` must be of type number"),
        ("needy echo", "skipped", 3, "ABSENT"),
        ("off echo", "skipped", 3, "disabled"),
        ("absent echo", "connect", 3, "no-such-program-here"),
        ("garbled echo", "protocol", 3, "garbled"),
        ("s crash", "outcome_unknown", 3, "outcome is unknown"),
    ] {
        let line = format!("-c mcp.json call {words}");
        assert_eq!(sandbox.run(&line).exits(exit).says("error: ").says(cause).stdout, "");
        let error = &sandbox.run(&format!("{line} --json")).exits(exit).json()["error"];
        assert_eq!([&error["kind"], &error["server"]], [kind, words.split(' ').next().unwrap()]);
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert!(child.record().calls("echo").is_empty() && child.record().calls("add").is_empty());
    sandbox.run("-c mcp.json call s fail message=sorry").exits(1).prints("sorry");
    assert_eq!(sandbox.run("-c mcp.json call s fail --json").exits(1).json()["isError"], true);
}

#[test]
fn a_call_that_times_out_says_that_its_outcome_is_unknown() {
    let server = Script::modern().rule(Rule::tool("echo").then(Action::Hang)).http();
    let sandbox = Sandbox::with_servers([("s", server.entry_with(json!({"timeout": "1h"})))]);
    // On a busy machine the time can run out before the call is sent, so it grows until it is.
    let (mut millis, mut error) = (100, json!(null));
    while error["may_have_run"] != true {
        millis *= 2;
        let line = format!("-c mcp.json call s echo --timeout {millis}ms --json");
        error = sandbox.run(&line).exits(3).json()["error"].take();
        assert_eq!(error["kind"], "timeout");
    }
    assert!(error["message"].as_str().unwrap().contains("outcome is unknown"), "{error}");
}

#[test]
fn without_a_terminal_nothing_prompts_and_no_progress_shows() {
    let server = Script::legacy().stdio();
    let needy = server.entry_with(json!({"env": {"KEY": "${input:key}"}}));
    let sandbox = Sandbox::with_servers([("s", server.entry()), ("needy", needy)]);
    sandbox.start("-c mcp.json call needy echo").wait().exits(3).says("key");
    let call = sandbox.start("-c mcp.json call s progress steps=3 ms=100").wait().exits(0);
    assert_eq!(call.stderr, "");
    assert_eq!(server.record().messages("initialize")[0].params()["capabilities"], json!({}));
}

#[test]
fn out_saves_binary_content_and_replaces_no_file() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    sandbox.run("-c mcp.json call s image").exits(0).prints("image/png").prints("--out");
    sandbox.write("pics/image-1.png", "mine");
    sandbox.run("-c mcp.json call s image --out pics").exits(0).prints("image-2.png");
    sandbox
        .run("-c mcp.json read s test://image --out pics --json")
        .exits(0)
        .says("image-3.png")
        .json();
    assert_eq!(sandbox.read("pics/image-1.png"), "mine");
    for name in ["pics/image-2.png", "pics/image-3.png"] {
        assert!(fs::read(sandbox.path(name)).unwrap().starts_with(b"\x89PNG"));
    }
    sandbox.run("-c mcp.json call s image --out mcp.json/pics").exits(2).says("can't create");
    assert_eq!(server.record().runs("image").len(), 2);
    let broken =
        r#"'json={"content":[{"type":"image","data":"!"},{"type":"text","text":"kept"}]}'"#;
    sandbox
        .run(&format!("-c mcp.json call s raw {broken} --out pics"))
        .exits(3)
        .prints("kept")
        .says("Base64");
    let contents = json!({"contents": [{"uri": "test://image", "blob": "!"}]});
    server.add_rule(Rule::on("resources/read").then(Action::result(contents)));
    assert_eq!(sandbox.run("-c mcp.json read s test://image").exits(3).says("Base64").stdout, "");
}

#[test]
fn read_copies_a_resource_to_a_pipe_byte_for_byte() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let document = sandbox.run("-c mcp.json read s test://text --json").exits(0).json();
    assert_eq!(
        document["contents"][0]["text"],
        sandbox.run("-c mcp.json read s test://text").stdout
    );
    let image = sandbox.command("-c mcp.json read s test://image").output().unwrap();
    assert!(image.stdout.starts_with(b"\x89PNG"));
    let error = &sandbox.run("-c mcp.json read s test://absent --json").exits(1).json()["error"];
    assert!(error["kind"] == "rpc" && error["rpc"]["code"].is_i64(), "{error}");
}

#[test]
fn a_prompt_gets_strings_and_shows_each_role() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    assert_eq!(
        sandbox.run("-c mcp.json prompt s greet name=7").exits(0).stdout,
        "user:\nHello, 7!\n"
    );
    assert_eq!(
        server.record().messages("prompts/get")[0].params()["arguments"],
        json!({"name": "7"})
    );
    assert_eq!(
        sandbox.run("-c mcp.json prompt s plain --json").json()["messages"][0]["role"],
        "user"
    );
    sandbox.run("-c mcp.json prompt s gret").exits(2).says("did you mean `greet`?");
}

#[test]
fn an_error_says_whether_the_tool_may_have_run() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    for (words, expected) in
        [("crash", json!(true)), ("fail code=1", json!(null)), ("unlisted", json!(null))]
    {
        let error = &sandbox.run(&format!("-c mcp.json call s {words} --json")).json()["error"];
        assert!(error["kind"].is_string() && error["may_have_run"] == expected, "{error}");
    }
}

#[test]
fn a_catalogue_name_stands_for_the_server_and_the_tool() {
    let (server, other) = (Script::modern().tool("odd.name").stdio(), Script::modern().stdio());
    let sandbox = Sandbox::with_servers([("s", server.entry()), ("a__b", other.entry())]);
    sandbox.run("-c mcp.json call s__add a=1 b=2").exits(0).prints("3");
    sandbox.run("-c mcp.json call s__ecoh").exits(2).says("did you mean");
    let described = sandbox.run("-c mcp.json describe s odd.name").exits(0).stdout;
    let altered = described.split(['(', ')']).nth(1).unwrap();
    sandbox.run(&format!("-c mcp.json call {altered}")).exits(0);
    assert!(server.record().runs("odd.name").len() == 1 && other.record().is_empty());
    sandbox.run("-c mcp.json call a__b echo text=hi").exits(0).prints("hi");
}

#[test]
fn binary_content_is_read_in_the_spellings_of_base64_that_servers_send() {
    for blob in ["fn5+Pz8/QQ==", "fn5-Pz8_QQ", "fn5+\r\nPz8/QQ=="] {
        let contents = json!({"contents": [{"uri": "test://a", "blob": blob}]});
        let server =
            Script::legacy().rule(Rule::on("resources/read").then(Action::result(contents))).http();
        let sandbox = Sandbox::with_servers([("s", server.entry())]);
        assert_eq!(sandbox.run("-c mcp.json read s test://a").exits(0).stdout, "~~~???A");
    }
}
