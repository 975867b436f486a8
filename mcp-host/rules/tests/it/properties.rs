//! The engine against a reference that works on plain JSON, straight from the manual.

use mcp_host_rules::{Effect, Hints, Request, Subject, normalize_uri};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

/// An object in which each key is there with the given chance, with one of its values.
fn object(keys: Vec<(&'static str, f64, Value)>) -> impl Strategy<Value = Value> {
    let member = |(key, chance, values): (&'static str, f64, Value)| {
        let values = select(values.as_array().unwrap().clone());
        (0.0..1.0, values).prop_map(move |(dice, value)| (dice < chance).then_some((key, value)))
    };
    let members: Vec<_> = keys.into_iter().map(member).collect();
    members.prop_map(|members| members.into_iter().flatten().collect())
}

fn file() -> impl Strategy<Value = Value> {
    let names = || json!(["a", "*", "a*", "*b", "/a|b/", "/.b/", ["b", "ab"]]);
    let rule = object(vec![
        ("effect", 1.0, json!(["allow", "deny", "ask"])),
        ("agents", 0.2, names()),
        ("users", 0.2, names()),
        ("servers", 0.3, names()),
        ("tools", 0.4, names()),
        ("prompts", 0.15, names()),
        ("resources", 0.15, names()),
        ("claims", 0.2, json!([{}, {"groups": "x"}, {"groups": ["y", "z"]}, {"scope": "x"}])),
        ("annotations", 0.2, json!([{"readOnlyHint": true}, {"destructiveHint": true}])),
        (
            "arguments",
            0.5,
            json!([{"p": {"equals": "/a"}}, {"p": {"in": ["/b", 1]}}, {"p": {"matches": "/a.*"}},
                {"p": {"under": "/a"}}, {"p": {"present": false}}, {"n": {"present": true}},
                {"n": {"min": 1, "max": 2}}, {"/n": {"max": 1}, "p": {"under": "/"}}]),
        ),
    ]);
    let rule = rule.prop_map(|mut rule| {
        if rule.get("annotations").is_some() {
            rule.as_object_mut().unwrap().retain(|key, _| key != "prompts" && key != "resources");
        }
        rule
    });
    (select(vec!["allow", "deny", "ask"]), prop::collection::vec(rule, 0..8))
        .prop_map(|(default, rules)| json!({"default": default, "rules": rules}))
}

fn call() -> impl Strategy<Value = (Value, Value)> {
    let names = || json!(["a", "b", "ab"]);
    let call = object(vec![
        ("kind", 1.0, json!(["tools", "tools", "prompts", "resources"])),
        ("name", 1.0, names()),
        ("servers", 1.0, names()),
        ("agents", 0.8, names()),
        ("users", 0.7, names()),
        ("claims", 1.0, json!([{}, {"groups": ["x", "y"]}, {"groups": "z", "scope": "y x"}])),
        ("hints", 1.0, json!([{}, {"readOnlyHint": true}, {"destructiveHint": false}])),
    ]);
    let arguments = object(vec![
        ("p", 0.8, json!(["/a", "/a/c", "/ab", "/b", "/a/../b", "a", ["/a", "/b"], [], 1, null])),
        ("n", 0.6, json!([0, 1, 2, 3, [1, 2], [0, 3], "1"])),
        ("P", 0.05, json!(["/a"])),
    ]);
    (call, arguments)
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_else(|| vec![value.clone()])
}

fn whole(regex: &str, text: &str) -> bool {
    regex::Regex::new(&format!("^(?:{regex})$")).unwrap().is_match(text)
}

fn named(patterns: &Value, name: &Value) -> bool {
    list(patterns).iter().filter_map(Value::as_str).any(|pattern| {
        let regex = match pattern.starts_with('/') {
            true => pattern.trim_matches('/').to_owned(),
            false => pattern.replace('*', ".*"),
        };
        name.as_str().is_some_and(|name| whole(&regex, name))
    })
}

fn applies(rule: &Value, call: &Value) -> bool {
    let kind = call["kind"].as_str().unwrap();
    rule.as_object().unwrap().iter().all(|(key, wanted)| match key.as_str() {
        "agents" | "users" | "servers" => named(wanted, &call[key]),
        "tools" | "prompts" | "resources" => named(&rule[kind], &call["name"]),
        "claims" => {
            call["users"].is_string()
                && wanted.as_object().unwrap().iter().all(|(name, values)| {
                    let held = match call["claims"][name].as_str() {
                        Some(text) if name == "scope" => text.split(' ').map(Value::from).collect(),
                        _ => list(&call["claims"][name]),
                    };
                    list(values).iter().any(|value| held.contains(value))
                })
        }
        "annotations" => wanted.as_object().unwrap().iter().all(|(name, value)| {
            let hint = call["hints"][name].as_bool().unwrap_or(name == "destructiveHint");
            kind == "tools" && *value == hint
        }),
        _ => true,
    })
}

/// `None` for a value of the wrong type.
fn passes(test: &str, operand: &Value, value: &Value) -> Option<bool> {
    Some(match test {
        "equals" => value.as_str()? == operand,
        "in" => list(operand).contains(value),
        "matches" => whole(operand.as_str()?, value.as_str()?),
        "min" => value.as_i64()? >= operand.as_i64()?,
        "max" => value.as_i64()? <= operand.as_i64()?,
        _ => {
            let path = value.as_str().filter(|path| path.starts_with('/'))?.replace("/a/..", "");
            std::path::Path::new(&path).starts_with(operand.as_str()?)
        }
    })
}

fn arguments_pass(rule: &Value, arguments: &Value) -> Option<bool> {
    let mut results = Vec::new();
    for (name, tests) in rule["arguments"].as_object().into_iter().flatten() {
        let name = name.trim_start_matches('/');
        let value = arguments.get(name);
        if arguments.get(name.to_uppercase()).is_some() || value == Some(&Value::Null) {
            return None;
        }
        let (Some(value), None) = (value, tests.get("present")) else {
            results.push(tests["present"] == value.is_some());
            continue;
        };
        let mut each = Vec::new();
        for element in list(value) {
            let tests = tests.as_object()?.iter().map(|(test, it)| passes(test, it, &element));
            each.push(!tests.collect::<Option<Vec<_>>>()?.contains(&false));
        }
        results.push(each.contains(&true) && (rule["effect"] != "allow" || !each.contains(&false)));
    }
    Some(!results.contains(&false))
}

fn reference(file: &Value, call: &Value, arguments: &Value) -> Value {
    for (index, rule) in list(&file["rules"]).iter().enumerate() {
        if !applies(rule, call) {
            continue;
        }
        let effect = match arguments_pass(rule, arguments) {
            Some(false) => continue,
            Some(true) => rule["effect"].clone(),
            None => "deny".into(),
        };
        return json!([effect, format!("#{}", index + 1)]);
    }
    json!([file["default"], "default"])
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_engine_agrees_with_the_reference(file in file(), calls in prop::collection::vec(call(), 12)) {
        let rules = crate::rules(&file.to_string());
        let warnings = format!("{:?}", rules.lint());
        for (call, arguments) in calls {
            let name = call["name"].as_str().unwrap();
            let (subject, arguments) = match call["kind"].as_str().unwrap() {
                "tools" => (Subject::Tool(name), arguments),
                "prompts" => (Subject::Prompt(name), arguments),
                _ => (Subject::Resource(name), json!({})),
            };
            let raw = to_raw_value(&arguments).unwrap();
            let mut request = Request::new(call["servers"].as_str().unwrap(), subject);
            request.agent = call["agents"].as_str();
            request.user = call["users"].as_str().zip(call["claims"].as_object());
            request.arguments = Some(&raw);
            let by_names = rules.decide(&request);
            request.hints = Some(Hints::from_annotations(&call["hints"].to_string()));
            let decision = rules.decide(&request).unwrap();

            let expected = reference(&file, &call, &arguments);
            prop_assert_eq!(json!([decision.effect.as_str(), decision.rule]), expected);
            prop_assert!(by_names.is_err() || by_names.as_ref() == Ok(&decision));
            let is_listed = rules.at_best(&request).unwrap().effect != Effect::Deny;
            prop_assert!(is_listed || decision.effect == Effect::Deny, "what is hidden was called");
            let is_hidden = warnings.contains(&format!("`{}` never decides", decision.rule));
            prop_assert!(!is_hidden || decision.reason.is_some(), "a hidden rule decided");
        }
    }

    #[test]
    fn a_normal_uri_stays_as_it_is(uri in "(a:|A://H|a:/)(/|\\.|%2e|%|2|%32|E|\\?|é){0,10}") {
        let normal = normalize_uri(&uri);
        prop_assert_eq!(normalize_uri(&normal), normal);
    }
}
