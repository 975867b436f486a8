use tokio::sync::{Semaphore, SemaphorePermit};

use super::Failure;

/// Room for a number of things at once, which refuses rather than queues.
pub(crate) struct Room {
    setting: &'static str,
    limit: usize,
    free: Semaphore,
}

impl Room {
    pub(crate) fn new(setting: &'static str, limit: usize) -> Self {
        let limit = limit.min(Semaphore::MAX_PERMITS);
        Self { setting, limit, free: Semaphore::new(limit) }
    }

    pub(crate) fn enter(&self) -> Result<SemaphorePermit<'_>, Failure> {
        let full = |_| Failure::at_limit(self.setting, self.limit);
        self.free.try_acquire().map_err(full)
    }

    pub(crate) fn occupied(&self) -> usize {
        self.limit - self.free.available_permits()
    }
}
