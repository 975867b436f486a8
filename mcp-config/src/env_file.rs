use crate::diagnostic::{ConfigError, Diagnostic, Mark, SourceText};
use crate::{Limits, Variables, text};
use mcp_host_core::Secret;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The variables of a `.env` file.
///
/// A line is `NAME=value`, with an optional `export` before it and ` # comment` behind it. A quoted
/// value may span lines. `$` is never expanded. In double quotes, `\n`, `\"` and `\\` are escapes,
/// unless the value is a Windows path.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EnvFile {
    values: BTreeMap<String, Secret>,
}

impl EnvFile {
    /// Reads the file at `path`, in UTF-8 or UTF-16.
    ///
    /// # Errors
    ///
    /// The file can't be read, is larger than 1 MiB, or has lines that are not assignments.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::load_within(path.as_ref(), Limits::default())
    }

    pub(crate) fn load_within(path: &Path, limits: Limits) -> Result<Self, ConfigError> {
        let text = text::read(path, limits.value_file_bytes);
        Self::read(Some(path), text.map_err(|cause| ConfigError::unreadable(Some(path), &cause))?)
    }

    /// Reads the text of an env file.
    ///
    /// # Errors
    ///
    /// Each line that is not an assignment.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Self::read(None, text.to_owned())
    }

    pub(crate) fn read(path: Option<&Path>, text: String) -> Result<Self, ConfigError> {
        let text = text::normalize(text);
        let (mut file, mut problems, mut marks) = (Self::default(), Vec::new(), Vec::new());
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            let (line, mut next) = rest.split_once('\n').unwrap_or((rest, ""));
            match (!line.starts_with('#')).then(|| assignment(rest, line)) {
                None => {}
                Some(Ok((name, value, after))) => {
                    file.values.insert(name.to_owned(), value.into());
                    next = after;
                }
                Some(Err(problem)) => {
                    let at = Range { start, end: start + line.len() }.into();
                    marks.push(Mark { at, is_key: false });
                    problems.push(problem.at(at));
                }
            }
            rest = next.trim_start();
        }
        if problems.is_empty() {
            return Ok(file);
        }
        let source = Arc::new(SourceText::new(path, text, marks));
        Err(ConfigError::new(
            problems.into_iter().map(|problem| problem.in_source(&source)).collect(),
        ))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl Variables for EnvFile {
    fn value(&self, name: &str) -> Option<String> {
        self.values.get(name).map(|value| value.expose().to_owned())
    }

    fn names(&self) -> Vec<String> {
        self.values.keys().cloned().collect()
    }
}

/// The name and value that start `text`, whose first line is `line`, and the text behind them.
fn assignment<'t>(text: &'t str, line: &'t str) -> Result<(&'t str, String, &'t str), Diagnostic> {
    let malformed = || {
        Diagnostic::error("expected `NAME=value`")
            .with_help("start a comment with `#`, and quote a value that spans lines")
    };
    let (left, right) = line.split_once('=').ok_or_else(malformed)?;
    let name = match left.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return Err(malformed()),
    };
    if !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-' | '(' | ')')) {
        return Err(malformed());
    }
    let value = &text[line.len() - right.trim_start().len()..];
    let (value, rest) = match value.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(&value[1..], quote)?,
        Some('“' | '‘') => {
            return Err(Diagnostic::error("the value starts with a curly quote")
                .with_help("use straight quotes"));
        }
        _ => {
            let comment = [" #", "\t#"].iter().filter_map(|start| right.find(start)).min();
            (right[..comment.unwrap_or(right.len())].trim().to_owned(), &text[line.len()..])
        }
    };
    Ok((name, value, rest))
}

/// The value that ends at `quote`, and the text behind its last line.
fn quoted(text: &str, quote: char) -> Result<(String, &str), Diagnostic> {
    let is_windows_path = matches!(text.as_bytes(), [drive, b':', b'\\', next, ..] if drive.is_ascii_alphabetic() && *next != b'\\');
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        if char == quote {
            let (line, rest) = chars.as_str().split_once('\n').unwrap_or((chars.as_str(), ""));
            if line.trim().is_empty() || line.trim().starts_with('#') {
                return Ok((value, rest));
            }
            break;
        }
        let escaped =
            match chars.clone().next().filter(|_| char == '\\' && quote == '"' && !is_windows_path)
            {
                Some('n') => Some('\n'),
                next => next.filter(|next| matches!(next, '"' | '\\')),
            };
        value.push(escaped.inspect(|_| _ = chars.next()).unwrap_or(char));
    }
    Err(Diagnostic::error("the quote is not closed at the end of a line")
        .with_help("close it, and use the other kind of quote around a value that holds one"))
}
