use crate::support::*;
use mcp_config::{Config, EnvFile, State, Variables, decode_text};

const SAMPLES: [(&str, &str); 3] = [
    (
        "c.json",
        "// é\n{\"mcpServers\": {\"s\": {\n\"command\": \"é\", \"args\": [1.10, true, 1e3,],\n\"env\": {\"PORT\": 8080}}}}\n",
    ),
    (
        "c.yaml",
        "# é\nmcpServers:\n  s:\n    command: é\n    args: [1.10, true, 1e3]\n    env:\n      PORT: 8080\n",
    ),
    ("c.toml", "# é\n[mcpServers.s]\ncommand = 'é'\nargs = [\n1.10, true, 1e3]\nenv.PORT = 8080\n"),
];

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    vec![
        text.into(),
        marked.clone().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\n\n{text}\n\n").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        marked.chars().flat_map(|char| u32::from(char).to_le_bytes()).collect(),
    ]
}

#[test]
fn however_a_file_is_saved_it_gives_the_same_server_with_numbers_as_typed() {
    let sandbox = Sandbox::new();
    for (name, text) in SAMPLES {
        for (bytes, name) in
            as_saved(text).into_iter().flat_map(|bytes| [(bytes.clone(), name), (bytes, "unnamed")])
        {
            let server = server(&sandbox.load(name, bytes), &scope(&[]));
            assert_eq!(
                (argv(&server), env(&server)),
                (vec!["é", "1.10", "true", "1e3"], vec!["PORT=8080".into()])
            );
        }
    }
}

#[test]
fn a_malformed_file_is_left_alone_and_the_error_gives_the_place() {
    let sandbox = Sandbox::new();
    let bytes = "\u{feff}{\r\n  \"é\": 1 2}";
    let path = sandbox.write("c.json", bytes);
    let error = Config::load(&path).unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("{}:2:10: invalid JSON: expected `,` or `}}`", path.display())
    );
    assert_eq!(std::fs::read(path).unwrap(), bytes.as_bytes());
}

#[test]
fn a_legacy_encoding_is_refused_with_its_line() {
    let error = decode_text(b"a\ncaf\xe9".to_vec()).unwrap_err();
    assert!(error.to_string().starts_with("line 2 is not valid UTF-8"));
}

#[test]
fn a_list_in_env_spoils_only_its_entry() {
    let config = Config::parse(
        "s: {command: a, env: {PORT: 8080}}\nt: {command: a, env: {HOSTS: [hidden]}}",
    )
    .unwrap();
    assert_eq!(states(&config, &scope(&[])), ["s:ready", "t:invalid"]);
    let problem = config.diagnostics().next().unwrap();
    assert_eq!((problem.server_id(), problem.field()), (Some("t"), Some("env.HOSTS")));
    assert!(!problem.to_string().contains("hidden"));
}

#[test]
fn a_key_that_stands_twice_is_found_in_every_syntax() {
    for text in [
        r#"{"s": {"command": "old"}, "s": {"command": "older", "command": "new"}}"#,
        "s: {command: old}\ns:\n  command: older\n  command: new",
        "[s]\ncommand = 'old'\nargs = ['x']\n[s]\ncommand = 'older'\ncommand = 'new'",
    ] {
        let resolution = Config::parse(text).unwrap().servers()[0].resolve(&scope(&[]));
        let expected =
            ["s", "command"].map(|key| format!("`{key}` stands twice, with different values"));
        assert_eq!(messages(&resolution), expected);
        assert_eq!(resolution.state(), State::Invalid);
    }
}

