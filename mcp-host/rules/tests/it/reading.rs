use mcp_config::Diagnostic;
use mcp_host_rules::{Request, Rules, Subject};

use crate::{rules, scope};

fn brief(problems: &[Diagnostic]) -> Vec<String> {
    let brief = |it: &Diagnostic| {
        format!("{}:{} {}", it.line().unwrap(), it.column().unwrap(), it.message())
    };
    problems.iter().map(brief).collect()
}

fn errors(text: &str) -> Vec<String> {
    brief(Rules::parse(text, &scope()).unwrap_err().diagnostics())
}

#[test]
fn the_three_formats_mean_the_same() {
    for text in [
        "\u{feff}default: Deny\r\nrules:\r\n  - {effect: ALLOW, servers: '${DB}', arguments: {n: {in: [1000, true]}}}\r\n",
        r#"{"default": "deny", // why
            "rules": [{"effect": "allow", "servers": ["$<DB>"], "arguments": {"n": {"equals": 1e3}}},]}"#,
        "default = 'deny'\n[[rules]]\neffect = 'allow'\nservers = 'db'\narguments.n.equals = 1_000",
    ] {
        let rules = rules(text);
        let decide = |arguments| {
            let mut request = Request::new("db", Subject::Tool("query"));
            request.arguments = Some(serde_json::from_str(arguments).unwrap());
            rules.decide(&request).unwrap().rule
        };
        assert_eq!([r#"{"n":1000}"#, r#"{"n":1}"#].map(decide), ["#1", "default"], "{text}");
    }
}

#[test]
fn every_problem_has_its_line_and_column() {
    let text = "\
default: maybe
rules:
  - {effect: deny, tool: drop}
  - {effect: allow, servers: '${UNSET}'}
limits:
  - {calls: 5}";
    assert_eq!(
        errors(text),
        [
            "1:10 default: the value is unknown",
            "3:20 rules: the key `tool` is unknown",
            "4:31 servers: the variable UNSET is not set",
            "6:5 limits: a limit needs `calls` with `every`, or `concurrent`",
        ]
    );
    assert_eq!(errors("# later"), ["1:1 the file is empty, and has no `default`"]);
    assert_eq!(errors("rules: []"), ["1:1 the key `default` is missing"]);
}

#[test]
fn a_restriction_that_would_do_nothing_is_an_error() {
    for (keys, cause) in [
        ("tools: []", "the list is empty"),
        ("tools: null", "found null"),
        ("tools: '${EMPTY}'", "the value is empty"),
        ("tools: 'a, b'", "can't hold `,`"),
        ("tools: /drop/i", "does not end with `/`"),
        ("tools: '/a)|(b/'", "not a valid regular expression"),
        ("tools: a, tools: b", "twice"),
        ("id: lock", "reserved"),
        ("annotations: {readonlyHint: true}", "`readonlyHint` is unknown"),
        ("annotations: {readOnlyHint: perhaps}", "unknown"),
        ("annotations: {}", "no hint"),
        ("annotations: {readOnlyHint: true}, prompts: a", "only tools"),
        ("claims: {groups: {in: a}}", "found a map"),
        ("arguments: {a: b}", "expected a test"),
        ("arguments: {a: {equals: [b]}}", "found a list"),
        ("arguments: {a: {matches: /b/}}", "slashes"),
        ("arguments: {a: {under: docs}}", "absolute"),
        ("arguments: {a: {min: 2, max: 1}}", "above `max`"),
        ("arguments: {a: {max: .nan}}", "expected a number"),
        ("arguments: {a: {present: false, min: 1}}", "no other test"),
    ] {
        let errors = errors(&format!("default: allow\nrules: [{{effect: deny, {keys}}}]"));
        assert!(errors.len() == 1 && errors[0].contains(cause), "{keys}: {errors:?}");
    }
    for (section, cause) in [
        ("limits: [{calls: 0, every: 1m}]", "whole number"),
        ("limits: [{calls: 1, every: 0s}]", "above zero"),
        ("limits: [{concurrent: 1, per: ip}]", "unknown"),
        ("limits: [{concurrent: 1, arguments: {a: {min: 1}}}]", "`arguments` is unknown"),
        ("limits: [{id: a, concurrent: 1}, {id: a, concurrent: 2}]", "another entry"),
        ("approval: {url: 'ftp://a.example'}", "not an HTTP URL"),
        ("approval: {headers: {a: b}}", "no `url`"),
    ] {
        let errors = errors(&format!("default: allow\n{section}"));
        assert!(errors.len() == 1 && errors[0].contains(cause), "{section}: {errors:?}");
    }
}

#[test]
fn the_approvers_secrets_are_never_shown() {
    let text = "default: ask\napproval: {url: 'https://a.example/${KEY}', headers: {X-Key: '${KEY}'}, timeout: 90}";
    let rules = rules(text);
    assert_eq!(rules.approval().headers["x-key"], "s3cret-key");
    assert_eq!(rules.approval().timeout.as_secs(), 90);
    assert!(!format!("{rules:?}").contains("s3cret"));
    let error = Rules::parse("default: ask\napproval: {url: s3cret}", &scope()).unwrap_err();
    assert!(!error.diagnostics()[0].to_string().contains("s3cret"));
}

#[test]
fn an_unknown_server_is_an_error_in_a_restriction_and_a_warning_in_an_allow() {
    let check =
        |section| rules(&format!("default: deny\n{section}")).check_servers(|it| it == "db");
    let warnings = check("rules: [{effect: allow, servers: [db, bd]}]").unwrap();
    assert_eq!(brief(&warnings), ["2:39 the rule `#1` names `bd`, but no config has it"]);
    assert!(check("rules: [{effect: deny, servers: [db, b*, /bd/]}]").unwrap().is_empty());
    assert!(check("rules: [{effect: deny, servers: bd}]").is_err());
    assert!(check("rules: [{effect: ask, servers: bd}]").is_err());
    assert!(check("limits: [{concurrent: 1, servers: bd}]").is_err());
}

#[test]
fn hidden_rules_and_evadable_denials_are_warned_of() {
    let text = "\
default: deny
rules:
  - {effect: deny, servers: db, arguments: {table: {equals: keys}}}
  - {effect: deny, servers: mail, users: eve}
  - {effect: allow, servers: [db, crm], tools: '*_t*'}
  - {effect: deny, servers: db, tools: [drop_t, cut_t*]}
  - {effect: deny, servers: db, tools: drop_t, prompts: p}
  - {effect: deny, tools: drop_t}";
    assert_eq!(
        brief(&rules(text).lint()),
        [
            "3:5 the rule `#1` denies by arguments, so a call without them passes on to an `allow`",
            "6:5 the rule `#4` never decides, as `#3` hides it",
        ]
    );
}
