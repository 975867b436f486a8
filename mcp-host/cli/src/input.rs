//! Values that the command line gives in place, or as `@FILE`.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use mcp_host::config::decode_text;
use mcp_host::protocol::ReceiveLimits;
use serde::de::DeserializeOwned;

use crate::failure::Problem;

/// The most that is read from one file or line, which is also the most that one message may hold.
pub(crate) const MAX_BYTES: usize = ReceiveLimits::MESSAGE_BYTES;

pub(crate) fn file(path: &str) -> Result<String, Problem> {
    let text = File::open(path).and_then(read);
    text.map_err(|error| Problem::usage(format!("can't read {path}: {error}")))
}

fn read(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(too_large()));
    }
    decode_text(bytes)
}

pub(crate) fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)
}

/// The file that `@FILE` names.
pub(crate) fn named_file(source: &str) -> Option<PathBuf> {
    source.strip_prefix('@').map(PathBuf::from)
}

/// The JSON in `source`, which is the text itself or `@FILE`.
pub(crate) fn json<T: DeserializeOwned>(source: &str, option: &str) -> Result<T, Problem> {
    match source.strip_prefix('@') {
        Some(path) => parse(&file(path)?, option),
        None => parse(source, option),
    }
}

/// The same, or stdin for `-`.
pub(crate) fn json_or_stdin<T: DeserializeOwned>(source: &str, option: &str) -> Result<T, Problem> {
    if source != "-" {
        return json(source, option);
    }
    let unreadable = |error| Problem::usage(format!("can't read stdin: {error}"));
    parse(&read(io::stdin()).map_err(unreadable)?, option)
}

fn parse<T: DeserializeOwned>(text: &str, option: &str) -> Result<T, Problem> {
    serde_json::from_str(text)
        .map_err(|error| Problem::usage(format!("{option} is not valid JSON: {error}")))
}
