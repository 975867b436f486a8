//! Hands records to the user's code on a thread of its own, so that it can't hold up a call.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

const QUEUED_BYTES: usize = 32 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) trait Record: Send + 'static {
    fn bytes(&self) -> usize;
    /// The record that stands for `count` that were dropped.
    fn dropped(count: u64) -> Self;
}

/// The thread starts with the first record, and ends once this is dropped and it has caught up.
pub(crate) struct Sink<T>(Arc<Queue<T>>);

struct Queue<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
}

type Consumer<T> = Box<dyn FnMut(T) + Send>;

struct State<T> {
    items: VecDeque<Item<T>>,
    bytes: usize,
    is_closed: bool,
    unstarted: Option<Consumer<T>>,
}

enum Item<T> {
    Record(T),
    Gap(u64),
    Flush(oneshot::Sender<()>),
}

impl<T: Record> Sink<T> {
    pub(crate) fn new(consumer: impl FnMut(T) + Send + 'static) -> Self {
        let unstarted = Some(Box::new(consumer) as Consumer<T>);
        let state = State { items: VecDeque::new(), bytes: 0, is_closed: false, unstarted };
        Self(Arc::new(Queue { state: Mutex::new(state), filled: Condvar::new() }))
    }

    pub(crate) fn record(&self, record: T) {
        let mut state = self.0.state.lock();
        if state.bytes < QUEUED_BYTES {
            state.bytes += record.bytes();
            state.items.push_back(Item::Record(record));
        } else if let Some(Item::Gap(count)) = state.items.back_mut() {
            *count += 1;
        } else {
            state.items.push_back(Item::Gap(1));
        }
        if let Some(consumer) = state.unstarted.take() {
            let queue = Arc::clone(&self.0);
            let thread = std::thread::Builder::new().name("mcp-host-sink".to_owned());
            if let Err(error) = thread.spawn(move || queue.drain(consumer)) {
                tracing::warn!(
                    "nothing will be recorded, since no thread could be started: {error}"
                );
            }
        }
        self.0.filled.notify_one();
    }

    /// Waits, for a bounded time, until the consumer has had everything so far.
    pub(crate) async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        {
            let mut state = self.0.state.lock();
            if state.unstarted.is_some() {
                return;
            }
            state.items.push_back(Item::Flush(done));
        }
        self.0.filled.notify_one();
        if tokio::time::timeout(FLUSH_TIMEOUT, is_done).await.is_err() {
            tracing::warn!("a sink is still {} records behind", self.0.state.lock().items.len());
        }
    }
}

impl<T: Record> Queue<T> {
    fn drain(&self, mut consumer: Consumer<T>) {
        // A record that the consumer panics on is missed, like one that there was no room for.
        let mut accepts = |record| catch_unwind(AssertUnwindSafe(|| consumer(record))).is_ok();
        let mut missed = 0;
        while let Some(item) = self.next() {
            match item {
                Item::Record(record) => missed += u64::from(!accepts(record)),
                Item::Gap(count) => {
                    tracing::warn!("a sink was too slow, and missed {count} records");
                    missed += count;
                }
                Item::Flush(done) => drop(done.send(())),
            }
            if missed > 0 && accepts(T::dropped(missed)) {
                missed = 0;
            }
        }
    }

    fn next(&self) -> Option<Item<T>> {
        let mut state = self.state.lock();
        self.filled.wait_while(&mut state, |state| state.items.is_empty() && !state.is_closed);
        let item = state.items.pop_front()?;
        if let Item::Record(record) = &item {
            state.bytes -= record.bytes();
        }
        Some(item)
    }
}

impl<T> Drop for Sink<T> {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.filled.notify_one();
    }
}
