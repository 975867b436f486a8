//! The token caches of one authorizer, and the writes to them that are still under way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use mcp_host_core::AuthError;

use crate::cache::TokenCache;
use crate::store::{Slot, StoreKey};
use crate::sync::{Tasks, lock};

#[derive(Default)]
pub(crate) struct Caches {
    by_key: Mutex<HashMap<StoreKey, Weak<TokenCache>>>,
    /// Those with a refresh that exists nowhere else, which must outlive their credentials.
    unsaved: Mutex<Vec<Arc<TokenCache>>>,
    pub(crate) writes: Tasks,
}

impl Caches {
    /// Credentials with one key share a cache, so that a logout reaches all of them at once.
    pub(crate) fn get(&self, slot: Slot, time_limit: Duration) -> Arc<TokenCache> {
        let mut caches = lock(&self.by_key);
        if let Some(cache) = caches.get(slot.key()).and_then(Weak::upgrade) {
            return cache;
        }
        if caches.len() == caches.capacity() {
            caches.retain(|_, cache| cache.strong_count() > 0);
            let live = caches.len();
            caches.reserve(live);
        }
        let key = slot.key().clone();
        let cache = Arc::new(TokenCache::new(slot, time_limit));
        caches.insert(key, Arc::downgrade(&cache));
        cache
    }

    pub(crate) fn keep_while_unsaved(&self, cache: &Arc<TokenCache>) {
        let mut unsaved = lock(&self.unsaved);
        unsaved.retain(|kept| kept.has_unsaved() && !Arc::ptr_eq(kept, cache));
        if cache.has_unsaved() {
            unsaved.push(cache.clone());
        }
    }

    pub(crate) async fn flush(&self) -> Result<(), AuthError> {
        self.writes.wait().await;
        let unsaved = lock(&self.unsaved).clone();
        let retry =
            |cache: Arc<TokenCache>| self.writes.run(async move { cache.retry_save().await });
        let outcomes = join_all(unsaved.into_iter().map(retry)).await;
        lock(&self.unsaved).retain(|cache| cache.has_unsaved());
        outcomes.into_iter().collect()
    }
}
