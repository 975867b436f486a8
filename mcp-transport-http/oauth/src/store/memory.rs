use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};

use mcp_host_core::{AuthError, BoxFuture};

use super::{StoreKey, StoreLock, TokenStore};
use crate::record::TokenRecord;
use crate::sync::lock;

/// Keeps tokens until the process ends. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    records: HashMap<StoreKey, TokenRecord>,
    locks: HashMap<StoreKey, Arc<tokio::sync::Mutex<()>>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.0)
    }
}

impl TokenStore for MemoryStore {
    fn load(&self, key: &StoreKey) -> BoxFuture<'_, Result<Option<TokenRecord>, AuthError>> {
        Box::pin(ready(Ok(self.contents().records.get(key).cloned())))
    }

    fn save(&self, key: &StoreKey, record: &TokenRecord) -> BoxFuture<'_, Result<(), AuthError>> {
        self.contents().records.insert(key.clone(), record.clone());
        Box::pin(ready(Ok(())))
    }

    fn remove(&self, key: &StoreKey) -> BoxFuture<'_, Result<(), AuthError>> {
        self.contents().records.remove(key);
        Box::pin(ready(Ok(())))
    }

    fn lock(&self, key: &StoreKey) -> BoxFuture<'_, Result<StoreLock, AuthError>> {
        let mut contents = self.contents();
        contents.locks.retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = contents.locks.entry(key.clone()).or_default().clone();
        Box::pin(async move { Ok(StoreLock::new(lock.lock_owned().await)) })
    }
}
