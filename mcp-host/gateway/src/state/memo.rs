//! Keeps what is made from lists, for all the callers whose lists are equal.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

/// Beyond either of these, the values that were used longest ago are dropped.
const KEPT_BYTES: usize = 64 << 20;
const KEPT_VALUES: usize = 1024;

pub(crate) trait Size {
    fn bytes(&self) -> usize;
}

pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Entry<V>>>);

struct Entry<V> {
    value: Arc<OnceCell<Arc<V>>>,
    used: Instant,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Size> Memo<K, V> {
    /// The kept value, or else the one from `make`. Concurrent requests make it once.
    pub(crate) async fn get<E>(
        &self,
        key: K,
        make: impl Future<Output = Result<V, E>>,
    ) -> Result<Arc<V>, E> {
        let cell = {
            let (mut all, used) = (self.0.lock(), Instant::now());
            let entry = all.entry(key).or_insert_with(|| Entry { value: Arc::default(), used });
            entry.used = used;
            Arc::clone(&entry.value)
        };
        if let Some(kept) = cell.get() {
            return Ok(Arc::clone(kept));
        }
        let made = cell.get_or_try_init(|| async { make.await.map(Arc::new) }).await.cloned();
        self.trim();
        made
    }

    fn trim(&self) {
        let mut all = self.0.lock();
        let size = |entry: &Entry<V>| entry.value.get().map_or(0, |it| it.bytes());
        let mut newest_first: Vec<_> = all.values().map(|it| (it.used, size(it))).collect();
        newest_first.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0;
        for (position, (used, bytes)) in newest_first.into_iter().enumerate() {
            total += bytes;
            if total > KEPT_BYTES || position == KEPT_VALUES {
                return all.retain(|_, entry| entry.used > used);
            }
        }
    }
}
