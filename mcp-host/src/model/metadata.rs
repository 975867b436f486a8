//! Copies of request metadata without its private keys, which start with `_` and include the
//! caller's headers.

use serde_json::{Map, Value};

/// `metadata` without the private keys of its top level, fit to be stored.
pub fn for_storage(metadata: &Value) -> Value {
    match metadata {
        Value::Object(members) => public(members, Value::clone),
        other => other.clone(),
    }
}

/// `metadata` without private keys at any depth, fit to be shown to a model.
pub fn for_prompt(metadata: &Value) -> Value {
    match metadata {
        Value::Object(members) => public(members, for_prompt),
        Value::Array(items) => items.iter().map(for_prompt).collect(),
        other => other.clone(),
    }
}

fn public(members: &Map<String, Value>, copy: fn(&Value) -> Value) -> Value {
    let public = members.iter().filter(|(key, _)| !key.starts_with('_'));
    public.map(|(key, value)| (key.clone(), copy(value))).collect()
}
