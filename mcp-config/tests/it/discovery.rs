use crate::support::*;
use mcp_config::{Config, ServerSpec, State};
use serde_json::json;
use std::path::{Path, PathBuf};

fn running(command: &str) -> String {
    json!({"mcpServers": {"s": {"command": command}}}).to_string()
}

fn program(config: &Config) -> String {
    argv(&server(config, &scope(&[]))).concat()
}

#[test]
fn project_files_are_used_only_when_asked_for_and_hide_the_users() {
    let sandbox = Sandbox::new();
    let user = sandbox.write("home/.cursor/mcp.json", running("user"));
    sandbox.write("home/.codex/config.toml", "[mcp_servers.codex]\ncommand = 'x'");
    let cursor = sandbox.write("project/.cursor/mcp.json", running("cursor"));
    let claude = sandbox.write("project/.mcp.json", running("claude"));
    sandbox.write("project/.vscode/settings.json", r#"{"editor.tabSize": 2}"#);
    sandbox.write("project/.continue/mcpServers/a.yaml", "mcpServers: [{name: block, command: x}]");
    let loader = sandbox.loader();

    assert_eq!(program(&loader.discover().unwrap()), "user");
    assert_eq!(
        loader.project_files(),
        [".continue/mcpServers/a.yaml", ".cursor/mcp.json", ".mcp.json"].map(PathBuf::from)
    );
    let config = loader.discover_with_project().unwrap();
    assert_eq!(states(&config, &scope(&[])), ["codex:ready", "s:ready", "block:ready"]);
    assert_eq!(config.diagnostics().count(), 0);
    let winner = config.server("s").unwrap();
    let hidden: Vec<_> = winner.hides().map(|spec| spec.file().map(Path::to_owned)).collect();
    assert_eq!((winner.file(), hidden), (Some(&*claude), vec![Some(cursor), Some(user)]));
}

#[test]
fn a_users_entries_for_this_project_win_over_the_projects_own() {
    let sandbox = Sandbox::new();
    let own = json!({"mcpServers": {"s": {"command": "mine"}}, "disabledMcpjsonServers": ["off"]});
    sandbox.write(
        "home/.claude.json",
        json!({"projects": {sandbox.text("project"): own}}).to_string(),
    );
    sandbox.write("project/.mcp.json", r#"{"s": {"command": "theirs"}, "off": {"command": "x"}}"#);
    let config = sandbox.loader().discover_with_project().unwrap();
    assert_eq!(
        (program(&config), states(&config, &scope(&[]))),
        ("mine".into(), vec!["s:ready".into(), "off:disabled".into()])
    );
}

#[test]
fn a_broken_file_that_was_found_spoils_no_other() {
    let sandbox = Sandbox::new();
    let broken = sandbox.write("home/.claude.json", "{");
    sandbox.write("home/.cursor/mcp.json", running("user"));
    let config = sandbox.loader().discover().unwrap();
    assert_eq!(
        (program(&config), config.file_diagnostics()[0].file()),
        ("user".into(), Some(&*broken))
    );
    assert_eq!(config.check(&scope(&[])).state(), State::Invalid);
}

#[test]
fn xdg_config_home_moves_the_files_and_the_home_is_no_project() {
    let sandbox = Sandbox::new();
    let zed = sandbox.write("xdg/zed/settings.json", "{}");
    let cursor = sandbox.write("home/.cursor/mcp.json", running("user"));
    let environment = [(HOME, sandbox.text("home")), ("XDG_CONFIG_HOME", sandbox.text("xdg"))];
    let loader = sandbox.loader().environment(environment).current_dir(sandbox.path("home"));
    assert_eq!((loader.user_files(), loader.project_files()), (vec![zed, cursor], vec![]));
}

#[test]
fn named_files_are_layered_and_all_their_errors_reported() {
    let sandbox = Sandbox::new();
    let paths = [sandbox.write("a.json", running("a")), sandbox.write("b.json", running("b"))];
    let config = sandbox.loader().load_all(&paths).unwrap();
    assert_eq!(program(&config), "b");
    assert_eq!(program(&config.clone().with_server(ServerSpec::stdio("s", "code"))), "code");
    assert_eq!(program(&config), "b");
    let error = sandbox
        .loader()
        .load_all([sandbox.write("c.json", "]"), sandbox.path("absent.json")])
        .unwrap_err();
    assert_eq!(error.diagnostics().len(), 2);
}

#[test]
fn hosts_that_disagree_make_a_name_ambiguous_until_our_own_file_settles_it() {
    let sandbox = Sandbox::new();
    let codex =
        |entry: &str| sandbox.write("home/.codex/config.toml", format!("[mcp_servers.s]\n{entry}"));
    let cursor = sandbox.write("home/.cursor/mcp.json", running("x --safe"));
    let found = || sandbox.loader().discover().unwrap();
    for agreeing in
        ["command = 'x'\nargs = ['--safe']\ntool_timeout_sec = 5", "command = 'y'\nenabled = false"]
    {
        codex(agreeing);
        assert_eq!(program(&found()), "x--safe");
    }
    for other in ["command = 'x'", "command = 'x --safe'\ndisabled_tools = ['a']"] {
        let files = format!("{}, {}", cursor.display(), codex(other).display());
        let spec = found().server("s").unwrap().clone();
        assert_state(&spec.resolve(&scope(&[])), State::Invalid, &files);
        assert_state(&spec.with_arg("more").resolve(&scope(&[])), State::Invalid, "ambiguous");
    }
    sandbox.write("home/.config/mcp-host/mcp-host.json", running("mine"));
    assert_eq!(program(&found()), "mine");
}

#[test]
fn a_broken_project_file_never_falls_back_to_the_users_server() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.cursor/mcp.json", running("production"));
    let broken = sandbox.write("project/.mcp.json", "{");
    let error = sandbox.loader().discover_with_project().unwrap_err();
    assert_eq!(error.diagnostics()[0].file(), Some(&*broken));
}

#[test]
fn a_blank_layer_is_told_from_one_without_servers() {
    let sandbox = Sandbox::new();
    let full = sandbox.write("a.json", running("a"));
    for (text, is_blank) in [("", true), (" \r\n", true), ("{}", false)] {
        let other = sandbox.write("home/.cursor/mcp.json", text);
        for paths in [[&full, &other], [&other, &full]] {
            let config = sandbox.loader().load_all(paths).unwrap().without_server("s");
            assert_eq!((config.is_blank(), config.servers().len()), (is_blank, 0));
        }
        assert_eq!(sandbox.loader().discover().unwrap().is_blank(), is_blank);
    }
}

#[test]
fn without_a_project_a_users_child_and_its_paths_start_in_the_home() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "x", "args": ["${workspaceFolder}"], "envFile": ".env"});
    sandbox.write("home/.cursor/mcp.json", json!({"mcpServers": {"s": entry}}).to_string());
    sandbox.write("home/.env", "FROM=home");
    sandbox.write("project/.env", "FROM=project");
    let alone = server(&sandbox.loader().discover().unwrap(), &scope(&[]));
    assert_eq!((cwd(&alone), env(&alone)), (Some(sandbox.path("home")), vec!["FROM=home".into()]));
    assert_eq!(argv(&alone)[1], sandbox.text("project"));
    let within = server(&sandbox.loader().discover_with_project().unwrap(), &scope(&[]));
    assert_eq!((cwd(&within), env(&within)), (None, vec!["FROM=project".into()]));
}

