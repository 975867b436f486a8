//! Lets time pass at once, in a test whose runtime has one thread.

use std::pin::pin;
use std::time::Duration;

/// Lets `time` pass, and runs all that falls due in it. The clock runs before and after, since
/// sockets and children take real time.
pub async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::sleep(time).await;
    tokio::time::resume();
}

/// Puts the clock forward in one step. Unlike with [`skip`], a request that falls due on the way
/// starts only afterwards, and so has its whole time-out.
pub async fn advance(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

/// Runs `work`, and [skips](skip) `time` once `stuck` has seen it get as far as it can.
pub async fn skip_when<T>(
    work: impl IntoFuture<Output = T>,
    stuck: impl Future,
    time: Duration,
) -> T {
    let mut work = pin!(work.into_future());
    tokio::select! {
        outcome = &mut work => outcome,
        _ = stuck => tokio::join!(work, skip(time)).0,
    }
}
