//! Ends the exchanges of a transport when it closes, although their readers drive them.

use mcp_host_core::{Delivery, TransportError};
use tokio::sync::Semaphore;

use crate::failure;

/// A semaphore without permits: closing it wakes all who wait.
pub(crate) struct Gate(Semaphore);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Semaphore::new(0))
    }

    pub(crate) fn close(&self) {
        self.0.close();
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Runs `step`, unless the gate closes first.
    pub(crate) async fn while_open<T>(
        &self,
        step: impl Future<Output = Result<T, TransportError>> + Unpin,
    ) -> Result<T, TransportError> {
        if self.is_closed() {
            return Err(failure::closed(Delivery::Unknown));
        }
        tokio::select! {
            biased;
            outcome = step => outcome,
            _ = self.0.acquire() => Err(failure::closed(Delivery::Unknown)),
        }
    }
}
