//! The lines on their way to a server, and which of them it can't have seen.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker, ready};

use futures_util::{FutureExt, StreamExt, future};
use mcp_host_core::{Cause, Delivery, Outgoing, Replies, Router, TransportError};
use tokio::io::AsyncWrite;
use tokio::sync::{Notify, oneshot};

use crate::{failure, go_last, lock};

const QUEUED_BYTES: usize = 64 << 20;
const KEPT_BYTES: usize = 256 << 10;

pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    has_lines: Notify,
    router: Router,
}

#[derive(Default)]
struct Queue {
    /// Gone once nothing more may be written. It shares the lock with `unsent`, so that no line is
    /// written after it was failed as not sent.
    writer: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    /// Of the task that goes on once the writer has room again.
    flushing: Option<Waker>,
    bytes: Vec<u8>,
    /// How much of `bytes` the writer has taken.
    written: usize,
    /// The lines that the server can't yet read whole, each with the place of its LF in `bytes`.
    unsent: VecDeque<(usize, Sender)>,
}

/// Who is told if a line is never written.
enum Sender {
    Request(i64),
    OneWay(oneshot::Sender<TransportError>),
}

impl Outbox {
    pub(crate) fn new(writer: impl AsyncWrite + Send + 'static, router: Router) -> Self {
        let queue = Mutex::new(Queue { writer: Some(Box::pin(writer)), ..Queue::default() });
        Self { queue, has_lines: Notify::new(), router }
    }

    pub(crate) fn send(&self, message: &Outgoing) -> Result<Replies, TransportError> {
        // The router closes under this lock, so no line is queued after it.
        let mut queue = lock(&self.queue);
        if let Some(closed) = self.router.closed() {
            return Err(failure::as_closed(closed));
        }
        if queue.bytes.len() - queue.written >= QUEUED_BYTES {
            let message = "the server is not reading: 64 MiB of messages already wait for it";
            return Err(TransportError::new(Delivery::NotSent, Cause::Overloaded, message));
        }
        let (replies, sender) = self.register(message)?;
        queue.push(message.json(), sender);
        // Lines gather into one write, until they are half of what is in flight. The server then
        // works on one half while we work on the other, and a lone request waits for nothing.
        let is_written = 2 * queue.unsent.len() >= self.router.waiting() && queue.try_flush();
        drop(queue);
        if !is_written {
            self.has_lines.notify_one();
        }
        Ok(replies)
    }

    fn register(&self, message: &Outgoing) -> Result<(Replies, Sender), TransportError> {
        if let Some(id) = message.request_id() {
            return Ok((self.router.expect(id)?, Sender::Request(id)));
        }
        let (sender, failed) = oneshot::channel();
        let failure = failed.into_stream().filter_map(|failed| future::ready(failed.ok().map(Err)));
        Ok((Box::pin(failure), Sender::OneWay(sender)))
    }

    /// Writes what is queued, until the writer breaks.
    pub(crate) async fn write_queued(&self) -> io::Error {
        loop {
            if let Err(error) = self.flush().await {
                return error;
            }
            self.has_lines.notified().await;
            // Senders that are ready to run get their lines into the same write.
            go_last().await;
        }
    }

    async fn flush(&self) -> io::Result<()> {
        poll_fn(|cx| {
            let mut queue = lock(&self.queue);
            queue.flushing = Some(cx.waker().clone());
            queue.poll_flush(cx)
        })
        .await
    }

    /// Writes what is left, and then the end of the stream. [`Self::write_queued`] must have ended.
    pub(crate) async fn shutdown(&self) -> io::Result<()> {
        self.flush().await?;
        poll_fn(|cx| match &mut lock(&self.queue).writer {
            Some(writer) => writer.as_mut().poll_shutdown(cx),
            None => Poll::Ready(Ok(())),
        })
        .await
    }

    /// Later lines wait in the queue, to fail once the reason is known.
    pub(crate) fn drop_writer(&self) {
        lock(&self.queue).writer = None;
    }

    /// Drops the writer and fails all that waits: as not sent, where the server can't have read it.
    pub(crate) fn fail_all(&self, error: TransportError) {
        let not_sent = failure::as_closed(error.clone()).with_delivery(Delivery::NotSent);
        let mut queue = lock(&self.queue);
        for (_, sender) in std::mem::take(&mut *queue).unsent {
            match sender {
                Sender::Request(id) => self.router.fail(id, not_sent.clone()),
                Sender::OneWay(sender) => drop(sender.send(not_sent.clone())),
            }
        }
        self.router.close(error);
    }
}

impl Queue {
    fn push(&mut self, json: &str, sender: Sender) {
        // JSON has raw line breaks only between its tokens.
        let mut rest = json.trim_end().as_bytes();
        self.bytes.reserve(rest.len() + 1);
        while let Some(at) = memchr::memchr2(b'\n', b'\r', rest) {
            self.bytes.extend_from_slice(&rest[..at]);
            rest = &rest[at + 1..];
        }
        self.bytes.extend_from_slice(rest);
        self.unsent.push_back((self.bytes.len(), sender));
        self.bytes.push(b'\n');
    }

    /// Whether all could be written at once. A wait or an error is left to the flushing task.
    fn try_flush(&mut self) -> bool {
        self.flushing.clone().is_some_and(|waker| {
            matches!(self.poll_flush(&mut Context::from_waker(&waker)), Poll::Ready(Ok(())))
        })
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(writer) = &mut self.writer {
            if self.bytes.is_empty() {
                return writer.as_mut().poll_flush(cx);
            }
            match ready!(writer.as_mut().poll_write(cx, &self.bytes[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.advance(count),
            }
        }
        Poll::Ready(Ok(()))
    }

    fn advance(&mut self, count: usize) {
        self.written += count;
        // A server may act on a message whose LF never comes.
        while self.unsent.pop_front_if(|(end, _)| *end <= self.written).is_some() {}
        if self.written >= self.bytes.len().div_ceil(2) {
            let done = std::mem::take(&mut self.written);
            self.bytes.drain(..done);
            self.bytes.shrink_to(KEPT_BYTES);
            self.unsent.iter_mut().for_each(|(end, _)| *end -= done);
        }
    }
}
