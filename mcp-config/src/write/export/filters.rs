//! An entry's filters and its host's rules on tools, as our own lists. They never get wider.

use super::text::Speller;
use crate::dialect::keys::Selection;
use crate::filter::{Pattern, Selector, glob_matches};
use crate::settings::Switch;
use crate::write::value::{Members, Value, put};
use mcp_interp::escape;

/// A tool must be in every list of inclusions, and each needs a key of its own.
const INCLUSIONS: [&str; 6] = [
    "include_tools",
    "includeTools",
    "enabled_tools",
    "enabledTools",
    "allowedTools",
    "allowed_tools",
];

/// Adds the lists to `members`, and says whether they hide more than the original does.
pub(super) fn write(speller: &Speller<'_>, members: &mut Members) -> Result<bool, &'static str> {
    const TAGS: &str = "our form has no filter on tags";
    let filter = speller.entry.filter.as_deref().cloned().unwrap_or_default();
    if filter.tags != Selector::default() {
        return Err(TAGS);
    }
    let texts = |patterns: &[Pattern]| patterns.iter().map(pattern).collect::<Vec<_>>();
    let mut include: Vec<_> = filter.names.include.iter().map(|list| texts(list)).collect();
    let mut exclude = texts(&filter.names.exclude);
    for list in &speller.entry.open_filters {
        let items = list.items.iter().map(|item| speller.text(item));
        match list.selection {
            Selection::IncludeTags | Selection::ExcludeTags => return Err(TAGS),
            Selection::Exclude => exclude.extend(items),
            _ => include.push(items.collect()),
        }
    }
    let switched = Switched::of(&filter.switches, &speller.entry.id);
    include.extend(
        switched.only.map(|globs| globs.iter().map(|it| escape(it).into_owned()).collect()),
    );
    exclude.extend(switched.off.iter().map(|glob| in_any_spelling(glob)));
    if include.len() > INCLUSIONS.len() {
        return Err("it has more lists of tools than our form has keys for");
    }
    members.extend(
        INCLUSIONS.iter().zip(include).map(|(key, list)| (key.to_string(), Value::list(list))),
    );
    put(members, "exclude_tools", Value::list(exclude));
    Ok(switched.is_narrower)
}

fn pattern(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Glob(glob) => escape(glob).into_owned(),
        Pattern::Regex(regex) => format!("/{}/", regex.text()),
    }
}

/// What a host's rules, of which the last that matches decides, leave of one server's tools.
#[derive(Default)]
struct Switched {
    only: Option<Vec<String>>,
    off: Vec<String>,
    /// An exclusion always wins with us, also over a later rule that makes an exception to it.
    is_narrower: bool,
}

impl Switched {
    fn of(switches: &[Switch], server: &str) -> Self {
        let mut all = Self::default();
        for switch in switches {
            for glob in switch.tool_globs(server) {
                if glob.chars().all(|c| c == '*') {
                    all = Self { only: (!switch.is_on).then(Vec::new), ..Self::default() };
                } else if switch.is_on {
                    all.off.retain(|off| *off != glob);
                    all.is_narrower |= all
                        .off
                        .iter()
                        .any(|off| glob_matches(off, &glob) || glob_matches(&glob, off));
                    all.only.iter_mut().for_each(|only| only.push(glob.clone()));
                } else if !all.off.contains(&glob) {
                    all.off.push(glob);
                }
            }
        }
        all
    }
}

/// A host's denial holds in any case, and for the name that its model sees, with `_` for a sign.
fn in_any_spelling(glob: &str) -> String {
    let part = |c: char| match c {
        '*' => ".*".to_owned(),
        '_' => r"[_\W]".to_owned(),
        c if c.is_ascii_punctuation() && c != '-' => format!(r"\x{:02x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("/(?i)^{}$/", glob.chars().map(part).collect::<String>())
}
