//! The lines on their way to a server, and which of them it can't have seen.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::mem::{swap, take};
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker, ready};

use futures_util::{FutureExt, StreamExt, future};
use mcp_host_core::{Cause, Delivery, Outgoing, Replies, Router, TransportError};
use tokio::io::AsyncWrite;
use tokio::sync::{Notify, oneshot};

use crate::{failure, lock};

const QUEUED_BYTES: usize = 64 << 20;
const KEPT_BYTES: usize = 128 << 10;

pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    /// Apart, so that senders don't wait for a write. Whoever needs both locks takes this one first.
    output: Mutex<Output>,
    has_lines: Notify,
    router: Router,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    /// How much is left of the batch that is being written.
    taken: usize,
}

#[derive(Default)]
struct Output {
    /// Gone once nothing more may be written. It shares the lock with `batch`, so that no line is
    /// written after it was failed as not sent.
    writer: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    /// Of the task that goes on once the writer has room again.
    flushing: Option<Waker>,
    batch: Batch,
    /// How much of the batch the writer has taken.
    written: usize,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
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
        let output = Mutex::new(Output { writer: Some(Box::pin(writer)), ..Output::default() });
        Self { queue: Mutex::default(), output, has_lines: Notify::new(), router }
    }

    pub(crate) fn send(&self, message: &Outgoing) -> Result<Replies, TransportError> {
        // The router closes under this lock, so no line is queued after it.
        let mut queue = lock(&self.queue);
        if let Some(closed) = self.router.closed() {
            return Err(failure::as_closed(closed));
        }
        if queue.batch.bytes.len() + queue.taken >= QUEUED_BYTES {
            let message = "the server is not reading: 64 MiB of messages already wait for it";
            return Err(TransportError::new(Delivery::NotSent, Cause::Overloaded, message));
        }
        let (replies, sender) = self.register(message)?;
        queue.batch.push(message.json(), sender);
        // Lines gather into one write, until they are half of what is in flight. The server then
        // works on one half while we work on the other, and a lone request waits for nothing.
        let is_due = 2 * queue.batch.unsent.len() >= self.router.waiting();
        drop(queue);
        if !(is_due && self.try_flush()) {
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
            tokio::task::yield_now().await;
        }
    }

    async fn flush(&self) -> io::Result<()> {
        poll_fn(|cx| {
            let mut output = lock(&self.output);
            output.flushing = Some(cx.waker().clone());
            output.poll_flush(&self.queue, cx)
        })
        .await
    }

    /// Whether all could be written at once. A wait or an error is left to the flushing task.
    fn try_flush(&self) -> bool {
        let Ok(mut output) = self.output.try_lock() else { return false };
        output.flushing.clone().is_some_and(|waker| {
            let flushed = output.poll_flush(&self.queue, &mut Context::from_waker(&waker));
            matches!(flushed, Poll::Ready(Ok(())))
        })
    }

    /// Writes what is left, and then the end of the stream. [`Self::write_queued`] must have ended.
    pub(crate) async fn shutdown(&self) -> io::Result<()> {
        self.flush().await?;
        poll_fn(|cx| match &mut lock(&self.output).writer {
            Some(writer) => writer.as_mut().poll_shutdown(cx),
            None => Poll::Ready(Ok(())),
        })
        .await
    }

    /// Later lines wait in the queue, to fail once the reason is known.
    pub(crate) fn drop_writer(&self) {
        lock(&self.output).writer = None;
    }

    /// Drops the writer and fails all that waits: as not sent, where the server can't have read it.
    pub(crate) fn fail_all(&self, error: TransportError) {
        let not_sent = failure::as_closed(error.clone()).with_delivery(Delivery::NotSent);
        let (mut output, mut queue) = (lock(&self.output), lock(&self.queue));
        for (_, sender) in
            take(&mut *output).batch.unsent.into_iter().chain(take(&mut *queue).batch.unsent)
        {
            match sender {
                Sender::Request(id) => self.router.fail(id, not_sent.clone()),
                Sender::OneWay(sender) => drop(sender.send(not_sent.clone())),
            }
        }
        self.router.close(error);
    }
}

impl Batch {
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
}

impl Output {
    /// Writes what is left of its own batch, and then the one that has gathered since.
    fn poll_flush(&mut self, queue: &Mutex<Queue>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_batch(queue, cx))?;
        if self.writer.is_some() {
            let mut queue = lock(queue);
            swap(&mut self.batch, &mut queue.batch);
            queue.taken = self.batch.bytes.len();
        }
        ready!(self.poll_batch(queue, cx))?;
        self.writer.as_mut().map_or(Poll::Ready(Ok(())), |writer| writer.as_mut().poll_flush(cx))
    }

    fn poll_batch(&mut self, queue: &Mutex<Queue>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { writer, batch: Batch { bytes, unsent }, written, .. } = self;
        while let Some(writer) = writer.as_mut().filter(|_| !bytes.is_empty()) {
            match ready!(writer.as_mut().poll_write(cx, &bytes[*written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => *written += count,
            }
            // A server may act on a message whose LF never comes.
            while unsent.pop_front_if(|(end, _)| *end <= *written).is_some() {}
            lock(queue).taken = bytes.len() - *written;
            if *written == bytes.len() {
                *written = 0;
                bytes.clear();
                bytes.shrink_to(KEPT_BYTES);
            }
        }
        Poll::Ready(Ok(()))
    }
}
