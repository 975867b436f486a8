//! Values by key: each is opened once, closed when idle, and evicted fairly.
//!
//! Every entry has a task that opens its value, runs it, and closes it once its users are done.

#[cfg(test)]
mod model_test;

use std::hash::Hash;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::FusedFuture;
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::limiter::{Holder, Limiter, Permit};
use crate::model::time::after;

/// Finding the idlest means looking at every entry, so each search evicts this share of them.
const EVICTED_SHARE: usize = 128;
/// A value's idle time-out can change, so it is looked at again at least this often.
const IDLE_CHECK: Duration = Duration::from_secs(60);
/// The least time between two looks at a value that is in use.
const BUSY_CHECK: Duration = Duration::from_millis(100);

/// What a pool holds.
pub(crate) trait Resource: Send + Sync + 'static {
    type Error: Clone + Send + Sync;

    /// Does its background work, and returns if it has died.
    fn run(&self) -> impl Future<Output = ()> + Send;

    /// `users` has tokens left only if the pool was stopped under them.
    fn close(&self, users: &TaskTracker) -> impl Future<Output = ()> + Send;

    /// `None` if it is neither closed for idleness nor evicted.
    fn idle_timeout(&self) -> Option<Duration>;

    /// Whether it counts as in use for now, even with nobody holding it.
    fn is_pinned(&self) -> bool;
}

pub(crate) struct Pool<K, V: Resource> {
    entries: Mutex<Entries<K, V>>,
    limiter: Limiter,
    /// Once this is cancelled, closing no longer waits for users.
    stop: CancellationToken,
    tasks: TaskTracker,
}

type Entries<K, V> = foldhash::HashMap<K, (Arc<Entry<V>>, Permit)>;

pub(crate) struct Entry<V: Resource> {
    holder: Holder,
    opened: SetOnce<Result<V, V::Error>>,
    /// Cancelled once it takes no new users.
    closing: CancellationToken,
    users: TaskTracker,
    last_used: Mutex<Instant>,
}

/// Whom a new entry belongs to.
pub(crate) struct Owner<'a> {
    pub(crate) holder: Holder,
    /// Closes the entry when cancelled. A value that is being opened is closed once it is open.
    pub(crate) retired: &'a CancellationToken,
    pub(crate) tasks: &'a TaskTracker,
}

#[derive(Debug)]
pub(crate) enum PoolError<E> {
    Failed(E),
    /// There is no room, and nothing that may be evicted.
    Full,
    /// The owner was retired before the value was open.
    Retired,
}

/// The use of an open value, which is not closed while this is held.
pub(crate) struct Pooled<V: Resource> {
    entry: Arc<Entry<V>>,
    _user: TaskTrackerToken,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, V: Resource> Pool<K, V> {
    pub(crate) fn new(limit: usize, stop: CancellationToken, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self { entries: Mutex::default(), limiter: Limiter::new(limit), stop, tasks })
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.lock().len()
    }

    /// The entry for `key`, if it is open or opening. This does not count as a use.
    pub(crate) fn peek(&self, key: &K) -> Option<Arc<Entry<V>>> {
        live(&self.entries.lock(), key).cloned()
    }

    /// The value for `key`. Those who ask together share one `open`, which goes on if they leave.
    pub(crate) async fn get<F>(
        self: &Arc<Self>,
        key: &K,
        owner: Owner<'_>,
        open: impl FnOnce() -> F,
    ) -> Result<Pooled<V>, PoolError<V::Error>>
    where
        F: Future<Output = Result<V, V::Error>> + Send + 'static,
    {
        let (pooled, is_new) = self.enter(key, &owner)?;
        let entry = &pooled.entry;
        if is_new {
            let listed =
                Listed { pool: Arc::clone(self), key: key.clone(), entry: Arc::clone(entry) };
            // Boxed, so that an open value's task holds nothing of the opening.
            let task = listed.keep(Box::pin(open()));
            tokio::spawn(self.tasks.track_future(owner.tasks.track_future(task)));
        }
        if !entry.opened.initialized() {
            Box::pin(entry.closing.run_until_cancelled(entry.opened.wait())).await;
        }
        match entry.opened.get() {
            Some(Ok(_)) => Ok(pooled),
            Some(Err(error)) => Err(PoolError::Failed(error.clone())),
            None => Err(PoolError::Retired),
        }
    }

    /// Joins the entry for `key`, and says whether it had to be made.
    fn enter(&self, key: &K, owner: &Owner<'_>) -> Result<(Pooled<V>, bool), PoolError<V::Error>> {
        let mut entries = self.entries.lock();
        if let Some(entry) = live(&entries, key) {
            return Ok((entry.enter(), false));
        }
        entries.remove(key);
        if owner.retired.is_cancelled() {
            return Err(PoolError::Retired);
        }
        let permit = self.make_room(&mut entries, owner.holder).ok_or(PoolError::Full)?;
        let entry = Arc::new(Entry {
            holder: owner.holder,
            opened: SetOnce::new(),
            closing: owner.retired.child_token(),
            users: TaskTracker::new(),
            last_used: Mutex::new(Instant::now()),
        });
        let pooled = entry.enter();
        entries.insert(key.clone(), (entry, permit));
        Ok((pooled, true))
    }

    fn make_room(&self, entries: &mut Entries<K, V>, holder: Holder) -> Option<Permit> {
        if let Some(permit) = self.limiter.try_acquire(holder) {
            return Some(permit);
        }
        let mut victims = idlest(entries, &self.limiter, holder);
        victims.retain(|entry| entry.is_unused() && entry.idle_timeout().is_some());
        for batch in victims.chunks(entries.len().div_ceil(EVICTED_SHARE).max(1)) {
            batch.iter().for_each(|entry| entry.closing.cancel());
            entries.retain(|_, (entry, _)| !entry.closing.is_cancelled());
            if let Some(permit) = self.limiter.try_acquire(holder) {
                return Some(permit);
            }
        }
        None
    }

