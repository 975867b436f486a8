use crate::support::*;
use mcp_config::{Config, ServerSpec, State};
use serde_json::json;

/// Each message of `check` with its help, apart from the one about the program.
fn advice(entry: serde_json::Value) -> Vec<String> {
    let report = Config::from_iter([ServerSpec::from_json("s", &entry)])
        .check(&scope(&[("API_TOKEN", "x")]));
    let all = report
        .diagnostics()
        .map(|it| format!("{} -> {}", it.message(), it.help().unwrap_or_default()));
    all.filter(|line| !line.contains("program was not found")).collect()
}

#[test]
fn a_report_has_the_place_the_masked_line_the_cause_and_the_fix() {
    let text = r#"{"mcpServers": {
  "crm": {"url": "ftp://secret", "header": {}, // secret
          "headers": {"Key": "secret ${API_TOKN}"}}}}"#;
    let report = Config::parse(text).unwrap().check(&scope(&[("API_TOKEN", "x")]));
    let shown: Vec<_> = report.diagnostics().map(ToString::to_string).collect();
    let expected = r#"error: server `crm`: url: the URL's scheme must be http or https
 --> line 2, column 18
  |
2 | "crm": {"url": "***", "header": {}, *** ***
  |                ^^^^^
  = help: start it with `https://`
warning: server `crm`: the unknown key `header` is ignored; did you mean `headers`?
 --> line 2, column 34
  |
2 | "crm": {"url": "***", "header": {}, *** ***
  |                       ^^^^^^^^
  = help: rename it to `headers`
warning: server `crm`: headers.Key: the variable API_TOKN is not set
 --> line 3, column 38
  |
3 | "headers": {"Key": "***${API_TOKN}"}}}}
  |                        ^^^^^^^^^^^
  = help: did you mean API_TOKEN, which is set?"#;
    assert_eq!((shown.join("\n"), report.state()), (expected.to_owned(), State::Invalid));
}

#[test]
fn the_usual_slips_get_a_hint() {
    for (entry, hint) in [
        (json!({"command": "a", "URL": "x"}), "did you mean `url`?"),
        (json!({"command": "a", "arguments": []}), "did you mean `args`?"),
        (
            json!({"url": "http://h", "oauth": {"client_secrt": "x"}}),
            "did you mean `client_secret`?",
        ),
        (json!({"type": "stido", "command": "a"}), "did you mean `stdio`?"),
        (json!({"command": "${agent_id}"}), "write `{agent_id}` without the `$`"),
        (json!({"command": "${process.env.KEY}"}), "did you mean `${KEY}`?"),
        (json!({"url": "http://h", "headers": {"K": "Bearer $API_TOKEN"}}), "write `${API_TOKEN}`"),
        (json!({"command": "a", "env": {"K": "%SOMETHING%"}}), "write `${NAME}`"),
        (json!({"command": "a", "env": {"MY_KEY": "0123456789abcdef"}}), "in plain text"),
        (json!({"command": "a", "args": ["--token", "0123456789abcdef"]}), "in plain text"),
        (json!({"url": "http://h?api_key=0123456789abcdef"}), "in plain text"),
    ] {
        let advice = advice(entry);
        assert!(matches!(&advice[..], [only] if only.contains(hint)), "{advice:?}");
    }
}

#[test]
fn other_hosts_keys_and_deliberate_dollars_pass_in_silence() {
    let entry = json!({"command": "sh", "args": ["-c", "echo $API_TOKEN", "k9$HOME/z", "pa$$WORD", "$${API_TOKEN}"],
        "env": {"KEY": "/path/to/the/key"}, "autoApprove": [], "alwaysAllow": [], "trust": true, "dev": {}, "source": "x"});
    assert_eq!(advice(entry), [""; 0]);
}

#[test]
fn a_missing_directory_is_told_from_a_missing_program_and_both_stay_ready() {
    let sandbox = Sandbox::new();
    let this = std::env::current_exe().unwrap();
    let text = json!({"a": {"command": "absent"}, "b": {"command": this, "cwd": "absent"}, "c": {"command": this}});
    let report = sandbox.load("c.json", text.to_string()).check(&scope(&[]));
    let expected = [
        "command: the program was not found, or is not executable",
        "cwd: the working directory does not exist",
    ];
    assert!(report.diagnostics().map(|it| it.message()).eq(expected), "{report:?}");
    assert_eq!(report.state(), State::Ready);
}

#[test]
fn names_from_the_file_cannot_steer_a_terminal() {
    let config =
        Config::parse(r#"{"mcpServers": {"a\u001b[2J\nb": {"env": {"\u001b": []}}}}"#).unwrap();
    let shown: Vec<_> = config.diagnostics().map(ToString::to_string).collect();
    assert!(shown[0].contains(r"a\u{1b}[2J\nb") && !shown.concat().contains('\u{1b}'));
}

#[test]
fn explain_gives_each_value_with_its_provenance() {
    let story = |spec: ServerSpec| -> Vec<String> {
        let explanation = spec.explain(&scope(&[("A", "a"), ("PATH", "/none"), ("LANG", "C")]));
        let line = |it: &mcp_config::Explained| {
            let sources: Vec<_> = it.provenance().iter().map(ToString::to_string).collect();
            format!(
                "{} = {} <- {}",
                it.part(),
                it.value().map_or("?", |value| value.expose()),
                sources.join(", ")
            )
        };
        explanation.values().iter().map(line).collect()
    };
    assert_eq!(
        story(ServerSpec::stdio("s", "run ${NO:-${A}}").with_env("LANG", "${UNSET}")),
        [
            "command = run <- the config",
            "args[0] = a <- NO (not set), variable A",
            "env.LANG = ? <- UNSET (not set)",
            "env.PATH = /none <- the host's environment",
        ]
    );
    assert_eq!(
        story(ServerSpec::http("s", "http://h").with_header("K", "${A} ${header:X}")),
        [
            "url = http://h <- the config",
            "headers.K = a ${header:X} <- variable A, the caller's X header"
        ]
    );
    let this = std::env::current_exe().unwrap().display().to_string();
    assert!(story(ServerSpec::stdio("s", &this))[0].starts_with(&format!("executable = {this}")));
}