#[test]
fn a_toml_table_of_any_size_is_found_again() {
    let each = |line: fn(usize) -> String| (0..20).map(line).collect::<String>();
    let text = each(|n| format!("[s{n}]\ncommand = 'x'\ndisabled = {}\n", n % 10 == 2))
        + "[s2]\ncommand = 'again'\n[s12]\ncommand = 'again'\n"
        + &each(|n| format!("[s{n}.env]\nN = {n}\n"));
    let config = Config::parse(&text).unwrap();
    assert_eq!(config.servers().len(), 20);
    for (n, spec) in config.servers().iter().enumerate() {
        let server = ready(spec.resolve(&scope(&[])));
        let command = server.endpoint().command().unwrap();
        assert_eq!(spec.id(), format!("s{n}"));
        assert_eq!(command.variable("N").unwrap().expose(), n.to_string());
        assert_eq!(command.program_name(), if n % 10 == 2 { "again" } else { "x" });
    }
}

#[test]
fn yaml_aliases_merges_and_toml_arrays_of_tables_are_read() {
    let yaml = "base: &base {command: a, args: [!!str 1]}\nmcpServers:\n  s: {command: b, <<: *base}\n---\n";
    let toml = "[[servers]]\nid = 't'\ncommand = 'x'\n[[servers]]\nid = 's'\ncommand = 'b'\nargs = [1]\n[servers.env]\n";
    for text in [yaml, toml] {
        assert_eq!(argv(&server(&Config::parse(text).unwrap(), &scope(&[]))), ["b", "1"]);
    }
}

#[test]
fn what_could_be_misread_is_refused() {
    for (text, cause) in [
        ("a: {command: x}\n---\nb: {command: x}", "a second document"),
        ("a: {command: !secret x}", "custom tags"),
        ("a: &a {env: *a}", "invalid YAML"),
        (r#"{"a": {"command": "C:\users"}}"#, "a bad escape"),
        (r#"{"a": {"command": "x"}"#, "never closed"),
        (r#"{"mcpServer": {"a": {"command": "x"}}}"#, "did you mean `mcpServers`?"),
        (r#"{"mcpServers": 5}"#, "expected a map or a list of servers"),
        (r#"{"command": "x"}"#, "a single entry without a name"),
        ("[a]\ncommand = x", "invalid TOML"),
        ("just words", "expected a map of servers"),
    ] {
        let error = Config::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        Config::parse("").unwrap().diagnostics().next().unwrap().message().contains("no servers")
    );
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (text, help) in
        [("```json\n{}\n```", "Markdown"), ("a =\u{a0}1", "no-break"), ("{“a”: 1}", "curly")]
    {
        assert!(
            Config::parse(text).unwrap_err().diagnostics()[0].help().unwrap().contains(help),
            "{text}"
        );
    }
}

#[test]
fn env_files_take_quotes_export_and_comments_and_expand_nothing() {
    let text = "# note\nexport A=$B ${C} # note\nB = 'x # \\n'\nC=\"l1\nl2\\n\\\"\" # note\nD=\nE=a#b=é\nF=\"C:\\new\\\"\nG= # note\n";
    let sandbox = Sandbox::new();
    for bytes in as_saved(text) {
        let file = EnvFile::load(sandbox.write(".env", bytes)).unwrap();
        let values: Vec<_> = file.names().iter().map(|name| file.value(name).unwrap()).collect();
        assert_eq!(values, ["$B ${C}", "x # \\n", "l1\nl2\n\"", "", "a#b=é", "C:\\new\\", ""]);
    }
}

#[test]
fn a_bad_env_file_gives_each_line_and_no_value() {
    let error = EnvFile::parse("A=1\nhidden\nB=\"hidden\n").unwrap_err();
    assert!(error.diagnostics().iter().map(|problem| problem.line()).eq([Some(2), Some(3)]));
    assert!(error.diagnostics().iter().all(|problem| !problem.to_string().contains("hidden")));

    let sandbox = Sandbox::new();
    let config = sandbox.load("c.yaml", "s: {command: a, envFile: .env}");
    assert_state(
        &config.servers()[0].resolve(&scope(&[])),
        State::Skipped,
        "envFile: the file does not exist",
    );
    sandbox.write(".env", "A=1\noops");
    assert_state(&config.servers()[0].resolve(&scope(&[])), State::Invalid, "line 2");
}
