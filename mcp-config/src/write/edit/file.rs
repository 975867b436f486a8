//! A file that is rewritten as it was saved: with its encoding, line ends, mode and links.

use crate::text::{check_size, decode_text, normalize};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

const MOST_LINKS: usize = 40;

type Encoding = fn(&str) -> Vec<u8>;

const ENCODINGS: [Encoding; 5] = [
    |text| text.into(),
    |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    |text| text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect(),
    |text| text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect(),
];

pub(super) struct TextFile {
    /// Behind every symbolic link.
    path: PathBuf,
    /// With its own line ends.
    saved: String,
    marks: String,
    encode: Encoding,
    exists: bool,
    /// On the folder, since the file is replaced. It keeps two edits from losing one.
    _lock: Option<File>,
}

impl TextFile {
    /// A file that is missing is empty. With `creates`, its folder is made.
    pub(super) fn open(path: &Path, limit: usize, creates: bool) -> io::Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MOST_LINKS {
            let Ok(target) = fs::read_link(&path) else { break };
            path = folder(&path).join(target);
        }
        if creates {
            fs::create_dir_all(folder(&path))?;
        }
        let _lock = File::open(folder(&path)).ok().filter(|folder| folder.lock().is_ok());
        let mut bytes = Vec::new();
        let exists = match fs::metadata(&path) {
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is no regular file")),
            Ok(_) => {
                File::open(&path)?.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| true)?
            }
            Err(error) if creates && error.kind() == ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        check_size(bytes.len(), limit)?;
        let saved = decode_text(bytes.clone())?;
        let reproduce = |encode: Encoding| {
            let marks = bytes.strip_suffix(&encode(&saved)[..])?;
            let count = marks.len() / encode("\u{feff}").len();
            Some((encode, "\u{feff}".repeat(count))).filter(|(_, text)| encode(text) == marks)
        };
        let (encode, marks) =
            ENCODINGS.into_iter().find_map(reproduce).ok_or(ErrorKind::InvalidData)?;
        Ok(Self { path, saved, marks, encode, exists, _lock })
    }

    /// The text with a line feed behind every line.
    pub(super) fn text(&self) -> String {
        let text = normalize(self.saved.clone());
        if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" }
    }

    /// Replaces the file in one step, with `text` in the form that [`text`](Self::text) gives.
    pub(super) fn replace(self, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder(&self.path))?;
        if self.exists {
            let old = fs::metadata(&self.path)?;
            if old.permissions().readonly() {
                return Err(io::Error::other("it is read-only"));
            }
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(&(self.encode)(&(self.marks + &with_line_ends(text, &self.saved))))?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Lines before and after the change keep their own ends, which may be mixed.
fn with_line_ends(text: &str, saved: &str) -> String {
    let (old, new) = (lines(saved), lines(text));
    let is_same = |(old, new): &(&(&str, &str), &(&str, &str))| old.0 == new.0;
    let head = old.iter().zip(&new).take_while(is_same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
    let usual = old.first().map(|(_, end)| *end).filter(|end| !end.is_empty()).unwrap_or("\n");
    let mut text = String::new();
    for (index, (line, _)) in new.iter().enumerate() {
        let left = new.len() - index;
        // The first line that differs has often only gained or lost a comma.
        let own = if left <= tail {
            old.get(old.len() - left)
        } else {
            old.get(index).filter(|_| index <= head)
        };
        let end = own.map(|(_, end)| *end).filter(|end| !end.is_empty()).unwrap_or(usual);
        let lacks_end = left == 1 && old.last().is_some_and(|(_, end)| end.is_empty());
        text.extend([*line, if lacks_end { "" } else { end }]);
    }
    text
}

/// Each line, and its end.
fn lines(mut text: &str) -> Vec<(&str, &str)> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let (end, rest) =
            rest.split_at(if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) });
        lines.push((line, end));
        text = rest;
    }
    lines
}
