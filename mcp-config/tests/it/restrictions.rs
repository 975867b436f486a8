//! Another host's restriction is enforced, or its entry is skipped with the reason.

use crate::support::*;
use mcp_config::{Config, State};
use serde_json::json;

const SERVERS: &str = r#"{"mcpServers": {"s": {"command": "x"}, "t": {"command": "x"}}}"#;

/// The tools among `a`, `b` and `c` of the servers `s` and `t`, or their states.
fn offered(config: &Config) -> [String; 2] {
    ["s", "t"].map(|name| {
        let resolution = config.server(name).unwrap().resolve(&scope(&[]));
        match resolution.server() {
            Some(server) => {
                ["a", "b", "c"].into_iter().filter(|it| server.allows_tool_name(it)).collect()
            }
            None => resolution.state().to_string(),
        }
    })
}

fn found(files: &[(&str, &str)]) -> Config {
    let sandbox = Sandbox::new();
    for (path, text) in files {
        sandbox.write(path, text);
    }
    sandbox.loader().discover_with_project().unwrap()
}

#[test]
fn a_hosts_other_files_restrict_its_servers() {
    let policy = "[[rule]]\nmcpName = 's'\ntoolName = ['a']\ndecision = 'allow'\npriority = 9\n\
        [[rule]]\nmcpName = 's'\ndecision = 'deny'\n\
        [[rule]]\ntoolName = 'mcp_t_c'\ndecision = 'deny'\n\
        [[rule]]\ntoolName = '*'\ndecision = 'deny'\nmodes = ['plan']";
    let zed = r#"{"agent": {"tool_permissions": {"tools": {"mcp:s:a": {"default": "deny"}}},
        "profiles": {"write": {"context_servers": {"t": {"tools": {"b": false, "c": true}}}}}}}"#;
    #[rustfmt::skip]
    let cases = [
        ("project/.mcp.json", "project/.claude/settings.local.json", r#"{"disabledMcpjsonServers": ["s"]}"#, ["disabled", "abc"]),
        ("home/.claude.json", "project/.claude/settings.json", r#"{"disabledMcpjsonServers": ["s"]}"#, ["abc", "abc"]),
        ("project/.mcp.json", "home/.claude/settings.json", r#"{"permissions": {"deny": ["Bash(rm *)", "mcp__s__a", "mcp__t"]}}"#, ["bc", ""]),
        ("project/.mcp.json", "home/.claude/settings.json", r#"{"permissions": {"deny": ["mcp__plugin_my_notes_s__a"]}}"#, ["bc", "abc"]),
        ("home/.claude.json", "project/.claude/settings.json", r#"{"permissions": {"deny": ["mcp__*"]}}"#, ["", ""]),
        ("home/.claude.json", "home/.claude/settings.json", r#"{"allowedMcpServers": [{"serverName": "t"}]}"#, ["skipped", "abc"]),
        ("home/.claude.json", "home/.claude/settings.json", r#"{"deniedMcpServers": [{"serverCommand": ["x"]}]}"#, ["skipped", "skipped"]),
        ("home/.gemini/settings.json", "home/.gemini/mcp-server-enablement.json", r#"{"S": {"enabled": false}}"#, ["disabled", "abc"]),
        ("project/.gemini/settings.json", "home/.gemini/settings.json", r#"{"mcp": {"excluded": ["t"]}, "tools": {"exclude": ["a", "s__b"]}}"#, ["c", "disabled"]),
        ("project/.gemini/settings.json", "home/.gemini/settings.json", r#"{"tools": {"sandbox": "docker"}}"#, ["skipped", "skipped"]),
        ("home/.gemini/settings.json", "home/.gemini/policies/mine.toml", policy, ["a", "ab"]),
        ("home/.cursor/mcp.json", "project/.cursor/cli.json", r#"{"permissions": {"deny": ["Shell(a)", "Mcp(*:b)", "Mcp(t:*)"]}}"#, ["ac", ""]),
        ("project/.vscode/mcp.json", "project/.vscode/settings.json", r#"{"chat.mcp.access": "none"}"#, ["disabled", "disabled"]),
        ("home/.copilot/mcp-config.json", "home/.copilot/settings.json", r#"{"disabledMcpServers": ["t"]}"#, ["abc", "disabled"]),
        ("project/opencode.json", "home/.config/opencode/opencode.json", r#"{"permission": {"bash": {"*": "deny"}, "s_*": "deny", "s_b": "ask", "t_c": {"*": "deny"}}}"#, ["b", "ab"]),
        ("home/.config/goose/config.yaml", "home/.config/goose/permission.yaml", "user: {never_allow: [s__a]}", ["bc", "abc"]),
        ("home/.continue/config.yaml", "home/.continue/permissions.yaml", "exclude: [c]", ["ab", "ab"]),
        ("project/.kiro/settings/mcp.json", "home/.kiro/settings/permissions.yaml", "rules: [{capability: mcp, match: [t/a], effect: deny}, {capability: shell, effect: deny}]", ["abc", "bc"]),
        ("project/.zed/settings.json", "home/.config/zed/settings.json", zed, ["bc", "ac"]),
    ];
    for (config, side, text, expected) in cases {
        assert_eq!(offered(&found(&[(config, SERVERS), (side, text)])), expected, "{side}: {text}");
    }
}

#[test]
fn settings_that_can_not_be_understood_skip_their_hosts_servers_alone() {
    for (text, reason) in [
        ("{", "settings can't be read"),
        (r#"{"permissions": {"deny": {"mcp__s": true}}}"#, "`permissions.deny` in"),
        (r#"{"permissions": {"deny": ["mcp__s"]}, "permissions": {}}"#, "can't be understood"),
    ] {
        let side = ("home/.claude/settings.json", text);
        let config = found(&[("project/.mcp.json", SERVERS), side]);
        assert_state(&config.servers()[0].resolve(&scope(&[])), State::Skipped, reason);
        assert_eq!(offered(&found(&[("project/.cursor/mcp.json", SERVERS), side])), ["abc", "abc"]);
    }
}

#[test]
fn a_url_is_held_against_its_hosts_list_part_by_part() {
    let claude = json!({"allowedMcpServers": [{"serverUrl": "https://*.corp.example/*"}, {"serverName": "s"}]});
    let librechat = json!({"mcpSettings": {"allowedDomains": ["*.corp.example"]}});
    for (file, mut config) in [("home/.claude.json", claude), ("project/librechat.yaml", librechat)]
    {
        for (url, state) in [
            ("https://CRM.corp.example/mcp", "s:ready"),
            ("https://other.example/.corp.example/", "s:skipped"),
        ] {
            config["mcpServers"] = json!({"s": {"url": url}});
            assert_eq!(
                states(&found(&[(file, &config.to_string())]), &scope(&[])),
                [state],
                "{file}"
            );
        }
    }
}

#[test]
fn an_entry_that_asks_for_a_sandbox_is_skipped() {
    let entry = |on| json!({"command": "x", "sandboxEnabled": on, "sandbox": {"network": {}}});
    assert_state(&resolve(entry(true), &scope(&[])), State::Skipped, "a sandbox is not supported");
    ready(resolve(entry(false), &scope(&[])));
    let remote =
        Config::parse("[mcp_servers.s]\ncommand = 'x'\nexperimental_environment = 'remote'");
    assert_eq!(states(&remote.unwrap(), &scope(&[])), ["s:skipped"]);
}
