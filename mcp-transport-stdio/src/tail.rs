//! The last lines that a child wrote, kept for the error when it dies.

use std::borrow::Cow;
use std::collections::VecDeque;

const LINE_BYTES: usize = 4096;
const TAIL_BYTES: usize = 8192;

/// Whole lines only: the second half of a secret would get past the scrubber.
#[derive(Default)]
pub(crate) struct Tail {
    lines: VecDeque<String>,
    bytes: usize,
    /// The start of a line whose end has not come, up to one byte past the limit.
    partial: Vec<u8>,
}

impl Tail {
    /// Takes in text that may divide anywhere, and gives the lines that it completes. A lone CR
    /// ends a line too, as progress bars write them.
    pub(crate) fn feed(&mut self, chunk: &[u8]) -> Vec<String> {
        let mut complete = Vec::new();
        for (index, piece) in chunk.split(|byte| matches!(byte, b'\n' | b'\r')).enumerate() {
            if index > 0 {
                let line = std::mem::take(&mut self.partial);
                complete.extend(self.push(&line));
            }
            let room = LINE_BYTES + 1 - self.partial.len();
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
        }
        complete
    }

    /// Keeps a line unless it is blank, and gives it as kept.
    pub(crate) fn push(&mut self, line: &[u8]) -> Option<String> {
        let line = Some(clip(line)).filter(|line| !line.is_empty())?.into_owned();
        self.bytes += line.len() + 1;
        self.lines.push_back(line.clone());
        while self.bytes > TAIL_BYTES && self.lines.len() > 1 {
            self.bytes -= self.lines.pop_front().map_or(0, |oldest| oldest.len() + 1);
        }
        Some(line)
    }

    /// Sets the start of a line whose end has not come, such as a prompt.
    pub(crate) fn set_partial(&mut self, start: &[u8]) {
        self.partial.clear();
        self.partial.extend_from_slice(&start[..start.len().min(LINE_BYTES + 1)]);
    }

    pub(crate) fn text(&self) -> String {
        let partial = clip(&self.partial);
        let lines = self.lines.iter().map(String::as_str).chain([&*partial]);
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// A long line is cut between words, for the same reason.
fn clip(line: &[u8]) -> Cow<'_, str> {
    if line.len() <= LINE_BYTES {
        return String::from_utf8_lossy(line.trim_ascii_end());
    }
    let gap = line[..LINE_BYTES].iter().rposition(u8::is_ascii_whitespace);
    format!("{}[…]", String::from_utf8_lossy(&line[..gap.map_or(0, |gap| gap + 1)])).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_across_chunks() {
        let mut tail = Tail::default();
        assert_eq!(tail.feed(b"one\r\ntw"), ["one"]);
        assert_eq!(tail.feed(b"o\n\n10%\r20%"), ["two", "10%"]);
        assert_eq!(tail.text(), "one\ntwo\n10%\n20%");
    }

    #[test]
    fn a_long_line_is_cut_between_words() {
        let mut tail = Tail::default();
        let line = format!("key {}\nnext\n", "s".repeat(3 * LINE_BYTES));
        assert_eq!(tail.feed(line.as_bytes()), ["key […]", "next"]);
    }
}
