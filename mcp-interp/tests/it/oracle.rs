//! The standard grammar once more, on regular expressions, sharing no code with the crate.

use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

static START: LazyLock<Regex> = LazyLock::new(|| {
    let agent = "agent_(?:id|address|dir)";
    Regex::new(&format!(
        r"(?<run>\$+)(?<open>[{{<])|\{{(?<doubled>\{{{agent}\}})\}}|\{{(?<agent>{agent})\}}"
    ))
    .unwrap()
});
static INSIDE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)^(?<head>.*?)(?::(?<modifier>[-?])(?<text>.*))?$").unwrap());
static HEAD: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"[A-Za-z_][A-Za-z0-9_.-]*",
        r"env:[A-Za-z_][A-Za-z0-9_.()-]*",
        r"header:[A-Za-z0-9!#$%&'*+.^_`|~-]+",
        r"(?:input|file):[^\x00-\x1f\x7f]+",
        r"(?<other>[A-Za-z_][A-Za-z0-9_.-]*:[A-Za-z_][^\x00-\x1f\x7f]*)",
        "/",
    ];
    Regex::new(&format!("^(?:{})$", forms.join("|"))).unwrap()
});

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Text(String),
    Missing(BTreeSet<String>),
    Malformed,
}

pub(crate) fn expand(text: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Outcome {
    let mut missing = BTreeSet::new();
    match walk(text, lookup, &mut missing) {
        None => Outcome::Malformed,
        Some(text) if missing.is_empty() => Outcome::Text(text),
        Some(_) => Outcome::Missing(missing),
    }
}

fn walk(
    mut rest: &str,
    lookup: &dyn Fn(&str) -> Option<String>,
    missing: &mut BTreeSet<String>,
) -> Option<String> {
    let mut out = String::new();
    while let Some(found) = START.captures(rest) {
        out += &rest[..found.get_match().start()];
        rest = &rest[found.get_match().end()..];
        if let Some(doubled) = found.name("doubled") {
            out += doubled.as_str();
            continue;
        }
        let (key, modifier, text) = if let Some(agent) = found.name("agent") {
            (agent.as_str(), "", "")
        } else {
            let (run, open) = (found["run"].len(), &found["open"]);
            out += &"$".repeat(run / 2);
            match (run % 2, placeholder(rest, open)) {
                (1, Some((parts, after))) => {
                    rest = after;
                    parts
                }
                (1, None) if open == "{" => return None,
                (odd, _) => {
                    out += &format!("{}{open}", "$".repeat(odd));
                    continue;
                }
            }
        };
        let mut lacking = BTreeSet::new();
        let default = if modifier == "-" { Some(walk(text, lookup, &mut lacking)?) } else { None };
        match (lookup(key).filter(|value| modifier.is_empty() || !value.is_empty()), default) {
            (Some(value), _) => out += &value,
            (None, Some(default)) => {
                out += &default;
                missing.extend(lacking);
            }
            (None, None) => _ = missing.insert(key.to_owned()),
        }
    }
    Some(out + rest)
}

/// The key, modifier and text of the placeholder whose inside starts `text`, and what follows it.
fn placeholder<'t>(text: &'t str, open: &str) -> Option<((&'t str, &'t str, &'t str), &'t str)> {
    let brackets = if open == "{" { ['{', '}'] } else { ['<', '>'] };
    let mut depth = 1;
    let (end, _) = text.match_indices(brackets).find(|(_, bracket)| {
        depth += if *bracket == open { 1 } else { -1 };
        depth == 0
    })?;
    let parts = INSIDE.captures(&text[..end])?;
    let part = |name| parts.name(name).map_or("", |part| part.as_str());
    let head = part("head");
    let is_unknown_source = HEAD.captures(head)?.name("other").is_some();
    if head.contains(brackets)
        || (is_unknown_source && (head.starts_with("env:") || head.starts_with("header:")))
    {
        return None;
    }
    let key = if head == "/" { "pathSeparator" } else { head.strip_prefix("env:").unwrap_or(head) };
    Some(((key, part("modifier"), part("text")), &text[end + 1..]))
}
