//! Changes JSON with comments.

use super::change::{Change, Slot};
use crate::write::value::{Value, quoted};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use std::ops::Range;

pub(super) fn apply(text: &str, change: &Change) -> Option<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).ok()?;
    let Some(mut table) = root.value() else {
        root.set_value(input(&change.alone(0)?));
        return Some(root.to_string());
    };
    for (depth, key) in change.table.iter().enumerate() {
        let Some(member) = table.as_object()?.get(key) else {
            return append(&root, &table, Some(key), &change.alone(depth + 1)?);
        };
        table = member.value()?;
        if table.as_null_keyword().is_some() {
            member.set_value(input(&change.alone(depth + 1)?));
            return Some(root.to_string());
        }
    }
    let (key, old) = match &change.slot {
        Slot::Key(key) => (Some(&**key), table.as_object()?.get(key).map(CstNode::from)),
        Slot::Index(index) => (None, table.as_array()?.elements().into_iter().nth(*index)),
    };
    match (old, &change.entry) {
        (None, entry) => append(&root, &table, key, entry.as_ref()?),
        (Some(old), None) => remove(&root, &table, old),
        (Some(old), Some(entry)) => {
            match old.as_object_prop() {
                Some(member) => member.set_value(input(entry)),
                None => drop(old.as_object()?.replace_with(input(entry))),
            }
            Some(root.to_string())
        }
    }
}

fn append(root: &CstRootNode, table: &CstNode, key: Option<&str>, value: &Value) -> Option<String> {
    let before = table.to_string();
    // The library would spread a table that stands on one line over several.
    if let (Some(last), false) = (elements(table).last(), before.contains('\n')) {
        let member = key.map(|key| quoted(key) + ": ").unwrap_or_default() + &value.to_json("");
        let (mut text, line) =
            (root.to_string(), member.lines().map(str::trim).collect::<Vec<_>>());
        text.insert_str(place(last).end, &format!(", {}", line.join(" ")));
        return Some(text);
    }
    match key {
        Some(key) => drop(table.as_object()?.append(key, input(value))),
        None => drop(table.as_array()?.append(input(value))),
    }
    Some(with_last_blanks(root, table, &before))
}

fn remove(root: &CstRootNode, table: &CstNode, old: CstNode) -> Option<String> {
    let (before, all) = (table.to_string(), elements(table));
    let previous = all.iter().rfind(|it| it.child_index() < old.child_index());
    if let (Some(previous), false) = (previous, before.contains('\n')) {
        let (mut text, gap) = (root.to_string(), place(previous).end..place(&old).start);
        if text[gap.clone()].trim() == "," {
            text.replace_range(gap.start..place(&old).end, "");
            return Some(text);
        }
    }
    old.remove();
    Some(with_last_blanks(root, table, &before))
}

/// The text, with the blank lines that `table` had before its bracket. The library drops them.
fn with_last_blanks(root: &CstRootNode, table: &CstNode, before: &str) -> String {
    let blanks = |table: &str| table[..table.len() - 1].trim_end().len()..table.len() - 1;
    let (mut text, start) = (root.to_string(), place(table).start);
    let (old, new) = (&before[blanks(before)], blanks(&table.to_string()));
    if old.matches('\n').count() > 1 && !new.is_empty() {
        text.replace_range(start + new.start..start + new.end, old);
    }
    text
}

fn elements(table: &CstNode) -> Vec<CstNode> {
    table.children_exclude_trivia_and_tokens()
}

/// The bytes of `node` in the whole text.
fn place(node: &CstNode) -> Range<usize> {
    let before = node
        .previous_siblings()
        .chain(node.ancestors().flat_map(|it| it.previous_siblings().collect::<Vec<_>>()));
    let start: usize = before.map(|it| it.to_string().len()).sum();
    start..start + node.to_string().len()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Text(text) => CstInputValue::String(text.clone()),
        Value::List(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Map(members) => CstInputValue::Object(
            members.iter().map(|(key, it)| (key.clone(), input(it))).collect(),
        ),
    }
}
