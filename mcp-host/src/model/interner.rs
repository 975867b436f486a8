//! Keeps one copy of equal values, since most agents and callers are given the same lists.

use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) struct Interner<T> {
    known: Mutex<foldhash::HashMap<u64, Weak<T>>>,
    hasher: foldhash::quality::RandomState,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { known: Mutex::default(), hasher: Default::default() }
    }
}

impl<T> Interner<T> {
    /// The live value that was kept under `key`. Hashes may collide, so `is_equal` decides.
    pub(super) fn get(&self, key: &impl Hash, is_equal: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        let hash = self.hasher.hash_one(key);
        let known = self.known.lock().get(&hash)?.upgrade();
        known.filter(|known| is_equal(known))
    }

    pub(super) fn keep(&self, key: &impl Hash, value: &Arc<T>) {
        let hash = self.hasher.hash_one(key);
        let mut known = self.known.lock();
        if known.len() == known.capacity() {
            known.retain(|_, value| value.strong_count() > 0);
            // Room for as many again, so that sweeps stay rare.
            let live = known.len();
            known.reserve(live);
        }
        known.insert(hash, Arc::downgrade(value));
    }
}
