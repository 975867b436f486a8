use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A count with a ceiling, for limits that refuse rather than queue.
pub(crate) struct Quota {
    limit: usize,
    used: Arc<AtomicUsize>,
}

/// One unit of a [`Quota`], given back when dropped.
pub(crate) struct Share(Arc<AtomicUsize>);

impl Quota {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    pub(crate) fn take(&self) -> Option<Share> {
        let one_more = |used| (used < self.limit).then_some(used + 1);
        self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        Some(Share(Arc::clone(&self.used)))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
