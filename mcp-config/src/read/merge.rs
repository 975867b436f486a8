//! Entries of the hosts that merge their files key by key.

use super::transport::NOTHING_TO_REACH;
use super::{Kept, written_in_file};
use crate::ServerSpec;
use crate::dialect::Quirk;
use crate::dialect::keys::Role;
use crate::document::Node;
use crate::entry::Entry;
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::sync::Arc;

/// `top` with what it takes from its own host's entry in `below`, or `None` if it takes nothing.
///
/// An entry without a command or a URL changes the one below. A whole one keeps only its switch and
/// filters, so that credentials never go to another server than they were written for.
pub(crate) fn merged(top: &Entry, below: &ServerSpec) -> Option<Entry> {
    let dialect = top.origin.dialect;
    if !dialect.has(Quirk::MergesEntries)
        || top.diagnostics.iter().any(|it| it.is_error() && !top.is_partial)
    {
        return None;
    }
    let lower =
        [&below.entry].into_iter().chain(&below.hidden).find(|it| it.origin.dialect == dialect)?;
    let (upper_keys, mut lower_keys) = (keys(top)?, keys(lower)?);
    // The result is read in the file that says where the server is, for its paths and placeholders.
    let (main, other) = if top.is_partial { (&**lower, top) } else { (top, &**lower) };
    if !top.is_partial {
        let restricts = |key: &str| {
            matches!(dialect.role(key), Some(Role::Tools(_) | Role::Enabled | Role::Disabled))
        };
        lower_keys.retain(|key, _| restricts(key) && !upper_keys.contains_key(key));
        if lower_keys.is_empty() {
            return None;
        }
    }
    overlay(&mut lower_keys, upper_keys);
    let written = Kept::of_json(&main.id, &lower_keys.into(), main.at, main.origin.limits);
    let mut entry = Kept::read(written, &main.id, &main.origin);
    if top.is_partial {
        // What is wrong in either entry, or beside it, is not mended by the merge.
        let mut known: HashSet<_> =
            entry.diagnostics.iter().map(|it| it.message().to_owned()).collect();
        known.insert(NOTHING_TO_REACH.to_owned());
        let problems = main.diagnostics.iter().chain(&other.diagnostics);
        entry
            .diagnostics
            .extend(problems.filter(|it| it.is_error() && !known.contains(it.message())).cloned());
        entry.lacks.extend_from_slice(&top.origin.settings.obstacles);
        if !top.origin.settings.switches.is_empty() {
            let filter = Arc::make_mut(entry.filter.get_or_insert_default());
            filter.switches = [&*filter.switches, &*top.origin.settings.switches].concat().into();
        }
    }
    Some(entry)
}

fn keys(entry: &Entry) -> Option<Map<String, Value>> {
    let written = entry.written.as_deref().or_else(|| written_in_file(&entry.origin, &entry.id))?;
    // A merge would hide a key that stands twice.
    let member =
        written.member().filter(|it| !it.repeated && !it.node.members().any(|key| key.repeated))?;
    match json(member.node) {
        Value::Object(keys) => Some(keys),
        _ => None,
    }
}

/// Numbers and booleans become strings, which the reader takes for the same.
fn json(node: Node) -> Value {
    if node.is_map() {
        node.members().map(|member| (member.key.into_owned(), json(member.node))).collect()
    } else if node.is_list() {
        node.items().map(json).collect()
    } else {
        node.text().into()
    }
}

fn overlay(lower: &mut Map<String, Value>, upper: Map<String, Value>) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Object(lower)), Value::Object(upper)) => overlay(lower, upper),
            (_, value) => drop(lower.insert(key, value)),
        }
    }
}
