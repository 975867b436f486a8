//! Resources' URIs: the form that names a server, and what a template can expand to.

use mcp_host::RawObject;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::value::RawValue;

use super::wire::set;

const QUALIFIED: &str = "mcp-host://server/";
/// The views of MCP Apps must keep their scheme.
const QUALIFIED_VIEW: &str = "ui://mcp-host/";
pub(crate) const VIEW_SCHEME: &str = "ui://";
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
/// Where a tool's `_meta` names its view, beside `ui.resourceUri`.
const FLAT_VIEW_KEYS: [&str; 2] = ["ui/resourceUri", "openai/outputTemplate"];

/// A URI or template that leads to this server, whatever the others have.
pub(crate) fn qualify(server_id: &str, uri: &str) -> String {
    let prefix = if uri.starts_with(VIEW_SCHEME) { QUALIFIED_VIEW } else { QUALIFIED };
    format!("{prefix}{}/{uri}", utf8_percent_encode(server_id, SEGMENT))
}

/// The server's id and its own URI.
pub(crate) fn unqualify(uri: &str) -> Option<(String, &str)> {
    let rest = uri.strip_prefix(QUALIFIED).or_else(|| uri.strip_prefix(QUALIFIED_VIEW))?;
    let (server_id, uri) = rest.split_once('/')?;
    Some((percent_decode_str(server_id).decode_utf8().ok()?.into(), uri))
}

/// Gives the URI under `key` to `rename`, and tells whether that has replaced it.
pub(crate) fn rename_member(
    object: &mut RawObject,
    key: &str,
    rename: &mut impl FnMut(&str) -> Option<String>,
) -> bool {
    let Some(renamed) = object.get_as::<String>(key).and_then(|uri| rename(&uri)) else {
        return false;
    };
    set(object, key, &renamed);
    true
}

/// The same for the views that a tool's definition names.
pub(crate) fn rename_views(tool: &mut RawObject, rename: &mut impl FnMut(&str) -> Option<String>) {
    let Some(mut meta) = tool.get_as::<RawObject>("_meta") else { return };
    let mut ui = meta.get_as::<RawObject>("ui").unwrap_or_default();
    let mut has_changed = rename_member(&mut ui, "resourceUri", rename);
    if has_changed {
        let ui = ui.to_raw();
        set(&mut meta, "ui", &ui);
    }
    for key in FLAT_VIEW_KEYS {
        has_changed |= rename_member(&mut meta, key, rename);
    }
    if has_changed {
        let meta = meta.to_raw();
        set(tool, "_meta", &meta);
    }
}

/// The views that a tool's definition names.
pub(crate) fn views(tool: &RawValue) -> Vec<String> {
    let mut views = Vec::new();
    rename_views(&mut RawObject::parse(tool).unwrap_or_default(), &mut |uri| {
        views.push(uri.to_owned());
        None
    });
    views
}

/// Whether some URI could fit both templates, going by their first and last literal parts.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    let ends =
        |template| Some((str::split_once(template, '{')?.0, str::rsplit_once(template, '}')?.1));
    match (ends(one), ends(other)) {
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
        _ => fits(one, other) || fits(other, one),
    }
}

/// Whether `uri` has the template's literal parts, with anything in place of its expressions.
pub(crate) fn fits(template: &str, uri: &str) -> bool {
    let mut literals = template.split(['{', '}']).step_by(2);
    let rest = literals.next().and_then(|first| uri.strip_prefix(first));
    let Some(last) = template.rsplit_once('}').map(|(_, last)| last) else {
        return rest == Some("");
    };
    let inner: Vec<_> = literals.collect();
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    let mut inner = inner.iter().take(inner.len().saturating_sub(1));
    rest.and_then(|rest| inner.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_fits_a_template_by_its_literal_parts() {
        assert!(fits("db://{table}/rows/{id}", "db://users/rows/7"));
        assert!(fits("file:///{+path}", "file:///a/b.txt"));
        assert!(fits("s://q{?page}", "s://q"));
        assert!(!fits("db://{table}/rows/{id}", "db://users/columns/7"));
        assert!(!fits("db://{table}.csv", "db://users.json"));
        assert!(!fits("db://users", "db://users/7"));
        assert!(!fits("ab{x}bc", "abc"));
    }

    #[test]
    fn templates_overlap_where_one_uri_could_fit_both() {
        assert!(overlap("file:///{path}", "file:///logs/{name}.txt"));
        assert!(overlap("db://users", "db://{table}"));
        assert!(!overlap("db://users/{id}", "db://orders/{id}"));
        assert!(!overlap("db://{table}.csv", "db://{table}.json"));
    }

    #[test]
    fn any_servers_id_survives_in_a_uri() {
        for (id, uri) in
            [("a/b {c}%", "x://y/{z}"), ("..", "ui://v"), ("é", "mcp-host://server/s/x:")]
        {
            assert_eq!(unqualify(&qualify(id, uri)), Some((id.to_owned(), uri)));
        }
    }
}
