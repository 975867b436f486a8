//! Files as editors save them.

use crate::limits::size;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Decodes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Line ends are kept.
///
/// # Errors
///
/// [`io::ErrorKind::InvalidData`] for any other encoding, with the line that shows it.
pub fn decode_text(bytes: Vec<u8>) -> io::Result<String> {
    let mut text = match bytes[..] {
        [0xFF, 0xFE, 0, 0, ..] | [1..=255, 0, 0, 0, ..] => utf32(&bytes, u32::from_le_bytes),
        [0, 0, 0xFE, 0xFF, ..] | [0, 0, 0, 1..=255, ..] => utf32(&bytes, u32::from_be_bytes),
        [0xFF, 0xFE, ..] | [1..=255, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            undecodable("UTF-8", good)
        }),
    }?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> io::Result<String> {
    let (units, rest) = bytes.as_chunks();
    collect("UTF-16", char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> io::Result<String> {
    let (units, rest) = bytes.as_chunks();
    collect("UTF-32", units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(
    encoding: &str,
    chars: impl Iterator<Item = Option<char>>,
    rest: &[u8],
) -> io::Result<String> {
    let mut text = String::new();
    for char in chars.chain(rest.first().map(|_| None)) {
        text.push(char.ok_or_else(|| undecodable(encoding, text.as_bytes()))?);
    }
    Ok(text)
}

fn undecodable(encoding: &str, good: &[u8]) -> io::Error {
    let line = memchr::memchr_iter(b'\n', good).count() + 1;
    let message =
        format!("line {line} is not valid {encoding} text; save the file in the UTF-8 encoding");
    io::Error::new(io::ErrorKind::InvalidData, message)
}

/// The text of the file at `path`, which may be a pipe. No more than `limit` bytes are read.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    check_size(bytes.len(), limit)?;
    decode_text(bytes)
}

pub(crate) fn check_size(bytes: usize, limit: usize) -> io::Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("it is larger than the limit of {}", size(limit));
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}

/// `text` with no byte-order mark, and with line feeds for line ends.
pub(crate) fn normalize(text: String) -> String {
    if !text.starts_with('\u{feff}') && !text.contains('\r') {
        return text;
    }
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}
