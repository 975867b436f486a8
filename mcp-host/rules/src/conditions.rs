//! The conditions that rules and limits share: all but those on arguments.

use mcp_config::{Claims, Pattern};
use smallvec::SmallVec;

use crate::request::{HINTS, HintsNeeded, Request, Subject};
use crate::uri;

/// `None` where the key is not given. Most have one pattern, which a decision then reads in place.
pub(crate) type Patterns = Option<SmallVec<[Pattern; 1]>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Conditions {
    pub(crate) agents: Patterns,
    pub(crate) users: Patterns,
    pub(crate) servers: Patterns,
    pub(crate) tools: Patterns,
    pub(crate) prompts: Patterns,
    pub(crate) resources: Patterns,
    pub(crate) claims: Option<Claims>,
    /// In the order of [`HINTS`].
    pub(crate) hints: [Option<bool>; HINTS.len()],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    No,
    Yes,
    /// Some of a template's URIs may match.
    Partly,
    /// Servers would disagree on what the URI names.
    Ambiguous,
}

impl Conditions {
    /// Hints come last, so that nobody starts a server to learn what does not matter.
    pub(crate) fn fit(&self, request: &Request) -> Result<Fit, HintsNeeded> {
        let fit = self.fit_subject(request.subject);
        if fit == Fit::No || !self.fit_caller(request) {
            return Ok(Fit::No);
        }
        if !self.tests_hints() {
            return Ok(fit);
        }
        let hints = request.hints.ok_or(HintsNeeded)?;
        let mut pairs = self.hints.iter().zip(hints.0);
        Ok(pairs.all(|(wanted, hint)| wanted.is_none_or(|it| it == hint)).into())
    }

    /// Whether those on the server, the agent and the user hold.
    pub(crate) fn fit_caller(&self, request: &Request) -> bool {
        let user = request.user;
        holds(&self.servers, Some(request.server))
            && holds(&self.agents, request.agent)
            && holds(&self.users, user.map(|(id, _)| id))
            && self
                .claims
                .as_ref()
                .is_none_or(|wanted| user.is_some_and(|(_, claims)| wanted.admit(claims)))
    }

    fn fit_subject(&self, subject: Subject) -> Fit {
        if !matches!(subject, Subject::Tool(_)) && self.tests_hints() {
            return Fit::No;
        }
        if !self.names_subjects() {
            return Fit::Yes;
        }
        match (subject, &self.tools, &self.prompts, &self.resources) {
            (Subject::Resource(uri), _, _, Some(_)) if uri::is_ambiguous(uri) => Fit::Ambiguous,
            (Subject::Tool(name), Some(patterns), _, _)
            | (Subject::Prompt(name), _, Some(patterns), _)
            | (Subject::Resource(name), _, _, Some(patterns)) => any(patterns, name).into(),
            (Subject::Template(template), _, _, Some(patterns)) => fit_template(patterns, template),
            _ => Fit::No,
        }
    }

    pub(crate) fn tests_hints(&self) -> bool {
        self.hints.iter().any(Option::is_some)
    }

    pub(crate) fn names_subjects(&self) -> bool {
        self.tools.is_some() || self.prompts.is_some() || self.resources.is_some()
    }
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

fn holds(patterns: &Patterns, name: Option<&str>) -> bool {
    patterns.as_ref().is_none_or(|patterns| name.is_some_and(|name| any(patterns, name)))
}

fn any(patterns: &[Pattern], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(name))
}

/// All that is known of a template's URIs is how they begin.
fn fit_template(patterns: &[Pattern], template: &str) -> Fit {
    let start = uri::normalize_uri(template.split('{').next().unwrap_or_default());
    let mut fit = Fit::No;
    for pattern in patterns {
        let Some(glob) = pattern.as_glob() else {
            fit = Fit::Partly;
            continue;
        };
        let fixed = glob.split('*').next().unwrap_or_default();
        if glob.ends_with('*') && pattern.matches(&start) {
            return Fit::Yes;
        } else if fixed.starts_with(&start) || (fixed != glob && start.starts_with(fixed)) {
            fit = Fit::Partly;
        }
    }
    fit
}
