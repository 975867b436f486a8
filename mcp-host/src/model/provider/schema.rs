//! Rewrites a schema by an API's rules.

use super::keywords::{self, Holds};
use super::rules::{OPENAPI_FORMATS, OPENAPI_KEYWORDS, Rules};
use super::tree::{Json, Object};
use crate::model::json::to_raw;

const DEPTH: usize = 32;
/// A few references can stand for an endless amount of text.
const INLINED_BYTES: usize = 1 << 20;

pub(super) struct Converter<'a> {
    root: &'a Json,
    rules: &'a Rules,
    /// The references that are being written out.
    open: Vec<String>,
    inlined_bytes: usize,
}

impl<'a> Converter<'a> {
    pub(super) fn new(root: &'a Json, rules: &'a Rules) -> Self {
        Self { root, rules, open: vec!["#".into()], inlined_bytes: 0 }
    }

    /// The schema, and the keywords that it has lost. `is_top` holds for the branches of the top too,
    /// which must be written out to be merged.
    pub(super) fn convert(
        &mut self,
        mut schema: Object,
        depth: usize,
        is_top: bool,
    ) -> Result<(Object, Object), String> {
        if depth > DEPTH {
            return Err(format!("its schema is nested more than {DEPTH} deep"));
        }
        let (open, mut lost) = (self.open.len(), Object::new());
        loop {
            keywords::modernise(&mut schema);
            if self.rules.is_openapi && !is_top {
                keywords::for_openapi(&mut schema);
            }
            let Some(inner) = self.take_inner(&mut schema, &mut lost, is_top)? else { break };
            for (keyword, value) in inner {
                match schema.get(&keyword) {
                    None => _ = schema.insert(keyword, value),
                    Some(own) if *own == value || keyword == "title" => {}
                    Some(_) => _ = lost.insert(keyword, value),
                }
            }
        }
        let mut kept = Object::new();
        for (keyword, value) in schema {
            let is_definitions = matches!(&*keyword, "$defs" | "definitions");
            if is_definitions && (self.rules.is_openapi || depth > 0) {
                continue;
            }
            let is_top = is_top && keyword.ends_with("Of");
            let mut inner = |it: &Json| self.inner(it, depth + 1, is_top);
            let converted = match (keywords::holds(&keyword), &value) {
                (Holds::Bookkeeping, _) => continue,
                (Holds::Schema, Json::Object(_)) => Some(inner(&value)?),
                (Holds::Schema, Json::Scalar(it)) if it.is_boolean() => Some(value.clone()),
                (Holds::Schemas, Json::Array(all)) if !all.is_empty() => {
                    Some(Json::Array(all.iter().map(inner).collect::<Result<_, _>>()?))
                }
                (Holds::NamedSchemas, Json::Object(all)) => {
                    let all = all.iter().map(|(name, it)| Ok((name.clone(), inner(it)?)));
                    Some(Json::Object(all.collect::<Result<_, String>>()?))
                }
                (Holds::Data(is_valid), _) if is_valid(&value) => Some(value.clone()),
                _ => None,
            };
            match converted {
                Some(value) if is_top || self.allows(&keyword, &value) => {
                    kept.insert(keyword, value)
                }
                other => lost.insert(keyword, other.unwrap_or(value)),
            };
        }
        self.open.truncate(open);
        self.complete(&mut kept, &mut lost, is_top);
        Ok((kept, lost))
    }

    fn inner(&mut self, schema: &Json, depth: usize, is_top: bool) -> Result<Json, String> {
        let (mut schema, lost) = match schema {
            Json::Object(schema) => self.convert(schema.clone(), depth, is_top)?,
            Json::Scalar(it) if it == true => Default::default(),
            other => (Object::new(), Object::from([("schema".into(), other.clone())])),
        };
        describe(&mut schema, lost);
        Ok(Json::Object(schema))
    }

