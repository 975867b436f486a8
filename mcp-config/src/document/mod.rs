//! JSON, YAML and TOML, read into one tree that remembers where each value stood.

mod builder;
mod json;
mod node;
mod toml;
mod tree;
mod yaml;

pub(crate) use builder::Builder;
pub(crate) use node::{Member, Node};
pub(crate) use tree::{Shape, Tree, Value};

use crate::diagnostic::{ConfigError, Diagnostic, Mark, SourceText, Span};
use crate::{Limits, dialect, text};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
    Toml,
}

impl Format {
    fn of(path: Option<&Path>, text: &str) -> Self {
        let extension = path.and_then(Path::extension).map(|it| it.to_ascii_lowercase());
        match extension.as_ref().and_then(|it| it.to_str()) {
            Some("json" | "jsonc" | "code-workspace") => Self::Json,
            Some("yaml" | "yml") => Self::Yaml,
            Some("toml") => Self::Toml,
            _ => Self::sniff(text),
        }
    }

    fn sniff(text: &str) -> Self {
        let mut lines = text.lines().map(str::trim);
        let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or("");
        if let Some(rest) = first.strip_prefix('[') {
            let is_list = rest.is_empty() || rest.trim_start().starts_with(['{', ']', '/']);
            return if is_list { Self::Json } else { Self::Toml };
        }
        if first.starts_with(['{', '/']) || serde_json::from_str::<String>(text).is_ok() {
            return Self::Json;
        }
        match first.bytes().find(|byte| matches!(byte, b':' | b'=')) {
            Some(b'=') => Self::Toml,
            _ => Self::Yaml,
        }
    }
}

pub(crate) struct Document {
    tree: Tree,
    pub(crate) format: Format,
    pub(crate) source: Arc<SourceText>,
}

impl Document {
    pub(crate) fn load(path: &Path, limits: Limits) -> Result<Self, ConfigError> {
        let text = text::read(path, limits.config_bytes);
        Self::read(
            Some(path),
            text.map_err(|cause| ConfigError::unreadable(Some(path), &cause))?,
            limits,
        )
    }

    pub(crate) fn parse(text: &str, limits: Limits) -> Result<Self, ConfigError> {
        text::check_size(text.len(), limits.config_bytes)
            .map_err(|cause| ConfigError::unreadable(None, &cause))?;
        Self::read(None, text.to_owned(), limits)
    }

    /// The document that `source` came from.
    pub(crate) fn again(source: &SourceText, limits: Limits) -> Result<Self, ConfigError> {
        Self::read(source.path(), source.text().to_owned(), limits)
    }

    pub(crate) fn read(
        path: Option<&Path>,
        text: String,
        limits: Limits,
    ) -> Result<Self, ConfigError> {
        let text = text::normalize(text);
        let format = Format::of(path, &text);
        let mut log = Log::new(limits);
        let root = match format {
            Format::Json => json::read(&text, &mut log),
            Format::Yaml => yaml::read(&text, &mut log),
            Format::Toml => toml::read(&text, &mut log),
        };
        let root = root.map_err(|problem| with_paste_help(problem, &text));
        let source = Arc::new(SourceText::new(path, text, log.marks));
        let tree = root.and_then(|root| log.tree.finish(root)).and_then(|tree| {
            // The whole config may stand in a string.
            if tree.root().text().is_none() {
                return Ok(tree);
            }
            Tree::build(|copy| Ok(copy.copy(tree.root().unpacked(limits)?)))
        });
        let tree = tree.map_err(|problem| ConfigError::of(problem.in_source(&source)))?;
        Ok(Self { tree, format, source })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        self.tree.root()
    }
}

/// Names what copying from a web page or a word processor has left near a syntax error.
fn with_paste_help(problem: Diagnostic, text: &str) -> Diagnostic {
    const NEAR: usize = 80;
    let near = text.floor_char_boundary(problem.offset().saturating_sub(NEAR))
        ..text.floor_char_boundary(problem.offset() + NEAR);
    if text.trim_start().starts_with("```") {
        problem.with_help("remove the Markdown fence (```) around the config")
    } else if text[near.clone()].contains('\u{a0}') {
        problem.with_help(
            "there is a no-break space (U+00A0) near here; retype it as an ordinary space",
        )
    } else if text[near].contains(['“', '”', '‘', '’']) {
        problem.with_help("there is a curly quote near here; retype it as a straight one")
    } else {
        problem
    }
}

/// What the three readers share: the limits, the tree, and the record of keys and values for masking.
struct Log {
    limits: Limits,
    tree: Builder,
    marks: Vec<Mark>,
    elements: usize,
}

impl Log {
    fn new(limits: Limits) -> Self {
        Self { limits, tree: Builder::default(), marks: Vec::new(), elements: 0 }
    }

    fn key(&mut self, at: Span) {
        self.marks.push(Mark { at, is_key: true });
    }

    fn scalar(&mut self, shape: Shape, text: &str, at: Span) -> Value {
        self.marks.push(Mark { at, is_key: false });
        self.tree.scalar(shape, text, at)
    }

    /// Refuses to open a map or list inside `depth` others, if that is too many.
    fn check_depth(&self, depth: usize, at: Span) -> Result<(), Diagnostic> {
        if depth < self.limits.nesting { Ok(()) } else { Err(too_deep(self.limits).at(at)) }
    }

    /// Counts the `count`th element of the map or list under `key`.
    fn element(&mut self, key: Option<&str>, count: usize, at: Span) -> Result<(), Diagnostic> {
        self.count_value(at)?;
        self.check_count(key, count, at)
    }

    fn count_value(&mut self, at: Span) -> Result<(), Diagnostic> {
        self.elements += 1;
        check_values(self.elements, self.limits, at)
    }

    /// Stops at a table that has outgrown the limit on servers, without reading the rest of it.
    /// The exact count is taken later, once it is known which tables hold servers.
    fn check_count(&self, key: Option<&str>, count: usize, at: Span) -> Result<(), Diagnostic> {
        let too_many = count > self.limits.servers.max(Limits::default().servers);
        if too_many && key.is_none_or(dialect::is_root_key) {
            return Err(too_many_servers(self.limits).at(at));
        }
        Ok(())
    }
}

fn check_values(values: usize, limits: Limits, at: Span) -> Result<(), Diagnostic> {
    let limit = limits.values;
    if values <= limit {
        return Ok(());
    }
    Err(Diagnostic::error(format!("there are more values than the limit of {limit}"))
        .with_help("split the config, or raise `Limits::values`")
        .at(at))
}

fn too_deep(limits: Limits) -> Diagnostic {
    Diagnostic::error(format!("the nesting is deeper than the limit of {} levels", limits.nesting))
}

pub(crate) fn too_many_servers(limits: Limits) -> Diagnostic {
    Diagnostic::error(format!("there are more servers than the limit of {}", limits.servers))
        .with_help("split the config, or raise `Limits::servers`")
}
