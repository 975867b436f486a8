//! Settles which transport an entry uses.

use super::entry::{Reader, lacking};
use crate::diagnostic::{Diagnostic, Span};
use crate::dialect::Quirk;
use crate::dialect::keys::{BUILT_IN, TYPES, TypeName};
use crate::document::Node;
use crate::entry::{Kind, Local, Remote};
use crate::suggest::{fold, nearest};
use crate::template::Text;

pub(super) const NOTHING_TO_REACH: &str = "the entry has neither a `command` nor a `url`";

/// What the entry says about its transport, also in fields that turned out to be wrong.
#[derive(Default)]
pub(super) struct Stated {
    kind: Option<Kind>,
    pub(super) command: bool,
    pub(super) url: bool,
    pub(super) http_url: bool,
}

impl Reader<'_> {
    pub(super) fn type_name(&mut self, node: Node, field: &str) {
        let Some(name) = node.text().map(str::trim) else {
            return self.report(node.mismatch("the name of a transport").in_field(field));
        };
        let folded = fold(name);
        let other = |otherwise: Diagnostic| Kind::Other {
            name: name.into(),
            otherwise: otherwise.in_field(field),
        };
        let kind = match TYPES.iter().find(|(known, _)| fold(known) == folded).map(|(_, it)| *it) {
            None if name.is_empty() => return,
            None => other(unknown_type(name, node.at)),
            Some(TypeName::Stdio) => Kind::Stdio,
            Some(TypeName::Http) => Kind::Http { falls_back: self.has(Quirk::HttpFallsBack) },
            Some(TypeName::Streamable) => Kind::Http { falls_back: false },
            Some(TypeName::Remote) => Kind::Http { falls_back: true },
            Some(TypeName::Sse) => Kind::Sse,
            Some(TypeName::Lacks(feature)) => other(lacking(feature, node.at)),
        };
        let differs =
            |earlier: &Kind| std::mem::discriminant(earlier) != std::mem::discriminant(&kind);
        if self.stated.kind.as_ref().is_some_and(differs) {
            let problem =
                Diagnostic::error("another key of this entry names a different transport");
            self.report(problem.at(node.at).in_field(field).with_help("keep only one of them"));
        }
        self.stated.kind = Some(kind);
    }

    pub(super) fn settle_transport(&mut self) {
        let Stated { kind, command, url, http_url } = std::mem::take(&mut self.stated);
        let is_stated = kind.is_some();
        self.entry.is_partial = !is_stated && !command && !url;
        self.entry.kind = match kind {
            None | Some(Kind::Sse) if http_url => Kind::Http { falls_back: false },
            Some(kind) => kind,
            None if url => Kind::Http { falls_back: true },
            None if command => Kind::Stdio,
            None => Kind::Unknown,
        };
        match self.entry.kind {
            Kind::Other { .. } => {}
            Kind::Unknown => self.nothing_to_reach(),
            Kind::Stdio => {
                self.require(command, "command", "a stdio server");
                self.drop_remote_fields(is_stated);
            }
            Kind::Http { .. } | Kind::Sse => {
                self.require(url, "url", "an HTTP server");
                self.drop_local_fields(is_stated);
            }
        }
    }

    fn require(&mut self, is_there: bool, field: &str, server: &str) {
        if !is_there {
            let problem =
                Diagnostic::error(format!("{server} needs one, and it is missing or empty"));
            self.report(
                problem
                    .at(self.entry.at)
                    .in_field(field)
                    .with_help(format!("add `{field}`, or change `type`")),
            );
        }
    }

    fn nothing_to_reach(&mut self) {
        if self.has(Quirk::HasExtensions) {
            self.entry.lacks.push(lacking(BUILT_IN, self.entry.at));
        }
        // An entry of nothing but an off switch overrides one in another file.
        if self.entry.lacks.is_empty() && !self.entry.disabled {
            let problem = Diagnostic::error(NOTHING_TO_REACH).at(self.entry.at);
            self.report(
                problem
                    .with_help("add `command` for a program to start, or `url` for an HTTP server"),
            );
        }
    }

    fn drop_remote_fields(&mut self, is_stated: bool) {
        let Remote { url, headers, .. } = std::mem::take(&mut self.remote);
        for text in url.iter().chain(headers.first().map(|header| &header.value)) {
            self.misplaced(text, "a stdio server", is_stated);
        }
    }

    fn drop_local_fields(&mut self, is_stated: bool) {
        if self.remote.headers_helper.is_some() && self.local.command.is_none() {
            // The environment and the directory are the helper's.
            if let Some(arg) = std::mem::take(&mut self.local.args).first() {
                self.misplaced(arg, "a server with a `url`", is_stated);
            }
            return;
        }
        let Local { command, args, mut env, env_files, cwd, .. } = std::mem::take(&mut self.local);
        if self.has(Quirk::EnvFeedsHeaders) {
            self.local.env = std::mem::take(&mut env);
        }
        let first_env = env.first().map(|(_, value)| value);
        let fields = command
            .iter()
            .chain(args.first())
            .chain(first_env)
            .chain(env_files.first())
            .chain(cwd.as_deref());
        for text in fields.take(if is_stated { usize::MAX } else { 1 }) {
            self.misplaced(text, "a server with a `url`", is_stated);
        }
    }

    fn misplaced(&mut self, text: &Text, server: &str, is_stated: bool) {
        let problem = if is_stated {
            Diagnostic::error(format!(
                "this does not apply to {server}, which the type says this is"
            ))
            .with_help("remove the field, or change `type`")
        } else {
            Diagnostic::warning(format!("this is ignored, since it does not apply to {server}"))
                .with_help("remove the field, or make two entries")
        };
        self.report(text.about(problem));
    }
}

fn unknown_type(name: &str, at: Span) -> Diagnostic {
    let help = match nearest(name, TYPES.iter().map(|(known, _)| *known)) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "leave it out, and `command` or `url` decides".to_owned(),
    };
    Diagnostic::error("unknown transport; expected stdio, http or sse").with_help(help).at(at)
}
