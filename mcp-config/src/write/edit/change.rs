//! One change to a table of servers, where that table is, and the proof that nothing else changed.

use crate::diagnostic::Span;
use crate::dialect::{self, Dialect, holds_servers, is_entry};
use crate::document::{Document, Format, Node};
use crate::write::value::Value;

/// The place of an entry in its table.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Slot {
    Key(String),
    /// In a list. One past the last item appends.
    Index(usize),
}

pub(super) struct Change {
    /// The keys that lead to the table. Those that are missing are made.
    pub(super) table: Vec<String>,
    pub(super) slot: Slot,
    /// `None` removes the entry.
    pub(super) entry: Option<Value>,
}

impl Change {
    /// Removes the entry whose name stands at `at`.
    pub(super) fn removal(node: Node, at: Span) -> Option<Self> {
        let removal = |slot| Some(Self { table: Vec::new(), slot, entry: None });
        let is_at = |it: Span| it.range() == at.range();
        let is_named = |item: Node| is_at(item.at) || item.members().any(|it| is_at(it.node.at));
        if let Some(index) = node.items().position(is_named) {
            return removal(Slot::Index(index));
        }
        node.members().find_map(|member| {
            if is_at(member.at) {
                return removal(Slot::Key(member.key.into_owned()));
            }
            let mut change = Self::removal(member.node, at)?;
            change.table.insert(0, member.key.into_owned());
            Some(change)
        })
    }

    /// A place for the server `name`, where the file's host looks for servers.
    pub(super) fn addition(
        document: &Document,
        dialect: Dialect,
        has_servers: bool,
        name: &str,
    ) -> Self {
        let (root, own) = (document.root(), dialect.0.roots);
        let filled = |path: &&str| root.find(path).is_some_and(|it| holds_servers(it.node));
        let present = |path: &&str| root.find(path).is_some_and(|it| !is_entry(it.node));
        let mut path = own.iter().copied().find(filled).or(own.iter().copied().find(present));
        let foreign = dialect::roots().find(filled);
        if dialect == Dialect::default() {
            path = path.or(foreign);
        }
        let is_bare = root.is_list() || (has_servers && foreign.is_none());
        let (table, node) = match path {
            Some(path) => (keys(root, path), root.find(path).map(|it| it.node)),
            None if is_bare => (Vec::new(), Some(root)),
            None => (keys(root, usual_root(document, dialect)), None),
        };
        let wants_list = dialect.name() == "continue" && document.format == Format::Yaml;
        let slot = match node.filter(|node| !node.is_null()) {
            Some(list) if list.is_list() => Slot::Index(list.items().len()),
            None if wants_list => Slot::Index(0),
            _ => Slot::Key(name.to_owned()),
        };
        Self { table, slot, entry: None }
    }

    /// The table with nothing but this entry, under the keys from `depth` on.
    pub(super) fn alone(&self, depth: usize) -> Option<Value> {
        let entry = self.entry.clone()?;
        let table = match &self.slot {
            Slot::Key(key) => entry.under(key),
            Slot::Index(_) => Value::List(vec![entry]),
        };
        Some(self.table[depth..].iter().rfold(table, |value, key| value.under(key)))
    }

    /// Whether `after` differs from `before` by this change alone.
    pub(super) fn is_all_between(&self, before: Node, after: Node) -> bool {
        let keys = self.table.iter().cloned().map(Slot::Key);
        let path: Vec<_> = keys.chain([self.slot.clone()]).collect();
        let rest = |node, path| {
            let mut all = Vec::new();
            leaves(node, Some(path), &mut all);
            all
        };
        let Some(entry) = &self.entry else { return rest(before, &path) == rest(after, &[]) };
        let written = path.iter().try_fold(after, |node, slot| match slot {
            Slot::Key(key) => node.get(key),
            Slot::Index(index) => node.items().nth(*index),
        });
        written.is_some_and(|node| is_same(node, entry))
            && rest(before, &path) == rest(after, &path)
    }
}

/// Every value with the key before it, less what `skipped` leads to.
fn leaves(node: Node, skipped: Option<&[Slot]>, all: &mut Vec<String>) {
    all.extend(node.text().map(str::to_owned));
    let members = node.members().map(|it| (Slot::Key(it.key.into_owned()), it.node));
    let items = node.items().enumerate().map(|(index, item)| (Slot::Index(index), item));
    for (slot, child) in members.chain(items) {
        let below = skipped.and_then(<[Slot]>::split_first).filter(|(first, _)| **first == slot);
        let count = all.len();
        match below {
            Some((_, [])) => {}
            below => leaves(child, below.map(|(_, rest)| rest), all),
        }
        if let (Slot::Key(key), true) = (slot, all.len() > count) {
            all.push(key);
        }
    }
}

fn is_same(node: Node, value: &Value) -> bool {
    match value {
        Value::Null => node.is_null(),
        Value::Bool(value) => node.switch() == Some(*value),
        Value::Text(text) => node.text() == Some(text),
        Value::List(items) => {
            node.items().len() == items.len() && node.items().zip(items).all(|(a, b)| is_same(a, b))
        }
        Value::Map(members) => {
            node.members().len() == members.len()
                && members
                    .iter()
                    .all(|(key, value)| node.get(key).is_some_and(|it| is_same(it, value)))
        }
    }
}

/// The steps of the dotted `path` as the file has them: nested, or together in one key.
fn keys(node: Node, path: &str) -> Vec<String> {
    let ends = path.match_indices('.').map(|(dot, _)| dot).chain([path.len()]);
    let Some((end, inner)) = ends.rev().find_map(|end| Some((end, node.get(&path[..end])?))) else {
        return path.split('.').map(str::to_owned).collect();
    };
    let rest = path.get(end + 1..).map(|rest| keys(inner, rest)).unwrap_or_default();
    [vec![path[..end].to_owned()], rest].concat()
}

/// Where a host expects its servers in a file of this name.
fn usual_root(document: &Document, dialect: Dialect) -> &'static str {
    let name =
        document.source.path().and_then(|path| path.file_name()?.to_str()).unwrap_or_default();
    match dialect.name() {
        "vscode" if name == "settings.json" => "mcp.servers",
        "vscode" if name.ends_with(".code-workspace") => "settings.mcp.servers",
        "vscode" if name.ends_with("devcontainer.json") => "customizations.vscode.mcp.servers",
        "opencode" => "mcp",
        _ => dialect.0.roots[0],
    }
}
