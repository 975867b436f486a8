//! Finds the faults in a definition for which a strict client would reject a whole list.
//! A `null` counts as absent, and so does `[]`, which is how PHP writes an empty object.

use mcp_host_core::RawObject;
use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) fn common(definition: &RawObject) -> Result<(), String> {
    optional::<String>(definition, "description", "a string")?;
    optional::<String>(definition, "title", "a string")?;
    optional::<RawObject>(definition, "annotations", "an object")?;
    Ok(())
}

pub(super) fn tool(definition: &RawObject) -> Result<(), String> {
    optional::<RawObject>(definition, "outputSchema", "an object")?;
    let Some(schema) = optional::<RawObject>(definition, "inputSchema", "an object")? else {
        return Ok(());
    };
    let of_schema = |problem| format!("in `inputSchema`, {problem}");
    let kind = optional::<String>(&schema, "type", "\"object\"").map_err(of_schema)?;
    if kind.is_some_and(|kind| kind != "object") {
        return Err(of_schema("`type` is not \"object\"".to_owned()));
    }
    optional::<RawObject>(&schema, "properties", "an object").map_err(of_schema)?;
    optional::<Vec<String>>(&schema, "required", "a list of names").map_err(of_schema)?;
    Ok(())
}

pub(super) fn is_absent(value: &RawValue) -> bool {
    let between = value.get().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    value.get() == "null" || between.is_some_and(|items| items.trim().is_empty())
}

fn optional<'a, T: Deserialize<'a>>(
    object: &'a RawObject,
    key: &str,
    expected: &str,
) -> Result<Option<T>, String> {
    let Some(value) = object.get(key).filter(|value| !is_absent(value)) else { return Ok(None) };
    serde_json::from_str(value.get()).map_err(|_| format!("`{key}` is not {expected}"))
}
