//! Just enough HTTP/1.1 for a server and a load generator that leave the cores to what is measured.

use anyhow::{Context, Result, bail, ensure};
use httparse::{EMPTY_HEADER, Header, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const MOST_HEADERS: usize = 32;

pub(crate) struct Connection {
    stream: TcpStream,
    input: Vec<u8>,
}

/// A request or a response.
pub(crate) struct Message<'a> {
    pub(crate) first_line: &'a str,
    pub(crate) body: &'a [u8],
    headers: &'a [Header<'a>],
}

impl Message<'_> {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let header = self.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
        str::from_utf8(header.value).ok()
    }
}

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, input: Vec::new() })
    }

    pub(crate) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes).await?)
    }

    /// Hands the next message to `read`, unless the connection closes first.
    pub(crate) async fn receive<T>(
        &mut self,
        mut read: impl FnMut(&Message) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            self.input.reserve(2048);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Ok(None);
            }
            if let Some(value) = parse(&self.input, &mut read)? {
                self.input.clear();
                return Ok(Some(value));
            }
        }
    }
}

/// Nobody here pipelines, so `input` holds one message at most.
fn parse<T>(input: &[u8], read: impl FnOnce(&Message) -> Result<T>) -> Result<Option<T>> {
    let Some(end) = memchr::memchr(b'\n', input) else { return Ok(None) };
    let (first_line, rest) = (str::from_utf8(&input[..end])?.trim_end(), &input[end + 1..]);
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let Status::Complete((end, headers)) = httparse::parse_headers(rest, &mut headers)? else {
        return Ok(None);
    };
    let message = Message { first_line, headers, body: &rest[end..] };
    if message.header("transfer-encoding").is_some() {
        return unchunk(message.body)?
            .map(|body| read(&Message { body: &body, ..message }))
            .transpose();
    }
    let length = message.header("content-length").map_or(Ok(0), str::parse);
    let length = length.context("the content-length is no number")?;
    ensure!(message.body.len() <= length, "the body is longer than was announced");
    (message.body.len() == length).then(|| read(&message)).transpose()
}

fn unchunk(mut rest: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    loop {
        let (start, end) = match httparse::parse_chunk_size(rest) {
            Ok(Status::Complete((start, size))) => (start, start + size as usize),
            Ok(Status::Partial) => return Ok(None),
            Err(_) => bail!("a chunk has no size"),
        };
        let Some(after) = rest.get(end + 2..) else { return Ok(None) };
        if start == end {
            return Ok(Some(body));
        }
        body.extend_from_slice(&rest[start..end]);
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_read_only_once_it_is_whole() {
        let sized = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
        let chunked =
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n";
        let body = |text: &str| parse(text.as_bytes(), |m| Ok(m.body.to_vec())).unwrap();
        for text in [sized, chunked] {
            assert!((0..text.len()).all(|end| body(&text[..end]).is_none()));
            assert_eq!(body(text).unwrap(), b"hello");
        }
    }
}
