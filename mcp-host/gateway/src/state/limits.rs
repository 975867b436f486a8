use std::time::Duration;

use mcp_host::protocol::ReceiveLimits;

const LONGEST_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// Sessions are swept at least as often as they expire.
const SHORTEST_SESSION: Duration = Duration::from_millis(50);

/// The bounds that a gateway sets its clients. Start from the default and change what you need.
/// For a time, `Duration::MAX` means no limit. One agent can take three quarters of a limit that all
/// share, so that the others are still served.
///
/// ```
/// let mut limits = mcp_host_gateway::Limits::default();
/// limits.requests_in_flight = 500;
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one message from a client: 64 MiB.
    pub message_bytes: usize,
    /// The size of all HTTP bodies that are being received at once: 1 GiB.
    pub receiving_bytes: usize,
    /// The size of all results and notifications that clients have yet to read: 512 MiB.
    pub sending_bytes: usize,
    /// Open HTTP connections: 30,000. Further ones wait to be accepted.
    pub connections: usize,
    /// Requests in flight: 10,000.
    pub requests_in_flight: usize,
    /// Open streams of change notifications: 10,000.
    pub streams: usize,
    /// The resources that one session or stream subscribes to: 1,000.
    pub subscriptions: usize,
    /// The subscriptions of all clients: 100,000.
    pub total_subscriptions: usize,
    /// Legacy HTTP sessions: 50,000. The idle ones of the agent with the most make room.
    pub sessions: usize,
    /// Calls to legacy servers that wait for a modern client's answer: 1,000.
    pub parked_calls: usize,
    /// How long such a call waits: 10 minutes.
    pub answer_timeout: Duration,
    /// Tasks that are running or kept: 10,000.
    pub tasks: usize,
    /// The size of their results: 256 MiB.
    pub task_bytes: usize,
    /// How long a task may run, and its end wait to be read: 24 hours from its start.
    pub task_lifetime: Duration,
    /// How long a list waits for a server that is starting: 8 s.
    pub startup_timeout: Duration,
    /// How long a list waits for any other, and a handshake for instructions: 3 s.
    pub list_timeout: Duration,
    /// How long a new connection has to send its first request's headers: 10 s.
    pub header_timeout: Duration,
    /// How long a connection then stays open between requests: 2 minutes.
    pub keep_alive_timeout: Duration,
    /// How long a request's body may take to arrive: 60 s.
    pub body_timeout: Duration,
    /// How long an HTTP client may read nothing of what is waiting for it: 30 s.
    pub write_timeout: Duration,
    /// How long an unused legacy session is kept: 24 hours.
    pub session_idle_timeout: Duration,
    /// How long shutdown waits for requests in flight: 25 s.
    pub drain_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: ReceiveLimits::MESSAGE_BYTES,
            receiving_bytes: ReceiveLimits::TOTAL_BYTES,
            sending_bytes: 512 << 20,
            connections: 30_000,
            requests_in_flight: 10_000,
            streams: 10_000,
            subscriptions: 1_000,
            total_subscriptions: 100_000,
            sessions: 50_000,
            parked_calls: 1_000,
            answer_timeout: Duration::from_secs(10 * 60),
            tasks: 10_000,
            task_bytes: 256 << 20,
            task_lifetime: Duration::from_secs(24 * 60 * 60),
            startup_timeout: Duration::from_secs(8),
            list_timeout: Duration::from_secs(3),
            header_timeout: Duration::from_secs(10),
            keep_alive_timeout: Duration::from_secs(2 * 60),
            body_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(30),
            session_idle_timeout: Duration::from_secs(24 * 60 * 60),
            drain_timeout: Duration::from_secs(25),
        }
    }
}

impl Limits {
    /// Keeps each time within what a timer can take, so that `Duration::MAX` means no limit.
    pub(crate) fn clamped(mut self) -> Self {
        for time in [
            &mut self.answer_timeout,
            &mut self.task_lifetime,
            &mut self.startup_timeout,
            &mut self.list_timeout,
            &mut self.header_timeout,
            &mut self.keep_alive_timeout,
            &mut self.body_timeout,
            &mut self.write_timeout,
            &mut self.drain_timeout,
        ] {
            *time = LONGEST_TIME.min(*time);
        }
        self.session_idle_timeout = self.session_idle_timeout.max(SHORTEST_SESSION);
        self
    }
}
