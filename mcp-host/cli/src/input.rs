//! Values that the command line gives in place, or as `@FILE`.

use std::fs::File;
use std::io::{self, Read};

use mcp_host::config::decode_text;
use serde::de::DeserializeOwned;

use crate::failure::Problem;

/// The most that is read from one file or line, which is also the most that one message may hold.
pub(crate) const MAX_BYTES: usize = 64 << 20;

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

/// The JSON in `source`, which is the text itself, `@FILE`, or `-` for stdin.
pub(crate) fn json<T: DeserializeOwned>(source: &str, option: &str) -> Result<T, Problem> {
    let text = match source.strip_prefix('@') {
        Some(path) => file(path)?,
        None if source == "-" => read(io::stdin())
            .map_err(|error| Problem::usage(format!("can't read stdin: {error}")))?,
        None => source.to_owned(),
    };
    serde_json::from_str(&text)
        .map_err(|error| Problem::usage(format!("{option} is not valid JSON: {error}")))
}
