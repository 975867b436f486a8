//! The lines on their way to a child's stdin, and which of them it can't have seen.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker, ready};

use futures_util::{FutureExt, StreamExt, future, stream};
use mcp_host_core::{Cause, Delivery, Outgoing, Replies, Router, TransportError};
use tokio::io::AsyncWrite;
use tokio::sync::oneshot;

use crate::child::ChildInput;
use crate::{failure, lock};

const QUEUED_BYTES: usize = 64 << 20;
const KEPT_BYTES: usize = 256 << 10;
const BATCH_LINES: usize = 64;

/// Lines are gathered until they are half of the requests in flight, and then written by their last
/// sender. So the child works on one half while we make the other, and a call made alone needs no
/// hop to another task. What is left when nobody else sends is for the writing task.
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    router: Router,
}

#[derive(Default)]
struct Queue {
    /// Gone once nothing more may be written.
    input: Option<ChildInput>,
    bytes: Vec<u8>,
    /// How much of `bytes` the pipe has taken.
    written: usize,
    /// The lines that the child can't yet read whole, each with the place of its LF in `bytes`.
    unsent: VecDeque<(usize, Sender)>,
    /// The writing task, while it has nothing to do.
    idle_writer: Option<Waker>,
    /// The writing task waits for room.
    pipe_is_full: bool,
}

/// Who is told if a line is never written.
enum Sender {
    Request(i64),
    OneWay(oneshot::Sender<TransportError>),
}

impl Outbox {
    pub(crate) fn new(input: ChildInput, router: Router) -> Self {
        let queue = Mutex::new(Queue { input: Some(input), ..Queue::default() });
        Self { queue, router }
    }

    pub(crate) fn send(&self, message: &Outgoing) -> Result<Replies, TransportError> {
        // The router closes under this lock, so no line is queued after it.
        let mut queue = lock(&self.queue);
        let (replies, sender) = self.register(message)?;
        if queue.bytes.len() - queue.written >= QUEUED_BYTES {
            let message = "the server is not reading: 64 MiB of messages already wait for it";
            return Err(TransportError::new(Delivery::NotSent, Cause::Overloaded, message));
        }
        queue.push(message.json(), sender);
        let due = queue.unsent.len() >= (self.router.waiting() / 2).min(BATCH_LINES);
        if !(due && queue.write_now()) {
            let writer = queue.idle_writer.take();
            drop(queue);
            writer.into_iter().for_each(Waker::wake);
        }
        Ok(replies)
    }

    fn register(&self, message: &Outgoing) -> Result<(Replies, Sender), TransportError> {
        if let Some(id) = message.request_id() {
            let replies = self.router.expect(id).map_err(|error| match self.router.closed() {
                Some(closed) => failure::as_closed(closed),
                None => error,
            })?;
            return Ok((replies, Sender::Request(id)));
        }
        self.router.closed().map(failure::as_closed).map_or(Ok(()), Err)?;
        let (sender, failed) = oneshot::channel();
        let failure = failed.into_stream().filter_map(|failed| future::ready(failed.ok().map(Err)));
        Ok((Box::pin(failure), Sender::OneWay(sender)))
    }

    /// Writes whatever senders leave in the queue, until the pipe breaks.
    pub(crate) async fn write_queued(&self) -> io::Error {
        loop {
            poll_fn(|cx| lock(&self.queue).poll_has_work(cx)).await;
            let_others_send().await;
            if let Err(error) = poll_fn(|cx| lock(&self.queue).poll_write(cx)).await {
                return error;
            }
        }
    }

    /// Closes stdin. Later lines wait in the queue, to fail once the reason is known.
    pub(crate) fn close_input(&self) {
        lock(&self.queue).input = None;
    }

    /// Writes what the pipe takes without waiting.
    pub(crate) fn flush(&self) {
        lock(&self.queue).write_now();
    }

    /// Closes stdin and fails all that waits: as not sent, where the child can't have read it.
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

    fn poll_has_work(&mut self, cx: &Context<'_>) -> Poll<()> {
        if self.bytes.is_empty() || self.input.is_none() {
            self.idle_writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// Writes from outside the writing task, and says whether that emptied the queue.
    fn write_now(&mut self) -> bool {
        // While that task waits for room, this would take the place of its waker. On Windows a
        // write needs a runtime, which a sender may lack.
        cfg!(unix)
            && !self.pipe_is_full
            && matches!(self.write(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(())))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let outcome = self.write(cx);
        self.pipe_is_full = outcome.is_pending();
        outcome
    }

    fn write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(input) = self.input.as_mut().filter(|_| !self.bytes.is_empty()) {
            match ready!(Pin::new(input).poll_write(cx, &self.bytes[self.written..]))? {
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

/// Goes to the back of the run queue. Tokio's own yield would also poll for I/O, a system call.
async fn let_others_send() {
    let mut waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(crate) fn failed(error: TransportError) -> Replies {
    Box::pin(stream::iter([Err(error)]))
}
