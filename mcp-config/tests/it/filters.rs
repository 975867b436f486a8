use crate::support::*;
use mcp_config::{Limits, Loader, ResolvedServer, State};
use serde_json::json;

const LISTED: [&str; 5] = ["echo", "delete_row", "get_row", "a.b", "search"];

fn excluding(pattern: &str) -> ResolvedServer {
    ready(resolve(json!({"command": "x", "exclude_tools": [pattern]}), &scope(&[])))
}

fn withheld(pattern: &str) -> Vec<String> {
    let catalogue_name = |tool: &str| format!("s__{}", tool.replace("a.b", "a_b__0123"));
    let tools = excluding(pattern).withheld_tools(&LISTED, catalogue_name);
    tools.into_iter().map(|tool| tool.name).collect()
}

#[test]
fn an_exclusion_also_matches_the_catalogue_name() {
    for pattern in ["s__echo", "s__e*", "mcp__s__echo", "/^s__echo$/"] {
        let server = excluding(pattern);
        assert!(
            !server.allows_tool_name("echo") && server.allows_tool_name("get_row"),
            "{pattern}"
        );
    }
    assert!(excluding("s*").allows_tool_name("echo"));
    assert_eq!(withheld("s__a_b__0123"), ["a.b"]);
}

#[test]
fn an_exclusion_that_matches_nothing_withholds_what_it_nearly_spells() {
    for pattern in ["ehco", "Echo", "s__ehco"] {
        assert_eq!(withheld(pattern), ["echo"], "{pattern}");
    }
    for pattern in ["deleteRows", "delte_*", "Delete-*"] {
        assert_eq!(withheld(pattern), ["delete_row"], "{pattern}");
    }
    for pattern in ["echo", "gone", "set_*", "other__echo"] {
        assert_eq!(withheld(pattern), [""; 0], "{pattern}");
    }
    let tools = excluding("ehco").withheld_tools(&LISTED, str::to_owned);
    assert!(tools[0].reason.contains("the exclusion `ehco` matches no tool"));
}

#[test]
fn every_way_to_write_a_filter_narrows() {
    let scope = scope(&[("HIDDEN", "a, b"), ("NONE", "")]);
    for (filter, allowed) in [
        (json!({"exclude_tools": "a, b"}), "c"),
        (json!({"exclude_tools": ["a b"]}), "c"),
        (json!({"exclude_tools": ["${HIDDEN}"]}), "c"),
        (json!({"include_tools": ["${NONE}"]}), ""),
        (json!({"include_tools": ["a", "b"], "allowedTools": ["b", "c"]}), "b"),
        (json!({"blockedTools": ["a"]}), "bc"),
        (json!({"tools": ["a"]}), "a"),
        (
            json!({"tools": {"exclude": ["a"], "b": {"enabled": false}, "c": {"enabled": true}}}),
            "c",
        ),
    ] {
        let mut entry = filter.clone();
        entry["command"] = "x".into();
        let server = ready(resolve(entry, &scope));
        let tools = ["a", "b", "c"].into_iter().filter(|tool| server.allows_tool_name(tool));
        assert_eq!(tools.collect::<String>(), allowed, "{filter}");
    }
}

#[test]
fn an_exclusion_that_can_not_be_understood_stops_the_server() {
    let resolved =
        |pattern| resolve(json!({"command": "x", "exclude_tools": [pattern]}), &scope(&[]));
    for pattern in ["a|b", "^delete", "/a/i", "!a", "rm?", "{a,b}"] {
        assert_state(&resolved(pattern), State::Invalid, "neither a name");
    }
    assert_state(&resolved("${HIDDEN}"), State::Skipped, "HIDDEN is not set");
}

#[test]
fn an_inclusion_that_matches_nothing_is_named() {
    let entry = json!({"command": "x", "include_tools": ["ehco", "get_*"]});
    assert_eq!(ready(resolve(entry, &scope(&[]))).idle_inclusions(&LISTED), ["ehco"]);
}

#[test]
fn classes_that_are_slow_to_fold_have_a_limit() {
    let regex = format!("/(?i){}/", r"\p{Any}".repeat(33));
    let resolution = resolve(json!({"command": "x", "exclude_tools": [regex]}), &scope(&[]));
    assert_state(&resolution, State::Invalid, "the limit of 32");
    assert!(!excluding("/(?i)^E[a-z]+/").allows_tool_name("echo"));
}

#[test]
fn names_between_commas_count_against_the_limit_on_values() {
    let mut limits = Limits::default();
    limits.values = 50;
    let text = json!({"s": {"command": "x", "exclude_tools": "a,".repeat(60)}}).to_string();
    let error = Loader::new().limits(limits).parse(&text).unwrap_err();
    assert!(error.to_string().contains("the limit of 50"), "{error}");
}
