//! JSON that keeps the order of its members, since a model fills parameters in the order given.

use indexmap::IndexMap;
use mcp_host_core::RawObject;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

const DEPTH: usize = 100;

pub(super) type Object = IndexMap<String, Json>;

#[derive(Clone, PartialEq)]
pub(super) enum Json {
    Object(Object),
    Array(Vec<Json>),
    Scalar(Value),
}

pub(super) fn object<const N: usize>(members: [(&str, Json); N]) -> Object {
    members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

impl Json {
    pub(super) fn parse(raw: &RawValue) -> Result<Self, String> {
        Self::parse_at(raw, 0)
    }

    fn parse_at(raw: &RawValue, depth: usize) -> Result<Self, String> {
        if depth > DEPTH {
            return Err(format!("its schema is nested more than {DEPTH} deep"));
        }
        let inner = |raw| Self::parse_at(raw, depth + 1);
        if let Some(members) = RawObject::parse(raw) {
            let members = members
                .iter()
                .map(|(key, it)| Ok((key.to_owned(), Self::parse_at(it, depth + 1)?)));
            members.collect::<Result<_, _>>().map(Self::Object)
        } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
            items.into_iter().map(inner).collect::<Result<_, _>>().map(Self::Array)
        } else {
            let scalar = serde_json::from_str(raw.get());
            scalar.map(Self::Scalar).map_err(|_| "its schema has a value out of range".into())
        }
    }

    pub(super) fn as_object(&self) -> Option<&Object> {
        if let Self::Object(members) = self { Some(members) } else { None }
    }

    /// An array's items. Anything else has none.
    pub(super) fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    pub(super) fn scalar(&self) -> &Value {
        if let Self::Scalar(value) = self { value } else { &Value::Null }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        self.scalar().as_str()
    }

    /// What a reference within this document, such as `#/$defs/a`, points at.
    pub(super) fn resolve(&self, reference: &str) -> Option<&Self> {
        let pointer =
            reference.strip_prefix('#').filter(|it| it.is_empty() || it.starts_with('/'))?;
        let pointer = percent_encoding::percent_decode_str(pointer).decode_utf8_lossy();
        pointer.split('/').skip(1).try_fold(self, |node, step| match node {
            Self::Object(members) => members.get(&step.replace("~1", "/").replace("~0", "~")),
            _ => node.items().get(step.parse::<usize>().ok()?),
        })
    }

    /// About as many bytes as its text has.
    pub(super) fn size(&self) -> usize {
        2 + match self {
            Self::Object(members) => members.iter().map(|(key, it)| key.len() + it.size()).sum(),
            Self::Array(items) => items.iter().map(Self::size).sum(),
            Self::Scalar(value) => value.as_str().map_or(4, str::len),
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::Scalar(text.into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => serializer.collect_map(members),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Scalar(value) => value.serialize(serializer),
        }
    }
}
