use mcp_interp::{Binding, ErrorKind, Form, Key, Source, Syntax, Template, expand};
use std::borrow::Cow;

fn lookup(key: Key<'_>) -> Option<&'static str> {
    Some(match &*key.to_string() {
        "A" => "a",
        "EMPTY" => "",
        "a.b-c" => "dotted",
        "TRICKY" => "${A}$${A}{agent_id}",
        "agent_id" if key.source() == Source::Agent => "bot",
        "agent_dir" => "/srv/bot",
        "input:my key" | "input:KEY" => "typed",
        r"file:C:\key.txt" => "read",
        "header:X-User-Id" => "u1",
        "pathSeparator" => "/",
        _ => return None,
    })
}

#[track_caller]
fn assert_expands(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(expand(text, lookup).as_deref(), Ok(*expected), "{text}");
        assert_eq!(
            Template::parse(text).unwrap().render(lookup).as_deref(),
            Ok(*expected),
            "{text}"
        );
    }
}

#[test]
fn both_brackets_take_every_form() {
    assert_expands(&[
        ("${A}$<A>", "aa"),
        ("é${a.b-c}é", "édottedé"),
        ("${env:A}$<env:A>", "aa"),
        ("${input:my key}/$<header:X-User-Id>", "typed/u1"),
        (r"${file:C:\key.txt}", "read"),
        ("[${EMPTY}]", "[]"),
        ("${A:?needed}$<A:?>", "aa"),
        ("${/}", "/"),
        ("{agent_id}:{agent_dir}", "bot:/srv/bot"),
    ]);
}

#[test]
fn a_default_stands_for_unset_and_empty_and_its_brackets_pair_up() {
    assert_expands(&[
        ("${NO:-x}$<EMPTY:-y>${A:-z}", "xya"),
        ("${NO:-}", ""),
        ("${A:-${NO}/data}", "a"),
        ("${NO:-${A}/data}", "a/data"),
        ("${NO:-$<NO:-{agent_id}>}", "bot"),
        (r#"${NO:-{"k":{}}}!"#, r#"{"k":{}}!"#),
        ("${input:none:-http://h:1}", "http://h:1"),
    ]);
}

#[test]
fn dollars_before_a_bracket_are_read_in_pairs() {
    assert_expands(&[
        ("$${A} $$<A> $$<>", "${A} $<A> $<>"),
        ("$$${A}", "$a"),
        ("$$$${A}", "$${A}"),
        ("$${agent_id}", "${agent_id}"),
        ("{{agent_id}} {{{agent_id}}} {{agent_id}", "{agent_id} {{agent_id}} {bot"),
        ("${TRICKY}", "${A}$${A}{agent_id}"),
    ]);
}

#[test]
fn text_with_nothing_to_replace_is_borrowed() {
    for text in ["", "plain", "$HOME", "pa$$word", "a$<b", "$<>", "{other}", "{{other}}", "$", "{"]
    {
        assert!(matches!(expand(text, lookup), Ok(Cow::Borrowed(same)) if same == text), "{text}");
    }
}

#[test]
fn a_placeholder_is_found_at_any_offset_in_text_of_any_length() {
    for (before, after) in (0..70).flat_map(|before| (0..70).map(move |after| (before, after))) {
        let around = |middle| {
            format!(
                "{}{middle}{}",
                "x".repeat(before),
                "é".repeat(after / 2) + &"y".repeat(after % 2)
            )
        };
        assert_expands(&[(&around("${A}"), &around("a")), (&around("{agent_id}"), &around("bot"))]);
    }
}

#[test]
fn every_missing_key_is_reported_once_with_its_span() {
    let text = "${X}/${env:X}/${EMPTY:?set it}/${input:k}/${command:pick}/{agent_address}";
    let error = expand(text, lookup).unwrap_err();
    let spans: Vec<_> = error.missing().iter().map(|missing| &text[missing.span()]).collect();
    assert_eq!(
        spans,
        ["${X}", "${EMPTY:?set it}", "${input:k}", "${command:pick}", "{agent_address}"]
    );
    assert_eq!(
        error.to_string(),
        "no value for X, EMPTY (set it), input:k, command:pick, agent_address"
    );
}

#[test]
fn a_malformed_brace_is_an_error_unless_the_syntax_is_lenient() {
    for bad in ["${", "${}", "${1}", "${A", "${A B}", "${A:-x", "${A:0:3}", "${A:=x}", "${env:}"] {
        let text = format!("${{A}} {bad}");
        let error = Template::parse(&text).unwrap_err();
        assert_eq!((error.kind(), error.span()), (ErrorKind::Malformed, 5..7), "{bad}");
        let lenient = Template::parse_with(&text, Syntax::new().lenient()).unwrap();
        assert_eq!(lenient.render(lookup).unwrap(), format!("a {bad}"));
    }
}

#[test]
fn defaults_nest_up_to_the_limit() {
    let nested = |depth| "${NO:-".repeat(depth) + "x" + &"}".repeat(depth);
    assert_eq!(expand(&nested(64), lookup).unwrap(), "x");
    for depth in [65, 20_000] {
        assert!(Template::parse(&nested(depth)).unwrap_err().to_string().contains("limit of 64"));
    }
}

#[test]
fn unclosed_defaults_are_text_however_many_there_are() {
    let text = "$<A:-${A:-".repeat(100_000);
    assert_eq!(
        Template::parse_with(&text, Syntax::new().lenient()).unwrap().as_literal(),
        Some(&*text)
    );
}

#[test]
fn other_programs_forms_work_only_when_asked_for() {
    for (form, text, expected) in [
        (Form::Dollar, "$A/pa$$A/$1", "a/pa$$A/$1"),
        (Form::DollarEnv, "$env:A $A", "a $A"),
        (Form::Percent, "%A% 5% %20", "a 5% %20"),
        (Form::Braces, r"{env:A} {file:C:\key.txt} {x:y}", "a read {x:y}"),
        (Form::DoubleBraces, "{{KEY}} {{agent_id}}", "typed {agent_id}"),
        (Form::Expression, "${{ secrets.A }} ${{inputs.KEY}}", "a typed"),
    ] {
        let render = |syntax| Template::parse_with(text, syntax).unwrap().render(lookup).unwrap();
        assert_eq!(render(Syntax::new().with(form)), expected);
        assert_eq!(render(Syntax::new().lenient()), text.replace("{{agent_id}}", "{agent_id}"));
    }
}

#[test]
fn slots_follow_the_keys_and_the_buffer_is_replaced() {
    let template = Template::parse("${B}${A:-${C}}${B}").unwrap();
    assert!(template.keys().map(Key::name).eq(["B", "A", "C"]));
    let mut out = "old".to_owned();
    assert_eq!(template.render_slots(&[Some("b"), None, Some("c")], &mut out), Ok("bcb"));
    assert_eq!(
        template.render_slots(&[Some("b")], &mut out).unwrap_err().to_string(),
        "no value for C"
    );
    assert_eq!(out, "");
}

#[test]
fn binding_keeps_later_keys_and_hides_values_from_debug() {
    let template = Template::parse("${TRICKY} ${header:X:-${A}${NO}}").unwrap();
    let early = |key: Key<'_>| {
        if key.source() == Source::Header { Binding::Later } else { lookup(key).into() }
    };
    let bound = template.bind(early).unwrap();
    assert_eq!(bound.render(|_| Some("x")).unwrap(), "${A}$${A}{agent_id} x");
    assert_eq!(bound.render(|_| None::<&str>).unwrap_err().to_string(), "no value for NO");
    assert!(!format!("{bound:?}").contains("agent_id"));
}
