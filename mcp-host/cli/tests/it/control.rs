//! `--rules`, `--audit`, `--lock` and their kin. What the rules mean is tested in their own crates.

use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::{Sandbox, parse};

const RULES: &str = "
default: deny
rules:
  - {id: small-sums, effect: allow, tools: add, arguments: {a: {max: 10}}}
  - {id: operators, effect: allow, tools: echo, claims: {groups: ops}}
  - {id: careful, effect: ask, tools: image}
limits:
  - {id: once, per: [user], tools: echo, calls: 1, every: 1h}";

fn governed(entry: Value) -> Sandbox {
    let sandbox = Sandbox::with_servers([("s", entry)]);
    sandbox.write("rules.yaml", RULES);
    sandbox
}

#[test]
fn a_denial_exits_2_is_recorded_and_starts_nothing() {
    let server = Script::dual().stdio();
    let sandbox = governed(server.entry());
    let commands = [
        "call s echo text=hi",
        "call s__echo",
        "prompt s plain",
        "read s test://text",
        "request s a/b",
    ];
    for command in commands {
        let line = format!("-c mcp.json --rules rules.yaml --audit a.jsonl --json {command}");
        let error = &sandbox.run(&line).exits(2).json()["error"];
        assert_eq!([&error["kind"], &error["rule"]], ["denied", "default"], "{command}");
    }
    sandbox.run("-c mcp.json --rules rules.yaml call s image").exits(2).says("nobody to ask");
    assert!(server.record().starts().is_empty());
    let records = sandbox.read("a.jsonl");
    assert_eq!(records.lines().filter(|it| parse(it)["decision"] == "denied").count(), 5);
}

#[test]
fn a_dry_run_decides_by_typed_arguments_and_the_user_and_calls_nothing() {
    let server = Script::dual().http();
    let sandbox = governed(server.entry());
    for (call, decision, rule) in [
        ("add a=1 b=2", "allow", "small-sums"),
        ("add a=11 b=2", "deny", "default"),
        ("image", "ask", "careful"),
        ("echo --user ann --claim groups=dev --claim groups=ops", "allow", "operators"),
        ("echo --user ann --claim groups=dev", "deny", "default"),
    ] {
        let line = format!("-c mcp.json --rules rules.yaml --json call --dry-run s {call}");
        assert_eq!(sandbox.run(&line).exits(0).json(), json!({"decision": decision, "rule": rule}));
    }
    sandbox.run("-c mcp.json call --dry-run s echo").exits(0).prints("allow");
    assert!(server.record().messages("tools/call").is_empty());
}

#[test]
fn each_line_of_a_batch_is_judged_for_its_own_user() {
    let server = Script::dual().http();
    let line = |user: Value| format!("{}\n", json!({"server": "s", "tool": "echo", "user": user}));
    let operator = |id| line(json!({"id": id, "claims": {"groups": ["ops"]}}));
    let input = [operator("ann"), operator("ann"), operator("bob"), line(json!({"id": "eve"}))];
    let sandbox = governed(server.entry());
    let run =
        sandbox.run_with_input("-c mcp.json --rules rules.yaml batch", input.concat()).exits(3);
    let errors: Vec<_> = run.stdout.lines().map(|line| parse(line)["error"].take()).collect();
    let kinds: Value = errors.iter().map(|error| error["kind"].clone()).collect();
    assert_eq!(kinds, json!([null, "rate_limited", null, "denied"]));
    assert!(errors[1]["rule"] == "once" && errors[1]["retry_after_seconds"].as_u64() > Some(3000));
    assert_eq!(server.record().runs("echo").len(), 2);
}

#[test]
fn with_a_bad_file_or_option_nothing_runs() {
    let server = Script::dual().stdio();
    let sandbox = governed(server.entry());
    sandbox.write("typo.yaml", "default: allow\nrules:\n  - {effect: deny, tool: echo}");
    sandbox.write("other.yaml", "default: allow\nrules:\n  - {effect: deny, servers: z}");
    sandbox.write("bad.lock", "{\"version\": 1,\n \"servers\": []}");
    for (options, message) in [
        ("--rules typo.yaml", "typo.yaml:3:20"),
        ("--rules other.yaml", "other.yaml:3:29"),
        ("--rules absent.yaml", "absent.yaml"),
        ("--lock bad.lock", "bad.lock:2:13"),
        ("--claim a=b", "--user"),
        ("--rules rules.yaml --audit rules.yaml", "will not be written to"),
    ] {
        for command in ["check", "call s echo", "serve"] {
            sandbox.run(&format!("-c mcp.json {options} {command}")).exits(2).says(message);
        }
    }
    sandbox.run("-c mcp.json --audit - serve").exits(2).says("--listen");
    assert!(server.record().starts().is_empty());
}

#[test]
fn check_warns_of_rules_that_do_nothing() {
    let sandbox = governed(Script::dual().stdio().entry());
    sandbox
        .write("rules.yaml", "default: deny\nrules: [{effect: ask}, {effect: allow, servers: z}]");
    let run = sandbox.run("-c mcp.json check --rules rules.yaml").exits(0);
    run.says("no config has it").says("never decides");
}

#[test]
fn a_lock_records_shows_changes_and_withholds_them() {
    let tool = |description| json!({"name": "t", "description": description, "inputSchema": {}});
    let [a, b] = [(); 2].map(|()| Script::dual().only_tools([tool("Old.")]).http());
    let sandbox = Sandbox::with_servers([("a", a.entry()), ("b", b.entry())]);
    sandbox.run("-c mcp.json lock mcp.lock").exits(0);
    sandbox.run("-c mcp.json lock mcp.lock --check").exits(0);
    let recorded = sandbox.read("mcp.lock");

    a.update(|script| script.only_tools([tool("New.")]));
    let changes = json!([{"server": "a", "tool": "t", "change": "changed", "breaking": false}]);
    assert_eq!(
        sandbox.run("-c mcp.json lock mcp.lock --check --json").exits(1).json()["changes"],
        changes
    );
    let run =
        sandbox.run("-c mcp.json --lock mcp.lock call a t x=1").exits(2).says("denied by the lock");
    assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
    sandbox.run("-c mcp.json --lock mcp.lock call b t").exits(0);

    b.stop();
    sandbox.run("-c mcp.json lock mcp.lock").exits(3);
    assert_eq!(sandbox.read("mcp.lock"), recorded);
    sandbox.run("-c mcp.json lock mcp.lock a").exits(0).prints(r#"+ description: "New.""#);
    assert_eq!(sandbox.read("mcp.lock"), recorded.replacen("Old.", "New.", 1));
    assert!(a.record().runs("t").is_empty());
    sandbox.run("-c mcp.json lock mcp.json").exits(2).says("`version` is missing");
}

#[test]
fn a_private_address_is_dialled_only_if_it_is_named() {
    let server = Script::dual().http();
    let by_name = format!("http://localhost:{}/mcp", server.address().port());
    let sandbox =
        Sandbox::with_servers([("s", server.entry()), ("named", json!({"url": by_name}))]);
    for id in ["s", "named"] {
        let run =
            sandbox.run(&format!("-c mcp.json --deny-private --json call {id} echo")).exits(2);
        assert_eq!(run.json()["error"]["rule"], "address");
    }
    assert!(server.record().is_empty());
    sandbox.run("-c mcp.json --deny-private --allow-address 127.0.0.0/8 call s echo").exits(0);
}
