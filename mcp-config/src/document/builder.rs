//! Makes a tree from its leaves up.

use super::tree::{Element, Shape, Tree, Value, holds_json};
use super::{Member, Node, too_deep};
use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use crate::positions::keep_last_of_each_key;
use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Builder {
    tree: Tree,
    /// The elements of the maps and lists that are still open, the innermost last.
    pending: Vec<Element>,
}

/// A map or a list that takes the elements added from now on.
pub(crate) struct Open(usize);

impl Builder {
    pub(super) fn store(&mut self, text: &str) -> Span {
        let start = self.tree.texts.len();
        self.tree.texts.push_str(text);
        (start..self.tree.texts.len()).into()
    }

    pub(super) fn stored(&self, part: Span) -> &str {
        self.tree.text(part)
    }

    pub(crate) fn scalar(&mut self, shape: Shape, text: &str, at: Span) -> Value {
        if shape == Shape::Text && holds_json(text) {
            self.tree.embedded.push((self.tree.texts.len(), OnceLock::new()));
        }
        Value { shape, contents: self.store(if shape == Shape::Null { "" } else { text }), at }
    }

    pub(crate) fn open(&self) -> Open {
        Open(self.pending.len())
    }

    pub(super) fn count(&self, open: &Open) -> usize {
        self.pending.len() - open.0
    }

    pub(super) fn item(&mut self, value: Value) {
        self.pending.push(Element { value, ..Element::default() });
    }

    pub(crate) fn member(&mut self, key: &str, key_at: Span, value: Value) {
        let key = self.store(key);
        self.member_with_stored(key, key_at, value);
    }

    pub(super) fn member_with_stored(&mut self, key: Span, key_at: Span, value: Value) {
        self.pending.push(Element { key, key_at, value, ..Element::default() });
    }

    /// Adds `member` of another tree, with `value` in place of its own.
    pub(crate) fn member_like(&mut self, member: &Member, value: Value) {
        let Member { at, repeated, unnamed, .. } = *member;
        let key = self.store(&member.key);
        self.pending.push(Element { key, key_at: at, value, repeated, unnamed });
    }

    /// Adds the members with new keys from `sources`, each a map or a list of maps.
    pub(super) fn merge(&mut self, open: &Open, sources: &[Value]) {
        let Self { tree, pending } = self;
        let maps = sources.iter().flat_map(|&source| {
            tree.elements(source, Shape::List).iter().map(|item| item.value).chain([source])
        });
        let mut keys: HashSet<_> = pending[open.0..].iter().map(|it| tree.text(it.key)).collect();
        let members = maps.flat_map(|map| tree.elements(map, Shape::Map));
        pending.extend(members.filter(|member| keys.insert(tree.text(member.key))));
    }

    /// Ends a map in which the last of each key stands, in the place of the first.
    pub(super) fn close_map(&mut self, open: Open, at: Span) -> Value {
        let Self { tree, pending } = self;
        let key = |member: &Element| tree.text(member.key);
        let kept = keep_last_of_each_key(&mut pending[open.0..], key, |later, earlier| {
            let node = |element: &Element| Node::new(tree, element.value);
            later.repeated = earlier.repeated || node(later).contradicts(node(earlier));
        });
        pending.truncate(open.0 + kept);
        self.close(open, Shape::Map, at)
    }

    /// Ends a list, or a map that keeps equal keys.
    pub(crate) fn close(&mut self, open: Open, shape: Shape, at: Span) -> Value {
        let start = self.tree.elements.len();
        self.tree.elements.extend(self.pending.drain(open.0..));
        Value { shape, contents: (start..self.tree.elements.len()).into(), at }
    }

    /// Copies `node` from another tree.
    pub(crate) fn copy(&mut self, node: Node) -> Value {
        if let Some(text) = node.text() {
            return self.scalar(node.shape(), text, node.at);
        }
        let open = self.open();
        self.copy_elements(node);
        self.close(open, node.shape(), node.at)
    }

    /// Adds the items or members of `node`, from another tree.
    pub(crate) fn copy_elements(&mut self, node: Node) {
        for item in node.items() {
            let value = self.copy(item);
            self.item(value);
        }
        for member in node.members() {
            let value = self.copy(member.node);
            self.member_like(&member, value);
        }
    }

    /// Copies `json`, which stands inside `depth` maps and lists, with everything in it at `at`.
    pub(crate) fn json(
        &mut self,
        json: &serde_json::Value,
        at: Span,
        depth: usize,
        limits: Limits,
    ) -> Result<Value, Diagnostic> {
        use serde_json::Value as Json;
        if depth > limits.nesting {
            return Err(too_deep(limits));
        }
        let open = self.open();
        Ok(match json {
            Json::Null => Value { at, ..Value::default() },
            Json::Bool(_) | Json::Number(_) => self.scalar(Shape::Bare, &json.to_string(), at),
            Json::String(text) => self.scalar(Shape::Text, text, at),
            Json::Array(items) => {
                for item in items {
                    let value = self.json(item, at, depth + 1, limits)?;
                    self.item(value);
                }
                self.close(open, Shape::List, at)
            }
            Json::Object(members) => {
                for (key, member) in members {
                    let value = self.json(member, at, depth + 1, limits)?;
                    self.member(key, at, value);
                }
                self.close(open, Shape::Map, at)
            }
        })
    }

    pub(super) fn finish(self, root: Value) -> Result<Tree, Diagnostic> {
        // Positions are 32 bits wide. Files are smaller than that, but code may hand in anything.
        if u32::try_from(self.tree.texts.len().max(self.tree.elements.len())).is_err() {
            return Err(Diagnostic::error("the entry is larger than the limit of 4 GiB"));
        }
        self.tree.values.store(self.tree.elements.len(), Relaxed);
        Ok(Tree { root, ..self.tree })
    }
}
