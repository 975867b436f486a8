//! Lines of stdin as they arrive, in whichever encoding and with whichever line ends.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use mcp_host::config::decode_text;
use tokio::sync::mpsc;

use crate::input::{MAX_BYTES, too_large};

/// A line's number, and its text or why it has none.
type Numbered = (usize, Result<String, String>);

/// The lines that are not blank. A plain thread reads them, which the program need not wait for.
pub(super) fn stdin_lines() -> mpsc::Receiver<Numbered> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut last = 0;
        let mut send = |number, text| {
            last = number;
            sender.blocking_send((number, text)).is_ok()
        };
        if let Err(error) = split(io::stdin().lock(), &mut send) {
            _ = sender.blocking_send((last + 1, Err(format!("stdin can't be read: {error}"))));
        }
    });
    receiver
}

struct Encoding {
    name: &'static str,
    mark: &'static [u8],
    line_feed: &'static [u8],
    carriage_return: &'static [u8],
}

impl Encoding {
    const UTF8: Self = Self::new("UTF-8", b"\xEF\xBB\xBF", b"\n", b"\r");
    const UTF16_LE: Self = Self::new("UTF-16", b"\xFF\xFE", b"\n\0", b"\r\0");
    const UTF16_BE: Self = Self::new("UTF-16", b"\xFE\xFF", b"\0\n", b"\0\r");
    const UTF32_LE: Self = Self::new("UTF-32", b"\xFF\xFE\0\0", b"\n\0\0\0", b"\r\0\0\0");
    const UTF32_BE: Self = Self::new("UTF-32", b"\0\0\xFE\xFF", b"\0\0\0\n", b"\0\0\0\r");

    const fn new(
        name: &'static str,
        mark: &'static [u8],
        line_feed: &'static [u8],
        carriage_return: &'static [u8],
    ) -> Self {
        Self { name, mark, line_feed, carriage_return }
    }

    /// Reads no more than it takes to tell, since the writer may be waiting for an answer.
    fn detect(source: &mut impl Read, start: &mut Vec<u8>) -> io::Result<Self> {
        source.take(2).read_to_end(start)?;
        if matches!(start[..], [0xFF, 0xFE] | [_, 0]) {
            source.take(2).read_to_end(start)?;
        }
        Ok(match start[..] {
            [0, 0, ..] => Self::UTF32_BE,
            [_, _, 0, 0] => Self::UTF32_LE,
            [0xFF, 0xFE, ..] | [_, 0, ..] => Self::UTF16_LE,
            [0xFE, 0xFF] | [0, _] => Self::UTF16_BE,
            _ => Self::UTF8,
        })
    }

    /// `line` starts with the mark, which tells the decoder what follows.
    fn decode(&self, line: Vec<u8>) -> Result<String, String> {
        if line.len() > MAX_BYTES {
            return Err(too_large());
        }
        let name = self.name;
        decode_text(line).map_err(|_| format!("it is not valid {name} text; save it as UTF-8"))
    }
}

/// Hands each line to `send`, until that returns false.
fn split(
    mut source: impl BufRead,
    send: &mut impl FnMut(usize, Result<String, String>) -> bool,
) -> io::Result<()> {
    let mut start = Vec::new();
    let encoding = Encoding::detect(&mut source, &mut start)?;
    let mut bytes = BufReader::new(Cursor::new(start).chain(source)).bytes();
    let (mut number, mut follows_return) = (1, false);
    loop {
        let (line, end) = read_line(&mut bytes, &encoding)?;
        // Lines end at either character, so CRLF gives an empty one that does not count.
        if !(follows_return && end == Some(encoding.line_feed) && line == encoding.mark) {
            let text = encoding.decode(line);
            let is_blank = text.as_ref().is_ok_and(|text| text.trim().is_empty());
            if (!is_blank && !send(number, text)) || end.is_none() {
                return Ok(());
            }
            number += 1;
        }
        follows_return = end == Some(encoding.carriage_return);
    }
}

/// The mark and a line, cut short just past the limit, and the character that ended it.
fn read_line(
    bytes: &mut impl Iterator<Item = io::Result<u8>>,
    encoding: &Encoding,
) -> io::Result<(Vec<u8>, Option<&'static [u8]>)> {
    let (mut line, width) = (encoding.mark.to_vec(), encoding.line_feed.len());
    loop {
        let length = line.len();
        for byte in bytes.take(width) {
            line.push(byte?);
        }
        let unit = &line[length..];
        if unit.len() < width {
            return Ok((line, None));
        }
        let end =
            [encoding.line_feed, encoding.carriage_return].into_iter().find(|end| *end == unit);
        if end.is_some() || length > MAX_BYTES {
            line.truncate(length);
        }
        if end.is_some() {
            return Ok((line, end));
        }
    }
}
