//! Tests of a call's arguments.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::mem::discriminant;

use mcp_config::Pattern;
use mcp_host_core::RawObject;
use serde_json::value::RawValue;

use crate::width;

/// All that one rule asks of one argument.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Argument {
    /// As the file spells it.
    pub(crate) name: String,
    pub(crate) path: Vec<String>,
    pub(crate) present: bool,
    pub(crate) tests: Vec<Test>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Test {
    In(Vec<Scalar>),
    Matches(Pattern),
    Min(Number),
    Max(Number),
    Under(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scalar {
    Text(String),
    Number(Number),
    Switch(bool),
}

/// Whole numbers are compared exactly, since ids are often past what a float can tell apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    whole: Option<i128>,
    float: f64,
}

/// How many of an array's elements must pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantifier {
    All,
    Any,
}

/// Why an argument can't be judged. It completes "the argument `x` …".
pub(crate) type Doubt = &'static str;

const WRONG_TYPE: Doubt = "has the wrong type";
/// Each element or member takes about 100 bytes while it is judged.
const WIDEST: usize = 10_000;
const TOO_WIDE: Doubt = "is, or is in, an array or object of more than 10,000 items";

/// A JSON value that is parsed one level at a time, and only once for all rules.
pub(crate) struct Node {
    raw: Box<RawValue>,
    parsed: OnceCell<Result<Parsed, Doubt>>,
}

enum Parsed {
    Scalar(Scalar),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Argument {
    pub(crate) fn passes(&self, root: Option<&Node>, needs: Quantifier) -> Result<bool, Doubt> {
        let mut found = root;
        for step in &self.path {
            found = found.map_or(Ok(None), |node| node.child(step))?;
        }
        let Some(node) = found else { return Ok(!self.present) };
        let elements = match node.parsed()? {
            _ if self.tests.is_empty() => return Ok(self.present),
            Parsed::Array(elements) => elements,
            _ => std::slice::from_ref(node),
        };
        // Nothing stops early, so that a wrong type is found wherever it stands.
        let mut passed = 0;
        for element in elements {
            let Parsed::Scalar(value) = element.parsed()? else { return Err(WRONG_TYPE) };
            let mut passes = true;
            for test in &self.tests {
                passes &= test.passes(value)?;
            }
            passed += usize::from(passes);
        }
        Ok(passed > 0 && (needs == Quantifier::Any || passed == elements.len()))
    }
}

impl Test {
    fn passes(&self, value: &Scalar) -> Result<bool, Doubt> {
        let is_alike = |other| discriminant(other) == discriminant(value);
        match (self, value) {
            (Self::In(values), _) if values.iter().any(is_alike) => Ok(values.contains(value)),
            (Self::Matches(regex), Scalar::Text(text)) => Ok(regex.matches(text)),
            (Self::Min(min), Scalar::Number(number)) => Ok(number >= min),
            (Self::Max(max), Scalar::Number(number)) => Ok(number <= max),
            (Self::Under(folder), Scalar::Text(path)) => match path_parts(path) {
                Some(parts) => Ok(parts.get(..folder.len()).is_some_and(|start| start == folder)),
                None => Err("is not an absolute path, or holds a NUL or a backslash"),
            },
            _ => Err(WRONG_TYPE),
        }
    }
}

/// The parts of an absolute path, after `.`, `..` and `//` are resolved as text.
pub(crate) fn path_parts(path: &str) -> Option<Vec<&str>> {
    if path.contains(['\0', '\\']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in path.strip_prefix('/')?.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Some(parts)
}

impl Node {
    pub(crate) fn new(raw: &RawValue) -> Self {
        Self { raw: raw.to_owned(), parsed: OnceCell::new() }
    }

    fn parsed(&self) -> Result<&Parsed, Doubt> {
        self.parsed.get_or_init(|| parse(&self.raw)).as_ref().map_err(|doubt| *doubt)
    }

    fn child(&self, step: &str) -> Result<Option<&Self>, Doubt> {
        match self.parsed()? {
            Parsed::Scalar(_) => Err(WRONG_TYPE),
            Parsed::Array(items) => Ok(items.get(step.parse::<usize>().or(Err(WRONG_TYPE))?)),
            Parsed::Object(members) => {
                match members.iter().filter(|(key, _)| fold(key).eq(fold(step))).collect::<Vec<_>>()
                    [..]
                {
                    [] => Ok(None),
                    [(key, node)] if key == step => Ok(Some(node)),
                    _ => Err("is spelled in another letter case"),
                }
            }
        }
    }
}

/// Equal for all keys that Unicode case folding makes equal, such as `s` and `ſ`.
fn fold(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase)
}

fn parse(raw: &RawValue) -> Result<Parsed, Doubt> {
    if let Some(scalar) = Scalar::parse(raw.get()) {
        return Ok(Parsed::Scalar(scalar));
    }
    if width::exceeds(raw.get(), WIDEST) {
        return Err(TOO_WIDE);
    }
    if raw.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(raw.get()).or(Err(WRONG_TYPE))?;
        return Ok(Parsed::Array(items.into_iter().map(Node::new).collect()));
    }
    let object = RawObject::parse(raw).ok_or(WRONG_TYPE)?;
    let mut seen = HashSet::new();
    if !object.iter().all(|(key, _)| seen.insert(key)) {
        return Err("is in an object that has a key twice");
    }
    Ok(Parsed::Object(object.iter().map(|(key, raw)| (key.to_owned(), Node::new(raw))).collect()))
}

impl Scalar {
    pub(crate) fn parse(json: &str) -> Option<Self> {
        match json.bytes().next()? {
            b'"' => serde_json::from_str(json).ok().map(Self::Text),
            b't' | b'f' => json.parse().ok().map(Self::Switch),
            _ => Number::parse(json).map(Self::Number),
        }
    }
}

impl Number {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
        Some(Self { whole: text.parse().ok(), float })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.whole, other.whole) {
            (Some(ours), Some(theirs)) => Some(ours.cmp(&theirs)),
            _ => self.float.partial_cmp(&other.float),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
