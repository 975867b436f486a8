//! Pinned tool definitions, and their file.

mod definition;
mod diff;
mod narrowing;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use mcp_config::{ConfigError, Scope, Setting, SettingsFile};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub use self::diff::{Change, ChangeKind};

const VERSION: u64 = 1;

/// Servers' tool definitions and instructions, as they were when somebody reviewed them.
#[derive(Clone, Debug, Default)]
pub struct Lock {
    servers: BTreeMap<String, Record>,
}

#[derive(Clone, Debug, Default)]
struct Record {
    instructions: Option<String>,
    tools: BTreeMap<String, Pinned>,
}

#[derive(Clone, Debug)]
struct Pinned {
    definition: Value,
    /// The server's own spelling of it, which saves parsing it for each call.
    spelling: OnceLock<Box<str>>,
}

impl Lock {
    /// Reads the file at `path`.
    ///
    /// # Errors
    ///
    /// What is wrong with the file, with its line and column.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        SettingsFile::load(path, &Scope::new())?.read(read_file)
    }

    /// Reads a file's text.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        SettingsFile::parse(text, &Scope::new())?.read(read_file)
    }

    /// Replaces the record of `server`. Each tool is its name and its definition.
    ///
    /// # Errors
    ///
    /// A definition repeats a key, is nested too deeply, or holds a number that is out of range.
    pub fn record<'t>(
        &mut self,
        server: &str,
        instructions: Option<&str>,
        tools: impl IntoIterator<Item = (&'t str, &'t RawValue)>,
    ) -> Result<(), serde_json::Error> {
        let mut record = Record { instructions: instructions.map(Into::into), ..Record::default() };
        for (name, json) in tools {
            let parsed: Result<_, serde_json::Error> =
                definition::parse(json.get()).map_err(|error| {
                    let name = name.escape_debug().to_string();
                    serde::de::Error::custom(format!("tool `{name:.200}`: {error}"))
                });
            record.tools.insert(name.to_owned(), parsed.map(Pinned::new)?);
        }
        self.servers.insert(server.to_owned(), record);
        Ok(())
    }

    /// The file's text: JSON with sorted keys and one value to a line.
    pub fn to_text(&self) -> String {
        let servers = self.servers.iter().map(|(id, Record { instructions, tools })| {
            let tools = tools.iter().map(|(name, it)| (name.clone(), it.definition.clone()));
            let mut record = json!({"tools": Map::from_iter(tools)});
            if let Some(instructions) = instructions {
                record["instructions"] = instructions.as_str().into();
            }
            (id.clone(), record)
        });
        let mut file = json!({"version": VERSION, "servers": Map::from_iter(servers)});
        file.sort_all_objects();
        format!("{}\n", crate::json::visible(&format!("{file:#}")))
    }

    pub(crate) fn has_tool(&self, server: &str, tool: &str) -> bool {
        self.tool(server, tool).is_some()
    }

    pub(crate) fn pins_tool(&self, server: &str, tool: &str, definition: &RawValue) -> bool {
        self.tool(server, tool).is_some_and(|pinned| pinned.is(definition.get()))
    }

    pub(crate) fn pins_instructions(&self, server: &str, instructions: &str) -> bool {
        self.servers.get(server).and_then(|it| it.instructions.as_deref()) == Some(instructions)
    }

    fn tool(&self, server: &str, tool: &str) -> Option<&Pinned> {
        self.servers.get(server)?.tools.get(tool)
    }
}

impl Pinned {
    fn new(definition: Value) -> Self {
        Self { definition, spelling: OnceLock::new() }
    }

    fn is(&self, json: &str) -> bool {
        if self.spelling.get().is_some_and(|known| **known == *json) {
            return true;
        }
        let is_equal = definition::parse(json).is_ok_and(|it| it == self.definition);
        if is_equal {
            self.spelling.get_or_init(|| json.into());
        }
        is_equal
    }
}

fn read_file(root: Setting) -> Option<Lock> {
    root.members()?;
    let version = root.require("version")?;
    if version.json() != VERSION {
        let help = "use the mcp-host that wrote it, or remove it and run `mcp-host lock` again";
        return version.fail(format!("only version {VERSION} of a lock file is known"), help);
    }
    let servers = root.with_keys(&["version", "servers"])?.require("servers")?.members()?;
    let records = servers.into_iter().filter_map(|(id, it)| Some((id.into(), read_record(it)?)));
    Some(Lock { servers: records.collect() })
}

fn read_record(record: Setting) -> Option<Record> {
    let mut tools = BTreeMap::new();
    for (name, tool) in record.with_keys(&["instructions", "tools"])?.require("tools")?.members()? {
        tool.members()?;
        tools.insert(name.to_owned(), Pinned::new(tool.json()));
    }
    let instructions = match record.get("instructions").map(|it| (it, it.json())) {
        None => None,
        Some((_, Value::String(text))) => Some(text),
        Some((other, _)) => return other.fail("expected a string", "run `mcp-host lock` again"),
    };
    Some(Record { instructions, tools })
}
