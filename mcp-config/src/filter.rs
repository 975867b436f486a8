//! Which of a server's tools are offered.

use crate::diagnostic::{Diagnostic, printable};
use crate::dialect::keys::Selection;
use crate::origin::Origin;
use crate::regexes::Regex;
use crate::settings::Switch;
use crate::suggest::{fold, nearest};
use crate::template::Text;
use smol_str::SmolStr;
use std::sync::Arc;

/// In a shorter part of a glob, one letter makes another word, as in `get_*` and `set_*`.
const SHORTEST_STEM: usize = 5;
const FOREIGN_SYNTAX: [char; 10] = ['?', '[', '{', '|', '^', '$', '\\', ';', '"', '\''];

/// A tool that is neither listed nor callable, because an exclusion was probably meant for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WithheldTool {
    /// The tool's name, as its server lists it.
    pub name: String,
    /// Why, and what to change in the config. It is safe to print.
    pub reason: String,
}

/// One key's list of tools or tags, as it was written.
pub(crate) struct FilterList {
    pub(crate) selection: Selection,
    pub(crate) items: Vec<Text>,
}

/// A name, a `*` glob or a `/regex/`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pattern {
    Glob(SmolStr),
    Regex(Regex),
}

impl Pattern {
    /// The patterns in one item of a list: a regular expression, or names with commas between.
    fn parse(text: &str, excludes: bool, origin: &Origin) -> Result<Vec<Self>, Diagnostic> {
        let text = text.trim();
        if let Some(regex) = text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            return Ok(vec![Self::Regex(origin.regexes.get(regex, origin.limits)?)]);
        }
        // Taken as a name, it would match nothing, and so exclude nothing.
        let is_foreign = text.starts_with(['/', '!']) || text.contains(FOREIGN_SYNTAX);
        if excludes && is_foreign {
            return Err(Diagnostic::error("this is neither a name, a `*` glob nor a `/regex/`")
                .with_help("list each name apart, or write a regular expression between slashes"));
        }
        let mut names: Vec<_> = text.split([',', '\n']).map(str::trim).collect();
        if excludes && text.contains(' ') {
            names.extend(text.split([',', ' ']));
        }
        names.retain(|name| !name.is_empty());
        Ok(names.into_iter().map(|name| Self::Glob(name.into())).collect())
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.is_match(name),
            Self::Glob(glob) => glob_matches(glob, name),
        }
    }

    fn text(&self) -> &str {
        match self {
            Self::Regex(regex) => regex.text(),
            Self::Glob(glob) => glob,
        }
    }

    /// Only a pattern with `__` is held against catalogue names. Otherwise `git*` would hide every
    /// tool of a server called `github`.
    fn is_qualified(&self) -> bool {
        self.text().contains("__")
    }

    /// Whether it matches the tool's own name, `SERVER__TOOL`, or Claude Code's `mcp__SERVER__TOOL`.
    fn names_tool(&self, server: &str, tool: &str) -> bool {
        let qualified = |prefix| self.matches(&format!("{prefix}{server}__{tool}"));
        self.matches(tool) || (self.is_qualified() && (qualified("") || qualified("mcp__")))
    }

    fn nearly_spells(&self, server: &str, tool: &str) -> bool {
        let Self::Glob(glob) = self else { return false };
        let qualified = glob.strip_prefix("mcp__").unwrap_or(glob).split_once("__");
        match qualified {
            Some((prefix, rest)) if nearest(prefix, [server]).is_some() => {
                nearly_matches(rest, tool)
            }
            _ => nearly_matches(glob, tool),
        }
    }
}

fn nearly_matches(glob: &str, name: &str) -> bool {
    if !glob.contains('*') {
        return nearest(glob, [name]).is_some();
    }
    let spelling = |text: &str| text.trim().to_lowercase().replace('-', "_");
    if glob_matches(&spelling(glob), &spelling(name)) {
        return true;
    }
    // A slip in the stem of `stem*` or `*stem`.
    let (stem, name) = (fold(glob.trim_matches('*')), fold(name));
    let part = |length: usize| match (glob.starts_with('*'), glob.ends_with('*')) {
        (false, true) => name.get(..length),
        (true, false) => name.get(name.len().checked_sub(length)?..),
        _ => None,
    };
    stem.len() >= SHORTEST_STEM
        && nearest(&stem, (stem.len() - 1..=stem.len() + 1).filter_map(part)).is_some()
}

pub(crate) fn glob_matches(glob: &str, name: &str) -> bool {
    // Most patterns that a name meets differ from it in their first bytes.
    let is_equal = |(own, other): &(u8, u8)| own == other && *own != b'*';
    let common = glob.bytes().zip(name.bytes()).take_while(is_equal).count();
    if glob.as_bytes().get(common) != Some(&b'*') {
        return common == glob.len() && common == name.len();
    }
    let (name, rest) = (&name[common..], &glob[common + 1..]);
    let star = rest.bytes().rposition(|byte| byte == b'*');
    let (middle, last) = star.map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
    name.strip_suffix(last)
        .and_then(|name| {
            middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))
        })
        .is_some()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selector {
    /// Each list narrows the others.
    pub(crate) include: Vec<Vec<Pattern>>,
    pub(crate) exclude: Vec<Pattern>,
}

