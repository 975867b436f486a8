//! A slip never widens access, or changes what runs.

use crate::support::*;
use mcp_config::{AgentsFile, Config, Level, State};
use serde_json::json;

fn states_of(text: &str) -> Vec<String> {
    states(&Config::parse(text).unwrap(), &scope(&[]))
}

#[test]
fn a_misspelt_key_that_matters_makes_its_entry_invalid() {
    for (key, value, meant) in [
        ("exclude-tool", json!(["a"]), "exclude_tools"),
        ("denylist", json!(["a"]), "exclude_tools"),
        ("includ_tools", json!([]), "include_tools"),
        ("Disabled", json!(true), "disabled"),
        ("enable", json!(false), "enabled"),
        ("arguments", json!(["--read-only"]), "args"),
        ("evn", json!({"READ_ONLY": "1"}), "env"),
    ] {
        let resolution = resolve(json!({"command": "x", key: value}), &scope(&[]));
        assert_state(&resolution, State::Invalid, &format!("did you mean `{meant}`?"));
    }
}

#[test]
fn other_hosts_keys_stay_harmless() {
    let entry = json!({
        "command": "x", "venv": ".venv", "timeuot": 5, "autoApprove": ["a"], "x-vendor": "a", "tools": [],
        "healthCheck": {"enabled": false}, "env": {"enabled": "true", "DISABLED": "true"},
    });
    assert!(ready(resolve(entry, &scope(&[]))).allows_tool_name("a"));
}

#[test]
fn a_key_one_level_too_deep_or_too_high_makes_its_entry_invalid() {
    for (inner, reason) in [
        ("env: {A: b, disabled: true}", "`disabled` stands inside `env`"),
        ("options: {exclude_tools: [a]}", "`exclude_tools` stands inside `options`"),
        ("READ_ONLY: true", "`READ_ONLY` belongs inside `env`"),
        ("Authorization: Bearer t", "`Authorization` belongs inside `headers`"),
    ] {
        let config = Config::parse(&format!("s:\n  command: x\n  {inner}")).unwrap();
        assert_state(&config.servers()[0].resolve(&scope(&[])), State::Invalid, reason);
    }
    for stray in ["exclude_tools: [a]", "disabled: true", "args: [-r]", "env: {A: b}"] {
        let map = format!("mcpServers:\n  a: {{command: x}}\n  {stray}\n  b: {{command: x}}");
        let bare = format!("a: {{command: x}}\n{stray}\nb: {{command: x}}");
        let list = format!("- {{id: a, command: x}}\n- {stray}\n- {{id: b, command: x}}");
        for text in [map, bare, list] {
            assert_eq!(states_of(&text), ["a:invalid", "b:ready"], "{text}");
        }
    }
    assert_eq!(states_of("mcpServers: {a: {command: x}}\nexclude_tools: [t]"), ["a:invalid"]);
    assert_eq!(states_of("mcpServers: {env: {command: x}}\nenv: {A: b}"), ["env:ready"]);
}

#[test]
fn a_server_one_level_off_gets_a_warning() {
    for text in [
        "mcpServers: {a: {command: x}}\nb: {command: x, args: []}",
        "mcpServers: {a: {command: x, b: {url: 'https://h/mcp'}}}",
    ] {
        let config = Config::parse(text).unwrap();
        let found: Vec<_> = config.diagnostics().map(|it| (it.level(), it.message())).collect();
        assert!(matches!(found[..], [(Level::Warning, text)] if text.contains("server `b`")));
    }
}

#[test]
fn what_stands_twice_with_different_values_is_invalid() {
    for (servers, state) in [
        (r#""s": {"command": "x", "exclude_tools": ["a"], "exclude_tools": ["b"]}"#, "invalid"),
        (r#""s": {"command": "x", "disabled": true, "disabled": false}"#, "invalid"),
        (r#""s": {"command": "x", "env": {"A": "1", "A": "2", "A": "2"}}"#, "invalid"),
        (r#""s": {"url": "https://a/", "serverUrl": "https://b/"}"#, "invalid"),
        (r#""s": {"command": "x"}, "s": {"command": "y"}"#, "invalid"),
        (r#""s": {"command": "x"}}, "servers": {"s": {"command": "y"}"#, "invalid"),
        (r#""s": {"command": "x", "args": [1]}, "s": {"args": [1], "command": "x"}"#, "ready"),
        (r#""s": {"command": "x", "disabled": true}, "s": {"command": "y"}"#, "ready"),
        (r#""s": {"command": "x"}, "s": {"command": "y", "disabled": true}"#, "disabled"),
        (r#""s": {"command": "x", "//": "one", "//": "two"}"#, "ready"),
    ] {
        let text = format!(r#"{{"mcpServers": {{{servers}}}}}"#);
        assert_eq!(states_of(&text), [format!("s:{state}")], "{servers}");
    }
    for error in [
        Config::parse("mcpServers: {a: {command: x}}\nmcpServers: {b: {command: x}}").unwrap_err(),
        AgentsFile::parse("agents: {a: {token: t, servers: []}, a: {token: t}}", &scope(&[]))
            .unwrap_err(),
        AgentsFile::parse("agents: {a: {token: t}}\nagents: {a: {token: u}}", &scope(&[]))
            .unwrap_err(),
    ] {
        assert!(error.to_string().contains("stands twice"), "{error}");
    }
}

#[test]
fn a_manifest_yields_no_servers() {
    for text in [
        r#"{"name": "notes", "version": "1.0.0", "repository": {"url": "https://h/mcp"}}"#,
        r#"{"database": {"url": "https://h/"}, "logging": {"level": "info"}}"#,
    ] {
        assert!(Config::parse(text).unwrap_err().to_string().contains("not a map of servers"));
    }
}

#[test]
fn a_lone_tilde_in_yaml_is_the_home() {
    let config = Config::parse("s:\n  command: x\n  cwd: ~\n").unwrap();
    assert_eq!(cwd(&server(&config, &scope(&[(HOME, "/me")]))), Some("/me".into()));
}

#[test]
fn check_points_out_what_is_said_twice_or_in_one_word() {
    let hints = |entry| {
        let config = Config::parse(&json!({"s": entry}).to_string()).unwrap();
        let report = config.check(&scope(&[("T", "Bearer t")]));
        report.diagnostics().map(|it| it.message().to_owned()).collect::<String>()
    };
    let header = |value| hints(json!({"url": "https://h/", "headers": {"Authorization": value}}));
    assert!(header("Bearer ${T}").contains("`Bearer` twice"));
    assert!(header("Authorization: ${T}").contains("the header's name"));
    assert_eq!(header("${T}"), "");
    let is_split = |args| hints(json!({"command": "x", "args": args})).contains("as one argument");
    assert!(is_split(json!(["--mode all"])));
    assert!(!is_split(json!(["--title=My Notes", "/My Notes", "-c", "-x y"])));
}
