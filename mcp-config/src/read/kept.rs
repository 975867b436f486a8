//! An entry as it was written, kept so that code can add to it.

use super::entry::read_entry;
use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use crate::document::{Builder, Member, Shape, Tree, Value};
use crate::entry::Entry;
use crate::origin::Origin;
use std::sync::Arc;

/// A map of one member, the entry.
pub(crate) struct Kept(Tree);

impl Kept {
    pub(crate) fn of_json(
        id: &str,
        entry: &serde_json::Value,
        at: Span,
        limits: Limits,
    ) -> Result<Self, Diagnostic> {
        let tree = Tree::build(|tree| tree.json(entry, at, 0, limits))?;
        Self::of(&Member::new(id, at, tree.root()), limits)
    }

    pub(super) fn of(member: &Member, limits: Limits) -> Result<Self, Diagnostic> {
        let node = member.node.unpacked(limits).unwrap_or(member.node);
        Self::build(member, |tree| Ok(tree.copy(node)))
    }

    /// The entry with one more key. The reader adds up lists and maps under equal keys.
    /// `None` if the entry is not a map.
    pub(crate) fn with(
        &self,
        key: &str,
        value: &serde_json::Value,
        limits: Limits,
    ) -> Option<Result<Self, Diagnostic>> {
        let member = self.member().filter(|member| member.node.is_map())?;
        Some(Self::build(&member, |tree| {
            let open = tree.open();
            tree.copy_elements(member.node);
            let value = tree.json(value, member.at, 0, limits)?;
            tree.member(key, member.at, value);
            Ok(tree.close(open, Shape::Map, member.node.at))
        }))
    }

    fn build(
        member: &Member,
        entry: impl FnOnce(&mut Builder) -> Result<Value, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let tree = Tree::build(|tree| {
            let (open, entry) = (tree.open(), entry(tree)?);
            tree.member_like(member, entry);
            Ok(tree.close(open, Shape::Map, member.at))
        });
        tree.map(Self)
    }

    /// Reads the entry, which keeps what was written. One that could not be kept is invalid.
    pub(crate) fn read(written: Result<Self, Diagnostic>, id: &str, origin: &Arc<Origin>) -> Entry {
        let read = written.as_ref().ok().and_then(Self::member).map(|it| read_entry(&it, origin));
        let mut entry = read.unwrap_or_else(|| Entry {
            id: id.into(),
            origin: Arc::clone(origin),
            ..Entry::default()
        });
        match written {
            Ok(written) => entry.written = Some(Box::new(written)),
            Err(problem) => entry.diagnostics.push(entry.own(problem)),
        }
        entry
    }

    pub(super) fn member(&self) -> Option<Member<'_>> {
        self.0.root().members().next()
    }
}
