//! Problems, with their place and their fix.

mod source;

pub(crate) use source::{Mark, SourceText, Span};

use mcp_host_core::escape_controls;
use smol_str::SmolStr;
use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// How serious a [`Diagnostic`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Level {
    /// The file or the entry can't be used.
    Error,
    /// Something was left out, guessed, or looks like a slip.
    Warning,
}

impl Level {
    /// `error` or `warning`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One problem in a config. It holds no value from the file.
///
/// `Display` gives a report of several lines, in the manner of rustc:
///
/// ```text
/// warning: server `crm`: headers.Authorization: the variable CRM_TOKEN is not set
///  --> .mcp.json:5:43
///   |
/// 5 | "headers": { "Authorization": "***${CRM_TOKEN}" }
///   |                                   ^^^^^^^^^^^^
///   = help: set it, or give it a default: `${CRM_TOKEN:-text}`
/// ```
#[derive(Clone)]
pub struct Diagnostic(Arc<Details>);

/// Those of one entry, which seldom has many.
pub(crate) type Diagnostics = smallvec::SmallVec<[Diagnostic; 2]>;

#[derive(Clone)]
struct Details {
    level: Level,
    message: String,
    help: Option<Cow<'static, str>>,
    server: Option<SmolStr>,
    field: Option<SmolStr>,
    source: Option<Arc<SourceText>>,
    at: Option<Span>,
    /// What to show at `at`, in place of a mask.
    shown: Option<SmolStr>,
}

impl Diagnostic {
    pub(crate) fn new(level: Level, message: impl Into<String>) -> Self {
        Self(Arc::new(Details {
            level,
            message: printable(message.into()),
            help: None,
            server: None,
            field: None,
            source: None,
            at: None,
            shown: None,
        }))
    }

    fn edit(&mut self) -> &mut Details {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn error(message: impl Into<String>) -> Self {
        Self::new(Level::Error, message)
    }

    pub(crate) fn warning(message: impl Into<String>) -> Self {
        Self::new(Level::Warning, message)
    }

    pub(crate) fn with_help(mut self, help: impl Into<Cow<'static, str>>) -> Self {
        self.edit().help = Some(match help.into() {
            Cow::Owned(help) => printable(help).into(),
            fixed => fixed,
        });
        self
    }

    pub(crate) fn at(mut self, at: Span) -> Self {
        self.edit().at = Some(at);
        self
    }

    /// Points at a part of a value that is safe to show as `shown`, such as a placeholder.
    pub(crate) fn showing(mut self, at: Span, shown: String) -> Self {
        self.edit().shown = Some(shown.into());
        self.at(at)
    }

    /// Puts the field's name before the message.
    pub(crate) fn in_field(mut self, field: &str) -> Self {
        self.edit().field = Some(field.into());
        self.about(field)
    }

    /// Says before the message what it is about, and keeps the field.
    pub(crate) fn about(mut self, subject: &str) -> Self {
        self.edit().message = printable(format!("{subject}: {}", self.0.message));
        self
    }

    pub(crate) fn in_server(mut self, server: &SmolStr) -> Self {
        self.edit().server = Some(server.clone());
        self
    }

    pub(crate) fn in_source(mut self, source: &Arc<SourceText>) -> Self {
        self.edit().source = Some(Arc::clone(source));
        self
    }

    pub(crate) fn into_warning(mut self) -> Self {
        self.edit().level = Level::Warning;
        self
    }

    pub(crate) fn into_error(mut self) -> Self {
        self.edit().level = Level::Error;
        self
    }

    pub(crate) fn is_error(&self) -> bool {
        self.0.level == Level::Error
    }

    /// The message with only the first step of its field. In `env.TOKEN` the rest often repeats a name.
    pub(crate) fn brief(&self) -> String {
        let field = printable(self.field().unwrap_or_default().to_owned());
        let first_step = field.split(['.', '[']).next().unwrap_or_default();
        self.message().replacen(&field, first_step, 1)
    }

    pub(crate) fn offset(&self) -> usize {
        self.0.at.map_or(0, |at| at.range().start)
    }

    /// How serious it is.
    pub fn level(&self) -> Level {
        self.0.level
    }

    /// The field and the cause, on one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The server whose entry it is in.
    pub fn server_id(&self) -> Option<&str> {
        self.0.server.as_deref()
    }

    /// The field, as the file spells it: `url`, `args[2]`, `headers.Authorization`.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The file, as its path was given.
    pub fn file(&self) -> Option<&Path> {
        self.0.source.as_ref()?.path()
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<usize> {
        Some(self.position()?.0)
    }

    /// The column, in characters from 1.
    pub fn column(&self) -> Option<usize> {
        Some(self.position()?.1)
    }

    fn position(&self) -> Option<(usize, usize)> {
        self.0.source.as_ref()?.position(self.0.at?)
    }

    /// `file:line:column`, or as much of it as is known.
    fn place(&self, position: Option<(usize, usize)>) -> Option<String> {
        let file = self.file().map(|file| printable(file.display().to_string()));
        match (file, position) {
            (Some(file), Some((line, column))) => Some(format!("{file}:{line}:{column}")),
            (None, Some((line, column))) => Some(format!("line {line}, column {column}")),
            (file, None) => file,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.level())?;
        if let Some(server) = self.server_id() {
            write!(f, "server `{}`: ", printable(server.to_owned()))?;
        }
        f.write_str(self.message())?;
        let position = self.position();
        let line = position.map(|(line, _)| line.to_string()).unwrap_or_default();
        let gutter = " ".repeat(line.len().max(1));
        if let Some(place) = self.place(position) {
            write!(f, "\n{gutter}--> {place}")?;
        }
        if let (Some(source), Some(at), false) = (&self.0.source, self.0.at, line.is_empty()) {
            let (quoted, carets) = source.quote(at, self.0.shown.as_deref());
            write!(f, "\n{gutter} |\n{line} | {quoted}\n{gutter} | {carets}")?;
        }
        match self.help() {
            Some(help) => write!(f, "\n{gutter} = help: {help}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diagnostic")
            .field("level", &self.level())
            .field("server", &self.server_id())
            .field("message", &self.message())
            .field("place", &self.place(self.position()))
            .finish_non_exhaustive()
    }
}

/// Names come from the file, and could otherwise steer a terminal or forge a line.
pub(crate) fn printable(text: String) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text;
    }
    escape_controls(&text).replace('\n', "\\n").replace('\t', " ")
}

/// A file that can't be used at all. A fault in one entry is never this: it is that entry's state.
///
/// `Display` gives the first problem on one line.
#[derive(Clone, Debug)]
pub struct ConfigError {
    diagnostics: Vec<Diagnostic>,
}

impl ConfigError {
    pub(crate) fn new(diagnostics: Vec<Diagnostic>) -> Self {
        Self { diagnostics }
    }

    pub(crate) fn of(problem: Diagnostic) -> Self {
        Self::new(vec![problem])
    }

    pub(crate) fn unreadable(path: Option<&Path>, cause: &std::io::Error) -> Self {
        let what = if path.is_some() { "file" } else { "text" };
        let source = Arc::new(SourceText::without_text(path));
        Self::of(Diagnostic::error(format!("the {what} can't be read: {cause}")).in_source(&source))
    }

    /// Every problem that was found.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut errors = self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error());
        if let Some(first) = errors.next() {
            if let Some(place) = first.place(first.position()) {
                write!(f, "{place}: ")?;
            }
            f.write_str(first.message())?;
        }
        match errors.count() {
            0 => Ok(()),
            more => write!(f, " (and {more} more)"),
        }
    }
}

impl std::error::Error for ConfigError {}
