use crate::support::*;
use mcp_config::Config;
use serde_json::json;

#[test]
fn the_scrubber_knows_a_childs_secrets_and_leaves_the_rest_readable() {
    let entry = json!({"command": "npx", "env": {"DB": "env-value-1"}, "args": [
        "@scope/mistyped-package", "--token", "flag-value-1", "--api-key=flag-value-2", "-e", "DB_PASSWORD=flag-value-3",
        "postgres://app:url-password@db/main", "--header", "Authorization: Bearer header-token", "x${KEY}"]});
    let server =
        ready(resolve(entry, &scope(&[("KEY", "from-variable"), ("PATH", "/usr/local/bin")])));
    let scrub = |text| server.scrubber().scrub(text).into_owned();
    for secret in [
        "env-value-1",
        "flag-value-1",
        "flag-value-2",
        "flag-value-3",
        "url-password",
        "header-token",
    ] {
        assert!(scrub(secret).starts_with("[redacted"), "{secret}");
    }
    assert_eq!(
        scrub("from-variable @scope/mistyped-package /usr/local/bin"),
        "[redacted: KEY] @scope/mistyped-package /usr/local/bin"
    );
}

#[test]
fn the_scrubber_knows_a_urls_parts_and_each_header() {
    let entry = json!({"url": "https://h/k3y-in-path/messages?key=query-value", "oauth": {"client_secret": "oauth-secret"},
        "headers": {"Authorization": "Bearer header-token", "K": "fixed-part-1${header:X}"}});
    let server = ready(resolve(entry, &scope(&[])));
    for secret in ["k3y-in-path", "query-value", "header-token", "fixed-part-1", "oauth-secret"] {
        assert!(server.scrubber().scrub(secret).starts_with("[redacted"), "{secret}");
    }
    assert_eq!(server.scrubber().scrub("no messages"), "no messages");
}

#[test]
fn a_value_written_where_a_key_belongs_is_not_shown() {
    let config =
        Config::parse("s: {command: a, env: {MARK, A=MARK: x}, headers: {'B: MARK': x}}").unwrap();
    let shown: Vec<_> = config.diagnostics().map(ToString::to_string).collect();
    assert!(shown.len() == 3 && !shown.concat().contains("MARK"), "{shown:?}");
}

#[test]
fn debug_output_shows_no_value() {
    let text = "a: {command: /MARK/x, args: [MARK, '${A}'], env: {K: MARK}, cwd: MARK}
b: {url: 'http://MARK/${A}', headers: {K: MARK, L: 'MARK${header:X}'}, oauth: {client_id: MARK}}
c: {type: MARK, url: MARK, timeout: MARK}";
    let (config, scope) = (Config::parse(text).unwrap(), scope(&[("A", "MARK")]));
    let explained: Vec<_> = config.servers().iter().map(|spec| spec.explain(&scope)).collect();
    let shown = format!("{config:?} {scope:?} {:?} {explained:?}", config.check(&scope));
    assert!(shown.contains("Ready") && !shown.contains("MARK"), "{shown}");
}

#[test]
fn a_short_value_is_a_secret_wherever_it_has_a_credentials_name() {
    let scope = scope(&[("DB_PASSWORD", "hunter2"), ("LEVEL", "hunter2")]);
    let scrubbed =
        |entry| ready(resolve(entry, &scope)).scrubber().scrub("got hunter2").into_owned();
    for entry in [
        json!({"command": "x", "args": ["${DB_PASSWORD}"]}),
        json!({"command": "x", "env": {"PGPASSWORD_PROD": "${LEVEL}"}}),
        json!({"command": "x", "args": ["--password", "hunter2"]}),
        json!({"command": "x", "args": ["--db-pwd=hunter2"]}),
        json!({"command": "x", "args": ["postgres://app:hunter2@db/main"]}),
        json!({"url": "https://h/", "headers": {"Authorization": "Bearer hunter2"}}),
        json!({"url": "https://h/?apiKey=hunter2"}),
    ] {
        assert!(scrubbed(entry.clone()).starts_with("got [redacted"), "{entry}");
    }
    let plain =
        json!({"command": "x", "args": ["--mode", "${LEVEL}"], "env": {"BYPASS": "hunter2"}});
    assert_eq!(scrubbed(plain), "got hunter2");
}
