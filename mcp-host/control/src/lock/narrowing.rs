//! Whether a new JSON Schema refuses arguments that the old one took. That can't be decided for all
//! schemas, so this knows the keywords that tools' schemas are made of.

use std::collections::HashMap;

use serde_json::Value;

const LOWER_BOUNDS: [&str; 5] =
    ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 5] =
    ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];
/// Any new value of these may refuse something.
const OPAQUE: [&str; 6] = ["pattern", "multipleOf", "allOf", "not", "if", "dependentRequired"];
/// Through `$ref`, a flat schema can be followed deeper than the stack allows.
const DEEPEST: usize = 128;

pub(super) fn narrows(old: &Value, new: &Value) -> bool {
    Comparison { roots: [old, new], known: HashMap::new() }.narrows(old, new, 0)
}

struct Comparison<'s> {
    roots: [&'s Value; 2],
    /// Pairs that are compared or being compared, since `$ref` makes cycles.
    known: HashMap<[*const Value; 2], bool>,
}

impl<'s> Comparison<'s> {
    fn narrows(&mut self, old: &'s Value, new: &'s Value, depth: usize) -> bool {
        let [old, new] = [(old, self.roots[0]), (new, self.roots[1])].map(|(schema, root)| {
            let pointer = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema)
        });
        let pair = [old, new].map(std::ptr::from_ref);
        if let Some(known) = self.known.get(&pair) {
            return *known;
        }
        self.known.insert(pair, false);
        let depth = depth + 1;
        let narrows = match (alternatives(old), alternatives(new)) {
            _ if *old == false => false,
            _ if *new == false || depth > DEEPEST => true,
            (Some(olds), _) if !old["properties"].is_object() => {
                olds.iter().any(|old| self.narrows(old, new, depth))
            }
            (_, Some(news)) if !new["properties"].is_object() => {
                news.iter().all(|new| self.narrows(old, new, depth))
            }
            _ => narrows_values(old, new) || self.narrows_parts(old, new, depth),
        };
        self.known.insert(pair, narrows);
        narrows
    }

    /// A new optional parameter breaks nothing, though a call could have held that key already.
    fn narrows_parts(&mut self, old: &'s Value, new: &'s Value, depth: usize) -> bool {
        let mut properties = old["properties"].as_object().into_iter().flatten();
        properties.any(|(name, was)| {
            let is = new["properties"].get(name).unwrap_or(&new["additionalProperties"]);
            self.narrows(was, is, depth)
        }) || ["items", "additionalProperties"]
            .iter()
            .any(|key| !new[key].is_null() && self.narrows(&old[key], &new[key], depth))
    }
}

fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

fn narrows_values(old: &Value, new: &Value) -> bool {
    let is_new = |key: &str| !new[key].is_null() && new[key] != old[key];
    let is_tighter = |key: &str, tighter: fn(&f64, &f64) -> bool| {
        new[key].as_f64().is_some_and(|is| old[key].as_f64().is_none_or(|was| tighter(&is, &was)))
    };
    let (was, is) = (list(&old["type"]), list(&new["type"]));
    let is_kept =
        |it: &Value| is.contains(it) || (it == "integer" && is.contains(&"number".into()));
    let [had, has] = [old, new].map(|it| list(it.get("enum").unwrap_or(&it["const"])));
    (!is.is_empty() && (was.is_empty() || !was.iter().all(is_kept)))
        || (!has.is_empty() && (had.is_empty() || !had.iter().all(|it| has.contains(it))))
        || list(&new["required"]).iter().any(|name| !list(&old["required"]).contains(name))
        || LOWER_BOUNDS.iter().any(|key| is_tighter(key, f64::gt))
        || UPPER_BOUNDS.iter().any(|key| is_tighter(key, f64::lt))
        || (is_new("uniqueItems") && new["uniqueItems"] == true)
        || OPAQUE.into_iter().any(is_new)
}

fn list(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}
