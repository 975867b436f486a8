//! Stores a document in a few flat buffers. A block for each map and string would scatter a large
//! config over the heap, and cost more to free than to read.

use super::{Builder, Log, Node, check_values, json};
use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Shape {
    #[default]
    Null,
    Text,
    /// A number or a boolean, spelled as it was typed.
    Bare,
    List,
    Map,
}

/// A value within a tree. Copies share their contents, which is how YAML aliases stay cheap.
#[derive(Clone, Copy, Default)]
pub(crate) struct Value {
    pub(super) shape: Shape,
    /// Its part of the tree's texts, or for a list or a map of its elements.
    pub(super) contents: Span,
    pub(super) at: Span,
}

/// A map's member, or without a key a list's item.
#[derive(Clone, Copy, Default)]
pub(super) struct Element {
    pub(super) key: Span,
    pub(super) key_at: Span,
    pub(super) value: Value,
    pub(super) repeated: bool,
    pub(super) unnamed: bool,
}

#[derive(Default)]
pub(crate) struct Tree {
    pub(super) root: Value,
    pub(super) texts: String,
    pub(super) elements: Vec<Element>,
    /// The strings that may hold JSON, by where they start in `texts`. Each is read on demand.
    pub(super) embedded: Vec<(usize, OnceLock<Embedded>)>,
    /// The values of the whole document so far, with those that were found in its strings.
    pub(super) values: Arc<AtomicUsize>,
}

pub(super) struct Embedded {
    tree: Result<Box<Tree>, Diagnostic>,
    values: usize,
}

impl Tree {
    /// A tree of the one value that `build` makes.
    pub(crate) fn build(
        build: impl FnOnce(&mut Builder) -> Result<Value, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let mut builder = Builder::default();
        let root = build(&mut builder)?;
        builder.finish(root)
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node::new(self, self.root)
    }

    pub(super) fn text(&self, part: Span) -> &str {
        &self.texts[part.range()]
    }

    /// The elements of `value`, which has none unless it is of this `shape`.
    pub(super) fn elements(&self, value: Value, shape: Shape) -> &[Element] {
        if value.shape == shape { &self.elements[value.contents.range()] } else { &[] }
    }

    /// The JSON in the string `value`. Each use counts against the limit on values.
    pub(super) fn unpack(&self, value: Value, limits: Limits) -> Result<Node<'_>, Diagnostic> {
        let start = value.contents.range().start;
        let found = self.embedded.binary_search_by_key(&start, |(start, _)| *start);
        let (Ok(index), true) = (found, holds_json(self.text(value.contents))) else {
            return Ok(Node::new(self, value));
        };
        let Embedded { tree, values } = self.embedded[index].1.get_or_init(|| {
            let mut log = Log::new(limits);
            let root = json::read_embedded(self.text(value.contents), value.at, &mut log);
            let tree = root.and_then(|root| log.tree.finish(root));
            let within = |tree| Box::new(Self { values: Arc::clone(&self.values), ..tree });
            Embedded { tree: tree.map(within), values: log.elements }
        });
        self.count(*values, limits, value.at)?;
        tree.as_ref().map(|tree| tree.root()).map_err(Clone::clone)
    }

    pub(super) fn count(&self, more: usize, limits: Limits, at: Span) -> Result<(), Diagnostic> {
        check_values(self.values.fetch_add(more, Relaxed) + more, limits, at)
    }
}

pub(super) fn holds_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}
