//! The file's keys, for the reader and for the JSON Schema.

use serde_json::{Map, Value, json};

use crate::request::HINTS;
use crate::rules::{Effect, PER};

/// Each key, with the definition that its value follows and what it means.
pub(crate) type Keys = &'static [(&'static str, &'static str, &'static str)];

pub(crate) const FILE: Keys = &[
    ("default", "effect", "What happens where no rule matches."),
    ("rules", "rules", "The first that matches decides."),
    ("limits", "limits", "Every one that matches applies."),
    ("approval", "approval", "Who answers an `ask`."),
    ("$schema", "text", "This schema, for an editor."),
];

pub(crate) const RULE: Keys = &[
    ("id", "text", "Its name in errors and the audit log. By default its position, as in `#1`."),
    ("effect", "effect", "What happens where all conditions hold."),
    ("reason", "text", "What the caller is told."),
    ("arguments", "arguments", "Tests of arguments, by name or JSON pointer."),
];

pub(crate) const LIMIT: Keys = &[
    ("id", "text", "Its name in errors and the audit log. By default its position, as in `#1`."),
    ("per", "per", "Who has a budget of their own. By default all share one."),
    ("calls", "count", "The calls in each `every`, which is also the burst."),
    ("every", "time", "The time in which `calls` are refilled."),
    ("concurrent", "count", "The calls in flight at once."),
];

pub(crate) const CONDITIONS: Keys = &[
    ("agents", "patterns", "Agents' ids."),
    ("users", "patterns", "Users' ids. It never matches a call with no user."),
    ("servers", "patterns", "Servers' ids."),
    ("tools", "patterns", "Tools, by their server's own names."),
    ("prompts", "patterns", "Prompts, by their server's own names."),
    ("resources", "patterns", "Resources' URIs."),
    ("claims", "claims", "The user's claims, by name or JSON pointer."),
    ("annotations", "annotations", "A tool's hints, which are its server's own word."),
];

/// `min` and `max` come last but for `present`, so that the reader finds them side by side.
pub(crate) const TESTS: Keys = &[
    ("equals", "scalar", "It is this value."),
    ("in", "scalars", "It is one of these values."),
    ("matches", "text", "This regular expression, without slashes, matches the whole string."),
    ("under", "text", "It is an absolute path in this folder, judged as text."),
    ("min", "number", "It is at least this."),
    ("max", "number", "It is at most this."),
    ("present", "switch", "Whether it is given."),
];

pub(crate) const APPROVAL: Keys = &[
    ("url", "text", "The service that gets a POST for each call, and decides."),
    ("headers", "headers", "What to send to `url`."),
    ("timeout", "time", "How long a call waits for an answer: 5 minutes."),
];

pub(crate) fn names(tables: &[Keys]) -> Vec<&'static str> {
    tables.iter().copied().flatten().map(|(name, ..)| *name).collect()
}

/// The JSON Schema of a rules file, for editors.
pub fn json_schema() -> Value {
    let placeholder = json!({"type": "string", "pattern": "\\$[{<]"});
    let or_placeholder = |schema: Value| json!({"anyOf": [schema, placeholder]});
    let map_of = |values: Value| json!({"type": "object", "additionalProperties": values});
    let one_or_more =
        |one: Value| json!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]});
    let mut rule = object(&[RULE, CONDITIONS]);
    rule["required"] = json!(["effect"]);
    let mut limit = object(&[LIMIT, CONDITIONS]);
    limit["anyOf"] = json!([{"required": ["calls"]}, {"required": ["concurrent"]}]);
    limit["dependentRequired"] = json!({"calls": ["every"], "every": ["calls"]});
    let mut tests = object(&[TESTS]);
    tests["minProperties"] = 1.into();
    let hints = Map::from_iter(HINTS.map(|(name, _)| (name.to_owned(), reference("switch"))));
    let mut file = object(&[FILE]);
    file["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    file["title"] = "mcp-host rules".into();
    file["required"] = json!(["default"]);
    file["$defs"] = json!({
        "annotations": {"type": "object", "properties": hints, "additionalProperties": false},
        "approval": object(&[APPROVAL]),
        "arguments": map_of(tests),
        "claims": map_of(reference("scalars")),
        "count": or_placeholder(json!({"type": "integer", "minimum": 1})),
        "effect": or_placeholder(json!({"enum": Effect::ALL.map(Effect::as_str)})),
        "headers": map_of(reference("scalar")),
        "limits": {"type": ["array", "null"], "items": limit},
        "number": or_placeholder(json!({"type": "number"})),
        "patterns": one_or_more(json!({
            "type": ["string", "number"],
            "description": "A name, a `*` glob, or a `/regex/` that matches the whole name.",
        })),
        "per": {"anyOf": [{"enum": PER}, {"type": "array", "items": {"enum": PER}}]},
        "rules": {"type": ["array", "null"], "items": rule},
        "scalar": {"type": ["string", "number", "boolean"]},
        "scalars": one_or_more(reference("scalar")),
        "switch": or_placeholder(json!({"type": "boolean"})),
        "text": {"type": "string"},
        "time": {"type": ["string", "number"], "examples": ["90s", "5m", "1d"]},
    });
    file
}

fn reference(definition: &str) -> Value {
    json!({"$ref": format!("#/$defs/{definition}")})
}

fn object(tables: &[Keys]) -> Value {
    let properties = tables.iter().copied().flatten().map(|&(key, definition, description)| {
        let mut schema = reference(definition);
        schema["description"] = description.into();
        (key.to_owned(), schema)
    });
    json!({"type": "object", "properties": Map::from_iter(properties), "additionalProperties": false})
}
