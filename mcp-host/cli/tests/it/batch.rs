use mcp_host_testkit::{Action, Rule, Script};
use serde_json::{Value, json};

use crate::support::{Finished, Sandbox, parse};

const BATCH: &str = "-c mcp.json batch";

fn echo(id: usize, more: Value) -> String {
    let mut line = json!({"id": id, "server": "s", "tool": "echo", "arguments": {"text": "Ċé"}});
    line.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    format!("{line}\n")
}

fn replies(finished: &Finished) -> Vec<Value> {
    finished.stdout.lines().map(parse).collect()
}

#[test]
fn another_program_can_drive_it_line_by_line_over_one_connection() {
    let server = Script::legacy().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let mut batch = sandbox.start(BATCH);
    batch.send("x\n");
    assert_eq!(batch.receive()["error"]["kind"], "usage");
    for id in 0..3 {
        batch.send(echo(id, json!({})));
        let reply = batch.receive();
        assert!(reply["id"] == id && reply["result"]["content"][0]["text"] == "Ċé", "{reply}");
    }
    batch.finish().exits(2);
    assert_eq!(server.record().starts().len(), 1);
}

#[test]
fn a_bad_line_gets_an_error_and_the_highest_code_is_the_exit() {
    let server = Script::modern().http();
    let sandbox =
        Sandbox::with_servers([("s", server.entry()), ("needy", json!({"command": "${ABSENT}"}))]);
    for (more, cause, exit) in [
        (json!({"tool": "fail", "arguments": {"code": -32000, "message": "nope"}}), "nope", 1),
        (json!({"server": null}), "line 1: `server` is missing", 2),
        (json!({"tool": 7}), "`tool` must be a string", 2),
        (json!({"args": {}}), "the key `args`", 2),
        (json!({"arguments": []}), "must be a JSON object", 2),
        (json!({"agent": {"passthrough": "yes"}}), "in `agent`, `passthrough`", 2),
        (json!({"agent": {"id": ".."}}), "agent id", 2),
        (json!({"metadata": {"_mcp_headers": {"Host": "h"}}}), "reserved", 2),
        (json!({"server": "other"}), "no server named", 2),
        (json!({"server": "needy"}), "ABSENT", 3),
    ] {
        let batch = sandbox.run_with_input(BATCH, echo(1, more) + &echo(2, json!({}))).exits(exit);
        let [bad, good] = &replies(&batch)[..] else { panic!("{batch:?}") };
        assert!(
            bad["id"] == 1 && bad["error"]["message"].as_str().unwrap().contains(cause),
            "{bad}"
        );
        assert!(good["id"] == 2 && good["result"].is_object());
    }
    let failing = echo(1, json!({"tool": "fail", "arguments": null}));
    assert_eq!(sandbox.run_with_input(BATCH, failing).exits(1).json()["result"]["isError"], true);
    let big = r#"{"id":123456789012345678901234,"server":"s","tool":"echo"}"#;
    sandbox
        .run_with_input(BATCH, big)
        .exits(0)
        .prints(r#"{"id":123456789012345678901234,"result""#);
    assert_eq!(sandbox.run(BATCH).exits(0).stdout, "");
}

#[test]
fn calls_overlap_up_to_the_limit_and_answers_keep_the_order_of_the_input() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let sleep = |id, ms| echo(id, json!({"tool": "sleep", "arguments": {"ms": ms}}));
    // The first call ends, by the loss of its server, only after later ones have been answered.
    let slow = Script::modern().rule(Rule::tool("echo").then(Action::Hang)).http();
    let both = Sandbox::with_servers([("s", server.entry()), ("slow", slow.entry())]);
    let mut batch = both.start(&format!("{BATCH} --concurrency 2"));
    batch.send(echo(0, json!({"server": "slow"})));
    batch.send((1..30).map(|id| echo(id, json!({}))).collect::<String>());
    slow.wait_blocking(|record| record.calls("echo").len() == 1);
    server.wait_blocking(|record| record.calls("echo").len() > 2);
    drop(slow);
    let batch = batch.finish().exits(3);
    assert!(replies(&batch).iter().map(|reply| reply["id"].as_u64().unwrap()).eq(0..30));

    let mut batch = sandbox.start(&format!("{BATCH} --concurrency 2"));
    batch.send(
        sleep(0, 600_000)
            + &echo(1, json!({"tool": "add"}))
            + &sleep(2, 600_000)
            + &echo(3, json!({"tool": "image"})),
    );
    let record = server.wait_blocking(|record| record.calls("sleep").len() == 2);
    assert_eq!([record.calls("add").len(), record.calls("image").len()], [1, 0]);
}

