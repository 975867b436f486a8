use crate::support::*;
use http::{HeaderMap, HeaderName};
use mcp_config::{Passthrough, Rendered, ServerSpec, State};
use serde_json::json;

fn render(value: &str, caller: &[(&'static str, &str)]) -> Rendered {
    let entry = json!({"url": "http://h", "headers": {"K": value}, "passthrough": ["X-Org"]});
    let server =
        ready(resolve(entry, &scope(&[("A", "${X-User-Id}"), ("AUTHORIZATION", "variable")])));
    let caller: HeaderMap = caller
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
        .collect();
    server.headers()[0].render(|name| caller.get(name))
}

fn value(text: &str) -> Rendered {
    Rendered::Value(text.parse().unwrap())
}

#[test]
fn wrong_names_and_values_are_invalid() {
    for (headers, reason) in [
        (json!({"Bad Name": "x"}), "not a valid header name"),
        (json!({"MCP-Param-X": "x"}), "reserved"),
        (json!({"X-A": "1", "x-a": "2"}), "set twice"),
        (json!({"K": "${BROKEN}"}), "headers.K: the value holds a control character"),
        (json!({"K": "${BROKEN}${header:X}"}), "headers.K: the value holds a control character"),
        (json!({"K": "${header:Host}"}), "reserved"),
        (json!({"K": ["x"]}), "headers.K: expected a string"),
    ] {
        let resolution = resolve(
            json!({"url": "http://h", "headers": headers}),
            &scope(&[("BROKEN", "a\r\nX: b")]),
        );
        assert_state(&resolution, State::Invalid, reason);
    }
}

#[test]
fn values_are_trimmed_and_negotiation_headers_ignored() {
    let entry = json!({"url": "http://h", "headers": {"Accept": "*/*", "K": " ${A}", "N": 7}});
    let resolution = resolve(entry, &scope(&[("A", "a\n")]));
    assert_eq!(
        messages(&resolution),
        ["headers.Accept: the header `accept` is ignored, since the protocol sets it"]
    );
    let server = ready(resolution);
    assert_eq!(headers(&server), ["k: a", "n: 7"]);
    assert!(
        matches!(server.headers()[0].render(|_| None), Rendered::Value(it) if it.is_sensitive())
    );
}

#[test]
fn a_bare_name_reads_the_caller_if_it_is_standard_or_listed_and_not_in_capitals() {
    let caller =
        [("x-user-id", "u"), ("x-org", "o"), ("authorization", "caller"), ("x-any", "${A}")];
    assert_eq!(
        render("${X-USER-ID}/$<x-org>/${Authorization}/${header:X-Any}", &caller),
        value("u/o/caller/${A}")
    );
    assert_eq!(
        render("${AUTHORIZATION}/${A}/${X-User-Id}", &caller),
        value("variable/${X-User-Id}/u")
    );
    let unlisted =
        resolve(json!({"url": "http://h", "headers": {"K": "${X-Any}${COOKIE}"}}), &scope(&[]));
    assert_eq!(unlisted.missing(), ["X-Any", "COOKIE"]);
}

#[test]
fn an_absent_caller_value_drops_defaults_or_refuses() {
    assert_eq!(render("Bearer ${header:X}", &[]), Rendered::Dropped);
    assert_eq!(render("${header:X:-${AUTHORIZATION}}", &[]), value("variable"));
    assert_eq!(render("${header:X:-${UNSET}}", &[]), Rendered::Dropped);
    let Rendered::Refused { name, message, .. } =
        render("${header:Y}${header:X}${header:X:?log in}", &[])
    else {
        panic!("the call was not refused")
    };
    assert_eq!(
        (name.as_str(), &*message),
        ("x", "the header `k` needs the caller's `x` header: log in")
    );
}

#[test]
fn caller_names_are_known_without_resolving() {
    let entry = json!({"url": "${UNSET}", "passthrough": ["X-Org"], "headers": {"K": "${header:X-Key}${x-org}${Cookie}"}});
    assert!(
        ServerSpec::from_json("s", &entry).caller_header_names().eq(["x-org", "x-key", "cookie"])
    );
}

#[test]
fn passthrough_is_a_switch_or_a_list() {
    let of = |value| resolve(json!({"url": "http://h", "passthrough": value}), &scope(&[]));
    for (value, expected) in [
        (json!(null), Passthrough::Unset),
        (json!(true), Passthrough::Standard),
        (json!(false), Passthrough::Off),
        (json!(["X-A", "x-a"]), Passthrough::Names(vec![HeaderName::from_static("x-a")])),
    ] {
        assert_eq!(ready(of(value)).passthrough(), &expected);
    }
    assert_state(&of(json!(["Mcp-Session-Id"])), State::Invalid, "passthrough[0]");
}
