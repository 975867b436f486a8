use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(60);
/// The longest that a server's own request to wait is honoured.
const LONGEST_ASKED: Duration = Duration::from_secs(300);

/// Waits that double from 0.5 s to 60 s, with jitter so that many connections don't return together.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    /// The next wait, or what the server `asked` for if that is longer.
    pub(crate) fn next(&mut self, asked: Option<Duration>) -> Duration {
        let full = FIRST.saturating_mul(1 << self.failures.min(8)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        let jittered = full.mul_f64(0.75 + fastrand::f64() / 2.0).clamp(FIRST, LONGEST);
        jittered.max(asked.map_or(Duration::ZERO, capped))
    }

    /// Starts again from the shortest wait, if what began `since` lasted long enough to show that
    /// the server is healthy.
    pub(crate) fn reset_if_lasted(&mut self, since: Instant) {
        if since.elapsed() >= Duration::from_secs(10) {
            self.failures = 0;
        }
    }
}

pub(super) fn capped(asked: Duration) -> Duration {
    asked.min(LONGEST_ASKED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_from_half_a_second_to_a_minute() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..40).map(|_| backoff.next(None)).collect();
        assert!(waits.iter().all(|wait| (FIRST..=LONGEST).contains(wait)));
        assert!(waits[0] <= Duration::from_millis(625));
        assert!(waits[..7].is_sorted());
        assert!(waits[39] >= Duration::from_secs(45));
    }

    #[test]
    fn a_requested_wait_is_honoured_up_to_a_cap() {
        let wait = |seconds| Backoff::default().next(Some(Duration::from_secs(seconds)));
        assert_eq!(wait(7), Duration::from_secs(7));
        assert_eq!(wait(86_400), LONGEST_ASKED);
    }
}
