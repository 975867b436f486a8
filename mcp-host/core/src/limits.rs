use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Cause, Delivery, TransportError};

/// Bounds the memory that servers can make us spend. Clones draw on one shared total.
#[derive(Clone, Debug)]
pub struct ReceiveLimits(Arc<Budget>);

#[derive(Debug)]
struct Budget {
    message_bytes: usize,
    total_bytes: usize,
    in_use: AtomicUsize,
}

impl ReceiveLimits {
    /// The default size limit of one message: 64 MiB.
    pub const MESSAGE_BYTES: usize = 64 << 20;
    /// The default limit on all messages being received at once: 1 GiB.
    pub const TOTAL_BYTES: usize = 1 << 30;

    /// Limits on one message, and on all that are being received at once.
    pub fn new(message_bytes: usize, total_bytes: usize) -> Self {
        Self(Arc::new(Budget { message_bytes, total_bytes, in_use: AtomicUsize::new(0) }))
    }

    /// A meter for one stream of messages.
    pub fn meter(&self) -> MessageMeter {
        MessageMeter { budget: Arc::clone(&self.0), bytes: 0 }
    }
}

impl Default for ReceiveLimits {
    fn default() -> Self {
        Self::new(Self::MESSAGE_BYTES, Self::TOTAL_BYTES)
    }
}

/// Counts the bytes of the message that is being received, and gives them back when dropped.
#[derive(Debug)]
pub struct MessageMeter {
    budget: Arc<Budget>,
    bytes: usize,
}

impl MessageMeter {
    /// Counts `bytes` more, before they are buffered. The error names the limit that they pass.
    pub fn add(&mut self, bytes: usize) -> Result<(), TransportError> {
        let Budget { message_bytes, total_bytes, in_use } = &*self.budget;
        if bytes > message_bytes - self.bytes {
            let message = format!(
                "a message is larger than the limit of {} (`message_bytes`)",
                size(*message_bytes)
            );
            return Err(TransportError::new(Delivery::Unknown, Cause::Protocol, message));
        }
        if in_use.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes) > *total_bytes {
            in_use.fetch_sub(bytes, Ordering::Relaxed);
            let message = format!(
                "the messages being received pass the limit of {} (`receiving_bytes`)",
                size(*total_bytes)
            );
            return Err(TransportError::new(Delivery::Unknown, Cause::Overloaded, message));
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Ends this message, and starts counting the next.
    pub fn reset(&mut self) {
        if self.bytes > 0 {
            self.budget.in_use.fetch_sub(std::mem::take(&mut self.bytes), Ordering::Relaxed);
        }
    }
}

impl Drop for MessageMeter {
    fn drop(&mut self) {
        self.reset();
    }
}

fn size(bytes: usize) -> String {
    match bytes.trailing_zeros() {
        30.. if bytes > 0 => format!("{} GiB", bytes >> 30),
        20..30 => format!("{} MiB", bytes >> 20),
        _ => format!("{bytes} bytes"),
    }
}
