use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::{Shared, WeakShared};
use mcp_host_core::{AuthError, BoxFuture};

use crate::lock;

type Work<T> = BoxFuture<'static, Result<T, AuthError>>;

/// Lets callers with the same need share one attempt, and its failure too.
///
/// An attempt goes on for as long as any of its callers waits.
pub(crate) struct Flights<Need, T>(Mutex<Vec<(Need, WeakShared<Work<T>>)>>);

impl<Need: PartialEq, T: Clone> Flights<Need, T> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    /// The attempt under way for `need`, or else `work` as a new one.
    pub(crate) fn join(
        &self,
        need: Need,
        work: impl Future<Output = Result<T, AuthError>> + Send + 'static,
    ) -> Shared<Work<T>> {
        let under_way = |flight: &WeakShared<_>| flight.upgrade().filter(|it| it.peek().is_none());
        let mut flights = lock(&self.0);
        flights.retain(|(_, flight)| under_way(flight).is_some());
        let same = flights.iter().find(|(known, _)| *known == need);
        same.and_then(|(_, flight)| under_way(flight)).unwrap_or_else(|| {
            let flight = work.boxed().shared();
            flights.extend(flight.downgrade().map(|weak| (need, weak)));
            flight
        })
    }
}
