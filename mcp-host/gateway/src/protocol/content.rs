//! Fits content to a client: only the types of its revision, and URIs that lead back to the server.

use mcp_host::ProtocolVersion::{self, V2025_03_26, V2025_06_18, V2025_11_25};
use mcp_host::RawObject;
use serde_json::json;

use super::uris::rename_member;
use super::wire::{raw, set, text};

/// Edits a tool's, prompt's or resource's result. `rename` gives the URIs that have to change.
pub(crate) fn fit_result(
    result: &mut RawObject,
    version: ProtocolVersion,
    mut rename: impl FnMut(&str) -> Option<String>,
) {
    edit(result, "contents", |contents| rename_member(contents, "uri", &mut rename));
    let mut fit = |block: &mut RawObject| {
        let kind = type_of(block);
        let is_renamed = match &*kind {
            "resource_link" => rename_member(block, "uri", &mut rename),
            "resource" => edit(block, "resource", |it| rename_member(it, "uri", &mut rename)),
            _ => false,
        };
        downgrade(block, &kind, version, true) || is_renamed
    };
    edit(result, "content", &mut fit);
    edit(result, "messages", |message| edit(message, "content", &mut fit));
}

/// Edits the parameters of a server's request for sampling.
pub(crate) fn fit_sampling(params: &mut RawObject, version: ProtocolVersion) {
    if version < V2025_11_25 {
        edit(params, "messages", |it| {
            edit(it, "content", |block| downgrade(block, &type_of(block), version, false))
        });
    }
}

/// Edits a member that is an object or a list of them. Both tell whether anything has changed.
fn edit(parent: &mut RawObject, key: &str, mut each: impl FnMut(&mut RawObject) -> bool) -> bool {
    let edited = if let Some(mut all) = parent.get_as::<Vec<RawObject>>(key) {
        let mut has_changed = false;
        for object in &mut all {
            has_changed |= each(object);
        }
        has_changed.then(|| raw(&all))
    } else if let Some(mut object) = parent.get_as::<RawObject>(key) {
        each(&mut object).then(|| object.to_raw())
    } else {
        None
    };
    let Some(edited) = edited else { return false };
    set(parent, key, &edited);
    true
}

fn type_of(block: &RawObject) -> String {
    block.get_as("type").unwrap_or_default()
}

/// Replaces a block of a type that the revision lacks by one that holds the same.
fn downgrade(block: &mut RawObject, kind: &str, version: ProtocolVersion, may_embed: bool) -> bool {
    let member = |key| block.get_as::<String>(key).unwrap_or_default();
    let (kind, value) = match kind {
        // An extension may define more.
        _ if version.is_modern() => return false,
        "text" | "image" | "resource" => return false,
        "audio" if version >= V2025_03_26 => return false,
        "resource_link" if version >= V2025_06_18 => return false,
        "audio" if may_embed => {
            let audio = json!({"uri": "about:blank", "mimeType": member("mimeType"), "blob": member("data")});
            ("resource", audio)
        }
        "audio" => ("text", json!("[audio, which this client can't take]")),
        _ => ("text", json!(text(block))),
    };
    block.retain(|key, _| key == "annotations");
    set(block, "type", kind);
    set(block, kind, &value);
    true
}
