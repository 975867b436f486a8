use crate::support::*;
use mcp_config::{Config, Grant, OAuthMode, ProtocolVersion, ServerSpec, State, TransportKind};
use serde_json::json;
use std::time::Duration;

#[test]
fn every_shape_gives_the_same_server() {
    let expected =
        ready(ServerSpec::stdio("s", "run").with_arg("-v").with_env("K", "v").resolve(&scope(&[])));
    let entry = json!({"command": "run", "args": ["-v"], "env": {"K": "v"}});
    let listed =
        |key: &str| json!([{key: "s", "command": "run", "args": ["-v"], "env": {"K": "v"}}]);
    for shape in [
        json!({"mcpServers": {"s": entry, "_comment": "a note"}}),
        json!({"servers": {"s": entry}}),
        json!({"mcp_servers": listed("id")}),
        json!({"servers": listed("name")}),
        listed("id"),
        json!({"s": entry, "$schema": "x"}),
        json!(json!({"mcpServers": {"s": entry}}).to_string()),
        json!({"mcpServers": json!({"s": entry}).to_string()}),
        json!({"s": {"command": "run", "args": r#"["-v"]"#, "env": r#"{"K": "v"}"#}}),
    ] {
        let config = Config::parse(&shape.to_string()).unwrap();
        assert_eq!((config.servers().len(), config.diagnostics().count()), (1, 0), "{shape}");
        assert_eq!(server(&config, &scope(&[])), expected, "{shape}");
    }
}

#[test]
fn any_name_works_and_the_order_is_kept() {
    let text = r#"{"mcpServers": {"z/é 1": {"command": "a"}, "command": {"command": "a"}, "url": {"url": "http://h"},
        "": {"command": "a"}, "b": 5}}"#;
    let expected = ["z/é 1:ready", "command:ready", "url:ready", ":invalid", "b:invalid"];
    assert_eq!(states(&Config::parse(text).unwrap(), &scope(&[])), expected);
    let list =
        Config::parse(r#"{"servers": [{"command": "a"}, {"id": "b", "command": "a"}]}"#).unwrap();
    assert_eq!(states(&list, &scope(&[])), ["#1:invalid", "b:ready"]);
}

#[test]
fn only_an_unstated_type_falls_back() {
    for (key, name, kind, falls_back) in [
        ("type", "", TransportKind::StreamableHttp, true),
        ("type", "HTTP", TransportKind::StreamableHttp, false),
        ("type", "streamableHttp", TransportKind::StreamableHttp, false),
        ("transport", "Streamable_HTTP", TransportKind::StreamableHttp, false),
        ("transport", "SSE", TransportKind::Sse, false),
    ] {
        let server = ready(resolve(json!({key: name, "url": "http://h/sse"}), &scope(&[])));
        assert_eq!(
            (server.endpoint().kind(), server.may_fall_back_to_sse()),
            (&kind, falls_back),
            "{name}"
        );
    }
}

#[test]
fn without_a_type_the_url_wins_with_a_warning() {
    let resolution = resolve(json!({"url": "http://h", "command": "${UNSET}"}), &scope(&[]));
    assert_eq!(
        messages(&resolution),
        ["command: this is ignored, since it does not apply to a server with a `url`"]
    );
    assert!(ready(resolution).endpoint().command().is_none());
}

#[test]
fn empty_fields_of_the_other_transport_are_harmless() {
    let entry = json!({"type": "http", "url": "http://h", "command": "", "args": [], "env": {}, "cwd": null});
    assert_eq!(url(&ready(resolve(entry, &scope(&[])))), "http://h");
}

#[test]
fn a_wrong_entry_names_its_field_and_cause() {
    for (entry, reason) in [
        (json!({}), "neither a `command` nor a `url`"),
        (json!({"type": "stdio", "command": "a", "url": "http://h"}), "url: this does not apply"),
        (
            json!({"type": "sse", "url": "http://h", "env": {"A": "b"}}),
            "env.A: this does not apply",
        ),
        (json!({"type": "http"}), "url: an HTTP server needs one"),
        (json!({"type": "pigeon", "url": "http://h"}), "type: unknown transport"),
        (json!({"type": "sse", "transport": "stdio", "command": "a"}), "a different transport"),
        (json!({"command": 7}), "command: expected a program"),
        (json!({"command": "a", "args": "-v"}), "args: expected a list"),
        (json!({"command": "a", "args": "[1,"}), "args: invalid JSON in this string"),
        (json!({"command": "a", "args": [{}]}), "args[0]: expected a string"),
        (json!({"command": "a", "args": ["a\0b"]}), "args[0]: the value holds a NUL"),
        (json!({"command": "a", "env": {"A=b": "c"}}), "env.A…: a variable's name"),
        (json!({"command": "a", "disabled": "maybe"}), "disabled: expected true or false"),
        (json!({"command": "a", "timeout": 0}), "timeout: expected a time"),
        (json!({"command": "a", "timeout": "5 weeks"}), "timeout: expected a time"),
        (
            json!({"command": "a", "protocol": "1999-01-01"}),
            "protocol: not a known protocol revision",
        ),
        (
            json!({"command": "a", "exclude_tools": ["/(/"]}),
            "exclude_tools[0]: this is not a valid regular",
        ),
        (json!({"url": "ftp://h"}), "url: the URL's scheme"),
        (json!({"url": "localhost:80/mcp"}), "url: the URL's scheme"),
        (json!({"url": "http:///mcp"}), "url: the URL has no host"),
        (json!({"url": "http://u:p@h"}), "url: the URL holds a user name"),
        (json!({"url": "http://h/#"}), "url: the URL has a fragment"),
        (json!({"url": "http://h/a\nb"}), "url: the URL holds a control character"),
        (json!({"url": "http://h:99999"}), "url: the URL is not valid"),
        (
            json!({"url": "http://h", "oauth": {"callback_port": 0}}),
            "oauth.callback_port: expected a port",
        ),
    ] {
        assert_state(&resolve(entry, &scope(&[])), State::Invalid, reason);
    }
}

#[test]
fn disabled_comes_before_invalid_and_invalid_before_skipped() {
    let state = |entry| resolve(entry, &scope(&[])).state();
    assert_eq!(state(json!({"url": "ftp://h", "timeout": -1, "enabled": false})), State::Disabled);
    assert_eq!(state(json!({"url": "ftp://h", "headers": {"A": "${UNSET}"}})), State::Invalid);
    assert_eq!(state(json!({"type": "ws", "url": "ws://h"})), State::Skipped);
}

#[test]
fn a_registered_type_takes_any_scheme() {
    let entry = json!({"type": "Web_Socket", "url": "wss://h/${A}", "headers": {"K": "v"}});
    let server = ready(resolve(entry, &scope(&[("A", "a")]).custom_transport("websocket")));
    assert_eq!(server.endpoint().kind(), &TransportKind::Custom("websocket".into()));
    assert_eq!((url(&server), headers(&server)), ("wss://h/a", vec!["k: v".into()]));
}

#[test]
fn times_have_defaults_and_units() {
    let seconds = Duration::from_secs;
    let child = ready(resolve(json!({"command": "a"}), &scope(&[])));
    assert_eq!((child.timeout(), child.connect_timeout()), (seconds(60), seconds(30)));
    assert_eq!((child.max_timeout(), child.idle_timeout()), (None, None));
    assert_eq!(
        ready(resolve(json!({"url": "http://h"}), &scope(&[]))).idle_timeout(),
        Some(seconds(600))
    );

    let entry = json!({"url": "http://h", "timeout": "500ms", "max_timeout": "5m", "connect_timeout": 2.5,
        "idle_timeout": false, "protocol": "2025-06-18"});
    let set = ready(resolve(entry, &scope(&[])));
    assert_eq!((set.timeout(), set.connect_timeout()), (seconds(1) / 2, seconds(5) / 2));
    assert_eq!((set.max_timeout(), set.idle_timeout()), (Some(seconds(300)), None));
    assert_eq!(set.protocol(), Some(ProtocolVersion::V2025_06_18));

    for (key, number, expected, warnings) in
        [("timeout", 3600, 3600, 0), ("timeout", 5000, 5, 1), ("timeout_seconds", 5000, 5000, 0)]
    {
        let spec = ServerSpec::from_json("s", &json!({"command": "a", key: number}));
        assert_eq!((spec.timeout(), spec.diagnostics().len()), (seconds(expected), warnings));
    }
}

#[test]
fn tools_are_filtered_by_name_glob_and_regex() {
    let entry = json!({"command": "a", "include_tools": ["a.b", "get_*_by*", "/^list[0-9]$/"], "exclude_tools": "*secret"});
    let server = ready(resolve(entry, &scope(&[])));
    let tools = ["a.b", "axb", "get_x_by", "get_by", "get_x_by_secret", "list1", "list12"];
    let allowed: Vec<_> = tools.into_iter().filter(|tool| server.allows_tool_name(tool)).collect();
    assert_eq!(allowed, ["a.b", "get_x_by", "list1"]);
}

#[test]
fn oauth_parameters_are_set_or_removed_unless_they_are_reserved() {
    let resolved = |oauth| {
        let headers = json!({"X-Proxy": "${S}", "X-User": "${header:X-User-Id}"});
        let entry = json!({"url": "http://h", "headers": headers, "oauth": oauth});
        resolve(entry, &scope(&[("S", "a=b")]))
    };
    let grantee = ready(resolved(json!({
        "resource": false,
        "assume_pkce": true,
        "authorization_params": {"prompt": null, "max_age": 0},
        "token_params": {"audience": "${S}"},
    })))
    .grantee();
    let params = |pairs: &[(&str, Option<&str>)]| {
        pairs.iter().map(|(name, value)| (name.to_string(), value.map(Into::into))).collect()
    };
    let settings = grantee.settings;
    let expected = params(&[("resource", None), ("prompt", None), ("max_age", Some("0"))]);
    assert_eq!(settings.authorization_params, expected);
    assert_eq!(settings.token_params, params(&[("resource", None), ("audience", Some("a=b"))]));
    assert!(settings.assume_pkce && !grantee.allow_insecure_http);
    let insecure = json!({"url": "http://h", "allow_insecure_http": true});
    assert!(ready(resolve(insecure, &scope(&[]))).grantee().allow_insecure_http);
    assert_eq!(grantee.headers.keys().collect::<Vec<_>>(), ["x-proxy"]);
    assert!(grantee.headers["x-proxy"].is_sensitive());

    for params in [json!({"state": "x"}), json!({"Code_Challenge": null}), json!({"a=b": "c"})] {
        assert_eq!(resolved(json!({"token_params": params})).state(), State::Invalid);
    }
}

#[test]
fn oauth_is_unset_off_or_resolved() {
    let oauth = |block| {
        ready(resolve(json!({"url": "http://h", "oauth": block}), &scope(&[("S", "shh")])))
            .oauth()
            .clone()
    };
    assert_eq!((oauth(json!(null)), oauth(json!(false))), (OAuthMode::Unset, OAuthMode::Off));
    assert_eq!(oauth(json!({"enabled": false, "clientId": "${UNSET}"})), OAuthMode::Off);
    let block = json!({"client_id": "id", "client_secret": "${S}", "scopes": ["a b", "c"], "callback_port": 8123,
        "grant": "client_credentials"});
    let OAuthMode::On(settings) = oauth(block) else { panic!("OAuth is not on") };
    assert_eq!(
        (settings.client_id, settings.client_secret),
        (Some("id".into()), Some("shh".into()))
    );
    assert_eq!(settings.scopes, ["a".into(), "b".into(), "c".into()]);
    assert_eq!((settings.callback_port, settings.grant), (Some(8123), Grant::ClientCredentials));
}

#[test]
fn a_child_gets_a_small_base_and_then_each_layer() {
    let sandbox = Sandbox::new();
    sandbox.write("project/.env", "B=file\nC=file\n");
    let scope = scope(&[("PATH", "/bin"), ("A", "host"), ("B", "host"), ("OTHER", "host")]);
    let env_of = |extra: &str| {
        env(&server(&sandbox.load("project/c.yaml", format!("s: {{command: a, {extra}}}")), &scope))
    };
    assert_eq!(env_of(""), ["PATH=/bin"]);
    assert_eq!(env_of("inherit_env: true"), ["A=host", "B=host", "OTHER=host", "PATH=/bin"]);
    let layered = env_of("inherit_env: [A, B, UNSET], envFile: .env, env: {C: entry}");
    assert_eq!(layered, ["A=host", "B=file", "C=entry", "PATH=/bin"]);
}

#[test]
fn a_command_line_is_split_and_a_value_stays_in_its_word() {
    let scope = scope(&[("DIR", "my files"), ("LINE", "npx thing")]);
    let words =
        |command: &str| argv(&ready(resolve(json!({"command": command}), &scope))).join("|");
    assert_eq!(
        words(r#"npx  -y "a b" '' --dir=${DIR} ${NO:-x 'y} C:\t"#),
        r"npx|-y|a b||--dir=my files|x 'y|C:\t"
    );
    assert_eq!(words("${LINE}"), "npx thing");
}

#[test]
fn a_path_with_a_space_stays_whole() {
    let sandbox = Sandbox::new();
    let program = sandbox.write("my tools/srv", "");
    assert_eq!(
        argv(&ready(resolve(json!({"command": program}), &scope(&[])))),
        [program.to_str().unwrap()]
    );
    let entry = json!({"command": r"C:\Program Files\srv.exe", "args": ["two words"]});
    assert_eq!(
        argv(&ready(resolve(entry, &scope(&[])))),
        [r"C:\Program Files\srv.exe", "two words"]
    );
}

#[test]
fn only_a_leading_tilde_is_the_home_folder() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "~/srv", "args": ["~/a"], "cwd": "~/co~de"});
    let server = ready(resolve(entry.clone(), &scope(&[(HOME, &sandbox.text("home"))])));
    assert_eq!(argv(&server), [&sandbox.text("home/srv"), "~/a"]);
    assert_eq!(cwd(&server), Some(sandbox.path("home/co~de")));
    assert_eq!(resolve(entry, &scope(&[])).missing(), [HOME]);
}