impl Selector {
    /// Whether one of `names` is included, and none excluded.
    pub(crate) fn selects(&self, names: &[&str]) -> bool {
        let any = |patterns: &[Pattern]| {
            patterns.iter().any(|it| names.iter().any(|name| it.matches(name)))
        };
        self.include.iter().all(|list| any(list)) && !any(&self.exclude)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolFilter {
    pub(crate) names: Selector,
    pub(crate) tags: Selector,
    /// The rules of the file's host.
    pub(crate) switches: Arc<[Switch]>,
}

impl ToolFilter {
    /// Adds `list`, with the `value` of each item, and says what is wrong with it.
    pub(crate) fn add(
        &mut self,
        list: &FilterList,
        origin: &Origin,
        mut value: impl FnMut(&Text) -> Option<String>,
    ) -> Vec<Diagnostic> {
        let excludes = matches!(list.selection, Selection::Exclude | Selection::ExcludeTags);
        let (mut patterns, mut problems) = (Vec::new(), Vec::new());
        for text in &list.items {
            match Pattern::parse(&value(text).unwrap_or_default(), excludes, origin) {
                Ok(parsed) => patterns.extend(parsed),
                Err(problem) => problems.push(text.about(problem)),
            }
        }
        let selector = match list.selection {
            Selection::IncludeTags | Selection::ExcludeTags => &mut self.tags,
            _ => &mut self.names,
        };
        if excludes {
            selector.exclude.extend(patterns);
        } else if !patterns.iter().any(|it| it.text() == "*")
            || list.selection == Selection::IncludeTags
        {
            selector.include.push(patterns);
        }
        problems
    }

    /// The filter without the switches that can't concern `server`, so that two can be compared.
    pub(crate) fn within(&self, server: &str) -> Self {
        let concerning = self.switches.iter().filter(|switch| switch.concerns(server));
        let switches = concerning.skip_while(|switch| switch.is_on).cloned().collect();
        Self { switches, ..self.clone() }
    }

    pub(crate) fn idle_inclusions(&self, offered: &[&str]) -> Vec<&str> {
        let patterns = self.names.include.iter().flatten();
        patterns
            .filter(|it| !offered.iter().any(|tool| it.matches(tool)))
            .map(Pattern::text)
            .collect()
    }

    pub(crate) fn allows_tags(&self, definition: &str) -> bool {
        if self.tags == Selector::default() {
            return true;
        }
        let definition: serde_json::Value = serde_json::from_str(definition).unwrap_or_default();
        let lists = ["/_meta/fastmcp/tags", "/_meta/_fastmcp/tags"]
            .map(|path| definition.pointer(path)?.as_array());
        self.tags.selects(
            &lists
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|tag| tag.as_str())
                .collect::<Vec<_>>(),
        )
    }

    pub(crate) fn allows(&self, server: &str, tool: &str) -> bool {
        let Selector { include, exclude } = &self.names;
        include.iter().all(|patterns| patterns.iter().any(|it| it.matches(tool)))
            && !exclude.iter().any(|pattern| pattern.names_tool(server, tool))
            && self.switches.iter().rfind(|it| it.matches(server, tool)).is_none_or(|it| it.is_on)
    }

    pub(crate) fn withheld(
        &self,
        server: &str,
        listed: &[&str],
        catalogue_name: impl Fn(&str) -> String,
    ) -> Vec<WithheldTool> {
        let names_in_catalogue = |pattern: &Pattern, tool| {
            pattern.is_qualified() && pattern.matches(&catalogue_name(tool))
        };
        let is_idle = |pattern: &&Pattern| {
            !listed
                .iter()
                .any(|it| pattern.names_tool(server, it) || names_in_catalogue(pattern, it))
        };
        let idle: Vec<_> = self.names.exclude.iter().filter(is_idle).collect();
        let mut withheld = Vec::new();
        for &tool in listed.iter().filter(|tool| self.allows(server, tool)) {
            let reason = if self.names.exclude.iter().any(|it| names_in_catalogue(it, tool)) {
                format!("the config excludes `{tool}` by its catalogue name")
            } else if let Some(slip) = idle.iter().find(|it| it.nearly_spells(server, tool)) {
                format!(
                    "`{tool}` is withheld, since the exclusion `{}` matches no tool and nearly \
                     spells it; correct that exclusion, or remove it",
                    slip.text()
                )
            } else {
                continue;
            };
            withheld.push(WithheldTool { name: tool.to_owned(), reason: printable(reason) });
        }
        withheld
    }
}

#[cfg(test)]
mod tests {
    use super::glob_matches;

    fn by_definition(glob: &[char], name: &[char]) -> bool {
        match glob.split_first() {
            None => name.is_empty(),
            Some(('*', rest)) => (0..=name.len()).any(|at| by_definition(rest, &name[at..])),
            Some((own, rest)) => name.first() == Some(own) && by_definition(rest, &name[1..]),
        }
    }

    #[test]
    fn a_star_stands_for_any_text_in_every_short_glob() {
        // The last two share their first byte.
        let letters = ['*', 'a', 'é', 'è'];
        let mut words = vec![Vec::new()];
        for at in 0..1 + 4 + 16 + 64 {
            words.extend(letters.map(|letter| [&words[at][..], &[letter]].concat()));
        }
        for (glob, name) in words.iter().flat_map(|glob| words.iter().map(move |it| (glob, it))) {
            let (text, named) = (String::from_iter(glob), String::from_iter(name));
            assert_eq!(glob_matches(&text, &named), by_definition(glob, name), "{text} {named}");
        }
    }
}
