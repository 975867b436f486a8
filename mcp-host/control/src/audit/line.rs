//! One record, as JSON.

use std::io::Write;
use std::time::SystemTime;

use serde::Serialize;

const VERSION: u32 = 1;

/// An object that is still open. Without its start, it is some members to put into one.
pub(super) struct Line(Vec<u8>);

impl Line {
    pub(super) fn new(kind: &str) -> Self {
        let (mut line, time) = (Vec::with_capacity(512), SystemTime::now());
        let time = humantime::format_rfc3339_millis(time);
        let _ = write!(line, r#"{{"type":"{kind}","version":{VERSION},"time":"{time}""#);
        Self(line)
    }

    pub(super) fn members() -> Self {
        Self(Vec::with_capacity(128))
    }

    /// A key with no value is left out.
    pub(super) fn with(mut self, key: &str, value: Option<impl Serialize>) -> Self {
        if let Some(value) = value {
            [",\"", key, "\":"].iter().for_each(|it| self.0.extend_from_slice(it.as_bytes()));
            let _ = serde_json::to_writer(&mut self.0, &value);
        }
        self
    }

    pub(super) fn and(mut self, members: &Self) -> Self {
        self.0.extend_from_slice(&members.0);
        self
    }

    pub(super) fn end(mut self) -> Vec<u8> {
        self.0.push(b'}');
        self.0
    }
}
