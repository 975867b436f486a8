//! What a resolved server tells the host about its connection.

use crate::support::*;
use mcp_config::{Policy, State};
use serde_json::{Value, json};

fn with(mut entry: Value, more: Value) -> Value {
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

#[test]
fn times_and_filters_do_not_make_another_connection() {
    let server = |more| ready(resolve(with(json!({"url": "https://h/"}), more), &scope(&[])));
    let plain = server(json!({}));
    for more in [json!({"timeout": "5s"}), json!({"exclude_tools": ["a"]})] {
        assert!(plain.same_connection(&server(more.clone())) && plain != server(more));
    }
    for more in [
        json!({"url": "https://h/other"}),
        json!({"headers": {"X-Team": "a"}}),
        json!({"oauth": false}),
        json!({"passthrough": false}),
        json!({"protocol": "2025-11-25"}),
        json!({"headersHelper": "x"}),
    ] {
        assert!(!plain.same_connection(&server(more.clone())), "{more}");
    }
}

#[test]
fn credentials_stay_off_plain_http_to_a_public_address() {
    let scope = scope(&[("API_TOKEN", "t")]);
    for more in [
        json!({"headers": {"Authorization": "Basic eDp5"}}),
        json!({"headers": {"X-Api-Key": "k"}}),
        json!({"headers": {"X-Custom": "${API_TOKEN}"}}),
        json!({"headers": {"X-Custom": "${header:Cookie}"}}),
        json!({"url": "HTTP://crm.example/mcp?api_key=k"}),
        json!({"url": "http://8.8.8.8/${API_TOKEN}/mcp"}),
        json!({"oauth": {"client_id": "c"}}),
        json!({"headersHelper": "x"}),
    ] {
        let entry = with(json!({"url": "http://crm.example/mcp"}), more);
        assert_state(&resolve(entry.clone(), &scope), State::Invalid, "allow_insecure_http");
        for mended in [
            json!({"allow_insecure_http": true}),
            json!({"url": "https://crm.example/"}),
            json!({"url": "http://crm:8000/"}),
        ] {
            assert!(ready(resolve(with(entry.clone(), mended), &scope)).allows_credentials());
        }
    }
    let harmless = json!({"url": "http://crm.example/?team=a", "headers": {"X-Team": "a"}});
    assert!(!ready(resolve(harmless, &scope)).allows_credentials());
}

#[test]
fn a_client_certificate_is_a_file_like_any_other() {
    let sandbox = Sandbox::new();
    let (cert, key) = (sandbox.write("c.pem", ""), sandbox.write("k.pem", ""));
    let entry = json!({"url": "https://h/", "client_cert": cert, "client_key": key});
    let server = ready(resolve(entry.clone(), &scope(&[])));
    assert_eq!(server.endpoint().client_cert(), Some(&*cert));
    assert_eq!(server.endpoint().client_key(), Some(&*key));
    let no_key = scope(&[]).policy(Policy::new().files(|path| !path.ends_with("k.pem")));
    assert_state(&resolve(entry, &no_key), State::Invalid, "client_key: the policy");
    let lone = json!({"url": "https://h/", "client_key": key});
    assert_state(&resolve(lone, &scope(&[])), State::Invalid, "needs a `client_cert`");
}

#[cfg(unix)]
#[test]
fn a_headers_helper_gets_values_as_variables_and_never_as_text() {
    let line = "sign $ROLE \"${TEAM}\" $(date) $unset";
    let entry =
        json!({"type": "http", "url": "https://h/", "headersHelper": line, "env": {"A": "1"}});
    let scope = scope(&[("ROLE", "; reboot"), ("TEAM", "blue"), ("OTHER", "private")]);
    let server = ready(resolve(entry.clone(), &scope));
    let helper = server.headers_helper().unwrap();
    assert_eq!(helper.args(), ["-c".into(), line.into()]);
    let given: Vec<_> = helper.env().map(|(name, value)| (name, value.expose())).collect();
    let expected = [
        ("A", "1"),
        ("CLAUDE_CODE_MCP_SERVER_NAME", "s"),
        ("CLAUDE_CODE_MCP_SERVER_URL", "https://h/"),
        ("ROLE", "; reboot"),
        ("TEAM", "blue"),
    ];
    assert_eq!(given, expected);
    let confined = scope.policy(Policy::new().stdio(false));
    assert_state(&resolve(entry, &confined), State::Invalid, "starting a program");
}

#[test]
fn the_url_is_known_whenever_it_could_be_filled_in() {
    for more in
        [json!({"disabled": true}), json!({"timeout": "soon"}), json!({"headers": {"A": "${A}"}})]
    {
        let resolution = resolve(with(json!({"url": "https://h/"}), more), &scope(&[]));
        assert_eq!((resolution.server(), resolution.url()), (None, Some(&"https://h/".into())));
    }
    assert_eq!(resolve(json!({"url": "${URL}"}), &scope(&[])).url(), None);
}
