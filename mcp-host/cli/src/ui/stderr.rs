//! Writes to stderr: directly, or for a service through a queue, so that it never waits for a reader.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::messages::{self, Label};
use super::progress;

const QUEUED_BYTES: usize = 1 << 20;
/// How long the end of the program waits for the queue to be read.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

static IS_QUEUED: AtomicBool = AtomicBool::new(false);
static QUEUE: Mutex<Queue> =
    Mutex::new(Queue { items: VecDeque::new(), bytes: 0, is_writing: false });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    items: VecDeque<Item>,
    bytes: usize,
    is_writing: bool,
}

enum Item {
    Text(String),
    /// How many lines were dropped here.
    Gap(usize),
}

/// A closed stderr is no reason to stop.
pub(crate) fn write_stderr(text: &str) {
    if !IS_QUEUED.load(Ordering::Relaxed) {
        return progress::suspended(|| _ = io::stderr().write_all(text.as_bytes()));
    }
    let mut queue = QUEUE.lock();
    if queue.bytes < QUEUED_BYTES {
        queue.bytes += text.len();
        queue.items.push_back(Item::Text(text.to_owned()));
    } else if let Some(Item::Gap(count)) = queue.items.back_mut() {
        *count += text.lines().count();
    } else {
        queue.items.push_back(Item::Gap(text.lines().count()));
    }
    CHANGED.notify_all();
}

/// From now on a thread writes stderr. Lines that it can't keep up with are dropped and counted.
pub(crate) fn queue_stderr() -> io::Result<()> {
    std::thread::Builder::new().name("stderr".to_owned()).spawn(drain)?;
    IS_QUEUED.store(true, Ordering::Relaxed);
    Ok(())
}

pub(crate) fn flush_stderr() {
    let is_behind = |queue: &mut Queue| queue.is_writing || !queue.items.is_empty();
    CHANGED.wait_while_until(&mut QUEUE.lock(), is_behind, Instant::now() + FLUSH_TIMEOUT);
}

fn drain() {
    loop {
        let mut queue = QUEUE.lock();
        queue.is_writing = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut queue, |queue| queue.items.is_empty());
        let Some(item) = queue.items.pop_front() else { continue };
        let text = match item {
            Item::Text(text) => {
                queue.bytes -= text.len();
                text
            }
            Item::Gap(count) => {
                let message = format!("stderr was not read in time; lines dropped: {count}");
                messages::labelled(Label::Warning, &message)
            }
        };
        queue.is_writing = true;
        drop(queue);
        _ = io::stderr().write_all(text.as_bytes());
    }
}

/// [`write_stderr`] for those who write whole lines to a [`Write`].
pub(crate) struct Stderr;

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write_stderr(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
