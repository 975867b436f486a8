use super::{Log, json, too_deep};
use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use smol_str::SmolStr;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// A value and its place. Clones share their contents, which is how YAML aliases stay cheap.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub(crate) value: Value,
    pub(crate) at: Span,
}

#[derive(Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Text(SmolStr),
    /// A number or a boolean, spelled as it was typed.
    Bare(SmolStr),
    List(Arc<[Node]>),
    Map(Arc<[Member]>),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) key: SmolStr,
    pub(crate) at: Span,
    pub(crate) node: Node,
    /// Whether it took the place of an earlier member with the same key.
    pub(crate) repeated: bool,
    /// Whether the key was made up, for an item of a list that has no name.
    pub(crate) unnamed: bool,
}

impl Member {
    pub(crate) fn new(key: impl Into<SmolStr>, at: Span, node: Node) -> Self {
        Self { key: key.into(), at, node, repeated: false, unnamed: false }
    }

    /// The key for a message. What stands behind `:` or `=`, or has no value of its own, may be a
    /// value that was written in the wrong place.
    pub(crate) fn name(&self) -> String {
        match self.key.split_once([':', '=']) {
            _ if self.node.is_null() => "…".to_owned(),
            Some((name, _)) => format!("{name}…"),
            None => self.key.to_string(),
        }
    }

    pub(crate) fn repeat_warning(&self) -> Option<Diagnostic> {
        self.repeated.then(|| {
            Diagnostic::warning(format!(
                "the key `{}` appears twice, and the last one counts",
                self.name()
            ))
            .with_help("remove or rename one of the duplicates")
            .at(self.at)
        })
    }
}

impl Value {
    /// A map in which the last of each key stands, in the place of the first.
    pub(crate) fn map(members: Vec<Member>) -> Self {
        Self::Map(last_of_each_key(members).into())
    }
}

/// The last member of each key, in the place of the first.
pub(crate) fn last_of_each_key(members: Vec<Member>) -> Vec<Member> {
    if has_distinct_keys(&members) {
        return members;
    }
    let mut places = HashMap::with_capacity(members.len());
    let mut unique: Vec<Member> = Vec::with_capacity(members.len());
    for member in members {
        match places.entry(member.key.clone()) {
            Entry::Occupied(place) => unique[*place.get()] = Member { repeated: true, ..member },
            Entry::Vacant(place) => {
                place.insert(unique.len());
                unique.push(member);
            }
        }
    }
    unique
}

fn has_distinct_keys(members: &[Member]) -> bool {
    if members.len() <= 8 {
        return (1..members.len())
            .all(|at| members[..at].iter().all(|it| it.key != members[at].key));
    }
    let mut seen = HashSet::with_capacity(members.len());
    members.iter().all(|member| seen.insert(&member.key))
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { value, at: Span::default() }
    }
}

impl Node {
    pub(crate) fn from_json(
        json: &serde_json::Value,
        levels: usize,
        limits: Limits,
    ) -> Result<Self, Diagnostic> {
        use serde_json::Value as Json;
        let inner = |json| match levels.checked_sub(1) {
            Some(levels) => Self::from_json(json, levels, limits),
            None => Err(too_deep(limits)),
        };
        Ok(Self::from(match json {
            Json::Null => Value::Null,
            Json::Bool(_) | Json::Number(_) => Value::Bare(json.to_string().into()),
            Json::String(text) => Value::Text(text.as_str().into()),
            Json::Array(items) => Value::List(items.iter().map(inner).collect::<Result<_, _>>()?),
            Json::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, json)| Ok(Member::new(&**key, Span::default(), inner(json)?)));
                Value::Map(members.collect::<Result<_, Diagnostic>>()?)
            }
        }))
    }

    /// A string, number or boolean, as text.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Bare(text) => Some(text),
            _ => None,
        }
    }

    /// A boolean, in any spelling that people or YAML 1.1 have for one.
    pub(crate) fn switch(&self) -> Option<bool> {
        match self.text()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// A list's items. Anything else has none.
    pub(crate) fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// A map's members. Anything else has none.
    pub(crate) fn members(&self) -> &[Member] {
        if let Value::Map(members) = &self.value { members } else { &[] }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().find(|member| &*member.key == key)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.member(key).map(|member| &member.node)
    }

    /// The member at a dotted `path`, whose steps may be nested or stand together in one key.
    pub(crate) fn find(&self, path: &str) -> Option<&Member> {
        let mut splits = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
        self.member(path).or_else(|| splits.find_map(|(key, rest)| self.get(key)?.find(rest)))
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.value, Value::List(_))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text().is_none_or(|text| text.trim().is_empty())
            && self.items().is_empty()
            && self.members().is_empty()
    }

    /// An error that says what stands here in place of what was `expected`.
    pub(crate) fn mismatch(&self, expected: &str) -> Diagnostic {
        let found = match self.value {
            Value::Null => "null",
            Value::Text(_) => "a string",
            Value::Bare(_) => "a number or a boolean",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        Diagnostic::error(format!("expected {expected}, but found {found}")).at(self.at)
    }

    /// For a string that holds a JSON map or list, that value; otherwise the node itself.
    pub(crate) fn unpacked(&self, limits: Limits) -> Result<Self, Diagnostic> {
        match &self.value {
            Value::Text(text) if text.trim_start().starts_with(['{', '[']) => {
                json::read_embedded(text, self.at, &mut Log::new(limits))
            }
            _ => Ok(self.clone()),
        }
    }
}
