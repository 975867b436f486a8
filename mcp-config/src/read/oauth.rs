//! Our `oauth` block, and other hosts' blocks mapped onto it.

use super::entry::Reader;
use super::unknown_key;
use crate::dialect::Quirk;
use crate::dialect::keys::{self, OAuthPart, Role};
use crate::document::Node;
use crate::suggest::fold;

impl Reader<'_> {
    pub(super) fn oauth(&mut self, node: Node, field: &str) {
        if let Some(enabled) = node.switch() {
            return self.switch_oauth(enabled);
        }
        let Some(block) = self.map(node, field) else { return };
        if !self.has(Quirk::OAuthIsState) {
            self.switch_oauth(true);
        }
        let known = keys::all(keys::OWN_OAUTH, keys::BORROWED_OAUTH);
        for member in block.members().filter(|member| !member.node.is_null()) {
            self.entry.diagnostics.extend(member.repeat_error());
            let (folded, field) = (fold(&member.key), format!("{field}.{}", member.key));
            let exact = known.clone().find(|(key, _)| *key == &*member.key);
            match exact.or_else(|| known.clone().find(|(key, _)| fold(key) == folded)) {
                Some((_, Role::OAuthField(which))) => self.oauth_field(which, member.node, &field),
                Some(_) => {
                    let enabled = self.switch(member.node, &field);
                    self.switch_oauth(enabled != Some(false));
                }
                None => self
                    .entry
                    .diagnostics
                    .extend(unknown_key(&member, known.clone().map(|(key, _)| key))),
            }
        }
    }

    /// Off wins, in whatever order the keys stand.
    fn switch_oauth(&mut self, enabled: bool) {
        *self.remote.oauth.enabled.get_or_insert(enabled) &= enabled;
    }

    pub(super) fn auth(&mut self, node: Node, field: &str) {
        match node.text().map(fold).as_deref() {
            None if node.is_map() => self.oauth(node, field),
            Some("oauth") => self.switch_oauth(true),
            None | Some("" | "none" | "bearer" | "true" | "false") => {}
            Some(_) if self.has(Quirk::AuthIsToken) => self.bearer(node, field),
            Some(_) => {}
        }
    }

    pub(super) fn oauth_field(&mut self, which: OAuthPart, node: Node, field: &str) {
        if node.is_empty() {
            return;
        }
        self.switch_oauth(true);
        let values = match which {
            OAuthPart::Scopes => self.strings(node, field),
            _ => vec![(node, field.to_owned())],
        };
        for (node, field) in values {
            let value = self.unless_empty(node, &field);
            self.remote.oauth.fields.extend(value.map(|value| (which, *value)));
        }
    }
}
