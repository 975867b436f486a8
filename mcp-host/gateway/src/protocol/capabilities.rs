//! What a client can do, less what the gateway can't relay.

use std::sync::Arc;

use mcp_host::RawObject;
use mcp_host::protocol::ElicitationModes;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The host deals with servers' tasks, and declares what it needs for that itself.
const TASKS: &str = "tasks";
pub(crate) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
const APPS: &str = "io.modelcontextprotocol/ui";

#[derive(Clone, Default)]
pub(crate) struct Capabilities {
    /// `None` if nothing is declared.
    declared: Option<Arc<RawValue>>,
    pub(crate) form: bool,
    pub(crate) url: bool,
    pub(crate) sampling: bool,
    pub(crate) roots: bool,
    /// Whether it shows the views of MCP Apps.
    pub(crate) apps: bool,
    /// Whether it declares the Tasks extension.
    pub(crate) tasks: bool,
}

impl Capabilities {
    pub(crate) fn read(raw: &RawValue) -> Option<Self> {
        if raw.get() == "{}" {
            return Some(Self::default());
        }
        let mut declared = RawObject::parse(raw)?;
        declared.retain(|key, value| key != TASKS && value.get() != "null");
        let mut tasks = false;
        if let Some(mut extensions) = declared.get_as::<RawObject>("extensions") {
            tasks = extensions.get_as::<RawObject>(TASKS_EXTENSION).is_some();
            extensions.remove(TASKS_EXTENSION);
            let extensions = extensions.to_raw();
            declared.insert("extensions", &extensions).ok()?;
        }
        let ElicitationModes { form, url, .. } = ElicitationModes::of(&declared);
        Some(Self {
            form,
            url,
            sampling: declared.get("sampling").is_some(),
            roots: declared.get("roots").is_some(),
            apps: declared
                .get_as::<RawObject>("extensions")
                .is_some_and(|it| it.get(APPS).is_some()),
            tasks,
            declared: Some(declared.to_raw().into()),
        })
    }

    /// What servers are told for all the HTTP clients that show views. It is fixed, so that those
    /// clients share their connections.
    pub(crate) fn shared_with_apps() -> Value {
        json!({
            "elicitation": {"form": {}, "url": {}},
            "sampling": {},
            "roots": {},
            "extensions": {APPS: {"mimeTypes": ["text/html;profile=mcp-app"]}},
        })
    }

    pub(crate) fn answers_questions(&self) -> bool {
        self.form || self.url || self.sampling || self.roots
    }
}

impl Serialize for Capabilities {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.declared {
            Some(declared) => declared.serialize(serializer),
            None => RawObject::default().serialize(serializer),
        }
    }
}