#[test]
fn project_files_count_up_to_the_repositorys_root() {
    let sandbox = Sandbox::new();
    sandbox.write(".mcp.json", r#"{"outside": {"command": "x"}}"#);
    sandbox.write("project/.mcp.json", r#"{"s": {"command": "root"}, "t": {"command": "x"}}"#);
    sandbox.write("project/src/.cursor/mcp.json", running("nearer"));
    let loader =
        sandbox.loader().current_dir(sandbox.write("project/src/deep/f", "").parent().unwrap());
    assert_eq!(loader.project_files(), [""; 0].map(PathBuf::from));
    sandbox.write("project/.git", "gitdir: elsewhere");
    let config = loader.discover_with_project().unwrap();
    assert_eq!(states(&config, &scope(&[])), ["s:ready", "t:ready"]);
    assert_eq!(program(&config), "nearer");
}

#[test]
fn a_hosts_own_variable_moves_its_files() {
    let sandbox = Sandbox::new();
    sandbox.write("home/.codex/config.toml", "[mcp_servers.usual]\ncommand = 'x'");
    sandbox.write("home/.claude.json", running("usual"));
    sandbox.write("a/config.toml", "[mcp_servers.moved]\ncommand = 'x'");
    sandbox.write("b/.claude.json", running("moved"));
    sandbox.write("b/settings.json", r#"{"disabledMcpServers": ["s"]}"#);
    let folders = [(HOME, "home"), ("CODEX_HOME", "a"), ("CLAUDE_CONFIG_DIR", "b")];
    let loader = sandbox.loader().environment(folders.map(|(name, it)| (name, sandbox.text(it))));
    assert_eq!(states(&loader.discover().unwrap(), &scope(&[])), ["moved:ready", "s:disabled"]);
}

#[test]
fn a_host_that_merges_its_files_has_its_entries_merged() {
    let sandbox = Sandbox::new();
    let own =
        "command = 'mine'\nenabled = false\ndisabled_tools = ['a']\nenv = {KEY = 'k', A = '1'}";
    sandbox.write("home/.codex/config.toml", format!("[mcp_servers.s]\n{own}"));
    let with = |entry: &str| {
        sandbox.write("project/.codex/config.toml", format!("[mcp_servers.s]\n{entry}"));
        sandbox.loader().discover_with_project().unwrap()
    };
    let changed =
        server(&with("enabled = true\ntool_timeout_sec = 7\nenv = {A = '2'}"), &scope(&[]));
    assert_eq!((argv(&changed), changed.timeout().as_secs()), (vec!["mine"], 7));
    assert_eq!(env(&changed), ["A=2", "KEY=k"]);
    let replaced = server(&with("enabled = true\ncommand = 'theirs'"), &scope(&[]));
    assert_eq!((argv(&replaced), env(&replaced)), (vec!["theirs"], vec![]));
    assert!(!changed.allows_tool_name("a") && !replaced.allows_tool_name("a"));
    assert_eq!(states(&with("tool_timeout_sec = 7"), &scope(&[])), ["s:disabled"]);
    assert_eq!(states(&with("enabled = true\ndisable_tools = ['b']"), &scope(&[])), ["s:invalid"]);
}
