//! Turns the engine's output into one HTTP response.

use std::fmt::Write as _;
use std::io;

use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;

use super::{BETWEEN_PIECES, ENDLESS_FILLER, ENDLESS_START};
use crate::engine::{Engine, Out, Outs, Transport};
use crate::script::Framing;
use crate::{Received, lock};

/// What becomes of the connection after a response.
#[derive(PartialEq)]
pub(super) enum Then {
    Reuse,
    Close,
}

pub(super) struct Response<'a> {
    engine: &'a Engine,
    received: &'a Received,
    socket: &'a mut OwnedWriteHalf,
    framing: Framing,
    new_session: Option<String>,
    is_streaming: bool,
}

impl<'a> Response<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        received: &'a Received,
        socket: &'a mut OwnedWriteHalf,
    ) -> Self {
        let framing = engine.script().framing.clone();
        Self { engine, received, socket, framing, new_session: None, is_streaming: false }
    }

    pub(super) async fn write(mut self, mut outs: Outs) -> io::Result<Then> {
        // The one stream of HTTP+SSE carries many replies.
        let ends_at_reply = self.engine.transport == Transport::Streamable;
        while let Some(out) = outs.recv().await {
            match out {
                Out::Accepted { new_session, streams_early } => {
                    self.new_session = new_session;
                    if streams_early && self.framing.sse_replies && self.received.is_request() {
                        self.open().await?;
                    }
                }
                Out::Open => self.open().await?,
                Out::Message(text) => self.event(&text).await?,
                Out::Text(text) => self.stream(text.as_bytes()).await?,
                Out::Reply { text, .. } if !ends_at_reply => self.event(&text).await?,
                Out::Reply { status, text } => return self.reply(status, &text).await,
                Out::Http { .. } if self.is_streaming => break,
                Out::Http { status, headers, body } => {
                    return self.whole(status, &headers, &body).await;
                }
                Out::Cut { retry_ms } => return self.cut(retry_ms, outs).await,
                Out::Bytes(bytes) => {
                    return self.socket.write_all(&bytes).await.map(|()| Then::Close);
                }
                Out::Endless => return self.endless().await,
                Out::Drop => return Ok(Then::Close),
                Out::Exit(code) => std::process::exit(code),
            }
        }
        if self.is_streaming || self.received.is_request() && ends_at_reply {
            self.end_stream().await
        } else {
            self.whole(202, &[], "").await
        }
    }

    fn head(&self, status: u16, headers: &[(String, String)], framing: &str) -> String {
        let mut head = format!("HTTP/1.1 {status} \r\n{framing}\r\n");
        for (name, value) in headers {
            let _ = write!(head, "{name}: {value}\r\n");
        }
        if let Some(session) = &self.new_session {
            let _ = write!(head, "mcp-session-id: {session}\r\n");
        }
        if wants_close(self.received) {
            head += "connection: close\r\n";
        }
        head + "\r\n"
    }

    async fn whole(
        &mut self,
        status: u16,
        headers: &[(String, String)],
        body: &str,
    ) -> io::Result<Then> {
        let head = self.head(status, headers, &format!("content-length: {}", body.len()));
        self.socket.write_all((head + body).as_bytes()).await.map(|()| Then::Reuse)
    }

    async fn reply(&mut self, status: u16, text: &str) -> io::Result<Then> {
        if self.is_streaming || self.framing.sse_replies && status == 200 {
            self.event(text).await?;
            return self.end_stream().await;
        }
        self.whole(status, &[("content-type".into(), self.framing.json_type.clone())], text).await
    }

    async fn begin_chunked(&mut self, content_type: String) -> io::Result<()> {
        self.is_streaming = true;
        let headers = [("content-type".into(), content_type)];
        let head = self.head(200, &headers, "transfer-encoding: chunked");
        self.socket.write_all(head.as_bytes()).await
    }

    async fn open(&mut self) -> io::Result<()> {
        if self.is_streaming {
            return Ok(());
        }
        self.begin_chunked(self.framing.sse_type.clone()).await?;
        if let Some(id) = self.event_id() {
            let priming = format!("{id}data:\n\n").replace('\n', &self.framing.line_end);
            self.chunks(priming.as_bytes()).await?;
        }
        Ok(())
    }

    fn event_id(&self) -> Option<String> {
        (self.framing.event_ids && self.engine.transport == Transport::Streamable)
            .then(|| format!("id: event-{}\n", self.engine.next_number()))
    }

    async fn event(&mut self, message: &str) -> io::Result<()> {
        self.open().await?;
        let data = message.replacen('{', "{\n", self.framing.multiline_data.into());
        let id = self.event_id().unwrap_or_default();
        let event = format!("{id}event: message\ndata: {}\n\n", data.replace('\n', "\ndata: "));
        self.chunks(event.replace('\n', &self.framing.line_end).as_bytes()).await
    }

    async fn stream(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.open().await?;
        self.chunks(bytes).await
    }

    async fn chunks(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(self.framing.chunk_bytes.unwrap_or(usize::MAX)) {
            let chunk = [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
            self.socket.write_all(&chunk).await?;
            if self.framing.chunk_bytes.is_some() {
                // The runtime's timer is too coarse for this.
                std::thread::sleep(BETWEEN_PIECES);
            }
        }
        Ok(())
    }

    async fn end_stream(&mut self) -> io::Result<Then> {
        self.open().await?;
        self.socket.write_all(b"0\r\n\r\n").await.map(|()| Then::Reuse)
    }

    async fn cut(&mut self, retry_ms: u64, rest: Outs) -> io::Result<Then> {
        let id = format!("cut-{}", self.engine.next_number());
        let event = format!("id: {id}\nretry: {retry_ms}\ndata:\n\n");
        lock(&self.engine.cut_streams).insert(id, rest);
        self.stream(event.replace('\n', &self.framing.line_end).as_bytes()).await?;
        self.end_stream().await
    }

    async fn endless(&mut self) -> io::Result<Then> {
        if self.is_streaming || self.framing.sse_replies {
            self.stream(b"data: ").await?;
        } else {
            self.begin_chunked(self.framing.json_type.clone()).await?;
        }
        self.chunks(ENDLESS_START.as_bytes()).await?;
        loop {
            self.chunks(&ENDLESS_FILLER).await?;
        }
    }
}

pub(super) fn wants_close(received: &Received) -> bool {
    received.header("connection").is_some_and(|value| value.eq_ignore_ascii_case("close"))
}
