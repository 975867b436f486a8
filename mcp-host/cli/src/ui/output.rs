//! Results, on stdout.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use mcp_host::protocol::escape_controls;
use serde::Serialize;

use crate::failure::Problem;

const MAX_WIDTH: usize = 100;

/// Whether anyone still reads stdout. A closed pipe is no error, and changes no exit code.
#[derive(PartialEq, Eq)]
pub(crate) enum Reader {
    Present,
    Gone,
}

pub(crate) fn print(output: impl AsRef<[u8]>) -> Result<Reader, Problem> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Reader::Present),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(Problem::usage(format!("can't write to stdout: {error}"))),
    }
}

/// Prints from another thread, so that a reader who stalls holds up no timer and no signal.
pub(crate) async fn print_async(
    output: impl AsRef<[u8]> + Send + 'static,
) -> Result<Reader, Problem> {
    tokio::task::spawn_blocking(move || print(output)).await.map_err(Problem::usage)?
}

/// A server's text for stdout: unaltered for a pipe or a file, and harmless for a terminal.
pub(crate) fn for_stdout(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() { escape_controls(text) } else { Cow::Borrowed(text) }
}

/// Outside text that must stay on one line, such as a name.
pub(crate) fn inline(text: &str) -> String {
    escape_controls(text).replace('\n', "\\n").replace('\t', " ")
}

/// A path with `~` for the user's home.
pub(crate) fn short_path(path: &str) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    let within =
        home.and_then(|home| Some(Path::new("~").join(Path::new(path).strip_prefix(home).ok()?)));
    inline(within.as_deref().and_then(Path::to_str).unwrap_or(path))
}

/// "1 tool", "2 tools"
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A JSON document for stdout, on one line.
pub(crate) fn json(value: &impl Serialize) -> String {
    let line = json_line(value);
    if io::stdout().is_terminal() { json_for_terminal(&line) } else { line }
}

/// JSON may hold control characters beyond ASCII as they are. Escaped, they mean the same.
pub(crate) fn json_for_terminal(line: &str) -> String {
    let mut safe = String::with_capacity(line.len());
    for c in line.chars() {
        match escape_controls(c.encode_utf8(&mut [0; 4])) {
            Cow::Borrowed(_) => safe.push(c),
            Cow::Owned(_) => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    safe
}

/// One line of JSON. Raw parts stay as they were written, less any line breaks between tokens.
pub(crate) fn json_line(value: &impl Serialize) -> String {
    let mut line = serde_json::to_string(value).expect("every key is a string");
    if line.as_bytes().contains(&b'\n') || line.as_bytes().contains(&b'\r') {
        line.retain(|c| c != '\n' && c != '\r');
    }
    line + "\n"
}

/// How wide prose may be, if stdout is a terminal.
pub(crate) fn width() -> Option<usize> {
    console::Term::stdout().size_checked().map(|(_, columns)| MAX_WIDTH.min(columns.into()))
}

/// `text` behind `indent`, folded to a terminal's width.
pub(crate) fn wrapped(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(width().unwrap_or(usize::MAX)).break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(text, options.initial_indent(indent).subsequent_indent(indent))
}
