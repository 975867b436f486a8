//! Which of a server's tools are offered.

use crate::diagnostic::Diagnostic;
use crate::origin::Origin;
use crate::regexes::Regex;
use std::sync::Arc;

/// A name, a `*` glob or a `/regex/`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Pattern {
    Glob(Box<str>),
    Regex(Regex),
}

impl Pattern {
    pub(crate) fn parse(text: &str, origin: &Origin) -> Result<Self, Diagnostic> {
        match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            Some(regex) => origin.regexes.get(regex, origin.limits).map(Self::Regex),
            None => Ok(Self::Glob(text.into())),
        }
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.is_match(name),
            Self::Glob(glob) => glob_matches(glob, name),
        }
    }
}

fn glob_matches(glob: &str, name: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else {
        return glob == name;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between
        .and_then(|name| {
            middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))
        })
        .is_some()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selector {
    pub(crate) include: Option<Vec<Pattern>>,
    pub(crate) exclude: Vec<Pattern>,
}

impl Selector {
    /// Whether one of `names` is included, and none excluded.
    pub(crate) fn selects(&self, names: &[&str]) -> bool {
        let any = |patterns: &[Pattern]| {
            patterns.iter().any(|it| names.iter().any(|name| it.matches(name)))
        };
        self.include.as_deref().is_none_or(any) && !any(&self.exclude)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolFilter {
    pub(crate) names: Selector,
    pub(crate) tags: Selector,
    /// Patterns over `SERVER_TOOL`, of which the last that matches decides.
    pub(crate) switches: Arc<[(Pattern, bool)]>,
}

impl ToolFilter {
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
        let switched_on = || {
            let name = format!("{server}_{tool}");
            self.switches
                .iter()
                .rfind(|(pattern, _)| pattern.matches(&name))
                .is_none_or(|(_, on)| *on)
        };
        self.names.selects(&[tool]) && (self.switches.is_empty() || switched_on())
    }
}
