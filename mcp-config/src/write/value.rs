//! A value to be written, whose maps keep their order.

#[derive(Clone)]
pub(super) enum Value {
    Null,
    Bool(bool),
    Text(String),
    List(Vec<Value>),
    Map(Members),
}

pub(super) type Members = Vec<(String, Value)>;

impl Value {
    pub(super) fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// A map that holds this value under `key`.
    pub(super) fn under(self, key: &str) -> Self {
        Self::Map(vec![(key.to_owned(), self)])
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::List(items) => items.is_empty(),
            Self::Map(members) => members.is_empty(),
            _ => false,
        }
    }

    /// JSON for people, whose later lines stand behind `indent`.
    pub(super) fn to_json(&self, indent: &str) -> String {
        let inner = format!("{indent}  ");
        match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Text(text) => quoted(text),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(|item| item.to_json(indent)).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(members) if members.is_empty() => "{}".to_owned(),
            Self::Map(members) => {
                let line = |(key, value): &(String, Self)| {
                    format!("{inner}{}: {}", quoted(key), value.to_json(&inner))
                };
                let lines: Vec<_> = members.iter().map(line).collect();
                format!("{{\n{}\n{indent}}}", lines.join(",\n"))
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// Adds a member, unless it is an empty list or map.
pub(super) fn put(members: &mut Members, key: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_empty() {
        members.push((key.to_owned(), value));
    }
}

/// A JSON string, which is a YAML string too.
pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
