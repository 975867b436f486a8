//! What a tool's definition says.

use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use mcp_host_core::RawObject;
use serde::Serialize;
use serde_json::value::RawValue;

use super::json::{member, object, to_raw};
use super::{Error, ErrorKind, Item, ItemKind, Tool, validate};

impl Tool {
    /// A tool of the server `server_id`, for a fake in your tests. A definition that would be left
    /// out of a server's list is refused.
    pub fn new(server_id: &str, definition: impl Serialize) -> Result<Self, Error> {
        let definition = object(&definition, "a tool's definition")?;
        match Item::parse(ItemKind::Tool, &server_id.into(), &definition, false) {
            Ok(item) => Ok(Self(Arc::new(item))),
            Err(problem) => Err(Error::new(ErrorKind::Usage, problem)),
        }
    }

    /// The name that its server knows it by.
    pub fn name(&self) -> &str {
        &self.0.key
    }

    /// A name that is unique among the agent's tools, and that models' APIs accept:
    /// `SERVER__TOOL`, with a hash behind it where that had to be altered.
    pub fn catalogue_name(&self) -> &str {
        &self.0.catalogue_name
    }

    /// Its name for people.
    pub fn title(&self) -> Option<String> {
        member(self.raw(), "title").or_else(|| member(self.annotations()?, "title"))
    }

    /// The JSON Schema of its arguments, with `"type": "object"` filled in if it was missing.
    pub fn input_schema(&self) -> Box<RawValue> {
        let mut schema = member::<RawObject>(self.raw(), "inputSchema").unwrap_or_default();
        schema.retain(|key, value| value.get() != "null" || matches!(key, "default" | "const"));
        if schema.get("properties").is_some_and(validate::is_absent) {
            schema.set("properties", RawObject::default().to_raw());
        }
        schema.set("type", to_raw("object"));
        schema.to_raw()
    }

    /// The JSON Schema of its structured content.
    pub fn output_schema(&self) -> Option<&RawValue> {
        self.part("outputSchema")
    }

    /// Its `annotations` object. Hints are the server's own word, and nothing checks them.
    pub fn annotations(&self) -> Option<&RawValue> {
        self.part("annotations")
    }

    /// Whether it claims to change nothing. Without a hint, it may change things.
    pub fn is_read_only(&self) -> bool {
        self.hint("readOnlyHint").unwrap_or(false)
    }

    /// Whether it may destroy something. Without a hint it may, unless it is read-only.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.hint("destructiveHint").unwrap_or(true)
    }

    /// Whether it claims that repeating a call changes nothing more.
    pub fn is_idempotent(&self) -> bool {
        self.is_read_only() || self.hint("idempotentHint").unwrap_or(false)
    }

    /// Whether it may reach things outside its server, such as the web. Without a hint, it may.
    pub fn is_open_world(&self) -> bool {
        self.hint("openWorldHint").unwrap_or(true)
    }

    /// Its definition under `name`, mended so that a strict client accepts it.
    pub fn definition_as(&self, name: &str) -> Box<RawValue> {
        let mut definition = self.0.renamed(name);
        definition.set("inputSchema", self.input_schema());
        definition.to_raw()
    }

    /// The names of all the `Mcp-Param-*` headers that its `x-mcp-header` annotations define.
    pub fn mirrored_names(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.mirrors.names()
    }

    /// The `Mcp-Param-*` headers that its `x-mcp-header` annotations ask for with these arguments.
    pub fn mirrored_headers(&self, arguments: &RawValue) -> HeaderMap {
        self.0.mirrors.headers(arguments)
    }

    /// Its `execution.taskSupport`, by which a server of 2025-11-25 says what may be a task.
    pub(crate) fn task_support(&self) -> Option<String> {
        member(self.part("execution")?, "taskSupport")
    }

    fn part(&self, key: &str) -> Option<&RawValue> {
        member(self.raw(), key).filter(|value: &&RawValue| !validate::is_absent(value))
    }

    fn hint(&self, name: &str) -> Option<bool> {
        member(self.annotations()?, name)
    }
}
