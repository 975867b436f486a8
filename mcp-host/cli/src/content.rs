//! Shows the content of a result, and saves what is binary.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use console::style;
use indicatif::HumanBytes;
use mcp_host::{Content, ErrorKind};

use crate::args::Saving;
use crate::failure::{Exit, Problem};
use crate::ui::{self, Label};

const NOT_BASE64: &str = "what the server sent is not valid Base64";

pub(crate) struct Renderer<'a> {
    folder: Option<&'a Path>,
    stem: String,
    /// The number in the last file name that was tried.
    number: usize,
    exit: Exit,
}

impl<'a> Renderer<'a> {
    /// Creates the folder now: once a tool has run, it is too late to find that it can't be.
    pub(crate) fn new(saving: &'a Saving, name: &str) -> Result<Self, Problem> {
        let folder = saving.out.as_deref();
        if let Some(folder) = folder {
            fs::create_dir_all(folder).map_err(|error| {
                Problem::usage(format!("can't create {}: {error}", folder.display()))
            })?;
        }
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        Ok(Self {
            folder,
            stem: name.chars().take(64).map(plain).collect(),
            number: 0,
            exit: Exit::Done,
        })
    }

    /// Each block on lines of its own.
    pub(crate) fn text(&mut self, blocks: &[Content<'_>]) -> String {
        let mut output = String::new();
        for block in blocks {
            match block.text() {
                Some(text) => output += &ui::for_stdout(&text),
                None => output += &style(ui::inline(&self.describe(block))).dim().to_string(),
            }
            if !output.ends_with('\n') {
                output.push('\n');
            }
        }
        output
    }

    /// Only saves, for when the result is printed as JSON.
    pub(crate) fn save_all<'b>(&mut self, blocks: impl FnOnce() -> Vec<Content<'b>>) {
        if self.folder.is_some() {
            let binary = blocks().into_iter().filter(|block| block.base64().is_some());
            binary.for_each(|block| ui::note(&self.describe(&block)));
        }
    }

    /// The exit code, which says whether all was saved.
    pub(crate) fn finish(self) -> Exit {
        self.exit
    }

    fn describe(&mut self, block: &Content<'_>) -> String {
        let Some(encoded) = block.base64() else {
            return block
                .uri()
                .map_or_else(|| block.raw().to_string(), |uri| format!("[link: {uri}]"));
        };
        let media = block.mime_type().unwrap_or_else(|| "binary".to_owned());
        let Some(folder) = self.folder else {
            let size = HumanBytes(base64::decoded_len_estimate(encoded.len()) as u64);
            return format!("[{media}, {size}; --out DIR saves it]");
        };
        let (exit, cause) = match BASE64_STANDARD.decode(&encoded) {
            Err(_) => (Exit::Unavailable, NOT_BASE64.to_owned()),
            Ok(bytes) => match self.save(folder, &bytes, extension(&media)) {
                Ok(path) => return format!("[{media}, saved as {}]", path.display()),
                Err(error) => (Exit::Invalid, error.to_string()),
            },
        };
        ui::tell(Label::Error, &format!("can't save content in {}: {cause}", folder.display()));
        self.exit = self.exit.max(exit);
        format!("[{media}, not saved]")
    }

    /// The server has no say in the path, and no file is replaced.
    fn save(&mut self, folder: &Path, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
        loop {
            self.number += 1;
            let path = folder.join(format!("{}-{}.{extension}", self.stem, self.number));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return file?.write_all(bytes).map(|()| path),
            }
        }
    }
}

/// What a block holds, byte for byte, if it is text or binary.
pub(crate) fn bytes(block: &Content<'_>) -> Result<Option<Vec<u8>>, Problem> {
    if let Some(text) = block.text() {
        return Ok(Some(text.into_bytes()));
    }
    let broken = |_| Problem::new(ErrorKind::Protocol, NOT_BASE64);
    block.base64().map(|encoded| BASE64_STANDARD.decode(encoded).map_err(broken)).transpose()
}

fn extension(media_type: &str) -> &'static str {
    const KNOWN: [&str; 14] = [
        "png", "gif", "webp", "avif", "svg", "wav", "ogg", "flac", "mp4", "webm", "pdf", "zip",
        "json", "csv",
    ];
    let media_type = media_type.to_ascii_lowercase();
    match media_type.split(['/', '+', ';']).nth(1).unwrap_or_default().trim_start_matches("x-") {
        "jpeg" | "jpg" => "jpg",
        "mpeg" | "mp3" if media_type.starts_with("audio") => "mp3",
        "plain" => "txt",
        "gzip" => "gz",
        subtype => KNOWN.into_iter().find(|known| *known == subtype).unwrap_or("bin"),
    }
}
