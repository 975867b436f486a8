use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use mcp_host_core::{AuthError, Authorizer, Credentials, Grantee};
use mcp_transport_http::HttpConnector;
use tokio::sync::watch;

use crate::lock;
use crate::login::{LoginAnswer, LoginHandler, LoginPrompt};
use crate::session::Session;
use crate::store::{MemoryStore, StoreKey, TokenStore};
use crate::vault::Vault;

/// Obtains, keeps and renews the tokens of any number of agents and servers.
///
/// Clones share their tokens. Building one does no I/O.
#[derive(Clone)]
pub struct OAuth(Arc<Shared>);

struct Shared {
    options: OAuthBuilder,
    direct_connector: HttpConnector,
    vaults: Mutex<HashMap<StoreKey, Weak<Vault>>>,
    /// Vaults with a renewal that exists nowhere else, which must outlive their credentials.
    unsaved: Mutex<Vec<Arc<Vault>>>,
    /// Each detached task holds a receiver.
    detached: watch::Sender<()>,
}

impl OAuth {
    /// A builder that keeps tokens in memory, and has nobody to ask for a login.
    pub fn builder() -> OAuthBuilder {
        OAuthBuilder {
            store: Arc::new(MemoryStore::new()),
            connector: HttpConnector::default(),
            on_login: None,
            client_name: "mcp-host".to_owned(),
            login_timeout: Duration::from_secs(300),
            request_timeout: Duration::from_secs(30),
        }
    }

    /// Waits for every refresh under way, and tries again to save those that the store did not take.
    ///
    /// A refresh outlives the call that began it, but not the runtime. Await this before the
    /// program ends, or a refresh token that has just been rotated may be lost. An error means
    /// that some tokens are still in memory only, and a later call tries those again.
    pub async fn flush(&self) -> Result<(), AuthError> {
        self.0.detached.closed().await;
        let unsaved = lock(&self.0.unsaved).clone();
        let retries =
            unsaved.into_iter().map(|vault| self.detach(async move { vault.retry_save().await }));
        let outcomes = join_all(retries).await;
        lock(&self.0.unsaved).retain(|vault| vault.has_unsaved());
        outcomes.into_iter().collect()
    }

    pub(crate) fn keep_while_unsaved(&self, vault: &Arc<Vault>) {
        let mut unsaved = lock(&self.0.unsaved);
        unsaved.retain(|kept| kept.has_unsaved() && !Arc::ptr_eq(kept, vault));
        unsaved.extend(vault.has_unsaved().then(|| vault.clone()));
    }

    pub(crate) fn options(&self) -> &OAuthBuilder {
        &self.0.options
    }

    pub(crate) fn direct_connector(&self) -> &HttpConnector {
        &self.0.direct_connector
    }

    /// Runs `work` on a task that ends when `work` does, even if nobody waits for it any more.
    pub(crate) async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, AuthError>> + Send + 'static,
    ) -> Result<T, AuthError> {
        let running = self.0.detached.subscribe();
        let task = tokio::spawn(async move {
            let _running = running;
            work.await
        });
        task.await.map_err(|_| AuthError::new("storing the tokens was interrupted"))?
    }

    /// Credentials with one key share a vault, so that a logout reaches all of them at once.
    fn vault(&self, key: StoreKey) -> Arc<Vault> {
        let mut vaults = lock(&self.0.vaults);
        if let Some(vault) = vaults.get(&key).and_then(Weak::upgrade) {
            return vault;
        }
        if vaults.len() == vaults.capacity() {
            vaults.retain(|_, vault| vault.strong_count() > 0);
            let live = vaults.len();
            vaults.reserve(live);
        }
        let OAuthBuilder { store, request_timeout, .. } = self.options();
        let vault = Arc::new(Vault::new(store.clone(), key.clone(), *request_timeout));
        vaults.insert(key, Arc::downgrade(&vault));
        vault
    }
}

impl Authorizer for OAuth {
    fn credentials(&self, grantee: Grantee) -> Arc<dyn Credentials> {
        let vault = self.vault(StoreKey::of(&grantee));
        Arc::new(Session::new(self.clone(), grantee, vault))
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OAuth").field(self.options()).finish()
    }
}

/// The settings of an [`OAuth`].
#[derive(Clone)]
#[must_use]
pub struct OAuthBuilder {
    store: Arc<dyn TokenStore>,
    pub(crate) connector: HttpConnector,
    pub(crate) on_login: Option<LoginHandler>,
    pub(crate) client_name: String,
    pub(crate) login_timeout: Duration,
    pub(crate) request_timeout: Duration,
}

impl OAuthBuilder {
    /// Where tokens are kept. By default in memory, so that they end with the process.
    pub fn store(self, store: impl TokenStore) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Sends OAuth requests through this connector, sharing its clients and proxy settings.
    /// For a server on loopback, those to loopback never use a proxy.
    pub fn connector(self, connector: HttpConnector) -> Self {
        Self { connector, ..self }
    }

    /// Who shows a person the address to log in at. With a handler, a refused request starts a
    /// login by itself. Without one it fails, and [`AuthError::needs_login`] is true.
    ///
    /// The handler's future is dropped if the browser reaches the callback before it answers.
    pub fn on_login<F, Fut>(self, handler: F) -> Self
    where
        F: Fn(LoginPrompt) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<LoginAnswer, AuthError>> + Send + 'static,
    {
        Self { on_login: Some(Arc::new(move |prompt| Box::pin(handler(prompt)))), ..self }
    }

    /// The name that a consent page shows for a dynamically registered client. `mcp-host` by
    /// default.
    pub fn client_name(self, name: impl Into<String>) -> Self {
        Self { client_name: name.into(), ..self }
    }

    /// How long a person has to log in, and how long other logins to that server wait behind it.
    /// Five minutes by default.
    pub fn login_timeout(self, login_timeout: Duration) -> Self {
        Self { login_timeout, ..self }
    }

    /// How long one request for metadata, registration or tokens may take, and one read or write of
    /// the store. 30 s by default.
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// The authorizer.
    pub fn build(self) -> OAuth {
        let detached = watch::Sender::new(());
        OAuth(Arc::new(Shared {
            options: self,
            direct_connector: HttpConnector::direct(),
            vaults: Mutex::default(),
            unsaved: Mutex::default(),
            detached,
        }))
    }
}

impl fmt::Debug for OAuthBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { store: _, connector: _, on_login, client_name, login_timeout, request_timeout } =
            self;
        f.debug_struct("OAuthBuilder")
            .field("on_login", &on_login.is_some())
            .field("client_name", client_name)
            .field("login_timeout", login_timeout)
            .field("request_timeout", request_timeout)
            .finish_non_exhaustive()
    }
}
