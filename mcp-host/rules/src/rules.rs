//! Rules, and deciding by them.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::time::Duration;

use mcp_config::{Place, Secret};

use crate::arguments::{Argument, Node, Quantifier};
use crate::conditions::{Conditions, Fit};
use crate::request::{HintsNeeded, Request, Subject};

/// A rules file, with its placeholders filled in.
#[derive(Debug)]
pub struct Rules {
    pub(crate) default: Effect,
    pub(crate) rules: Vec<Rule>,
    pub(crate) limits: Vec<Limit>,
    pub(crate) approval: Approval,
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) label: Label,
    pub(crate) effect: Effect,
    pub(crate) reason: Option<String>,
    pub(crate) conditions: Conditions,
    pub(crate) arguments: Vec<Argument>,
}

#[derive(Debug)]
pub(crate) struct Limit {
    pub(crate) label: Label,
    pub(crate) terms: Terms,
}

/// What a reload must leave alone for a limit to keep its state.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Terms {
    pub(crate) conditions: Conditions,
    /// In the order of [`PER`].
    pub(crate) per: [bool; PER.len()],
    pub(crate) rate: Option<(u32, Duration)>,
    pub(crate) concurrent: Option<u32>,
}

pub(crate) const PER: [&str; 4] = ["agent", "user", "server", "tool"];

/// How messages name a rule or a limit, and where they point.
#[derive(Debug)]
pub(crate) struct Label {
    pub(crate) id: String,
    pub(crate) place: Place,
    /// Of each of its `servers`.
    pub(crate) server_places: Vec<Place>,
}

/// What a rule does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It goes ahead.
    Allow,
    /// It is refused.
    Deny,
    /// It goes ahead if a person approves.
    Ask,
}

impl Effect {
    pub(crate) const ALL: [Self; 3] = [Self::Allow, Self::Deny, Self::Ask];

    /// `allow`, `deny` or `ask`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Ask => "ask",
        }
    }
}

/// What the rules say about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision<'r> {
    /// What is to happen.
    pub effect: Effect,
    /// The rule's id, its position as in `#1`, or `default`.
    pub rule: &'r str,
    /// The rule's `reason`, or why the request could not be judged.
    pub reason: Option<Cow<'r, str>>,
}

/// The file's `approval` section.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approval {
    /// The service that decides.
    pub url: Option<Secret>,
    /// What to send it. The values are marked as sensitive.
    pub headers: http::HeaderMap,
    /// How long a call waits for an answer.
    pub timeout: Duration,
}

impl Default for Approval {
    fn default() -> Self {
        Self { url: None, headers: http::HeaderMap::new(), timeout: Duration::from_secs(5 * 60) }
    }
}

impl Rules {
    /// The first rule that matches decides.
    ///
    /// # Errors
    ///
    /// A rule that tests hints was reached, and the request has none yet.
    pub fn decide(&self, request: &Request) -> Result<Decision<'_>, HintsNeeded> {
        let given = request.arguments.filter(|raw| raw.get() != "null");
        let arguments = LazyCell::new(|| given.map(Node::new));
        for rule in &self.rules {
            match rule.conditions.fit(request)? {
                Fit::No | Fit::Partly => {}
                Fit::Ambiguous => return Ok(rule.doubt(AMBIGUOUS_URI.into())),
                Fit::Yes if rule.arguments.is_empty() => return Ok(rule.decision()),
                Fit::Yes => match rule.passes(arguments.as_ref()) {
                    Ok(false) => {}
                    Ok(true) => return Ok(rule.decision()),
                    Err(reason) => return Ok(rule.doubt(reason.into())),
                },
            }
        }
        Ok(self.by_default())
    }

    /// The mildest decision that some arguments might get. If it is a denial then all get one, and
    /// a list should leave the subject out.
    ///
    /// # Errors
    ///
    /// As for [`decide`](Self::decide).
    pub fn at_best(&self, request: &Request) -> Result<Decision<'_>, HintsNeeded> {
        if let Subject::Resource(_) = request.subject {
            return self.decide(&Request { arguments: None, ..*request });
        }
        let (mut asking, mut last) = (None, self.by_default());
        for rule in &self.rules {
            match (rule.conditions.fit(request)?, rule.effect) {
                (Fit::No, _) => {}
                (Fit::Yes, _) if rule.arguments.is_empty() => {
                    last = rule.decision();
                    break;
                }
                (_, Effect::Allow) => return Ok(rule.decision()),
                (_, Effect::Ask) => asking = asking.or(Some(rule)),
                (_, Effect::Deny) => {}
            }
        }
        Ok(match asking {
            Some(rule) if last.effect != Effect::Allow => rule.decision(),
            _ => last,
        })
    }

    /// The denial that this caller gets from this server whatever the subject, if that is certain.
    pub fn denies_server(&self, request: &Request) -> Option<Decision<'_>> {
        for rule in self.rules.iter().filter(|rule| rule.conditions.fit_caller(request)) {
            if rule.effect != Effect::Deny {
                return None;
            }
            let is_narrow = rule.conditions.names_subjects() || rule.conditions.tests_hints();
            if !is_narrow && rule.arguments.is_empty() {
                return Some(rule.decision());
            }
        }
        (self.default == Effect::Deny).then(|| self.by_default())
    }

    /// Who is asked, and for how long.
    pub fn approval(&self) -> &Approval {
        &self.approval
    }

    fn by_default(&self) -> Decision<'_> {
        Decision { effect: self.default, rule: "default", reason: None }
    }
}

const AMBIGUOUS_URI: &str = "the URI hides a `..`, a blank or a control character";

impl Rule {
    fn passes(&self, arguments: Option<&Node>) -> Result<bool, String> {
        let needs = if self.effect == Effect::Allow { Quantifier::All } else { Quantifier::Any };
        let mut passes = true;
        for argument in &self.arguments {
            let explain = |doubt| format!("the argument `{}` {doubt}", argument.name);
            passes &= argument.passes(arguments, needs).map_err(explain)?;
        }
        Ok(passes)
    }

    fn decision(&self) -> Decision<'_> {
        let reason = self.reason.as_deref().map(Cow::Borrowed);
        Decision { effect: self.effect, rule: &self.label.id, reason }
    }

    fn doubt(&self, reason: Cow<'static, str>) -> Decision<'_> {
        Decision { effect: Effect::Deny, rule: &self.label.id, reason: Some(reason) }
    }
}
