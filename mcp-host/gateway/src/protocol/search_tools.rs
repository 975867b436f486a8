//! The three tools that stand in for the catalogue. Every word here is in a model's context.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::wire::raw;

pub(crate) const SEARCH: &str = "search_tools";
pub(crate) const DESCRIBE: &str = "describe_tool";
pub(crate) const CALL: &str = "call_tool";
pub(crate) const NAMES: [&str; 3] = [SEARCH, DESCRIBE, CALL];

pub(crate) const USUAL_LIMIT: usize = 5;
pub(crate) const HIGHEST_LIMIT: usize = 50;
const NAMED_SERVERS: usize = 100;

#[derive(Deserialize)]
pub(crate) struct Query {
    pub(crate) query: String,
    pub(crate) limit: Option<usize>,
}

/// A tool's own arguments that are put beside `name` by mistake must not be lost in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Named {
    pub(crate) name: String,
    pub(crate) arguments: Option<Box<RawValue>>,
}

pub(crate) fn definitions(servers: &[&str]) -> Vec<Box<RawValue>> {
    let mut named = servers[..servers.len().min(NAMED_SERVERS)].join(", ");
    if servers.is_empty() {
        named += "none yet";
    } else if servers.len() > NAMED_SERVERS {
        named += &format!(" and {} more", servers.len() - NAMED_SERVERS);
    }
    let (text, read_only) = (json!({"type": "string"}), json!({"readOnlyHint": true}));
    let limit =
        json!({"type": "integer", "default": USUAL_LIMIT, "minimum": 1, "maximum": HIGHEST_LIMIT});
    let schema = |properties, required| json!({"type": "object", "properties": properties, "required": [required]});
    vec![
        raw(&json!({
            "name": SEARCH,
            "description": format!("Find tools by keywords for what you need to do, best first. Run one with {CALL}. Servers: {named}."),
            "inputSchema": schema(json!({"query": text, "limit": limit}), "query"),
            "annotations": read_only,
        })),
        raw(&json!({
            "name": DESCRIBE,
            "description": format!("Get the whole definition of a tool, by its `name` from {SEARCH}."),
            "inputSchema": schema(json!({"name": text}), "name"),
            "annotations": read_only,
        })),
        raw(&json!({
            "name": CALL,
            "description": format!("Run a tool, by its `name` from {SEARCH}, with `arguments` that fit its inputSchema."),
            "inputSchema": schema(json!({"name": text, "arguments": {"type": "object", "additionalProperties": true}}), "name"),
            "execution": {"taskSupport": "optional"},
        })),
    ]
}
