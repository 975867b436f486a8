//! A templated value, with its field and place.

use crate::Limits;
use crate::diagnostic::{Diagnostic, Span};
use crate::document::Node;
use crate::limits::size;
use crate::origin::Origin;
use mcp_host_core::Secret;
use mcp_interp::{Error, ErrorKind, Key, Source, Syntax, Template};
use smol_str::SmolStr;
use std::borrow::Cow;
use std::ops::Range;

const ESCAPE_HELP: &str = "write a placeholder as `${NAME}`, or `$${` for the text `${`";

#[derive(Clone)]
pub(crate) struct Text {
    content: Content,
    /// As the file spells it: `args[2]`.
    pub(crate) field: SmolStr,
    at: Span,
    /// Where the template's own offsets start in the file, unless escapes have shifted them.
    start: Option<u32>,
}

/// Most values have no placeholder, and a template takes ten times the room of a string.
#[derive(Clone)]
enum Content {
    Literal(Secret),
    Template(Box<Template>),
}

impl From<Template> for Content {
    fn from(template: Template) -> Self {
        match template.as_literal() {
            Some(text) => Self::Literal(text.into()),
            None => Self::Template(Box::new(template)),
        }
    }
}

/// The kind of field that a value stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Usage {
    Plain,
    /// A caller's headers can be read.
    Header,
    /// A `${` that is not well formed stays as text, since it may be shell syntax.
    Shell,
}

impl Text {
    /// A value that was not written as a template.
    pub(crate) fn implied(template: Template, field: &str, at: Span) -> Self {
        Self { content: template.into(), field: field.into(), at, start: None }
    }

    /// The value, if it has no placeholder.
    pub(crate) fn as_literal(&self) -> Option<&str> {
        match &self.content {
            Content::Literal(text) => Some(text.expose()),
            Content::Template(_) => None,
        }
    }

    pub(crate) fn template(&self) -> Cow<'_, Template> {
        match &self.content {
            Content::Literal(text) => Cow::Owned(Template::literal(text.expose())),
            Content::Template(template) => Cow::Borrowed(template),
        }
    }

    /// The value, with what `lookup` gives for each key.
    pub(crate) fn render<V: AsRef<str>>(
        &self,
        lookup: impl FnMut(Key<'_>) -> Option<V>,
    ) -> Result<String, Error> {
        match &self.content {
            Content::Literal(text) => Ok(text.expose().to_owned()),
            Content::Template(template) => template.render(lookup),
        }
    }

    /// `value` as a secret. If it is this very text, the two share their bytes.
    pub(crate) fn secret(&self, value: &str) -> Secret {
        match &self.content {
            Content::Literal(text) if text.expose() == value => text.clone(),
            _ => value.into(),
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        let template = match &self.content {
            Content::Literal(_) => None,
            Content::Template(template) => Some(template),
        };
        template.into_iter().flat_map(|template| template.keys())
    }

    /// Parses `node` behind `prefix`, and adds what is wrong with it to `problems`.
    pub(crate) fn parse(
        (prefix, node): (&str, Node),
        field: &str,
        (syntax, usage): (Syntax, Usage),
        origin: &Origin,
        problems: &mut impl Extend<Diagnostic>,
    ) -> Option<Self> {
        let Some(written) = node.text() else {
            let problem = node.mismatch("a string").in_field(field);
            problems.extend([problem.with_help("write the value in quotes")]);
            return None;
        };
        let limits = origin.limits;
        if let Err(problem) = check_size(node, limits) {
            problems.extend([problem.in_field(field)]);
            return None;
        }
        let written: &str = &if prefix.is_empty() {
            Cow::Borrowed(written)
        } else {
            Cow::Owned([prefix, written].concat())
        };
        let syntax = syntax.max_depth(limits.nesting);
        let mut text = Self::implied(Template::default(), field, node.at);
        text.start = origin.source.start_of(written, node.at).and_then(|at| at.try_into().ok());
        let parsed = Template::parse_with(written, syntax).or_else(|error| {
            if error.kind() != ErrorKind::Malformed || usage != Usage::Shell {
                return Err(error);
            }
            let warning =
                Diagnostic::warning(format!("{error}, so it stays as text")).with_help(ESCAPE_HELP);
            problems.extend([text.about_part(warning, error.span(), "${".to_owned())]);
            Template::parse_with(written, syntax.lenient())
        });
        match parsed {
            Ok(template)
                if usage != Usage::Header
                    && template.keys().any(|key| key.source() == Source::Header) =>
            {
                let problem = Diagnostic::error("`${header:…}` works only in a header's value");
                problems.extend([text.about(problem.with_help("move it to `headers`"))]);
            }
            Ok(template) => match node.count_values(placeholders(&template, written), limits) {
                Ok(()) => return Some(Self { content: template.into(), ..text }),
                Err(problem) => problems.extend([text.about(problem)]),
            },
            Err(error) if error.kind() == ErrorKind::Malformed => {
                let problem = Diagnostic::error(error.to_string()).with_help(ESCAPE_HELP);
                problems.extend([text.about_part(problem, error.span(), "${".to_owned())]);
            }
            Err(error) => problems.extend([text.about(Diagnostic::error(error.to_string()))]),
        }
        None
    }

    /// Puts `problem` at this value.
    pub(crate) fn about(&self, problem: Diagnostic) -> Diagnostic {
        problem.at(self.at).in_field(&self.field)
    }

    /// Puts `problem` at the placeholder for `key`, which takes `span` of this value.
    pub(crate) fn about_key(
        &self,
        problem: Diagnostic,
        key: Key<'_>,
        span: Range<usize>,
    ) -> Diagnostic {
        let dollar = if key.source() == Source::Agent { "" } else { "$" };
        self.about_part(problem, span, format!("{dollar}{{{key}}}"))
    }

    fn about_part(&self, problem: Diagnostic, part: Range<usize>, shown: String) -> Diagnostic {
        match self.start.map(|start| start as usize) {
            Some(start) => {
                self.about(problem).showing((start + part.start..start + part.end).into(), shown)
            }
            None => self.about(problem),
        }
    }
}

/// A template takes many times the room of its text, so the limits are looked at before it is made.
pub(crate) fn check_size(node: Node, limits: Limits) -> Result<(), Diagnostic> {
    if node.text().map_or(0, str::len) <= limits.value_bytes {
        return node.check_values(limits);
    }
    let cause = format!("the value is larger than the limit of {}", size(limits.value_bytes));
    Err(Diagnostic::error(cause).at(node.at).with_help("pass the path of a file that holds it"))
}

/// About how many `template` has, those in defaults too.
fn placeholders(template: &Template, written: &str) -> usize {
    template.spans().map(|span| written[span].matches(['$', '%']).count().max(1)).sum()
}
