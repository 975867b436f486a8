use mcp_host_rules::{Effect, Hints, HintsNeeded, Request, Subject, normalize_uri};
use serde_json::json;

use crate::rules;

/// The decision as `effect rule`, by the one rule `#1` and then `default: ask`.
fn by(rule: &str, request: &Request) -> String {
    let rules = rules(&format!("{{\"default\": \"ask\", \"rules\": [{rule}]}}"));
    let decision = rules.decide(request).unwrap();
    format!("{} {}", decision.effect.as_str(), decision.rule)
}

const ALLOWED: &str = "allow #1";
const DENIED: &str = "deny #1";
const MISSED: &str = "ask default";

#[track_caller]
fn assert_arguments(effect: &str, tests: &str, cases: &[(&str, &str)]) {
    let rule = format!(r#"{{"effect": "{effect}", "arguments": {tests}}}"#);
    for (arguments, expected) in cases {
        let mut request = Request::new("db", Subject::Tool("query"));
        request.arguments = Some(serde_json::from_str(arguments).unwrap());
        assert_eq!(by(&rule, &request), *expected, "{rule} on {arguments}");
    }
}

#[test]
fn a_pattern_matches_the_whole_name() {
    let rule = r#"{"effect": "deny", "tools": ["alter_*", "/drop|cut_.*/"]}"#;
    let decide = |name| by(rule, &Request::new("db", Subject::Tool(name)));
    assert_eq!(["alter_", "alter_t", "drop", "cut_t", "cut_\nt"].map(decide), [DENIED; 5]);
    assert_eq!(["xalter_t", "drops", "a_cut_t", "drop\n", "DROP"].map(decide), [MISSED; 5]);
    assert_eq!(by(rule, &Request::new("db", Subject::Prompt("drop"))), MISSED);
    assert_eq!(by(rule, &Request::new("db", Subject::Other)), MISSED);
}

#[test]
fn claims_are_equal_or_contained() {
    let claims = json!({"groups": ["dev", "ops"], "scope": "read write", "name": "a b", "level": 3,
        "realm": {"roles": ["admin"]}, "https://id.example/team": "red"});
    let mut request = Request::new("db", Subject::Tool("query"));
    let rule = |claims: &str| format!(r#"{{"effect": "allow", "claims": {claims}}}"#);
    assert_eq!(by(&rule("{}"), &request), MISSED);
    assert_eq!(by(r#"{"effect": "allow", "users": "*"}"#, &request), MISSED);
    request.user = Some(("u1", claims.as_object().unwrap()));
    for (wanted, expected) in [
        ("{}", ALLOWED),
        (r#"{"groups": ["x", "ops"], "scope": "write", "level": 3}"#, ALLOWED),
        (r#"{"/realm/roles": "admin", "https://id.example/team": "red"}"#, ALLOWED),
        (r#"{"/https:~1~1id.example~1team": "red"}"#, ALLOWED),
        (r#"{"groups": "ops", "level": 4}"#, MISSED),
        (r#"{"scope": "wri"}"#, MISSED),
        (r#"{"name": "a"}"#, MISSED),
        (r#"{"groups": "*"}"#, MISSED),
    ] {
        assert_eq!(by(&rule(wanted), &request), expected, "{wanted}");
    }
}

#[test]
fn hints_are_asked_for_only_where_they_matter() {
    let rules = rules(
        "default: deny\nrules:\n- {effect: deny, tools: drop}\n\
         - {effect: allow, servers: db, annotations: {destructiveHint: false}}",
    );
    let decide = |server, subject, hints: Option<&str>| {
        let mut request = Request::new(server, subject);
        request.hints = hints.map(Hints::from_annotations);
        rules.decide(&request).map(|decision| decision.rule)
    };
    assert_eq!(decide("db", Subject::Tool("drop"), None), Ok("#1"));
    assert_eq!(decide("crm", Subject::Tool("add"), None), Ok("default"));
    assert_eq!(decide("db", Subject::Prompt("add"), None), Ok("default"));
    assert_eq!(decide("db", Subject::Tool("add"), None), Err(HintsNeeded));
    assert_eq!(decide("db", Subject::Tool("add"), Some(r#"{"destructiveHint":false}"#)), Ok("#2"));
    for unsure in ["{}", "[]", r#"{"destructiveHint":"false"}"#] {
        assert_eq!(decide("db", Subject::Tool("add"), Some(unsure)), Ok("default"));
    }
}

#[test]
fn an_array_needs_every_element_to_be_allowed_and_one_to_be_denied() {
    let (all, some, none) = (r#"{"a":["x","y"]}"#, r#"{"a":["x","z"]}"#, r#"{"a":[]}"#);
    let tests = r#"{"a": {"in": ["x", "y"]}}"#;
    assert_arguments("allow", tests, &[(all, ALLOWED), (some, MISSED), (none, MISSED)]);
    assert_arguments("deny", tests, &[(all, DENIED), (some, DENIED), (none, MISSED)]);
}

#[test]
fn what_servers_would_read_differently_is_denied() {
    let doubtful = [
        r#"{"disk":null}"#,
        r#"{"disk":1}"#,
        r#"{"disk":{"a":"x"}}"#,
        r#"{"disk":["x",["y"]]}"#,
        r#"{"disk":"x","disk":"y"}"#,
        r#"{"disk":"x","d\u0069sk":"x"}"#,
        r#"{"disk":"x","other":1,"other":2}"#,
        r#"{"disk":"x","Disk":"y"}"#,
        r#"{"diſk":"x"}"#,
        r#"{"dis\u212a":"x"}"#,
        r#"{"disk":"\ud800"}"#,
        r#"["x"]"#,
    ];
    let tests = r#"{"disk": {"equals": "x"}}"#;
    for effect in ["allow", "ask", "deny"] {
        assert_arguments(effect, tests, &doubtful.map(|arguments| (arguments, DENIED)));
    }
    let sound = [(r#"{"d\u0069sk":"\u0078","a":1,"A":null}"#, ALLOWED), ("null", MISSED)];
    assert_arguments("allow", tests, &sound);
}

#[test]
fn under_goes_by_whole_parts() {
    for (path, expected) in [
        ("/srv/docs", ALLOWED),
        ("//srv/./x/../docs/a", ALLOWED),
        ("/srv/docs/..a", ALLOWED),
        ("/srv/docs2", MISSED),
        ("/srv/docs/../keys", MISSED),
        ("/srv/docs//../keys", MISSED),
        ("srv/docs/a", DENIED),
        ("/srv/docs/..\\keys", DENIED),
        ("/srv/docs/\0", DENIED),
    ] {
        let arguments = json!({"path": path}).to_string();
        assert_arguments(
            "allow",
            r#"{"path": {"under": "/srv/docs/"}}"#,
            &[(&arguments, expected)],
        );
    }
}

#[test]
fn numbers_are_compared_by_value() {
    let range = r#"{"/page/size": {"min": 1, "max": 100}}"#;
    for (size, expected) in
        [("1e2", ALLOWED), ("100.5", MISSED), ("0", MISSED), ("\"5\"", DENIED), ("1e999", DENIED)]
    {
        assert_arguments(
            "allow",
            range,
            &[(&format!(r#"{{"page":{{"size":{size}}}}}"#), expected)],
        );
    }
    assert_arguments("allow", range, &[(r#"{"page":"{}"}"#, DENIED), ("{}", MISSED)]);
    let ids = [(r#"{"id":9007199254740993}"#, ALLOWED), (r#"{"id":9007199254740992}"#, MISSED)];
    assert_arguments("allow", r#"{"id": {"equals": 9007199254740993}}"#, &ids);
}

#[test]
fn an_absent_argument_passes_only_present_false() {
    let cases = [("{}", ALLOWED), (r#"{"force":false}"#, MISSED), (r#"{"force":null}"#, DENIED)];
    assert_arguments("allow", r#"{"force": {"present": false}}"#, &cases);
    let cases = [("{}", MISSED), (r#"{"force":[]}"#, DENIED)];
    assert_arguments("deny", r#"{"force": {"present": true}}"#, &cases);
}

#[test]
fn a_line_end_gets_nothing_past_a_regular_expression() {
    let sql = r#"{"sql":"select 1;\ndrop t"}"#;
    assert_arguments("deny", r#"{"sql": {"matches": ".*drop.*"}}"#, &[(sql, DENIED)]);
    assert_arguments("allow", r#"{"sql": {"matches": "select.*"}}"#, &[(sql, MISSED)]);
}

#[test]
fn uris_are_judged_in_one_spelling() {
    for (uri, normal) in [
        ("eXAMPLE://a/./b/../b/%63/%7bfoo%7d", "example://a/b/c/%7Bfoo%7D"),
        ("http://Me@H%4Fst:80/a/b/..?Q=/../%7e#/./", "http://Me@host:80/a/?Q=/../~#/./"),
        ("file:///../../My Docs//./x", "file:///My Docs//x"),
        ("file:///a/%%32%65%2e/é%", "file:///a/%%32e./é%"),
        ("note:/.//b", "note:/.//b"),
        ("urn:A:b", "urn:A:b"),
    ] {
        assert_eq!(normalize_uri(uri), normal);
    }
    let rule = r#"{"effect": "allow", "resources": "FILE:///%7Edocs/*"}"#;
    for (rest, expected) in [
        ("a%2Fb", ALLOWED),
        ("%2e%2e/keys", MISSED),
        ("..%2fkeys", DENIED),
        ("..\\keys", DENIED),
        (".\t./keys", DENIED),
        (".. ", DENIED),
    ] {
        let uri = normalize_uri(&format!("file:///~docs/{rest}"));
        assert_eq!(by(rule, &Request::new("files", Subject::Resource(&uri))), expected, "{uri}");
    }
}

#[test]
fn a_template_is_listed_if_any_of_its_uris_may_be_read() {
    let rules = rules(
        "default: deny\nrules:\n- {effect: deny, resources: 'db://keys/*'}\n\
         - {effect: allow, resources: ['db://*', 'file:///srv/docs/*']}",
    );
    let best = |text| rules.at_best(&Request::new("db", Subject::Template(text))).unwrap().effect;
    assert_eq!(["db://{table}", "file:///{path}"].map(best), [Effect::Allow; 2]);
    assert_eq!(["db://keys/{id}", "file:///etc/{path}"].map(best), [Effect::Deny; 2]);
}

#[test]
fn an_argument_that_is_too_wide_to_judge_is_denied() {
    let rules = rules("default: ask\nrules: [{effect: allow, arguments: {a: {max: 1}}}]");
    let decide = |arguments: serde_json::Value| {
        let raw = serde_json::value::to_raw_value(&arguments).unwrap();
        let mut request = Request::new("db", Subject::Tool("query"));
        request.arguments = Some(&raw);
        rules.decide(&request).unwrap()
    };
    let untested = vec![0; 20_000];
    assert_eq!(decide(json!({"a": vec![0; 10_000], "b": untested})).effect, Effect::Allow);
    let members = (0..10_001).map(|key| (key.to_string(), 0)).collect();
    for wide in [json!({"a": vec![0; 10_001]}), members] {
        let decision = decide(wide);
        assert_eq!(decision.effect, Effect::Deny);
        assert!(decision.reason.unwrap().contains("more than 10,000"));
    }
}

#[test]
fn a_server_is_denied_whole_only_if_no_name_gets_through() {
    let rules = rules(
        "default: deny\nrules:\n- {id: shut, effect: deny, servers: a}\n\
         - {effect: deny, tools: drop}\n- {effect: deny, annotations: {readOnlyHint: false}}\n\
         - {effect: deny, arguments: {force: {present: true}}}\n\
         - {effect: ask, servers: [a, b], tools: query}\n- {effect: allow, users: ann}",
    );
    let rule = |server| Some(rules.denies_server(&Request::new(server, Subject::Other))?.rule);
    assert_eq!(["a", "b", "c"].map(rule), [Some("shut"), None, Some("default")]);
}
