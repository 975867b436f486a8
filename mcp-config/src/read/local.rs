//! The fields of a child process.

use super::entry::Reader;
use super::words;
use crate::diagnostic::Diagnostic;
use crate::dialect::Quirk;
use crate::document::{Node, Shape};
use crate::entry::Inherit;
use crate::template::{Text, Usage};
use mcp_interp::{Syntax, Template};
use std::collections::HashSet;

impl Reader<'_> {
    fn shell_text(&mut self, special: Option<Syntax>, node: Node, field: &str) -> Option<Text> {
        self.text_in((special.unwrap_or(self.origin.dialect.0.syntax), Usage::Shell), node, field)
    }

    pub(super) fn command(&mut self, node: Node, field: &str) {
        if node.is_empty() {
            return;
        }
        self.stated.command = true;
        match node.items().next() {
            Some(program) => {
                self.program(program, &format!("{field}[0]"));
                self.local.words.clear();
                let args: Vec<_> = self.arguments(node, field, 1);
                self.local.args.splice(..0, args);
            }
            None if node.is_map() => {
                self.program(node.get("path").unwrap_or(node), &format!("{field}.path"));
                self.fields(node, &format!("{field}."));
            }
            None => self.program(node, field),
        }
    }

    fn program(&mut self, node: Node, field: &str) {
        let (Shape::Text, Some(line)) = (node.shape(), node.text()) else {
            return self.report(node.mismatch("a program's name or path").in_field(field));
        };
        let rules = self.origin.dialect.0;
        let command = self.shell_text(rules.command_syntax, node, field);
        let syntax = rules
            .command_syntax
            .unwrap_or(rules.syntax)
            .lenient()
            .max_depth(self.origin.limits.nesting);
        let words =
            command.as_ref().and_then(|command| words::split(line, &command.template(), syntax));
        let words = words.into_iter().flatten().map(|word| Text::implied(word, field, node.at));
        self.local.words = words.collect();
        self.local.command = command;
        if let Err(problem) = node.count_values(self.local.words.len(), self.origin.limits) {
            self.report(problem.in_field(field));
        }
    }

    pub(super) fn args(&mut self, node: Node, field: &str) {
        let Some(list) = self.list(node, field) else { return };
        let args = self.arguments(list, field, 0);
        self.local.args.extend(args);
    }

    fn arguments(&mut self, list: Node, field: &str, first: usize) -> Vec<Text> {
        let items = list.items().enumerate().skip(first);
        items
            .filter_map(|(index, item)| self.argument(item, &format!("{field}[{index}]")))
            .collect()
    }

    fn argument(&mut self, node: Node, field: &str) -> Option<Text> {
        let Some(written) = node.text().filter(|_| self.has(Quirk::LiteralArgs)) else {
            return self.shell_text(None, node, field);
        };
        self.check_size(node, field)?;
        let text = Text::implied(Template::literal(written), field, node.at);
        // The start is enough to tell, and a long run of placeholders is slow to parse.
        let start =
            written.find("${").map_or("", |at| &written[at..written.floor_char_boundary(at + 128)]);
        if Template::parse_with(start, Syntax::new().lenient())
            .is_ok_and(|it| it.as_literal().is_none())
        {
            let dialect = self.origin.dialect;
            let warning = Diagnostic::warning(format!(
                "a placeholder is not expanded in the args of a {dialect} file"
            ));
            self.report(text.about(
                warning.with_help("pass the value in `env`, or read the file as `mcp-host`"),
            ));
        }
        Some(text)
    }

    pub(super) fn env(&mut self, node: Node, field: &str) {
        for (member, field) in self.pairs(node, field) {
            if member.key.is_empty() || member.key.contains(['=', '\0']) {
                let problem = Diagnostic::error("a variable's name can't be empty, or hold `=`");
                self.report(problem.at(member.at).in_field(&field));
            } else if let Some(value) =
                self.shell_text(self.origin.dialect.0.env_syntax, member.node, &field)
            {
                self.local.env.push((member.key.into(), value));
            }
        }
    }

    pub(super) fn env_names(&mut self, node: Node, field: &str) {
        let items = self.strings(node, field);
        let forwarded = items.iter().filter_map(|(item, field)| {
            Some((item.text()?.into(), self.variable("", *item, field)?))
        });
        let forwarded: Vec<_> = forwarded.collect();
        // They go first, so that a value that is written out wins.
        self.local.env.splice(..0, forwarded);
    }

    /// Drops each variable that a later one replaces, so that its placeholders can't skip the server.
    pub(super) fn keep_last_variables(&mut self) {
        let (env, mut seen) = (&mut self.local.env, HashSet::new());
        env.reverse();
        env.retain(|(name, _)| seen.insert(name.clone()));
        env.reverse();
    }

    pub(super) fn env_files(&mut self, node: Node, field: &str) {
        for (item, field) in self.strings(node, field) {
            let path = self.text(item, &field);
            self.local.env_files.extend(path);
        }
    }

    pub(super) fn inherit_env(&mut self, node: Node, field: &str) {
        self.local.inherit = match node.switch() {
            Some(true) => Inherit::Everything,
            Some(false) => Inherit::Nothing,
            None => {
                let names = self.strings(node, field);
                Inherit::Names(
                    names.iter().filter_map(|(name, _)| name.text()).map(str::to_owned).collect(),
                    node.at,
                )
            }
        };
    }
}
