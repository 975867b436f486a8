//! The condition on a user's claims, which rules and agents share.

use crate::Setting;
use serde_json::{Map, Value};

/// A claim's name, or a JSON pointer to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimName(Vec<String>);

impl ClaimName {
    /// A name that starts with `/` is a JSON pointer.
    pub fn new(name: &str) -> Self {
        Self(pointer_steps(name))
    }

    /// Its value among `claims`.
    pub fn find<'c>(&self, claims: &'c Map<String, Value>) -> Option<&'c Value> {
        let (first, rest) = self.0.split_first()?;
        // Each rule may ask. Unlike `get`, this passes over most names by their length alone.
        let (_, top) = claims.iter().find(|(name, _)| *name == first)?;
        rest.iter().try_fold(top, |value, step| match value {
            Value::Array(items) => items.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        })
    }
}

/// The steps of a JSON pointer, or the one step of a name.
pub fn pointer_steps(name: &str) -> Vec<String> {
    match name.strip_prefix('/') {
        Some(steps) => {
            steps.split('/').map(|it| it.replace("~1", "/").replace("~0", "~")).collect()
        }
        None => vec![name.to_owned()],
    }
}

/// Claims that a user must have, each with one of its values. With none, every user fits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(Vec<Claim>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Claim {
    name: ClaimName,
    /// As text, since a placeholder or a flag can give a number only that way.
    values: Vec<String>,
}

impl Claims {
    /// Reads a map from names to one value or a list.
    pub fn read(map: Setting) -> Option<Self> {
        let claims: Vec<_> = map.members()?.into_iter().map(Claim::read).collect();
        claims.into_iter().collect::<Option<_>>().map(Self)
    }

    /// Each claim's path, with the values that fit.
    pub fn iter(&self) -> impl Iterator<Item = (&[String], &[String])> {
        self.0.iter().map(|claim| (&claim.name.0[..], &claim.values[..]))
    }

    /// Whether a user with these claims fits.
    pub fn admit(&self, claims: &Map<String, Value>) -> bool {
        self.0.iter().all(|claim| claim.is_in(claims))
    }

    /// Whether every user who fits `other` fits these.
    pub fn cover(&self, other: &Self) -> bool {
        self.0.iter().all(|ours| other.0.iter().any(|theirs| ours.covers(theirs)))
    }
}

impl Claim {
    fn read((name, values): (&str, Setting)) -> Option<Self> {
        Some(Self { name: ClaimName::new(name), values: values.one_or_more(Setting::word)? })
    }

    fn is_in(&self, claims: &Map<String, Value>) -> bool {
        match self.name.find(claims) {
            // Entra calls it `scp`.
            Some(Value::String(scopes)) if self.name.0 == ["scope"] || self.name.0 == ["scp"] => {
                self.has(scopes) || scopes.split(' ').any(|scope| self.has(scope))
            }
            Some(Value::Array(items)) => items.iter().any(|item| self.equals(item)),
            Some(value) => self.equals(value),
            None => false,
        }
    }

    fn equals(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.has(text),
            Value::Number(_) | Value::Bool(_) => self.has(&value.to_string()),
            _ => false,
        }
    }

    fn has(&self, text: &str) -> bool {
        self.values.iter().any(|value| value == text)
    }

    fn covers(&self, other: &Self) -> bool {
        self.name == other.name && other.values.iter().all(|value| self.has(value))
    }
}
