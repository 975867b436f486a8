use std::time::Duration;

use mcp_host::protocol::ReceiveLimits;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The bounds that a gateway sets its clients. Start from the default and change what you need.
///
/// ```
/// let mut limits = mcp_host_gateway::Limits::default();
/// limits.requests = 500;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one message from a client: 64 MiB.
    pub message_bytes: usize,
    /// The size of all HTTP bodies that are being received at once: 1 GiB.
    pub receiving_bytes: usize,
    /// Open HTTP connections: 30,000. Further ones wait to be accepted.
    pub connections: usize,
    /// Requests in flight: 10,000.
    pub requests: usize,
    /// Open streams of change notifications: 10,000.
    pub streams: usize,
    /// The resources that one session or stream subscribes to: 1,000.
    pub subscriptions: usize,
    /// Legacy HTTP sessions: 50,000. Those that have been idle longest make room.
    pub sessions: usize,
    /// Calls to legacy servers that wait for a modern client's answer: 1,000.
    pub parked_calls: usize,
    /// How long such a call waits: 10 minutes.
    pub answer_time: Duration,
    /// How long a list waits for a slow server: 3 s.
    pub list_time: Duration,
    /// How long a new connection has to send its first request's headers: 10 s.
    pub header_time: Duration,
    /// How long a connection then stays open between requests: 2 minutes.
    pub keep_alive_time: Duration,
    /// How long a request's body may take to arrive: 60 s.
    pub body_time: Duration,
    /// How long an HTTP client may read nothing of what is waiting for it: 30 s.
    pub write_time: Duration,
    /// How long an unused legacy session is kept: 24 hours.
    pub session_time: Duration,
    /// How long shutdown waits for requests in flight: 25 s.
    pub drain_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: ReceiveLimits::MESSAGE_BYTES,
            receiving_bytes: ReceiveLimits::TOTAL_BYTES,
            connections: 30_000,
            requests: 10_000,
            streams: 10_000,
            subscriptions: 1_000,
            sessions: 50_000,
            parked_calls: 1_000,
            answer_time: Duration::from_secs(10 * 60),
            list_time: Duration::from_secs(3),
            header_time: Duration::from_secs(10),
            keep_alive_time: Duration::from_secs(2 * 60),
            body_time: Duration::from_secs(60),
            write_time: Duration::from_secs(30),
            session_time: Duration::from_secs(24 * 60 * 60),
            drain_time: Duration::from_secs(25),
        }
    }
}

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

    pub(crate) fn enter(&self) -> Result<SemaphorePermit<'_>, crate::dispatch::Failure> {
        let full = |_| crate::dispatch::Failure::at_limit(self.setting, self.limit);
        self.free.try_acquire().map_err(full)
    }

    pub(crate) fn occupied(&self) -> usize {
        self.limit - self.free.available_permits()
    }
}
