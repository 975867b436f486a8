//! Work that is shared between requests, or outlives them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use futures_util::future::{Shared, WeakShared};
use mcp_host_core::{AuthError, BoxFuture};
use tokio::sync::watch;

/// A panic in one request must not fail all the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

type Work<T> = BoxFuture<'static, Result<T, AuthError>>;

/// Lets callers with the same key share one attempt, and its failure too.
///
/// An attempt goes on for as long as any of its callers waits.
pub(crate) struct SingleFlight<K, T>(Mutex<Vec<(K, WeakShared<Work<T>>)>>);

impl<K: PartialEq, T: Clone> SingleFlight<K, T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// The attempt under way for `key`, or else `work` as a new one.
    pub(crate) fn join(
        &self,
        key: K,
        work: impl Future<Output = Result<T, AuthError>> + Send + 'static,
    ) -> Shared<Work<T>> {
        let under_way = |flight: &WeakShared<_>| flight.upgrade().filter(|it| it.peek().is_none());
        let mut flights = lock(&self.0);
        flights.retain(|(_, flight)| under_way(flight).is_some());
        let same = flights.iter().find(|(known, _)| *known == key);
        same.and_then(|(_, flight)| under_way(flight)).unwrap_or_else(|| {
            let flight = work.boxed().shared();
            flights.extend(flight.downgrade().map(|weak| (key, weak)));
            flight
        })
    }
}

/// Tasks that go on when their caller gives up. Each holds a receiver.
#[derive(Default)]
pub(crate) struct Tasks(watch::Sender<()>);

impl Tasks {
    /// Runs `work` on a task that ends when `work` does.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, AuthError>> + Send + 'static,
    ) -> Result<T, AuthError> {
        let running = self.0.subscribe();
        let task = tokio::spawn(async move {
            let _running = running;
            work.await
        });
        task.await.map_err(|_| AuthError::new("storing the tokens was interrupted"))?
    }

    /// Waits until none runs.
    pub(crate) async fn wait(&self) {
        self.0.closed().await;
    }
}
