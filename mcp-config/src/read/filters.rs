//! An entry's tool filters.

use super::entry::Reader;
use crate::dialect::keys::{Role, Selection};
use crate::document::Node;
use crate::filter::FilterList;
use crate::template::Text;
use mcp_interp::Template;
use std::sync::Arc;

impl Reader<'_> {
    pub(super) fn tools(&mut self, selection: Selection, node: Node, field: &str) {
        match selection {
            Selection::IncludeIfList | Selection::IncludeIfNames if node.is_map() => {
                return self.tool_settings(node, field);
            }
            Selection::IncludeIfNames if !is_list_of_names(node) => return,
            Selection::IncludeUnlessEmpty if node.is_empty() => return,
            _ => {}
        }
        let mut items = Vec::new();
        for (item, field) in self.strings(node, field) {
            let written = item.text().unwrap_or_default();
            let names = memchr::memchr3_iter(b',', b' ', b'\n', written.as_bytes()).count();
            if let Err(problem) = item.count_values(names, self.origin.limits) {
                return self.report(problem.in_field(&field));
            }
            // A regular expression has dollars and braces of its own.
            if written.starts_with('/') && !written.contains("${") {
                items.push(Text::implied(Template::literal(written), &field, item.at));
            } else {
                items.extend(self.text(item, &field));
            }
        }
        self.add_filter(FilterList { selection, items });
    }

    /// Reads a `tools` map: `include` and `exclude` lists, or settings by tool with an off switch.
    fn tool_settings(&mut self, map: Node, field: &str) {
        let mut off = Vec::new();
        for member in map.members() {
            let field = format!("{field}.{}", member.name());
            let switch = member.node.get("enabled").unwrap_or(member.node).switch();
            match (&*member.key, self.origin.dialect.role(&member.key)) {
                (name, _) if switch == Some(false) => {
                    off.push(Text::implied(Template::literal(name), &field, member.at));
                }
                _ if !member.node.is_list() => {}
                ("include" | "allow", _) => self.tools(Selection::Include, member.node, &field),
                ("exclude" | "deny", _) => self.tools(Selection::Exclude, member.node, &field),
                (_, Some(Role::Tools(selection))) => self.tools(selection, member.node, &field),
                _ => {}
            }
        }
        if !off.is_empty() {
            self.add_filter(FilterList { selection: Selection::Exclude, items: off });
        }
    }

    fn add_filter(&mut self, list: FilterList) {
        if list.items.iter().any(|item| item.as_literal().is_none()) {
            return self.entry.open_filters.push(list);
        }
        let filter = Arc::make_mut(self.entry.filter.get_or_insert_default());
        let literal = |text: &Text| text.as_literal().map(str::to_owned);
        self.entry.diagnostics.extend(filter.add(&list, self.origin, literal));
    }
}

fn is_list_of_names(node: Node) -> bool {
    node.is_list() && !node.is_empty() && node.items().all(|item| item.text().is_some())
}
