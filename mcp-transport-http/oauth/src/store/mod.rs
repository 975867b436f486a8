mod file;
mod memory;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use mcp_host_core::{AuthError, BoxFuture, Grant, Grantee, Secret};
use sha2::{Digest, Sha256};

pub use self::file::FileStore;
pub use self::memory::MemoryStore;
use crate::TokenRecord;
use crate::scopes::Scopes;

/// Keeps one [`TokenRecord`] for each key: in files, a keychain or a database.
///
/// `save` and `remove` are called only while that key's lock is held. Error messages are shown as
/// they are, so they must hold no token. A `load`, `save` or `remove` is dropped once it has taken
/// the [`request_timeout`](crate::OAuthBuilder::request_timeout).
pub trait TokenStore: Send + Sync + 'static {
    /// The record under `key`. One that can't be read is an error, and never `None`.
    fn load<'a>(
        &'a self,
        key: &'a StoreKey,
    ) -> BoxFuture<'a, Result<Option<TokenRecord>, AuthError>>;

    /// Replaces the record under `key`, so that a reader sees all of the old or all of the new.
    fn save<'a>(
        &'a self,
        key: &'a StoreKey,
        record: &'a TokenRecord,
    ) -> BoxFuture<'a, Result<(), AuthError>>;

    /// Removes the record under `key`, if there is one.
    fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), AuthError>>;

    /// Waits until no other user of this store, in any process, holds the lock of `key`.
    ///
    /// The key need not have a record. The caller bounds the wait by dropping the future, and may
    /// hold the lock for as long as a person takes to log in.
    fn lock<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<StoreLock, AuthError>>;
}

macro_rules! forward_token_store {
    ($pointer:ident) => {
        impl<T: TokenStore + ?Sized> TokenStore for $pointer<T> {
            fn load<'a>(
                &'a self,
                key: &'a StoreKey,
            ) -> BoxFuture<'a, Result<Option<TokenRecord>, AuthError>> {
                T::load(self, key)
            }

            fn save<'a>(
                &'a self,
                key: &'a StoreKey,
                record: &'a TokenRecord,
            ) -> BoxFuture<'a, Result<(), AuthError>> {
                T::save(self, key, record)
            }

            fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), AuthError>> {
                T::remove(self, key)
            }

            fn lock<'a>(
                &'a self,
                key: &'a StoreKey,
            ) -> BoxFuture<'a, Result<StoreLock, AuthError>> {
                T::lock(self, key)
            }
        }
    };
}

forward_token_store!(Arc);
forward_token_store!(Box);

/// Names a record or a lock. It is a hash, so it shows neither the agent nor the server's URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreKey(String);

impl StoreKey {
    /// At most 80 lower-case letters, digits and hyphens.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key of `grantee`'s record, which is the same in every release.
    pub fn of(grantee: &Grantee) -> Self {
        let Grantee { agent_id, endpoint, settings, .. } = grantee;
        let url = endpoint.url().map(Secret::expose);
        let client_id = settings
            .client_id
            .as_ref()
            .or(settings.client_metadata_url.as_ref())
            .map(Secret::expose);
        let issuer = settings.issuer.as_ref().map(Secret::expose);
        // With no person to log in again, only a new key makes other scopes take effect.
        let scopes = Scopes::from_lists(settings.scopes.iter().map(Secret::expose));
        let unattended_scopes = (settings.grant == Grant::ClientCredentials)
            .then(|| scopes.iter().collect::<BTreeSet<_>>());
        let owner = serde_json::json!([agent_id, url, client_id, issuer, unattended_scopes]);
        Self(format!("{:x}", Sha256::digest(owner.to_string())))
    }

    /// A login has a lock of its own, so that a slow person never holds up a refresh.
    pub(crate) fn for_login(&self) -> Self {
        Self(format!("{}-login", self.0))
    }
}

/// A held lock of a [`TokenStore`]. Dropping it releases the lock.
pub struct StoreLock {
    _guard: Box<dyn Send + Sync>,
}

impl StoreLock {
    /// A lock that is held until `guard` is dropped.
    pub fn new(guard: impl Send + 'static) -> Self {
        // The mutex is never locked. It makes any guard `Sync`.
        Self { _guard: Box::new(Mutex::new(guard)) }
    }
}

impl fmt::Debug for StoreLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreLock")
    }
}
