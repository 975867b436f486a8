//! The top of a schema, which every API wants to be one plain object.

use indexmap::{IndexMap, IndexSet};

use super::rules::{NOT_AT_THE_TOP, Rules};
use super::schema::{Converter, require_only_declared};
use super::tree::{Json, Object, object};

/// The schema, which has `properties`, and the keywords that its top has lost.
pub(super) fn convert(root: &Json, rules: &Rules) -> Result<(Object, Object), String> {
    let written = root.as_object().cloned().unwrap_or_default();
    let (mut schema, mut lost) = Converter::new(root, rules).convert(written, 0, true)?;
    let mut shapes = IndexMap::new();
    let required = gather(&schema, &mut shapes);
    lost.extend(NOT_AT_THE_TOP.iter().filter_map(|keyword| schema.shift_remove_entry(*keyword)));

    let mut properties = Object::new();
    for (name, mut shapes) in shapes {
        let shape = match shapes.len() {
            1 => shapes.remove(0),
            _ => Json::Object(object([("anyOf", Json::Array(shapes))])),
        };
        if (rules.allows_parameter)(&name) {
            properties.insert(name, shape);
        } else if rules.drops_parameters && !required.contains(&name) {
            lost.insert(format!("optional property {name}"), shape);
        } else {
            return Err(format!("it allows no parameter named `{}`", name.escape_debug()));
        }
    }
    if rules.is_openapi && properties.is_empty() && lost.contains_key("additionalProperties") {
        return Err("its parameters have no names".into());
    }
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), Json::Object(properties));
    if !required.is_empty() {
        let names = required.iter().map(|name| name.as_str().into());
        schema.insert("required".into(), Json::Array(names.collect()));
    }
    if rules.is_openapi {
        require_only_declared(&mut schema, &mut lost);
    }
    Ok((schema, lost))
}

/// Notes the shapes that each property has in a schema and its branches, and gives the names that
/// are required whichever branch is taken.
fn gather(schema: &Object, shapes: &mut IndexMap<String, Vec<Json>>) -> IndexSet<String> {
    /// Beyond this many, a property's shapes are not compared.
    const COMPARED: usize = 64;
    let list = |keyword| schema.get(keyword).map_or(&[][..], Json::items);
    for (name, shape) in schema.get("properties").and_then(Json::as_object).into_iter().flatten() {
        let known: &mut Vec<_> = shapes.entry(name.clone()).or_default();
        if !known.iter().take(COMPARED).any(|it| it == shape) {
            known.push(shape.clone());
        }
    }
    let mut required: IndexSet<_> =
        list("required").iter().filter_map(Json::as_str).map(str::to_owned).collect();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let branches = list(keyword).iter().filter_map(Json::as_object);
        let each: Vec<_> = branches.map(|branch| gather(branch, shapes)).collect();
        if keyword == "allOf" {
            required.extend(each.into_iter().flatten());
        } else {
            required.extend(each.into_iter().reduce(|a, b| &a & &b).unwrap_or_default());
        }
    }
    required
}
