//! Changes block-style YAML by whole lines, so that every other line stays as it is.

use super::change::{Change, Slot};
use crate::write::value::{Value, quoted};
use std::ops::Range;

pub(super) fn apply(text: &str, change: &Change) -> Option<String> {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    // The line of the key that holds `block`.
    let (mut parent, mut block) = (None, 0..lines.len());
    for (depth, key) in change.table.iter().enumerate() {
        let Some(child) = find(&lines, block.clone(), &Slot::Key(key.clone())) else {
            append(&mut lines, parent, block, &change.alone(depth)?);
            return Some(joined(&lines));
        };
        (parent, block) = (Some(child.start), child.start + 1..child.end);
    }
    let depth = change.table.len();
    match (find(&lines, block.clone(), &change.slot), change.alone(depth)) {
        (None, entry) => append(&mut lines, parent, block, &entry?),
        (Some(old), Some(entry)) => {
            let indent = indent(&lines[old.start]);
            let new = written(&entry, indent, step(&lines, parent, indent));
            lines.splice(old, new);
        }
        (Some(old), None) => {
            // A host may refuse a key that has no value.
            if let (Some(parent), 1) = (parent, children(&lines, block).len()) {
                let empty = if matches!(change.slot, Slot::Key(_)) { ": {}" } else { ": []" };
                lines[parent] = lines[parent].replacen(':', empty, 1);
            }
            lines.drain(old);
        }
    }
    Some(joined(&lines))
}

fn joined(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

fn append(lines: &mut Vec<String>, parent: Option<usize>, block: Range<usize>, value: &Value) {
    let (at, indent) = match (children(lines, block.clone()).pop(), parent) {
        (Some(last), _) => (last.end, indent(&lines[last.start])),
        (None, Some(parent)) => {
            for empty in [": {}", ": []", ": null", ": ~"] {
                lines[parent] = lines[parent].replacen(empty, ":", 1);
            }
            (parent + 1, indent(&lines[parent]) + 2)
        }
        (None, None) => (block.end, 0),
    };
    let new = written(value, indent, step(lines, parent, indent));
    lines.splice(at..at, new);
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// How far this file indents, going by a key and its children.
fn step(lines: &[String], parent: Option<usize>, inner: usize) -> usize {
    parent.map_or(0, |parent| inner.saturating_sub(indent(&lines[parent]))).max(2)
}

/// The lines of each member or item in `block`, less the comments and blank lines behind it.
fn children(lines: &[String], block: Range<usize>) -> Vec<Range<usize>> {
    let mut children: Vec<Range<usize>> = Vec::new();
    for (index, line) in block.clone().zip(&lines[block]) {
        let content = line.trim();
        if content.is_empty() || content.starts_with('#') || matches!(&**line, "---" | "...") {
            continue;
        }
        let is_item = |line: &str| line.trim_start().split(' ').next() == Some("-");
        // A list may stand right under its key.
        let continues =
            |first: &str| indent(line) > indent(first) || (is_item(line) && !is_item(first));
        match children.last_mut() {
            Some(last) if continues(&lines[last.start]) => last.end = index + 1,
            _ => children.push(index..index + 1),
        }
    }
    children
}

fn find(lines: &[String], block: Range<usize>, slot: &Slot) -> Option<Range<usize>> {
    let mut children = children(lines, block).into_iter();
    match slot {
        Slot::Index(index) => children.nth(*index),
        Slot::Key(key) => children.find(|child| {
            let line = lines[child.start].trim_start();
            let mut rests = [key.clone(), quoted(key), format!("'{key}'")]
                .into_iter()
                .filter_map(|spelling| line.strip_prefix(&spelling));
            rests.any(|rest| rest.trim_start().starts_with(':'))
        }),
    }
}

/// The lines of a map or a list of maps.
fn written(value: &Value, indent: usize, step: usize) -> Vec<String> {
    let (margin, mut lines) = (" ".repeat(indent), Vec::new());
    match value {
        Value::Map(members) => {
            for (key, value) in members {
                let key = scalar(key);
                match value {
                    Value::Text(text) => lines.push(format!("{margin}{key}: {}", scalar(text))),
                    Value::List(items) if !matches!(items.first(), Some(Value::Map(_))) => {
                        lines.push(format!("{margin}{key}: {}", value.to_json("")));
                    }
                    Value::Null | Value::Bool(_) => {
                        lines.push(format!("{margin}{key}: {}", value.to_json("")));
                    }
                    Value::Map(_) | Value::List(_) => {
                        lines.push(format!("{margin}{key}:"));
                        lines.extend(written(value, indent + step, step));
                    }
                }
            }
        }
        Value::List(items) => {
            for item in items {
                let first = lines.len();
                lines.extend(written(item, indent + 2, step));
                lines[first].replace_range(indent..=indent, "-");
            }
        }
        _ => lines.push(margin + &value.to_json("")),
    }
    lines
}

/// Quotes all but plain words that no YAML version takes for anything else.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let special = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    if is_word && !special.contains(&&*text.to_ascii_lowercase()) {
        text.to_owned()
    } else {
        quoted(text)
    }
}
