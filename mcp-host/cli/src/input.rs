//! Values that the command line gives in place, or as `@FILE`.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use mcp_host::config::decode_text;
use mcp_host::protocol::ReceiveLimits;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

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

/// The same, where only an object will do.
pub(crate) fn object(source: &str, option: &str) -> Result<Box<RawValue>, Problem> {
    require_object(json(source, option)?, option)
}

/// The same, or stdin for `-` and `@-`.
pub(crate) fn object_or_stdin(source: &str, option: &str) -> Result<Box<RawValue>, Problem> {
    match source {
        "-" | "@-" => require_object(parse(&stdin()?, option)?, option),
        _ => object(source, option),
    }
}

fn require_object(json: Box<RawValue>, option: &str) -> Result<Box<RawValue>, Problem> {
    if json.get().starts_with('{') {
        Ok(json)
    } else {
        Err(Problem::usage(format!("{option} must be a JSON object")))
    }
}

/// All of stdin. A second reader would get nothing, and send that.
pub(crate) fn stdin() -> Result<String, Problem> {
    static IS_READ: AtomicBool = AtomicBool::new(false);
    if IS_READ.swap(true, Ordering::Relaxed) {
        return Err(Problem::usage("only one value can come from stdin"));
    }
    read(io::stdin()).map_err(|error| Problem::usage(format!("can't read stdin: {error}")))
}

fn parse<T: DeserializeOwned>(text: &str, option: &str) -> Result<T, Problem> {
    serde_json::from_str(text)
        .map_err(|error| Problem::usage(format!("{option} is not valid JSON: {error}")))
}
