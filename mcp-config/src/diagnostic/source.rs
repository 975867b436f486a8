//! A file's text, kept so that diagnostics can give positions and quote lines with values masked.

use super::printable;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const MASK: &str = "***";
/// How many bytes of a long line are quoted on each side of the place.
const CONTEXT: usize = 100;
/// Characters are counted once for each block, so that a file of one line costs no more.
const BLOCK: usize = 256;

/// A range of bytes in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Self { start: narrow(range.start), end: narrow(range.end.max(range.start)) }
    }
}

fn narrow(offset: usize) -> u32 {
    u32::try_from(offset).unwrap_or(u32::MAX)
}

/// A key or a value that a reader has recognised. Only keys are ever shown.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub(crate) at: Span,
    pub(crate) is_key: bool,
}

#[derive(Default)]
pub(crate) struct SourceText {
    path: Option<PathBuf>,
    text: Option<String>,
    /// In the order of the text.
    marks: Vec<Mark>,
    index: OnceLock<Index>,
}

struct Index {
    line_starts: Vec<u32>,
    chars_before_block: Vec<usize>,
}

impl SourceText {
    pub(crate) fn new(path: Option<&Path>, text: String, marks: Vec<Mark>) -> Self {
        Self { text: Some(text), marks, ..Self::without_text(path) }
    }

    pub(crate) fn without_text(path: Option<&Path>) -> Self {
        Self {
            path: path.map(Path::to_owned),
            text: None,
            marks: Vec::new(),
            index: OnceLock::new(),
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    /// Where `value`, which was read from `at`, starts in the text, if it stands there unescaped.
    pub(crate) fn start_of(&self, value: &str, at: Span) -> Option<usize> {
        let raw = self.text().get(at.range())?;
        let quote = raw.len().checked_sub(value.len())? / 2;
        (raw.get(quote..quote + value.len())? == value).then_some(at.range().start + quote)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let bytes = self.text().as_bytes();
            let after_breaks = memchr::memchr_iter(b'\n', bytes).map(|at| narrow(at + 1));
            let totals = bytes.chunks(BLOCK).scan(0, |total, block| {
                *total += count_chars(block);
                Some(*total)
            });
            Index {
                line_starts: [0].into_iter().chain(after_breaks).collect(),
                chars_before_block: [0].into_iter().chain(totals).collect(),
            }
        })
    }

    /// The number and the bytes of the line that holds `offset`.
    fn line(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = &self.index().line_starts;
        let number = starts.partition_point(|&start| start as usize <= offset);
        let end = starts.get(number).map_or(self.text().len(), |&next| next as usize - 1);
        (number, starts[number - 1] as usize..end)
    }

    fn chars_before(&self, offset: usize) -> usize {
        let rest = &self.text().as_bytes()[offset - offset % BLOCK..offset];
        self.index().chars_before_block[offset / BLOCK] + count_chars(rest)
    }

    /// Line and column, from 1.
    pub(crate) fn position(&self, at: Span) -> Option<(usize, usize)> {
        let offset = self.text.as_ref()?.floor_char_boundary(at.range().start);
        let (number, line) = self.line(offset);
        Some((number, self.chars_before(offset) - self.chars_before(line.start) + 1))
    }

    /// The line of `at` with its values masked, and the carets to put under it.
    pub(crate) fn quote(&self, at: Span, shown: Option<&str>) -> (String, String) {
        let text = self.text();
        let start = text.floor_char_boundary(at.range().start);
        let (_, line) = self.line(start);
        let end = text.floor_char_boundary(at.range().end.min(line.end).min(start + 100 * CONTEXT));
        let from = text.floor_char_boundary(start.saturating_sub(CONTEXT).max(line.start));
        let to = text.floor_char_boundary((end + CONTEXT).min(line.end));
        let ellipsis = |cut| if cut { "…" } else { "" };
        let before =
            format!("{}{}", ellipsis(from > line.start), self.mask(from..start).trim_start());
        let marked =
            shown.map_or_else(|| self.mask(start..end), |shown| printable(shown.to_owned()));
        let after = self.mask(end..to);
        let carets =
            " ".repeat(before.chars().count()) + &"^".repeat(marked.chars().count().max(1));
        (format!("{before}{marked}{}{}", after.trim_end(), ellipsis(to < line.end)), carets)
    }

    fn mask(&self, range: Range<usize>) -> String {
        let mut masked = String::new();
        let mut marks = self.marks_from(range.start).iter().peekable();
        for (offset, char) in self.text()[range.clone()].char_indices() {
            let offset = range.start + offset;
            while marks.next_if(|mark| mark.at.range().end <= offset).is_some() {}
            if self.is_visible(offset, char, marks.peek().copied()) {
                masked.push(char);
            } else if !masked.ends_with(MASK) {
                masked.push_str(MASK);
            }
        }
        printable(masked)
    }

    fn marks_from(&self, offset: usize) -> &[Mark] {
        &self.marks[self.marks.partition_point(|mark| mark.at.range().end <= offset)..]
    }

    /// `next` is the first mark that ends after `offset`.
    fn is_visible(&self, offset: usize, char: char, next: Option<&Mark>) -> bool {
        let Some(mark) = next.filter(|mark| mark.at.range().contains(&offset)) else {
            return matches!(
                char,
                ' ' | '\t' | '{' | '}' | '[' | ']' | ',' | ':' | '=' | '"' | '\'' | '-' | '.' | '#'
            );
        };
        let range = mark.at.range();
        let is_edge = offset == range.start || offset + 1 == range.end;
        if is_edge && matches!(char, '"' | '\'') {
            return true;
        }
        // A key with `:` or `=` in it may be a whole `name=value` written in the wrong place.
        let so_far = &self.text().as_bytes()[range.start..offset];
        mark.is_key && so_far.len() < CONTEXT && memchr::memchr2(b':', b'=', so_far).is_none()
    }
}

fn count_chars(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte & 0xC0 != 0x80).count()
}