    /// Gets a permit of another `limiter`, whose permits the values hold. `release` makes a value
    /// give up its own, and says whether it had any. The least recently used are asked first.
    pub(crate) fn reclaim(
        &self,
        limiter: &Limiter,
        holder: Holder,
        release: impl Fn(&V) -> bool,
    ) -> Option<Permit> {
        let victims = idlest(&self.entries.lock(), limiter, holder);
        let batch = victims.len().div_ceil(EVICTED_SHARE);
        let mut releasing = victims.iter().filter(|entry| entry.value().is_some_and(&release));
        while releasing.by_ref().take(batch).count() > 0 {
            if let Some(permit) = limiter.try_acquire(holder) {
                return Some(permit);
            }
        }
        None
    }
}

fn live<'a, K: Eq + Hash, V: Resource>(
    entries: &'a Entries<K, V>,
    key: &K,
) -> Option<&'a Arc<Entry<V>>> {
    entries.get(key).map(|(entry, _)| entry).filter(|entry| !entry.closing.is_cancelled())
}

/// The entries that may have to yield to `newcomer`, the least recently used first.
fn idlest<K, V: Resource>(
    entries: &Entries<K, V>,
    limiter: &Limiter,
    newcomer: Holder,
) -> Vec<Arc<Entry<V>>> {
    let holders: Vec<_> = entries.values().map(|(entry, _)| entry.holder).collect();
    let all = entries.values().zip(limiter.yielding_to(newcomer, &holders));
    let mut yielding: Vec<_> =
        all.filter(|(_, yields)| *yields).map(|((it, _), _)| Arc::clone(it)).collect();
    yielding.sort_by_cached_key(|entry| *entry.last_used.lock());
    yielding
}

impl<V: Resource> Entry<V> {
    /// `None` while it is being opened.
    pub(crate) fn value(&self) -> Option<&V> {
        self.opened.get()?.as_ref().ok()
    }

    fn enter(self: &Arc<Self>) -> Pooled<V> {
        Pooled { entry: Arc::clone(self), _user: self.users.token() }
    }

    fn is_unused(&self) -> bool {
        self.users.is_empty() && self.value().is_some_and(|value| !value.is_pinned())
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.value()?.idle_timeout()
    }
}

/// Held by an entry's task. However that ends, even with its runtime, the entry leaves the pool.
struct Listed<K: Eq + Hash, V: Resource> {
    pool: Arc<Pool<K, V>>,
    key: K,
    entry: Arc<Entry<V>>,
}

impl<K: Eq + Hash, V: Resource> Listed<K, V> {
    async fn keep(self, open: impl Future<Output = Result<V, V::Error>>) {
        let Self { pool, entry, .. } = &self;
        let opened = open.await;
        if opened.is_err() {
            // Before the waiters hear of it, so that their next attempt is a new one.
            self.unlist();
        }
        *entry.last_used.lock() = Instant::now();
        let _ = entry.opened.set(opened);
        let Some(value) = entry.value() else { return };
        {
            let mut running = pin!(value.run().fuse());
            tokio::select! {
                biased;
                () = entry.closing.cancelled() => {}
                () = &mut running => {}
                () = self.until_idle() => {}
            }
            entry.closing.cancel();
            self.unlist();
            entry.users.close();
            // Its users may depend on its background work until they are done.
            loop {
                tokio::select! {
                    biased;
                    () = entry.users.wait() => break,
                    () = pool.stop.cancelled() => break,
                    () = &mut running, if !running.is_terminated() => {}
                }
            }
        }
        Box::pin(value.close(&entry.users)).await;
    }

    async fn until_idle(&self) {
        let entry = &self.entry;
        loop {
            let (timeout, now) = (entry.idle_timeout().unwrap_or(Duration::MAX), Instant::now());
            let idle_at = {
                // Under the lock, so that nobody enters between the look and the closing.
                let _entries = self.pool.entries.lock();
                let idle_at = after(*entry.last_used.lock(), timeout);
                match entry.is_unused() {
                    true if idle_at <= now => return entry.closing.cancel(),
                    true => idle_at,
                    false => after(now, timeout.max(BUSY_CHECK)),
                }
            };
            sleep_until(idle_at.min(now + IDLE_CHECK)).await;
        }
    }

    fn unlist(&self) {
        let mut entries = self.pool.entries.lock();
        if entries.get(&self.key).is_some_and(|(listed, _)| Arc::ptr_eq(listed, &self.entry)) {
            entries.remove(&self.key);
        }
    }
}

impl<K: Eq + Hash, V: Resource> Drop for Listed<K, V> {
    fn drop(&mut self) {
        self.unlist();
        self.entry.closing.cancel();
    }
}

impl<V: Resource> Pooled<V> {
    /// Takes the value out of use. It is closed when its users are done, and the next gets a new one.
    pub(crate) fn discard(&self) {
        self.entry.closing.cancel();
    }

    /// Cancelled once the value takes no new users, and waits for this one to let go.
    pub(crate) fn closing(&self) -> &CancellationToken {
        &self.entry.closing
    }
}

impl<V: Resource> Clone for Pooled<V> {
    fn clone(&self) -> Self {
        self.entry.enter()
    }
}

impl<V: Resource> Deref for Pooled<V> {
    type Target = V;

    fn deref(&self) -> &V {
        self.entry.value().expect("only an open value is handed out")
    }
}

impl<V: Resource> Drop for Pooled<V> {
    fn drop(&mut self) {
        *self.entry.last_used.lock() = Instant::now();
    }
}
