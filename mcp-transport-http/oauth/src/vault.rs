use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mcp_host_core::{AuthError, Secret};
use tokio::time::{Instant, timeout};

use crate::lock;
use crate::record::{Record, TokenRecord, Tokens};
use crate::store::{StoreKey, StoreLock, TokenStore};

/// After a failed read or renewal, requests make do with what is in memory for this long.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

/// One record in the store, and this process's copy of its token.
pub(crate) struct Vault {
    store: Arc<dyn TokenStore>,
    key: StoreKey,
    /// For one call to the store, as for one request.
    time_limit: Duration,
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
    pub(crate) fn new(store: Arc<dyn TokenStore>, key: StoreKey, time_limit: Duration) -> Self {
        Self {
            store,
            key,
            time_limit,
            memory: Mutex::default(),
            store_access: tokio::sync::Mutex::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        lock(&self.memory)
    }

    pub(crate) fn cached(&self) -> Cached {
        let memory = self.memory();
        let is_paused = || memory.paused_until.is_some_and(|until| Instant::now() < until);
        match &memory.tokens {
            None if !memory.is_loaded && !is_paused() => Cached::Unknown,
            Some(tokens) if tokens.are_due() && !is_paused() => Cached::Due(tokens.clone()),
            _ => Cached::Ready(memory.token()),
        }
    }

    /// The token in memory, however old.
    pub(crate) fn token(&self) -> Option<Secret> {
        self.memory().token()
    }

    pub(crate) fn pause_retries(&self) {
        self.memory().paused_until = Some(Instant::now() + RETRY_PAUSE);
    }

    /// Reads the store, which another process may have changed.
    pub(crate) async fn load(&self) -> Result<Option<Record>, AuthError> {
        self.access_store(async {
            let stored = self.store.load(&self.key).await?.map(|record| record.0);
            let stored_tokens = stored.as_ref().map(|record| &record.tokens);
            let mut memory = self.memory();
            memory.unsaved.take_if(|unsaved| Some(&unsaved.spent) != stored_tokens);
            let record = memory.unsaved.as_ref().map(|unsaved| unsaved.record.clone()).or(stored);
            memory.hold(record.as_ref());
            Ok(record)
        })
        .await
    }

    async fn access_store<T>(
        &self,
        work: impl Future<Output = Result<T, AuthError>>,
    ) -> Result<T, AuthError> {
        let limit = self.time_limit;
        let in_turn = async {
            let _access = self.store_access.lock().await;
            work.await
        };
        timeout(limit, in_turn)
            .await
            .map_err(|_| AuthError::new(format!("the token store did not answer in {limit:?}")))?
    }

    pub(crate) fn has_unsaved(&self) -> bool {
        self.memory().unsaved.is_some()
    }

    /// Stores the renewal that the store did not take, unless a login or logout has overtaken it.
    pub(crate) async fn retry_save(&self) -> Result<(), AuthError> {
        let server = self.memory().unsaved.as_ref().map(|it| it.record.owner.server_id.clone());
        let Some(server) = server else { return Ok(()) };
        let saving = async {
            let locked = self.lock().await?;
            let record = self.load().await?;
            if self.has_unsaved() { locked.put(record.as_ref()).await } else { Ok(()) }
        };
        saving.await.map_err(|error| {
            AuthError::new(format!("the renewed tokens for `{server}` are not stored, so it may need a new login: {error}"))
        })
    }

    /// The right to change the record.
    pub(crate) async fn lock(&self) -> Result<Locked<'_>, AuthError> {
        // Whoever holds the lock makes one request at most, so this outwaits a few of them.
        let limit = self.time_limit.saturating_mul(3);
        let lock = timeout(limit, self.store.lock(&self.key)).await.map_err(|_| {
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
        let Vault { store, key, .. } = self.vault;
        let writing = async {
            match record {
                Some(record) => store.save(key, &TokenRecord(record.clone())).await?,
                None => store.remove(key).await?,
            }
            let mut memory = self.vault.memory();
            memory.unsaved = None;
            memory.hold(record);
            Ok(())
        };
        self.vault.access_store(writing).await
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
