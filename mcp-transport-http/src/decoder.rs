//! The format of server-sent events, without I/O.

use std::time::Duration;

use http::HeaderValue;
use mcp_host_core::{MessageMeter, TransportError};

/// A stream may idle for days, and should not keep the buffer of its largest event.
const KEPT_BYTES: usize = 4096;
const EVENT_ID_BYTES: usize = 8192;

/// The event names that MCP gives a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Name {
    #[default]
    Message,
    Endpoint,
    Other,
}

/// Where a stream can be taken up again, and when.
#[derive(Clone, Default)]
pub(crate) struct Cursor {
    pub(crate) last_id: Option<HeaderValue>,
    pub(crate) retry: Option<Duration>,
}

/// Turns chunks into events, wherever they divide, and meters each byte before it is kept.
pub(crate) struct Decoder {
    meter: MessageMeter,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    after_cr: bool,
    data: Vec<u8>,
    name: Name,
    /// Counts only once its event is complete, or resuming would skip that event.
    next_id: Option<HeaderValue>,
    pub(crate) cursor: Cursor,
}

impl Decoder {
    pub(crate) fn new(meter: MessageMeter, cursor: Cursor) -> Self {
        Self {
            meter,
            line: Vec::new(),
            after_cr: false,
            data: Vec::new(),
            name: Name::default(),
            next_id: cursor.last_id.clone(),
            cursor,
        }
    }

    /// Hands `each` the name and data of every event that `chunk` completes.
    pub(crate) fn feed(
        &mut self,
        mut chunk: &[u8],
        mut each: impl FnMut(Name, &[u8]),
    ) -> Result<(), TransportError> {
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                chunk = &chunk[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', chunk) else {
                self.meter.add(chunk.len())?;
                self.line.extend_from_slice(chunk);
                break;
            };
            self.meter.add(end)?;
            self.end_line(&chunk[..end], &mut each);
            self.after_cr = chunk[end] == b'\r';
            chunk = &chunk[end + 1..];
        }
        Ok(())
    }

    /// The data of a last event that lacks its blank line, and so may be cut short.
    pub(crate) fn finish(&mut self) -> &[u8] {
        let line = std::mem::take(&mut self.line);
        self.field(&line);
        self.data.trim_ascii()
    }

    fn end_line(&mut self, rest: &[u8], each: &mut impl FnMut(Name, &[u8])) {
        if !self.line.is_empty() {
            let mut line = std::mem::take(&mut self.line);
            line.extend_from_slice(rest);
            self.field(&line);
        } else if rest.is_empty() {
            self.dispatch(each);
        } else {
            self.field(rest);
        }
        // Comments that keep a stream alive add up to no message.
        if self.data.is_empty() {
            self.meter.reset();
        }
    }

    fn field(&mut self, line: &[u8]) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let (name, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" => {
                self.data.reserve(value.len() + 1);
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => {
                self.name = match value.trim_ascii() {
                    b"" | b"message" => Name::Message,
                    b"endpoint" => Name::Endpoint,
                    _ => Name::Other,
                };
            }
            b"id" => {
                let usable = (1..=EVENT_ID_BYTES).contains(&value.len());
                self.next_id = usable.then(|| HeaderValue::from_bytes(value).ok()).flatten();
            }
            b"retry" => {
                let millis =
                    str::from_utf8(value).ok().and_then(|ms| ms.trim().parse::<u32>().ok());
                let retry = millis.map(|millis| Duration::from_millis(millis.into()));
                self.cursor.retry = retry.or(self.cursor.retry);
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, each: &mut impl FnMut(Name, &[u8])) {
        self.cursor.last_id.clone_from(&self.next_id);
        let (name, data) = (std::mem::take(&mut self.name), self.data.trim_ascii());
        if !data.is_empty() {
            each(name, data);
        }
        self.data.clear();
        self.data.shrink_to(KEPT_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use mcp_host_core::ReceiveLimits;

    use super::*;

    fn decode(
        text: &str,
        chunk_bytes: usize,
    ) -> Result<(Vec<(Name, String)>, Cursor), TransportError> {
        let mut decoder = Decoder::new(ReceiveLimits::new(32, 32).meter(), Cursor::default());
        let mut events = Vec::new();
        for chunk in text.as_bytes().chunks(chunk_bytes) {
            decoder.feed(chunk, |name, data| {
                events.push((name, String::from_utf8_lossy(data).into()))
            })?;
        }
        Ok((events, decoder.cursor))
    }

    #[test]
    fn events_depend_on_neither_line_ends_nor_chunks() {
        let text = "\u{feff}event: endpoint\ndata: /é\n\n: note\nodd: 1\nid: 7\nretry: 40\ndata:a\ndata\n\
                    data: b\n\nretry: soon\ndata:\n\nevent: ping\ndata: c\n\nid: 8\ndata: cut off\n";
        let expected = [(Name::Endpoint, "/é"), (Name::Message, "a\n\nb"), (Name::Other, "c")];
        for text in ["\n", "\r\n", "\r"].map(|end| text.replace('\n', end)) {
            for chunk_bytes in 1..=text.len() {
                let (events, cursor) = decode(&text, chunk_bytes).unwrap();
                assert_eq!(events, expected.map(|(name, data)| (name, data.to_owned())));
                assert_eq!(cursor.last_id.unwrap(), "7");
                assert_eq!(cursor.retry, Some(Duration::from_millis(40)));
            }
        }
    }

    #[test]
    fn the_limit_holds_for_each_event_and_not_for_the_stream() {
        for chunk_bytes in [1, 7, 4096] {
            for harmless in [": keep-alive\n", "data: 0123456789\n\n"] {
                assert!(decode(&harmless.repeat(100), chunk_bytes).is_ok());
            }
            for endless in ["x", "data: 0123456789\n", "data\n"] {
                assert!(decode(&endless.repeat(100), chunk_bytes).is_err());
            }
        }
    }
}