#[test]
fn code_adds_to_an_entry_through_the_same_checks() {
    let spec = ServerSpec::stdio("s", "a")
        .with_args(["1", "2"])
        .with_env("K", "${UNSET}")
        .with_arg("${A}")
        .with_env("K", "v");
    let server = ready(spec.resolve(&scope(&[("A", "3")])));
    assert_eq!((argv(&server), env(&server)), (vec!["a", "1", "2", "3"], vec!["K=v".to_owned()]));
    let reserved = ServerSpec::http("s", "http://h").with_header("Host", "x");
    assert_state(&reserved.resolve(&scope(&[])), State::Invalid, "reserved");
}

#[test]
fn resolutions_are_equal_until_a_value_changes() {
    let spec = ServerSpec::http("s", "http://h").with_header("K", "${A}${header:X}");
    let with = |value| ready(spec.resolve(&scope(&[("A", value)])));
    assert_eq!(with("1"), with("1"));
    assert_ne!(with("1"), with("2"));
}

#[test]
fn a_written_redirect_uri_outranks_the_one_that_a_port_implies() {
    let uri = "http://127.0.0.1:7777/oauth/cb";
    let (written, port) = (format!("redirect_uri: '{uri}'"), "callbackPort: 7777".to_owned());
    for (first, second) in [(&written, &port), (&port, &written)] {
        let text = format!("s: {{url: 'http://h', oauth: {{{first}, {second}}}}}");
        let server = server(&Config::parse(&text).unwrap(), &scope(&[]));
        let OAuthMode::On(settings) = server.oauth() else { panic!("OAuth is not on") };
        assert_eq!(settings.redirect_uri.as_ref().unwrap().expose(), uri);
    }
}

