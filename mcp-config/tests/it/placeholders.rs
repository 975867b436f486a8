use crate::support::*;
use mcp_config::{AgentIdentity, Config, ServerSpec, State, Variables};
use serde_json::json;

#[test]
fn a_project_file_expands_as_any_other() {
    let text = r#"{"mcpServers": {"s": {"url": "${BASE}/mcp", "headers": {"Authorization": "Bearer ${API_TOKEN}"}}}}"#;
    let sandbox = Sandbox::new();
    for path in ["project/.mcp.json", "home/.claude.json", "project/.cursor/mcp.json"] {
        let server = server(
            &sandbox.load(path, text),
            &scope(&[("BASE", "http://h:1"), ("API_TOKEN", "t")]),
        );
        assert_eq!(
            (url(&server), headers(&server)),
            ("http://h:1/mcp", vec!["authorization: Bearer t".into()])
        );
    }
}

#[test]
fn an_unset_variable_skips_only_its_server_and_an_empty_one_is_a_value() {
    let text = "s: {command: a, env: {K: '${EMPTY}'}}\nt: {command: '${ONE}', args: ['${TWO}'], env: {ONE: '$<ONE>'}}";
    let (config, scope) = (Config::parse(text).unwrap(), scope(&[("EMPTY", "")]));
    assert_eq!(env(&server(&config, &scope)), ["K="]);
    let skipped = config.servers()[1].resolve(&scope);
    assert_eq!(
        (skipped.state(), skipped.missing()),
        (State::Skipped, &["ONE".into(), "TWO".into()][..])
    );
    assert_eq!(
        skipped.reason(),
        Some("command: the variable ONE is not set; args: the variable TWO is not set")
    );
}

#[test]
fn dollars_in_a_password_arrive_as_written() {
    let entry = json!({"command": "a", "args": ["k9$HOME/z", "${DB_PASS}", "$${OTHER}"]});
    let server = ready(resolve(
        entry,
        &scope(&[("HOME", "/h"), ("DB_PASS", "$$x${OTHER}"), ("OTHER", "no")]),
    ));
    assert_eq!(argv(&server), ["a", "k9$HOME/z", "$$x${OTHER}", "${OTHER}"]);
}

#[test]
fn a_nested_default_counts_only_when_it_is_used() {
    let arg = |variable| {
        argv(&ready(resolve(json!({"command": "${DATA_DIR:-${HOME}/data}"}), &scope(&[variable]))))
            .concat()
    };
    assert_eq!(arg(("DATA_DIR", "/srv/x")), "/srv/x");
    assert_eq!(arg(("HOME", "/home/u")), "/home/u/data");
}

