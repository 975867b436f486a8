//! `x-mcp-header`: the tool parameters that a server wants repeated in HTTP headers.

use http::{HeaderMap, HeaderName};
use mcp_host_core::RawObject;
use mcp_host_core::headers::{PARAM_PREFIX, encode_mirrored};
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::member;

const ANNOTATION: &str = "x-mcp-header";

/// Each header, with the path of properties that leads to its parameter.
#[derive(Default)]
pub(super) struct Mirrors(Vec<(HeaderName, Vec<String>)>);

impl Mirrors {
    /// Reads a tool's annotations. Where they are not `binding`, invalid ones are ignored.
    pub(super) fn of(tool: &RawObject, binding: bool) -> Result<Self, String> {
        let Some(schema) = tool.get("inputSchema").filter(|s| s.get().contains(ANNOTATION)) else {
            return Ok(Self::default());
        };
        let mut mirrors = Self::default();
        let outcome = serde_json::from_str(schema.get())
            .map_err(|_| "is in a schema that is nested too deeply")
            .and_then(|schema| mirrors.collect(&schema, Some(&[])));
        match outcome {
            Ok(()) => Ok(mirrors),
            Err(problem) if binding => Err(format!("an `{ANNOTATION}` {problem}")),
            Err(_) => Ok(Self::default()),
        }
    }

    /// `path` is `None` once the walk has left the chain of `properties`.
    fn collect(&mut self, schema: &Value, path: Option<&[String]>) -> Result<(), &'static str> {
        if let Value::Array(schemas) = schema {
            return schemas.iter().try_for_each(|schema| self.collect(schema, None));
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let named = value.as_object().into_iter().flatten();
            match keyword.as_str() {
                ANNOTATION => self.add(value, schema, path)?,
                "properties" => {
                    for (name, property) in named {
                        let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                        self.collect(property, path.as_deref())?;
                    }
                }
                "$defs" | "definitions" | "patternProperties" | "dependentSchemas" => {
                    named.into_iter().try_for_each(|(_, schema)| self.collect(schema, None))?;
                }
                // These hold data, not schemas.
                "const" | "default" | "enum" | "examples" => {}
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Value,
        schema: &Value,
        path: Option<&[String]>,
    ) -> Result<(), &'static str> {
        let path = path.filter(|path| !path.is_empty()).ok_or("is not on a plain property")?;
        let name = name.as_str().filter(|name| !name.is_empty());
        let name = name.and_then(|name| HeaderName::try_from(format!("{PARAM_PREFIX}{name}")).ok());
        let name = name.ok_or("is not a header name")?;
        let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |t| t);
        let mut types = types.iter().map(Value::as_str).filter(|t| *t != Some("null")).peekable();
        if types.peek().is_none()
            || !types.all(|t| matches!(t, Some("string" | "integer" | "boolean")))
        {
            return Err("is not on a string, integer or boolean");
        }
        if self.0.iter().any(|(known, _)| *known == name) {
            return Err("repeats a name");
        }
        self.0.push((name, path.to_vec()));
        Ok(())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.iter().map(|(name, _)| name)
    }

    pub(super) fn headers(&self, arguments: &RawValue) -> HeaderMap {
        let header = |(name, path): &(HeaderName, Vec<String>)| {
            let value = path.iter().try_fold(arguments, |object, key| member(object, key))?;
            let text = match serde_json::from_str(value.get()).ok()? {
                Value::String(text) => text,
                Value::Bool(flag) => flag.to_string(),
                // Rust writes a whole float without its fraction, as an integer's header needs.
                Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
                Value::Number(number) => number.to_string(),
                _ => return None,
            };
            Some((name.clone(), encode_mirrored(&text)))
        };
        self.0.iter().filter_map(header).collect()
    }
}
