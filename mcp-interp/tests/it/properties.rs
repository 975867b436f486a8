use crate::oracle::{self, Outcome};
use mcp_interp::{Binding, ErrorKind, Form, Key, Syntax, Template, escape, expand};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use std::collections::{BTreeSet, HashMap};

const PIECES: &[&str] = &[
    "$",
    "$",
    "$",
    "{",
    "}",
    "}",
    "<",
    ">",
    ">",
    ":",
    "${",
    "$<",
    ":-",
    ":?",
    "-",
    "A",
    "B",
    "C",
    "env:",
    "input:",
    "header:",
    "x:",
    "agent_id",
    "{agent_id}",
    "{agent_dir}",
    "${A}",
    "$<B>",
    "${C:-",
    "$<A:-",
    "é",
    " ",
    "1",
    "/",
    "\n",
];
const KEYS: &[&str] = &["A", "B", "C", "agent_id", "agent_dir", "input:A", "header:B"];
const FORMS: &[Form] = &[
    Form::Dollar,
    Form::DollarEnv,
    Form::Percent,
    Form::Braces,
    Form::DoubleBraces,
    Form::Expression,
];

fn dense(pieces: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES), 0..pieces).prop_map(|pieces| pieces.concat())
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![4 => dense(16), 1 => "[$${}<>:%A?é -]{0,24}", 1 => any::<String>()]
}

/// Values are themselves full of placeholder syntax, and sometimes empty.
fn values() -> impl Strategy<Value = HashMap<String, String>> {
    prop::collection::hash_map(select(KEYS).prop_map(String::from), dense(4), 0..=KEYS.len())
}

fn outcome(result: Result<String, mcp_interp::Error>) -> Outcome {
    match result {
        Ok(text) => Outcome::Text(text),
        Err(error) if error.kind() == ErrorKind::Missing => {
            let keys: BTreeSet<_> = error.missing().iter().map(|it| it.key().to_string()).collect();
            assert_eq!(keys.len(), error.missing().len(), "a key was reported twice");
            Outcome::Missing(keys)
        }
        Err(_) => Outcome::Malformed,
    }
}

fn never(key: Key<'_>) -> Option<&'static str> {
    panic!("{key} was looked up")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_parses_in_any_lenient_syntax(text in any_text(), forms in subsequence(FORMS, 0..=FORMS.len())) {
        let syntax = forms.into_iter().fold(Syntax::new().lenient(), Syntax::with);
        let template = Template::parse_with(&text, syntax)?;
        prop_assert!(template.spans().all(|span| text.get(span).is_some()));
    }

    #[test]
    fn rendering_undoes_escape(text in any_text()) {
        let escaped = escape(&text);
        prop_assert_eq!(expand(&escaped, never)?, &*text);
        prop_assert_eq!(Template::parse(&escaped)?.render(never)?, text);
    }

    #[test]
    fn doubled_dollars_look_nothing_up(inside in "[A-Za-z_:?-]{0,12}") {
        let text = format!("$${{{inside}}} $$<{inside}>");
        prop_assert_eq!(expand(&text, never)?, format!("${{{inside}}} $<{inside}>"));
    }

    #[test]
    fn a_value_is_never_expanded(value in any_text()) {
        prop_assert_eq!(expand("${A}|$<A>", |_| Some(&value))?, format!("{value}|{value}"));
        let template = Template::parse("${A}")?;
        prop_assert_eq!(template.bind(|_| Binding::Value(&value))?.render(never)?, value);
    }

    #[test]
    fn one_shot_and_parsed_rendering_agree(text in any_text(), values in values()) {
        let lookup = |key: Key<'_>| values.get(&key.to_string());
        let once = expand(&text, lookup).map(String::from);
        prop_assert_eq!(&once, &Template::parse(&text).and_then(|template| template.render(lookup)));
        if let Ok(template) = Template::parse(&text) {
            let slots: Vec<_> = template.keys().map(lookup).collect();
            let mut out = String::new();
            prop_assert_eq!(once, template.render_slots(&slots, &mut out).map(str::to_owned));
        }
    }

    #[test]
    fn text_and_missing_keys_agree_with_the_oracle(text in any_text(), values in values()) {
        let expected = oracle::expand(&text, &|key| values.get(key).cloned());
        prop_assert_eq!(outcome(expand(&text, |key| values.get(&key.to_string())).map(String::from)), expected);
    }

    #[test]
    fn binding_some_keys_first_changes_nothing(text in dense(12), values in values(), later in subsequence(KEYS, 0..4)) {
        let Ok(template) = Template::parse(&text) else { return Ok(()) };
        let lookup = |key: Key<'_>| values.get(&key.to_string());
        let early = |key: Key<'_>| if later.contains(&&*key.to_string()) { Binding::Later } else { lookup(key).into() };
        prop_assert_eq!(template.bind(early).and_then(|bound| bound.render(lookup)).ok(), template.render(lookup).ok());
    }
}
