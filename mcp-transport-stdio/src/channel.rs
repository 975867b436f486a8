//! JSON-RPC in lines over a reader and a writer, and the tasks that move them.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use mcp_host_core::{ConnectOptions, Output, Received, Router, TransportError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::JoinHandle;

use crate::lines::Lines;
use crate::lock;
use crate::outbox::Outbox;
use crate::tail::Tail;

pub(crate) struct Channel {
    pub(crate) outbox: Outbox,
    pub(crate) router: Router,
    options: ConnectOptions,
    stray: Mutex<Tail>,
}

/// Why a channel stopped working.
pub(crate) enum End {
    Eof,
    Read(io::Error),
    Write(io::Error),
    Limit(TransportError),
}

/// The tasks that read and write. Each ends when its side breaks, or with this value.
pub(crate) struct Tasks {
    pub(crate) reader: JoinHandle<End>,
    pub(crate) writer: JoinHandle<End>,
}

impl Channel {
    pub(crate) fn start(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        options: ConnectOptions,
    ) -> (Arc<Self>, Tasks) {
        let router = Router::new();
        let outbox = Outbox::new(writer, router.clone());
        let channel = Arc::new(Self { outbox, router, options, stray: Mutex::default() });
        let (reading, writing) = (Arc::clone(&channel), Arc::clone(&channel));
        let reader = tokio::spawn(async move { reading.read(reader).await });
        let writer = tokio::spawn(async move { End::Write(writing.outbox.write_queued().await) });
        (channel, Tasks { reader, writer })
    }

    /// The last lines that were no messages.
    pub(crate) fn stray_text(&self) -> String {
        lock(&self.stray).text()
    }

    async fn read(&self, reader: impl AsyncRead) -> End {
        let mut reader = pin!(reader);
        let mut lines = Lines::new(self.options.limits().meter());
        loop {
            let read = reader.read_buf(lines.buffer()).await;
            lock(&self.stray).set_partial(b"");
            if !matches!(read, Ok(1..)) {
                self.take_line(lines.rest());
                return read.map_or_else(End::Read, |_| End::Eof);
            }
            if let Err(limit) = lines.split(|line| self.take_line(line)) {
                return End::Limit(limit);
            }
            if lines.rest().first().is_some_and(|first| *first != b'{') {
                lock(&self.stray).set_partial(lines.rest());
            }
            // The next read mostly finds nothing, so those who got a reply should not wait for it.
            go_last().await;
        }
    }

    fn take_line(&self, line: &[u8]) {
        let outcome = Received::parse_each(line, |part| match part {
            Received::Message(message) => self.router.deliver(message),
            Received::Unreadable(id, error) => self.router.fail(id, error),
            Received::Noise(text) => self.report_stray(text.as_bytes()),
        });
        if outcome.is_err() {
            self.report_stray(line);
        }
    }

    fn report_stray(&self, text: &[u8]) {
        let kept = lock(&self.stray).push(text);
        if let Some(line) = kept {
            self.options.report(Output::Stray, &line);
        }
    }
}

impl Tasks {
    /// Waits until either side breaks. Safe to drop.
    pub(crate) async fn end(&mut self) -> End {
        tokio::select! {
            end = &mut self.reader => end.unwrap_or(End::Eof),
            // Closing aborts the writer, which is no failure.
            Ok(end) = &mut self.writer => end,
        }
    }

    /// Waits for the reader, since responses may still be on their way when writing fails.
    pub(crate) async fn last_responses(&mut self) {
        if !self.reader.is_finished() {
            let _ = (&mut self.reader).await;
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.reader.abort();
        self.writer.abort();
    }
}

/// Lets the tasks that are ready run first. Tokio's `yield_now` also waits for a poll of all I/O,
/// which would add a system call to each request.
async fn go_last() {
    let mut has_waited = false;
    std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return std::task::Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await
}
