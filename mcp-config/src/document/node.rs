//! Views of a tree's values.

use super::tree::{Element, Shape, Tree, Value};
use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use crate::dialect::is_entry;
use std::borrow::Cow;

/// A value and its place.
#[derive(Clone, Copy)]
pub(crate) struct Node<'t> {
    tree: &'t Tree,
    shape: Shape,
    contents: Span,
    pub(crate) at: Span,
}

#[derive(Clone)]
pub(crate) struct Member<'t> {
    pub(crate) key: Cow<'t, str>,
    pub(crate) at: Span,
    pub(crate) node: Node<'t>,
    /// Whether it took the place of an earlier member with the same key and another value.
    pub(crate) repeated: bool,
    /// Whether the key was made up, for an item of a list that has no name.
    pub(crate) unnamed: bool,
}

impl<'t> Member<'t> {
    pub(crate) fn new(key: impl Into<Cow<'t, str>>, at: Span, node: Node<'t>) -> Self {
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

    pub(crate) fn repeat_error(&self) -> Option<Diagnostic> {
        self.repeated.then(|| {
            Diagnostic::error(format!("`{}` stands twice, with different values", self.name()))
                .with_help("remove or rename one of the duplicates, or merge them")
                .at(self.at)
        })
    }
}

impl<'t> Node<'t> {
    pub(super) fn new(tree: &'t Tree, Value { shape, contents, at }: Value) -> Self {
        Self { tree, shape, contents, at }
    }

    fn value(self) -> Value {
        Value { shape: self.shape, contents: self.contents, at: self.at }
    }

    pub(crate) fn shape(self) -> Shape {
        self.shape
    }

    /// A string, number or boolean, as text.
    pub(crate) fn text(self) -> Option<&'t str> {
        matches!(self.shape, Shape::Text | Shape::Bare).then(|| self.tree.text(self.contents))
    }

    /// A boolean, in any spelling that people or YAML 1.1 have for one.
    pub(crate) fn switch(self) -> Option<bool> {
        match self.text()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    fn elements(self, shape: Shape) -> &'t [Element] {
        self.tree.elements(self.value(), shape)
    }

    /// A list's items. Anything else has none.
    pub(crate) fn items(self) -> impl ExactSizeIterator<Item = Self> {
        self.elements(Shape::List).iter().map(|item| Self::new(self.tree, item.value))
    }

    /// A map's members. Anything else has none.
    pub(crate) fn members(self) -> impl ExactSizeIterator<Item = Member<'t>> {
        self.elements(Shape::Map).iter().map(move |element| self.view(element))
    }

    fn view(self, &Element { key, key_at, value, repeated, unnamed }: &Element) -> Member<'t> {
        let (key, node) = (self.tree.text(key).into(), Self::new(self.tree, value));
        Member { key, at: key_at, node, repeated, unnamed }
    }

    pub(crate) fn member(self, key: &str) -> Option<Member<'t>> {
        let has_key =
            |it: &&Element| it.key.range().len() == key.len() && self.tree.text(it.key) == key;
        self.elements(Shape::Map).iter().find(has_key).map(|element| self.view(element))
    }

    pub(crate) fn get(self, key: &str) -> Option<Self> {
        self.member(key).map(|member| member.node)
    }

    /// The member at a dotted `path`, whose steps may be nested or stand together in one key.
    pub(crate) fn find(self, path: &str) -> Option<Member<'t>> {
        let mut splits = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..]));
        let nested = |(key, rest)| {
            let outer = self.member(key)?;
            let inner = outer.node.find(rest)?;
            Some(Member { repeated: inner.repeated || outer.repeated, ..inner })
        };
        self.member(path).or_else(|| splits.find_map(nested))
    }

    /// Whether taking this for `earlier` would lose something. An entry that is off is no loss.
    pub(crate) fn contradicts(self, earlier: Self) -> bool {
        let is_off = |key, off| earlier.get(key).and_then(Self::switch) == Some(off);
        let is_spare = (is_off("disabled", true) || is_off("enabled", false)) && is_entry(earlier);
        !is_spare && !self.equals(earlier)
    }

    fn equals(self, other: Self) -> bool {
        let sorted = |node: Self| {
            let mut members: Vec<_> = node.members().collect();
            members.sort_by(|a, b| a.key.cmp(&b.key));
            members
        };
        let same_member = |(a, b): (Member<'t>, Member<'t>)| {
            a.key == b.key && a.repeated == b.repeated && a.node.equals(b.node)
        };
        self.text() == other.text()
            && (self.items().len(), self.members().len())
                == (other.items().len(), other.members().len())
            && self.items().zip(other.items()).all(|(a, b)| a.equals(b))
            && sorted(self).into_iter().zip(sorted(other)).all(same_member)
    }

    pub(crate) fn is_null(self) -> bool {
        self.shape == Shape::Null
    }

    pub(crate) fn is_map(self) -> bool {
        self.shape == Shape::Map
    }

    pub(crate) fn is_list(self) -> bool {
        self.shape == Shape::List
    }

    pub(crate) fn is_empty(self) -> bool {
        self.text().map_or(self.contents.range().is_empty(), |text| text.trim().is_empty())
    }

    /// An error that says what stands here in place of what was `expected`.
    pub(crate) fn mismatch(self, expected: &str) -> Diagnostic {
        let found = match self.shape {
            Shape::Null => "null",
            Shape::Text => "a string",
            Shape::Bare => "a number or a boolean",
            Shape::List => "a list",
            Shape::Map => "a map",
        };
        Diagnostic::error(format!("expected {expected}, but found {found}")).at(self.at)
    }

    /// Counts `more` values that were found within this one against its document's limit.
    pub(crate) fn count_values(self, more: usize, limits: Limits) -> Result<(), Diagnostic> {
        self.tree.count(more, limits, self.at)
    }

    /// Fails once its document is past the limit on values.
    pub(crate) fn check_values(self, limits: Limits) -> Result<(), Diagnostic> {
        self.count_values(0, limits)
    }

    /// For a string that holds a JSON map or list, that value; otherwise the node itself.
    pub(crate) fn unpacked(self, limits: Limits) -> Result<Self, Diagnostic> {
        if self.shape == Shape::Text { self.tree.unpack(self.value(), limits) } else { Ok(self) }
    }
}