    /// Takes out a reference or a union of one that the API can't have, and gives what it stands for.
    fn take_inner(
        &mut self,
        schema: &mut Object,
        lost: &mut Object,
        is_top: bool,
    ) -> Result<Option<Object>, String> {
        for keyword in ["allOf", "anyOf"] {
            if let Some([Json::Object(only)]) = schema.get(keyword).map(Json::items)
                && self.rules.is_openapi
                && !is_top
            {
                let only = only.clone();
                schema.shift_remove(keyword);
                return Ok(Some(only));
            }
        }
        let Some(reference) = schema.get("$ref").and_then(Json::as_str).map(str::to_owned) else {
            return Ok(None);
        };
        let target = self.root.resolve(&reference).filter(|it| it.as_object().is_some());
        // Any other place may move, or go into a description.
        let steps: Vec<_> = reference.split('/').collect();
        let is_stable = matches!(steps[..], ["#"] | ["#", "$defs" | "definitions", _]);
        if target.is_some() && is_stable && !self.rules.is_openapi && !is_top {
            return Ok(None);
        }
        schema.shift_remove("$ref");
        let mut inner = target.and_then(Json::as_object).cloned().unwrap_or_default();
        self.inlined_bytes += target.map_or(0, Json::size);
        if self.inlined_bytes > INLINED_BYTES || self.open.len() > 2 * DEPTH {
            return Err("its schema is too large once its references are written out".into());
        }
        if target.is_none() {
            lost.insert("$ref".into(), reference.as_str().into());
        } else if self.open.contains(&reference) {
            lost.insert("recursive $ref".into(), reference.as_str().into());
            inner.retain(|keyword, _| keyword == "type");
        }
        self.open.push(reference);
        Ok(Some(inner))
    }

    fn allows(&self, keyword: &str, value: &Json) -> bool {
        match keyword {
            _ if !self.rules.is_openapi => true,
            "type" => value.as_str().is_some(),
            "items" => value.as_object().is_some(),
            "enum" => keywords::is_strings(value),
            "format" => value.as_str().is_some_and(|it| OPENAPI_FORMATS.contains(&it)),
            _ => OPENAPI_KEYWORDS.split(' ').any(|known| known == keyword),
        }
    }

    /// Sees to the rules that concern several keywords.
    fn complete(&self, schema: &mut Object, lost: &mut Object, is_top: bool) {
        let is_array = |it: &Json| it.as_str() == Some("array");
        let kind = schema.get("type");
        if self.rules.needs_items
            && kind.is_some_and(|it| is_array(it) || it.items().iter().any(is_array))
        {
            schema.entry("items".into()).or_insert(Json::Object(Object::new()));
        }
        if self.rules.is_openapi {
            // A model adds no properties of its own, so this would only lengthen every description.
            lost.retain(|key, value| key != "additionalProperties" || value.scalar() != false);
            if !is_top {
                require_only_declared(schema, lost);
            }
        }
    }
}

/// Gemini refuses a required property that is not declared beside it.
pub(super) fn require_only_declared(schema: &mut Object, lost: &mut Object) {
    let Some(required) = schema.shift_remove("required") else { return };
    let properties = schema.get("properties").and_then(Json::as_object);
    let is_declared =
        |name: &Json| properties.zip(name.as_str()).is_some_and(|(all, it)| all.contains_key(it));
    let (declared, others): (Vec<_>, _) = required.items().iter().cloned().partition(is_declared);
    for (holder, names) in [(schema, declared), (lost, others)] {
        if !names.is_empty() {
            holder.insert("required".into(), Json::Array(names));
        }
    }
}

/// Writes lost keywords at the end of the `description` of a schema or a tool.
pub(super) fn describe(holder: &mut Object, lost: Object) {
    if lost.is_empty() {
        return;
    }
    let own = holder.get("description").and_then(Json::as_str).unwrap_or_default();
    let text = format!("{}\nSchema: {}", own.trim_end(), to_raw(&Json::Object(lost)));
    holder.insert("description".into(), text.trim_start().into());
}