#[test]
fn a_json_string_is_parsed_before_it_is_expanded() {
    let entry = json!({"url": "http://h", "headers": r#"{"K": "${KEY}"}"#});
    assert_eq!(headers(&ready(resolve(entry, &scope(&[("KEY", r#"a","b\"#)])))), [r#"k: a","b\"#]);
}

#[test]
fn other_sources_are_missing_as_written() {
    let args = [
        "${input:key}",
        "{agent_id}",
        "{agent_dir}",
        "${command:pick}",
        "${file:none.txt}",
        "${E:?see the wiki}",
    ];
    let resolution = resolve(json!({"command": "a", "args": args}), &scope(&[("E", "")]));
    assert_eq!(
        resolution.missing(),
        ["input:key", "agent_id", "agent_dir", "command:pick", "file:none.txt", "E"]
    );
    assert_state(&resolution, State::Skipped, "(see the wiki)");
}

#[test]
fn a_malformed_placeholder_is_shell_text_or_an_error() {
    let shell =
        resolve(json!({"command": "sh", "args": ["echo ${1} ${A}"]}), &scope(&[("A", "a")]));
    assert_eq!(
        messages(&shell),
        ["args[0]: `${` does not open a well-formed placeholder, so it stays as text"]
    );
    assert_eq!(argv(&ready(shell)), ["sh", "echo ${1} a"]);
    assert_state(
        &resolve(json!({"url": "http://h/${A"}), &scope(&[])),
        State::Invalid,
        "url: `${`",
    );
    let misplaced = resolve(json!({"url": "http://h/${header:X}"}), &scope(&[]));
    assert_state(&misplaced, State::Invalid, "only in a header's value");
}

#[test]
fn only_agent_values_are_encoded_and_only_in_a_url() {
    let scope = scope(&[("A", "a/b")]).agent(AgentIdentity::new("é b?").unwrap());
    let server = ready(resolve(
        json!({"url": "http://h/${A}/{agent_id}", "headers": {"K": "{agent_address}"}}),
        &scope,
    ));
    assert_eq!(
        (url(&server), headers(&server)),
        ("http://h/a/b/%C3%A9%20b%3F", vec!["k: é b?".into()])
    );
}

#[test]
fn an_agents_id_comes_from_its_directory_and_is_checked() {
    let sandbox = Sandbox::new();
    let agent = AgentIdentity::from_dir(sandbox.path("bot/x/..")).unwrap();
    assert_eq!((agent.id(), agent.dir()), ("bot", Some(&*sandbox.path("bot"))));
    for id in ["", ".", "..", "a/b", r"a\b", "a\nb"] {
        assert!(AgentIdentity::new(id).is_err(), "{id:?}");
    }
}

#[test]
fn files_start_at_the_config_and_directories_at_the_workspace() {
    let sandbox = Sandbox::new();
    let text = r#"{"mcpServers": {"s": {"command": "a", "cwd": "sub",
        "args": ["${file:key}", "${workspaceFolder}${/}x", "${workspaceFolderBasename}", "${userHome}"]}}}"#;
    for (folder, workspace) in [("app/.cursor", "app"), ("app", "app"), ("home/.cursor", "project")]
    {
        sandbox.write(&format!("{folder}/key"), "\u{feff}k\n\r\n");
        let server =
            server(&sandbox.load(&format!("{folder}/mcp.json"), text), &scope(&[(HOME, "/h")]));
        assert_eq!(
            argv(&server),
            ["a", "k\n", &sandbox.text(&format!("{workspace}/x")), workspace, "/h"]
        );
        assert_eq!(cwd(&server), Some(sandbox.path(workspace).join("sub")));
    }
}

#[test]
fn inputs_are_listed_and_have_defaults() {
    let text = r#"{"inputs": [{"id": "a", "description": "The A", "default": "d"}, {"id": "b", "password": true}, "stray"],
        "servers": {"s": {"command": "x", "args": ["${input:a}", "${input:b}"]}}}"#;
    let config = Config::parse(text).unwrap();
    let inputs = config.inputs();
    let listed: Vec<_> =
        inputs.iter().map(|it| (it.id(), it.description(), it.is_password())).collect();
    assert_eq!(listed, [("a", Some("The A"), false), ("b", None, true)]);
    assert_eq!(argv(&server(&config, &scope(&[]).inputs([("b", "given")]))), ["x", "d", "given"]);
}

#[test]
fn an_agents_variables_replace_the_environment_for_placeholders_alone() {
    let scope = scope(&[("PATH", "/bin"), ("HOST", "x")])
        .variables([("A", "1")].or([("A", "2"), ("B", "2")]));
    let server = ready(ServerSpec::stdio("s", "${A}${B}${HOST:-}").resolve(&scope));
    assert_eq!((argv(&server), env(&server)), (vec!["12"], vec!["PATH=/bin".to_owned()]));
}

#[test]
fn a_config_lists_the_variables_that_it_may_read() {
    let text = r#"
        a: {url: "${URL:-${BASE}}", headers: {K: "${X-User-Id}${input:i}${env:URL}${userHome}"}}
        b: {command: "${OFF}", disabled: true}"#;
    assert_eq!(Config::parse(text).unwrap().variables(), ["URL", "BASE"]);
}

#[test]
fn an_argument_may_name_a_variable_of_the_entrys_own_env() {
    let entry = |value| json!({"command": "x", "args": ["${AUTH}"], "env": {"AUTH": value}});
    let set = scope(&[("TOKEN", "t"), ("AUTH", "unrelated")]);
    assert_eq!(argv(&ready(resolve(entry("Bearer ${TOKEN}"), &set))), ["x", "Bearer t"]);
    assert_eq!(resolve(entry("${TOKEN}"), &scope(&[])).missing(), ["TOKEN"]);
}

#[test]
fn a_child_finds_the_desktop() {
    let desktop = scope(&[("DISPLAY", ":1"), ("WAYLAND_DISPLAY", "w"), ("OTHER", "private")]);
    let server = ready(resolve(json!({"command": "x"}), &desktop));
    assert_eq!(env(&server), ["DISPLAY=:1", "WAYLAND_DISPLAY=w"]);
}
