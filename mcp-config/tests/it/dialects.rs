use crate::support::*;
use mcp_config::{Config, Dialect, OAuthMode, ResolvedServer, Scope, State, TransportKind};
use serde_json::{Value, json};

fn variables() -> Scope {
    scope(&[("A", "a"), ("TOKEN", "t")]).inputs([("KEY", "k")])
}

fn file(path: &str, text: impl ToString) -> Config {
    Sandbox::new().load(path, text.to_string())
}

#[track_caller]
fn entry(path: &str, entry: Value) -> ResolvedServer {
    server(&file(path, json!({"mcpServers": {"s": entry}})), &variables())
}

fn allowed(server: &ResolvedServer) -> String {
    ["a", "b", "c"].into_iter().filter(|tool| server.allows_tool_name(tool)).collect()
}

fn client_id(server: &ResolvedServer) -> &str {
    let OAuthMode::On(settings) = server.oauth() else { panic!("OAuth is not on") };
    settings.client_id.as_ref().unwrap().expose()
}

#[test]
fn the_path_tells_the_dialect_and_the_unit_of_timeout() {
    for (path, dialect, seconds) in [
        ("Claude/claude_desktop_config.json", "claude-desktop", 2000),
        (".mcp.json", "claude-code", 2),
        (".claude-plugin/plugin.json", "claude-code", 2),
        (".vscode/mcp.json", "vscode", 2000),
        (".cursor/mcp.json", "cursor", 2000),
        (".codeium/windsurf/mcp_config.json", "windsurf", 2000),
        ("cline_mcp_settings.json", "cline", 2000),
        (".roo/mcp.json", "roo", 2000),
        (".gemini/settings.json", "gemini", 2),
        (".zed/settings.json", "zed", 2000),
        ("opencode.jsonc", "opencode", 2),
        (".continue/mcpServers/x.yaml", "continue", 2000),
        ("librechat.yaml", "librechat", 2),
        (".config/goose/config.yaml", "goose", 2000),
        (".copilot/mcp-config.json", "copilot-cli", 2),
        (".aws/amazonq/mcp.json", "amazonq", 2),
        (".kiro/settings/mcp.json", "kiro", 2000),
        ("config/mcporter.json", "mcporter", 2000),
        ("other.json", "mcp-host", 2000),
    ] {
        let config = file(path, json!({"mcpServers": {"s": {"command": "x", "timeout": 2000}}}));
        let spec = &config.servers()[0];
        assert_eq!((spec.dialect().name(), spec.timeout().as_secs()), (dialect, seconds), "{path}");
    }
}

