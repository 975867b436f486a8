//! The keywords of JSON Schema 2020-12, and what each may hold. The APIs check a schema against that.

use std::collections::HashSet;

use super::tree::{Json, Object, object};

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

pub(super) enum Holds {
    Schema,
    Schemas,
    NamedSchemas,
    /// Plain data, which is valid if this says so.
    Data(fn(&Json) -> bool),
    /// Nothing that a model needs.
    Bookkeeping,
}

pub(super) fn holds(keyword: &str) -> Holds {
    match keyword {
        "items"
        | "additionalProperties"
        | "contains"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else"
        | "unevaluatedItems"
        | "unevaluatedProperties" => Holds::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Holds::Schemas,
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
            Holds::NamedSchemas
        }
        "$schema" | "$id" | "id" | "$anchor" | "$comment" | "x-mcp-header" => Holds::Bookkeeping,
        "title" | "description" | "format" | "pattern" | "$ref" => {
            Holds::Data(|it| it.as_str().is_some())
        }
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            Holds::Data(|it| it.scalar().is_number())
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            Holds::Data(|it| it.scalar().as_i64().is_some_and(|count| count >= 0))
        }
        "uniqueItems" | "nullable" | "deprecated" | "readOnly" | "writeOnly" => {
            Holds::Data(|it| it.scalar().is_boolean())
        }
        "enum" | "examples" => Holds::Data(|it| !it.items().is_empty()),
        "required" => Holds::Data(|it| matches!(it, Json::Array(_))),
        "type" => Holds::Data(|it| {
            let is_type = |it: &Json| it.as_str().is_some_and(|name| TYPES.contains(&name));
            is_type(it) || (!it.items().is_empty() && it.items().iter().all(is_type))
        }),
        _ => Holds::Data(|_| true),
    }
}

/// Rewrites what earlier drafts spelt otherwise, and drops what says nothing.
pub(super) fn modernise(schema: &mut Object) {
    schema.retain(|keyword, value| match (keyword.as_str(), &*value) {
        ("default" | "const", _) => true,
        ("properties" | "required", Json::Array(items)) => !items.is_empty(),
        (_, Json::Scalar(value)) => !value.is_null(),
        _ => true,
    });
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = schema.get(exclusive).and_then(|it| it.scalar().as_bool()) {
            schema.shift_remove(exclusive);
            if is_exclusive && let Some(bound) = schema.shift_remove(bound) {
                schema.insert(exclusive.into(), bound);
            }
        }
    }
    if let Some(Json::Array(_)) = schema.get("items") {
        let tuple = schema.shift_remove("items").map(|it| ("prefixItems".into(), it));
        let rest = schema.shift_remove("additionalItems").map(|it| ("items".into(), it));
        schema.extend(tuple.into_iter().chain(rest));
    }
    for keyword in ["required", "type"] {
        if let Some(Json::Array(names)) = schema.get_mut(keyword) {
            let mut seen = HashSet::new();
            names.retain(|name| name.as_str().is_some_and(|name| seen.insert(name.to_owned())));
        }
    }
}

/// Rewrites what OpenAPI 3.0 spells otherwise.
pub(super) fn for_openapi(schema: &mut Object) {
    let (null, yes) = (Json::from("null"), Json::Scalar(true.into()));
    if !schema.contains_key("anyOf")
        && let Some(branches) = schema.shift_remove("oneOf")
    {
        schema.insert("anyOf".into(), branches);
    }
    if let Some(value) = schema.shift_remove("const") {
        schema.insert("enum".into(), Json::Array(vec![value]));
    }
    let mut is_nullable = schema.get("type") == Some(&null);
    if is_nullable {
        schema.shift_remove("type");
    }
    let is_null = |it: &Json| match it {
        Json::Object(branch) => branch.get("type") == Some(&null),
        Json::Scalar(value) => value.is_null(),
        Json::Array(_) => false,
    };
    for (keyword, values) in schema.iter_mut() {
        if let ("type" | "enum" | "anyOf", Json::Array(values)) = (keyword.as_str(), values) {
            let before = values.len();
            values.retain(|it| !(is_null(it) || (keyword == "type" && *it == null)));
            is_nullable |= values.len() < before;
        }
    }
    if is_nullable {
        schema.insert("nullable".into(), yes);
    }
    match schema.get("type").map(Json::items) {
        Some([only]) => schema["type"] = only.clone(),
        Some(types @ [_, _, ..]) if !schema.contains_key("anyOf") => {
            let types = types.to_vec();
            schema.shift_remove("type");
            let branches = types.into_iter().map(|kind| branch(schema, kind)).collect();
            schema.insert("anyOf".into(), Json::Array(branches));
        }
        None => schema.extend(implied_type(schema).map(|it| ("type".into(), it.into()))),
        _ => {}
    }
}

/// The branch of a union for one of several types. It takes the keywords that only that type has.
fn branch(schema: &mut Object, kind: Json) -> Json {
    let own: &[&str] = match kind.as_str() {
        Some("array") => &["items"],
        Some("object") => &["properties", "required"],
        _ => &[],
    };
    let mut branch = object([("type", kind)]);
    branch.extend(own.iter().filter_map(|keyword| schema.shift_remove_entry(*keyword)));
    Json::Object(branch)
}

fn implied_type(schema: &Object) -> Option<&'static str> {
    if schema.contains_key("properties") {
        Some("object")
    } else if schema.contains_key("items") {
        Some("array")
    } else if schema.get("enum").is_some_and(is_strings) {
        Some("string")
    } else {
        None
    }
}

pub(super) fn is_strings(values: &Json) -> bool {
    !values.items().is_empty() && values.items().iter().all(|it| it.as_str().is_some())
}
