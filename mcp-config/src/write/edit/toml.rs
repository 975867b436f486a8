//! Changes TOML.

use super::change::{Change, Slot};
use crate::write::value::Value;
use toml_edit::{Decor, DocumentMut, Item, Table};

pub(super) fn apply(text: &str, change: &Change) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    // It would bring dotted keys together that stand apart.
    if document.to_string() != text {
        return None;
    }
    let mut servers = document.as_item_mut();
    for key in &change.table {
        let mut missing = Table::new();
        missing.set_implicit(true);
        servers = servers.as_table_like_mut()?.entry(key).or_insert(missing.into());
    }
    let entry = change.entry.as_ref().and_then(table);
    let removed = match (&change.slot, entry) {
        (Slot::Key(key), Some(entry)) => {
            match servers.as_table_like_mut()?.get_mut(key) {
                Some(Item::Table(old)) => replace(old, entry),
                Some(Item::Value(old)) => {
                    let decor = old.decor().clone();
                    *old = entry.into_inline_table().into();
                    *old.decor_mut() = decor;
                }
                _ => drop(servers.as_table_like_mut()?.insert(key, entry.into())),
            }
            None
        }
        (Slot::Index(index), Some(entry)) => {
            if servers.as_table().is_some_and(Table::is_empty) {
                *servers = toml_edit::array();
            }
            let list = servers.as_array_of_tables_mut()?;
            match list.get_mut(*index) {
                Some(old) => replace(old, entry),
                None => list.push(entry),
            }
            None
        }
        (Slot::Key(key), None) => {
            let map = servers.as_table_like_mut()?;
            if comments(map.key(key)?.leaf_decor()).is_some() {
                return None;
            }
            map.remove(key)?.as_table().cloned()
        }
        (Slot::Index(index), None) => {
            let list = servers.as_array_of_tables_mut()?;
            let old = list.get(*index)?.clone();
            list.remove(*index);
            Some(old)
        }
    };
    if let Some(removed) = removed {
        keep_comments(&mut document, &removed);
    }
    Some(document.to_string())
}

fn replace(old: &mut Table, entry: Table) {
    old.clear();
    old.set_implicit(false);
    old.extend(entry);
}

/// The comments above a header count as that table's, but are often about what came before.
fn keep_comments(document: &mut DocumentMut, removed: &Table) {
    let Some(kept) = comments(removed.decor()) else { return };
    let mut next = None;
    each_table(document, &mut |table| {
        if table.position() > removed.position() && !table.is_implicit() {
            next = next.into_iter().chain(table.position()).min();
        }
    });
    if next.is_none() {
        let trailing = document.trailing().as_str().unwrap_or_default();
        return document.set_trailing(format!("{kept}{trailing}"));
    }
    each_table(document, &mut |table| {
        if table.position() == next {
            let own = table.decor().prefix().and_then(|it| it.as_str()).unwrap_or_default();
            let prefix = format!("{kept}{own}");
            table.decor_mut().set_prefix(prefix);
        }
    });
}

fn comments(decor: &Decor) -> Option<&str> {
    decor.prefix()?.as_str().filter(|text| text.contains('#'))
}

fn each_table(table: &mut Table, visit: &mut dyn FnMut(&mut Table)) {
    visit(table);
    for (_, item) in table.iter_mut() {
        match item {
            Item::Table(inner) => each_table(inner, visit),
            Item::ArrayOfTables(list) => list.iter_mut().for_each(|it| each_table(it, visit)),
            _ => {}
        }
    }
}

fn table(entry: &Value) -> Option<Table> {
    Some(inline(entry)?.as_inline_table()?.clone().into_table())
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(value) => (*value).into(),
        Value::Text(text) => text.into(),
        Value::List(items) => items.iter().filter_map(inline).collect(),
        Value::Map(members) => {
            members.iter().filter_map(|(key, it)| Some((key.as_str(), inline(it)?))).collect()
        }
    })
}
