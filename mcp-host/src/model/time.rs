use std::fmt::Display;
use std::time::Duration;

use tokio::time::Instant;

/// `start + wait`. A config may give any wait, and one of thirty years stands for all longer ones.
pub(crate) fn after(start: Instant, wait: Duration) -> Instant {
    start + wait.min(Duration::from_secs(30 * 365 * 86_400))
}

/// A wait as people write it, such as `1m 30s`, rounded up to what matters at its size.
pub(crate) fn span(wait: Duration) -> impl Display {
    let step = if wait < Duration::from_secs(2) { 1 } else { 1000 };
    let millis = u64::try_from(wait.as_millis().next_multiple_of(step)).unwrap_or(u64::MAX);
    humantime::format_duration(Duration::from_millis(millis))
}