#[test]
fn each_line_has_its_own_agent_switch_and_caller() {
    let server = Script::legacy().http();
    let sandbox = Sandbox::with_servers([(
        "s",
        server.entry_with(json!({"headers": {"X-Agent": "{agent_id}"}})),
    )]);
    let own = json!({"_mcp_headers": {"X-User-Id": "own"}});
    let cases = [
        (json!({}), json!(["main", "option"])),
        (json!({"metadata": own}), json!(["main", "own"])),
        (json!({"metadata": null}), json!(["main", null])),
        (json!({"agent": {"id": "main"}, "metadata": own}), json!(["main", null])),
        (json!({"agent": {"id": "main", "passthrough": true}}), json!(["main", "option"])),
        (json!({"agent": {"dir": "/a/bot", "passthrough": true}}), json!(["bot", "option"])),
        (json!({"agent": {"dir": "/b/bot"}}), json!([null, null])),
        (json!({"agent": {"dir": "/a/bot"}}), json!(["bot", null])),
    ];
    let input: String = cases.iter().map(|(more, _)| echo(0, more.clone())).collect();
    let line =
        format!("{BATCH} --concurrency 8 --agent-id main --passthrough -H 'X-User-Id: option'");
    let replies = replies(&sandbox.run_with_input(&line, input).exits(2).says("warning: without"));
    let seen = replies.iter().map(|reply| &reply["result"]["structuredContent"]["headers"]);
    let seen: Vec<_> =
        seen.map(|headers| json!([headers["x-agent"], headers["x-user-id"]])).collect();
    assert_eq!(seen, cases.map(|(_, expected)| expected));
    assert!(replies[6]["error"]["message"].as_str().unwrap().contains("different agent"));
}

#[test]
fn input_gives_the_same_answers_however_it_was_saved() {
    let server = Script::modern().http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let clean = format!("{}\n  \n[]\n{}", echo(1, json!({})), echo(2, json!({})));
    let answers = |input: &[u8]| {
        let replies = replies(&sandbox.run_with_input(BATCH, input).exits(2));
        let gist = |reply: &Value| {
            json!([reply["result"]["content"][0]["text"], reply["error"]["message"]])
        };
        replies.iter().map(gist).collect::<Value>()
    };
    let expected = json!([["Ċé", null], [null, "line 4: it is not a JSON object"], ["Ċé", null]]);
    for text in [
        clean.clone(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.trim_end().replace('\n', "\r"),
    ] {
        let encodings: [Vec<u8>; 5] = [
            text.clone().into(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
            text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
        ];
        encodings.iter().for_each(|bytes| assert_eq!(answers(bytes), expected));
    }
    let latin1 = answers(&[b"\"caf\xE9\"\n", echo(1, json!({})).as_bytes()].concat());
    assert_eq!(
        latin1,
        json!([[null, "line 1: it is not valid UTF-8 text; save it as UTF-8"], ["Ċé", null]])
    );
}

#[test]
fn a_line_may_read_a_resource_or_get_a_prompt() {
    let server = Script::legacy().stdio();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    let lines = [
        json!({"server": "s", "resource": "test://text"}),
        json!({"server": "s", "prompt": "greet", "arguments": {"name": "team"}}),
        json!({"server": "s", "resource": "test://text", "arguments": {}}),
        json!({"server": "s", "tool": "echo", "prompt": "greet"}),
    ];
    let batch = sandbox.run_with_input(BATCH, lines.map(|line| format!("{line}\n")).concat());
    let replies = replies(&batch.exits(2).prints("takes no `arguments`").prints("only one of"));
    assert_eq!(replies[0]["result"]["contents"][0]["uri"], "test://text");
    assert_eq!(replies[1]["result"]["messages"][0]["content"]["text"], "Hello, team!");
    let record = server.record();
    assert_eq!([record.messages("resources/read").len(), record.calls("echo").len()], [1, 0]);
}