#[test]
fn the_shape_tells_the_dialect_when_the_path_does_not() {
    for (text, dialect) in [
        (r#"{"servers": {"s": {"command": "x"}}}"#, "vscode"),
        (r#"{"context_servers": {"s": {"command": "x"}}}"#, "zed"),
        (r#"{"mcp": {"s": {"type": "local", "command": ["x"]}}}"#, "opencode"),
        (r#"{"mcp": {"servers": {"s": {"type": "local", "command": ["x"]}}}}"#, "opencode"),
        (r#"{"mcpServers": {"s": {"httpUrl": "http://h"}}}"#, "gemini"),
        (r#"{"s": {"url": "http://h", "include_tags": ["x"]}}"#, "fastmcp"),
        ("[mcp_servers.s]\ncommand = 'x'", "codex"),
        ("extensions: {s: {cmd: x}}", "goose"),
        ("mcpServers: [{name: s, command: x}]", "continue"),
        ("mcp_servers: [{id: s, command: x}]", "mcp-host"),
    ] {
        let config = Config::parse(text).unwrap();
        assert_eq!(
            (config.servers()[0].dialect().name(), states(&config, &variables())),
            (dialect, vec!["s:ready".into()])
        );
    }
}

#[test]
fn a_named_dialect_wins() {
    let sandbox = Sandbox::new();
    let path = sandbox
        .write(".roo/mcp.json", r#"{"mcpServers": {"s": {"command": "$A", "timeout": 30}}}"#);
    let config = sandbox.loader().dialect("Gemini-CLI".parse().unwrap()).load(path).unwrap();
    assert_eq!(
        (argv(&server(&config, &variables())), config.servers()[0].timeout().as_secs()),
        (vec!["a"], 30)
    );
    assert!(
        config.diagnostics().next().unwrap().message().contains("under 1000 is read as seconds")
    );
    assert!(
        "emacs".parse::<Dialect>().unwrap_err().to_string().contains("claude-code, claude-desktop")
    );
}

#[test]
fn a_dialects_own_forms_work_in_its_files_alone() {
    for (path, written, expected) in [
        (".gemini/settings.json", "$A", "a"),
        (".github/mcp.json", "$A", "a"),
        ("opencode.json", "{env:A}", "a"),
        (".continue/mcpServers/x.json", "${{ secrets.A }}${{ inputs.KEY }}", "ak"),
        ("librechat.yaml", "{{KEY}}", "k"),
        ("config/mcporter.json", "$env:A", "a"),
    ] {
        let arg =
            |path| argv(&entry(path, json!({"command": "x", "args": [written]})))[1].to_owned();
        assert_eq!((arg(path), arg(".mcp.json")), (expected.to_owned(), written.to_owned()));
    }
    assert_eq!(
        argv(&entry(".amazonq/mcp.json", json!({"command": "$A", "args": ["$A"]}))),
        ["a", "$A"]
    );
    assert!(
        headers(&entry(".mcp.json", json!({"url": "http://h", "bearer_token_env_var": "TOKEN"})))
            .is_empty()
    );
}

#[test]
fn each_hosts_tool_lists_filter() {
    for (path, keys, expected) in [
        (".gemini/settings.json", json!({"includeTools": ["a", "b"], "excludeTools": ["b"]}), "a"),
        (".roo/mcp.json", json!({"disabledTools": ["a"], "alwaysAllow": ["b"]}), "bc"),
        (".mcp.json", json!({"tools": ["b"]}), "b"),
        (".github/mcp.json", json!({"tools": ["*"]}), "abc"),
        (".github/mcp.json", json!({"tools": []}), ""),
        ("goose/config.yaml", json!({"available_tools": []}), "abc"),
        ("goose/config.yaml", json!({"available_tools": ["c"]}), "c"),
        ("other.json", json!({"tools": {"a": {"name": "z"}}}), "abc"),
    ] {
        let mut keys = keys;
        keys["command"] = "x".into();
        assert_eq!(allowed(&entry(path, keys)), expected, "{path}");
    }
}

#[test]
fn other_hosts_name_a_token_endpoint_and_a_resource() {
    for (path, key) in [(".gemini/settings.json", "tokenUrl"), ("librechat.yaml", "token_url")] {
        let server = entry(path, json!({"url": "http://h", "oauth": {key: "https://i/token"}}));
        assert_eq!(server.grantee().settings.token_url, Some("https://i/token".into()));
    }
    let codex = "[mcp_servers.s]\nurl = 'http://h'\noauth_resource = 'api://crm'";
    let server = server(&file(".codex/config.toml", codex), &variables());
    assert_eq!(server.grantee().settings.token_params["resource"], Some("api://crm".into()));
}

#[test]
fn each_hosts_oauth_block_is_mapped() {
    for (path, key, block) in [
        (".mcp.json", "oauth", json!({"clientId": "${A}", "callbackPort": 8080, "scopes": "x y"})),
        (".cursor/mcp.json", "auth", json!({"CLIENT_ID": "a", "CLIENT_SECRET": "s"})),
        (
            ".gemini/settings.json",
            "oauth",
            json!({"enabled": true, "clientId": "a", "tokenUrl": "https://h"}),
        ),
        ("librechat.yaml", "oauth", json!({"client_id": "a", "scope": "x"})),
        (".github/mcp.json", "oauthClientId", json!("a")),
    ] {
        assert_eq!(client_id(&entry(path, json!({"url": "http://h", key: block}))), "a", "{path}");
    }
    let claude = entry(
        ".mcp.json",
        json!({"url": "http://h", "oauth": {"callbackPort": 8080, "issuer": "https://i"}}),
    );
    let OAuthMode::On(settings) = claude.oauth() else { panic!("OAuth is not on") };
    assert_eq!(settings.redirect_uri, Some("http://localhost:8080/callback".into()));
    assert_eq!(settings.issuer, Some("https://i".into()));
    let oauth = |path, key: &str, value| {
        entry(path, json!({"url": "http://h", key: value})).oauth().clone()
    };
    assert_eq!(
        oauth("config/mcporter.json", "auth", json!("oauth")),
        OAuthMode::On(Default::default())
    );
    assert_eq!(oauth(".cline/mcp.json", "oauth", json!({"tokens": {}})), OAuthMode::Unset);
    assert_eq!(oauth(".amazonq/mcp.json", "oauthScopes", json!([])), OAuthMode::Unset);
}

#[test]
fn vs_code_keeps_servers_in_many_places_and_its_http_falls_back() {
    let servers = json!({"s": {"type": "http", "url": "http://h/${input:i}"}});
    let inputs = json!([{"id": "i", "default": "d"}]);
    let mcp = json!({"servers": servers, "inputs": inputs});
    for (path, text) in [
        (".vscode/mcp.json", mcp.clone()),
        (".vscode/settings.json", json!({"mcp": mcp})),
        (".vscode/settings.json", json!({"mcp.servers": servers, "mcp.inputs": inputs})),
        (
            "x.code-workspace",
            json!({"settings": {"mcp": mcp}, "extensions": {"recommendations": []}}),
        ),
        (".devcontainer/devcontainer.json", json!({"customizations": {"vscode": {"mcp": mcp}}})),
    ] {
        let config = file(path, text);
        let server = server(&config, &variables());
        assert_eq!(
            (config.servers().len(), url(&server), server.may_fall_back_to_sse()),
            (1, "http://h/d", true)
        );
    }
    let socket = file(".vscode/mcp.json", json!({"servers": {"s": {"url": "unix:///tmp/s#/mcp"}}}));
    assert_state(&socket.servers()[0].resolve(&variables()), State::Skipped, "`unix` transport");
}

#[test]
fn editors_start_children_in_the_workspace() {
    let sandbox = Sandbox::new();
    let cwd_in = |path| {
        cwd(&server(&sandbox.load(path, r#"{"servers": {"s": {"command": "x"}}}"#), &variables()))
    };
    assert_eq!(cwd_in("app/.roo/mcp.json"), Some(sandbox.path("app")));
    assert_eq!(cwd_in("app/.vscode/mcp.json"), Some(sandbox.path("app")));
    assert_eq!(cwd_in("app/servers.json"), None);
}

#[test]
fn claude_code_has_entries_for_each_project_and_plugin_variables() {
    let sandbox = Sandbox::new();
    let own = json!({"mcpServers": {"s": {"command": "project"}}, "disabledMcpServers": ["off"]});
    let text = json!({"mcpServers": {"s": {"command": "user"}, "off": {"command": "x"}},
        "projects": {sandbox.text("project"): own, sandbox.text("other"): {"mcpServers": {"t": {"command": "x"}}}}});
    let config = sandbox.load("home/.claude.json", text.to_string());
    assert_eq!(states(&config, &variables()), ["off:disabled", "s:ready"]);
    assert_eq!(argv(&server(&config, &variables())), ["project"]);

    let plugin = sandbox.load(
        "p/.mcp.json",
        r#"{"s": {"command": "${CLAUDE_PLUGIN_ROOT}", "args": ["${user_config.KEY}"]}}"#,
    );
    assert_eq!(argv(&server(&plugin, &variables())), [&sandbox.text("p"), "k"]);
}

#[test]
fn codex_names_variables_and_keeps_args_literal() {
    let text = r#"
        [mcp_servers.s]
        url = "http://h"
        bearer_token_env_var = "TOKEN"
        http_headers = { X-Fixed = "f" }
        env_http_headers = { X-From = "A" }
        startup_timeout_sec = 1.5
        tool_timeout_sec = 7_200
        enabled_tools = ["a", "b"]
        disabled_tools = ["a"]
        tools.a.approval = "never"
        [mcp_servers.child]
        command = "x"
        args = ["${UNSET}"]
        env_vars = ["A"]
        [mcp_servers.child.env]
        B = "${A}""#;
    let config = file(".codex/config.toml", text);
    let remote = server(&config, &variables());
    assert_eq!(headers(&remote), ["authorization: Bearer t", "x-fixed: f", "x-from: a"]);
    assert_eq!(
        (remote.connect_timeout().as_millis(), remote.timeout().as_secs(), &*allowed(&remote)),
        (1500, 7200, "b")
    );
    let child = config.servers()[1].resolve(&variables());
    assert_eq!(
        messages(&child),
        ["args[0]: a placeholder is not expanded in the args of a codex file"]
    );
    let child = ready(child);
    assert_eq!(
        (argv(&child), env(&child)),
        (vec!["x", "${UNSET}"], vec!["A=a".into(), "B=a".into()])
    );
    assert_eq!(config.servers()[0].resolve(&scope(&[])).missing(), ["TOKEN", "A"]);
}

#[test]
fn zed_has_a_command_object_a_shared_timeout_and_extensions() {
    let text = json!({"context_server_timeout": 5, "context_servers": {
        "s": {"source": "custom", "command": {"path": "x", "args": ["1"], "env": {"K": "v"}}},
        "t": {"settings": {}}}});
    let config = file(".zed/settings.json", text);
    let server = server(&config, &variables());
    assert_eq!(
        (argv(&server), env(&server), server.timeout().as_secs()),
        (vec!["x", "1"], vec!["K=v".into()], 5)
    );
    assert_eq!(states(&config, &variables()), ["s:ready", "t:skipped"]);
    let settings = file(".zed/settings.json", json!({"formatter": {"command": "prettier"}}));
    assert!(settings.servers().is_empty());
}

#[test]
fn opencode_has_command_arrays_and_tool_switches() {
    let text = json!({"tools": {"s_*": false, "s_b": true}, "mcp": {
        "s": {"type": "local", "command": ["x y", "1"], "environment": {"K": "{env:A}"}},
        "t": {"type": "remote", "url": "http://h"}, "u": {"enabled": false}}});
    let config = file("opencode.json", text);
    let (local, remote) =
        (server(&config, &variables()), ready(config.servers()[1].resolve(&variables())));
    assert_eq!(
        (argv(&local), env(&local), &*allowed(&local)),
        (vec!["x y", "1"], vec!["K=a".into()], "b")
    );
    assert_eq!((remote.may_fall_back_to_sse(), &*allowed(&remote)), (true, "abc"));
    assert_eq!(config.servers()[2].resolve(&variables()).state(), State::Disabled);
}

#[test]
fn gemini_has_http_url_and_lists_of_servers() {
    let text = json!({"mcp": {"allowed": ["s", "t"], "excluded": ["t"]}, "mcpServers": {
        "s": {"httpUrl": "http://h/mcp", "url": "http://h/sse"}, "t": {"command": "x"}, "u": {"command": "x"}}});
    let config = file(".gemini/settings.json", text);
    assert_eq!(states(&config, &variables()), ["s:ready", "t:disabled", "u:disabled"]);
    let server = server(&config, &variables());
    assert_eq!((url(&server), server.may_fall_back_to_sse()), ("http://h/mcp", false));
}

#[test]
fn goose_feeds_headers_from_envs_and_has_built_ins() {
    let text = "extensions:
      s: {type: streamable_http, name: other, uri: 'http://h', envs: {B: b}, env_keys: [A], headers: {K: $A-$B}}
      t: {type: builtin, name: developer}
      u: {type: stdio, cmd: x, env_keys: [UNSET]}";
    let config = file("goose/config.yaml", text);
    assert_eq!(headers(&server(&config, &variables())), ["k: a-b"]);
    assert_eq!(states(&config, &variables()), ["s:ready", "t:skipped", "u:skipped"]);
}

#[test]
fn continue_lists_its_servers() {
    let text = "mcpServers:
      - {name: s, url: 'http://h', connectionTimeout: 500, requestOptions: {timeout: 9, headers: {K: v}}}
      - uses: hub/block";
    let config = file(".continue/config.yaml", text);
    let server = server(&config, &variables());
    assert_eq!(
        (headers(&server), server.connect_timeout().as_millis()),
        (vec!["k: v".into()], 500)
    );
    assert_eq!(states(&config, &variables()), ["s:ready", "hub/block:skipped"]);
}

#[test]
fn other_hosts_spell_addresses_and_tokens_their_own_way() {
    let cline = entry(".cline/mcp.json", json!({"transport": {"type": "sse", "url": "http://h"}}));
    assert_eq!(cline.endpoint().kind(), &TransportKind::Sse);
    assert_eq!(
        url(&entry(".windsurf/mcp_config.json", json!({"serverUrl": "http://h"}))),
        "http://h"
    );
    let porter = entry("mcporter.json", json!({"baseUrl": "http://h", "bearerTokenEnv": "TOKEN"}));
    assert_eq!(headers(&porter), ["authorization: Bearer t"]);
    assert_eq!(
        argv(&entry("mcporter.json", json!({"command": "x y", "args": ["z"]}))),
        ["x", "y", "z"]
    );
    let socket = file("librechat.yaml", "mcpServers: {s: {url: 'wss://h'}}");
    assert_eq!(states(&socket, &variables()), ["s:skipped"]);
}

#[test]
fn fastmcp_has_a_bearer_in_auth_and_filters_by_tag() {
    let keys = json!({"url": "http://h", "auth": "${TOKEN}", "timeout": 2000, "include_tags": ["ok"], "exclude_tags": ["no"]});
    let server = entry("any.json", keys);
    assert_eq!(
        (headers(&server), server.timeout().as_secs()),
        (vec!["authorization: Bearer t".into()], 2)
    );
    let allows =
        |tags| server.allows_tool("a", &json!({"_meta": {"fastmcp": {"tags": tags}}}).to_string());
    assert_eq!([json!(["ok"]), json!(["ok", "no"]), json!([])].map(allows), [true, false, false]);
}

#[test]
fn a_plugins_manifest_may_name_files_within_the_plugin() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "${CLAUDE_PLUGIN_ROOT}/run", "args": ["${user_config.region}"]});
    sandbox.write("plugin/conf/servers.json", json!({"s": entry}).to_string());
    sandbox.write("outside.json", "{}");
    let load = |servers| {
        let manifest = json!({"name": "p", "mcpServers": servers, "userConfig": {"region": {"default": "eu"}}});
        sandbox
            .loader()
            .load(sandbox.write("plugin/.claude-plugin/plugin.json", manifest.to_string()))
    };
    for servers in
        [json!("./conf/servers.json"), json!(["conf/servers.json", {"t": {"command": "x"}}])]
    {
        let server = server(&load(servers).unwrap(), &scope(&[]));
        let root = sandbox.text("plugin");
        assert_eq!(argv(&server), [&format!("{root}/run"), "eu"]);
        assert!(env(&server).contains(&format!("CLAUDE_PLUGIN_ROOT={root}")));
    }
    assert!(load(json!("../outside.json")).unwrap_err().to_string().contains("within the plugin"));
}

#[test]
fn a_gemini_extension_gets_the_settings_that_it_declares() {
    let sandbox = Sandbox::new();
    sandbox.write("ext/.env", "REGION=north\nOTHER=private");
    let manifest = json!({"settings": [{"envVar": "REGION"}], "mcpServers": {"s": {"command": "x", "args": ["$REGION"]}}});
    let config = sandbox.load("ext/gemini-extension.json", manifest.to_string());
    let saved = server(&config, &scope(&[]));
    assert_eq!((argv(&saved)[1], env(&saved)), ("north", vec!["REGION=north".into()]));
    assert_eq!(argv(&server(&config, &scope(&[("REGION", "south")])))[1], "south");
}