#[test]
fn renaming_a_variable_leaves_the_server_the_same() {
    let scope = scope(&[("OLD", "0123456789"), ("NEW", "0123456789"), ("OTHER", "9876543210")]);
    let with = |value| ready(resolve(json!({"command": "a", "env": {"K": value}}), &scope));
    assert_eq!(with("${OLD}"), with("${NEW}"));
    assert_ne!(with("${OLD}"), with("${OTHER}"));
}

#[test]
fn a_ca_file_may_be_large_and_in_any_encoding() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("bundle.pem", vec![0xE9; 2 << 20]);
    let server = ready(resolve(json!({"url": "https://h", "ca_file": path}), &scope(&[])));
    assert_eq!(server.endpoint().ca_file(), Some(&*path));
}

#[test]
fn code_can_add_to_an_entry_from_a_file_in_any_syntax() {
    for text in [
        r#"{"mcpServers": {"s": {"command": "old", "disabled": true}, "s": {"command": "a", "args": ["1"]}, "t": {}}}"#,
        r#"{"mcpServers": {"s": "{\"command\": \"a\", \"args\": [\"1\"]}"}}"#,
        "- {name: t, command: b}\n- {name: s, command: a, args: ['1']}",
        "[mcp_servers.s]\ncommand = 'a'\nargs = ['1']",
    ] {
        let config = Config::parse(text).unwrap();
        let spec = config.server("s").unwrap().clone().with_arg("2").with_arg("3");
        assert_eq!(argv(&ready(spec.resolve(&scope(&[])))), ["a", "1", "2", "3"]);
        assert_eq!(argv(&server(&config, &scope(&[]))), ["a", "1"]);
    }
}

#[test]
fn debug_shows_a_filters_regex_and_not_its_automaton() {
    let entry = json!({"command": "x", "include_tools": ["/get_.+/"]});
    let shown = format!("{:?}", ready(resolve(entry, &scope(&[]))));
    assert!(shown.contains(r#"Regex("get_.+")"#) && shown.len() < 2000, "{shown}");
}
