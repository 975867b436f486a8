use tokio::sync::{Semaphore, SemaphorePermit};

use crate::protocol::Failure;

/// A limit on things at once, which refuses and never queues.
pub(crate) struct Bound {
    setting: &'static str,
    limit: usize,
    free: Semaphore,
}

impl Bound {
    pub(crate) fn new(setting: &'static str, limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        Self { setting, limit, free: Semaphore::new(limit) }
    }

    pub(crate) fn acquire(&self) -> Result<SemaphorePermit<'_>, Failure> {
        let full = |_| Failure::at_limit(self.setting, self.limit);
        self.free.try_acquire().map_err(full)
    }

    pub(crate) fn in_use(&self) -> usize {
        self.limit - self.free.available_permits()
    }
}
