//! How two locks differ.

use std::collections::BTreeSet;
use std::fmt;

use mcp_host::protocol::escape_controls;
use serde::Serialize;
use serde_json::Value;

use super::narrowing::narrows;
use super::{Lock, Record};
use crate::json::visible;

/// One tool that differs, or a server's instructions. `Display` shows it field by field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The server's id.
    pub server: String,
    /// The tool's name, or `None` for the instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What became of it.
    pub change: ChangeKind,
    /// Whether a call that was valid may no longer be.
    pub breaking: bool,
    #[serde(skip)]
    fields: Vec<Field>,
}

/// What became of a tool or of instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// It is gone.
    Removed,
    /// It differs.
    Changed,
}

#[derive(Clone, Debug, PartialEq)]
struct Field {
    path: String,
    old: Option<Value>,
    new: Option<Value>,
}

impl Lock {
    /// How `newer` differs from this one, by server and then by tool.
    pub fn changes_to(&self, newer: &Self) -> Vec<Change> {
        let (mut changes, none) = (Vec::new(), Record::default());
        for server in BTreeSet::from_iter(self.servers.keys().chain(newer.servers.keys())) {
            let [old, new] = [self, newer].map(|lock| lock.servers.get(server).unwrap_or(&none));
            let [was, is] = [old, new].map(|it| it.instructions.as_deref().map(Value::from));
            changes.extend(Change::between(server, None, was.as_ref(), is.as_ref()));
            for tool in BTreeSet::from_iter(old.tools.keys().chain(new.tools.keys())) {
                let [was, is] = [old, new].map(|it| it.tools.get(tool).map(|it| &it.definition));
                changes.extend(Change::between(server, Some(tool.as_str()), was, is));
            }
        }
        changes
    }
}

impl Change {
    fn between(
        server: &str,
        tool: Option<&str>,
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> Option<Self> {
        let (change, breaking) = match (old, new) {
            _ if old == new => return None,
            (None, _) => (ChangeKind::Added, false),
            (_, None) => (ChangeKind::Removed, tool.is_some()),
            (Some(old), Some(new)) => {
                (ChangeKind::Changed, narrows(&old["inputSchema"], &new["inputSchema"]))
            }
        };
        let mut fields = Vec::new();
        if change != ChangeKind::Removed {
            compare(if tool.is_some() { "" } else { "text" }, old, new, &mut fields);
        }
        Some(Self { server: server.into(), tool: tool.map(Into::into), change, breaking, fields })
    }
}

fn compare(path: &str, old: Option<&Value>, new: Option<&Value>, fields: &mut Vec<Field>) {
    let [was, is] = [old, new].map(|value| value.and_then(Value::as_object));
    if is.is_some() && (was.is_some() || path.is_empty()) {
        for key in BTreeSet::from_iter(was.into_iter().chain(is).flat_map(|map| map.keys())) {
            let path = if path.is_empty() { key } else { &format!("{path}.{key}") };
            compare(path, was.and_then(|it| it.get(key)), is.and_then(|it| it.get(key)), fields);
        }
    } else if old != new {
        fields.push(Field { path: path.to_owned(), old: old.cloned(), new: new.cloned() });
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |text: &str| escape_controls(text).replace('\n', "\\n");
        match &self.tool {
            Some(tool) => write!(f, "{}: tool `{}`", name(&self.server), name(tool))?,
            None => write!(f, "{}: instructions", name(&self.server))?,
        }
        f.write_str(match self.change {
            ChangeKind::Added => " added",
            ChangeKind::Removed => " removed",
            ChangeKind::Changed => " changed",
        })?;
        if self.breaking {
            f.write_str(" (breaking)")?;
        }
        for Field { path, old, new } in &self.fields {
            for (sign, value) in [('-', old), ('+', new)] {
                if let Some(value) = value {
                    write!(f, "\n  {sign} {}: {}", name(path), visible(&value.to_string()))?;
                }
            }
        }
        Ok(())
    }
}
