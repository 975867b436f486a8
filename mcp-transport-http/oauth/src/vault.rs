use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use mcp_host_core::{AuthError, Secret};

use crate::lock;
use crate::record::{Record, TokenRecord, Tokens};
use crate::store::{StoreKey, StoreLock, TokenStore};

/// After a failed renewal, the old token is used for this long before the next try.
const RENEWAL_PAUSE: Duration = Duration::from_secs(10);

/// One record in the store, and this process's copy of its token.
pub(crate) struct Vault {
    store: Arc<dyn TokenStore>,
    key: StoreKey,
    memory: Mutex<Memory>,
    /// Keeps a slow read from putting an old token back over a newer one.
    store_access: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Memory {
    is_loaded: bool,
    tokens: Option<Tokens>,
    paused_until: Option<Instant>,
    unsaved: Option<Unsaved>,
}

/// A renewal that the store did not take. It stands for as long as the store holds `spent`.
struct Unsaved {
    record: Record,
    spent: Tokens,
}

/// What a request can use without any I/O.
pub(crate) enum Cached {
    Unknown,
    Ready(Option<Secret>),
    Due(Tokens),
}

impl Vault {
    pub(crate) fn new(store: Arc<dyn TokenStore>, key: StoreKey) -> Self {
        Self { store, key, memory: Mutex::default(), store_access: tokio::sync::Mutex::default() }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    pub(crate) fn cached(&self) -> Cached {
        let memory = self.memory();
        let is_paused = || memory.paused_until.is_some_and(|until| Instant::now() < until);
        match &memory.tokens {
            None if !memory.is_loaded => Cached::Unknown,
            Some(tokens) if tokens.are_due() && !is_paused() => Cached::Due(tokens.clone()),
            _ => Cached::Ready(memory.token()),
        }
    }

    /// The token in memory, however old.
    pub(crate) fn token(&self) -> Option<Secret> {
        self.memory().token()
    }

    pub(crate) fn pause_renewal(&self) {
        self.memory().paused_until = Some(Instant::now() + RENEWAL_PAUSE);
    }

    /// Reads the store, which another process may have changed.
    pub(crate) async fn load(&self) -> Result<Option<Record>, AuthError> {
        let _access = self.store_access.lock().await;
        let loaded = self.store.load(&self.key).await;
        let mut memory = self.memory();
        memory.is_loaded = true;
        let stored = loaded?.map(|record| record.0);
        let stored_tokens = stored.as_ref().map(|record| &record.tokens);
        memory.unsaved.take_if(|unsaved| Some(&unsaved.spent) != stored_tokens);
        let record = memory.unsaved.as_ref().map(|unsaved| unsaved.record.clone()).or(stored);
        memory.hold(record.as_ref());
        Ok(record)
    }

    /// The right to change the record.
    pub(crate) async fn lock(&self, limit: Duration) -> Result<Locked<'_>, AuthError> {
        let waited = tokio::time::timeout(limit, self.store.lock(&self.key)).await;
        let lock = waited.map_err(|_| {
            AuthError::new(format!("another process has kept the tokens locked for {limit:?}"))
        })??;
        Ok(Locked { vault: self, _lock: lock })
    }

    /// The right to ask a person to log in.
    pub(crate) async fn lock_login(&self) -> Result<StoreLock, AuthError> {
        self.store.lock(&self.key.for_login()).await
    }
}

impl Memory {
    fn token(&self) -> Option<Secret> {
        self.tokens.as_ref().map(|tokens| tokens.access.0.clone())
    }

    fn hold(&mut self, record: Option<&Record>) {
        let tokens = record.map(|record| record.tokens.clone());
        if self.tokens != tokens {
            self.paused_until = None;
        }
        self.tokens = tokens;
        self.is_loaded = true;
    }
}

/// A vault whose record nobody else can change.
pub(crate) struct Locked<'a> {
    vault: &'a Vault,
    _lock: StoreLock,
}

impl Locked<'_> {
    /// Replaces the record, or removes it.
    pub(crate) async fn put(&self, record: Option<&Record>) -> Result<(), AuthError> {
        let Vault { store, key, store_access, .. } = self.vault;
        let _access = store_access.lock().await;
        match record {
            Some(record) => store.save(key, &TokenRecord(record.clone())).await?,
            None => store.remove(key).await?,
        }
        let mut memory = self.vault.memory();
        memory.unsaved = None;
        memory.hold(record);
        Ok(())
    }

    /// Stores a renewal. If the store fails it stays in memory, since `spent` no longer works.
    pub(crate) async fn put_renewed(&self, record: Record, spent: Tokens) {
        if let Err(error) = self.put(Some(&record)).await {
            tracing::warn!("the renewed tokens are kept in memory only: {error}");
            let mut memory = self.vault.memory();
            let spent = memory.unsaved.take().map_or(spent, |earlier| earlier.spent);
            memory.hold(Some(&record));
            memory.unsaved = Some(Unsaved { record, spent });
        }
    }
}
