//! A store that fails or hangs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_host_core::{AuthError, Authorizer, BoxFuture};
use mcp_transport_oauth::{MemoryStore, OAuth, StoreKey, StoreLock, TokenRecord, TokenStore};

use crate::mock::Mock;
use crate::user::{assert_says, browse, reject, token};

#[derive(Clone, Copy)]
enum Fault {
    Fails(&'static str),
    Hangs(&'static str),
}

#[derive(Default)]
struct FaultyStore {
    sound: MemoryStore,
    fault: Mutex<Option<Fault>>,
}

impl FaultyStore {
    async fn logged_in(mock: &Mock) -> Arc<Self> {
        let store = Arc::<Self>::default();
        store.other_process().credentials(mock.grantee()).login(None).await.unwrap();
        store
    }

    fn other_process(&self) -> OAuth {
        let store: Box<dyn TokenStore> = Box::new(self.sound.clone());
        OAuth::builder().store(store).on_login(browse).build()
    }

    fn set(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap() = fault;
    }

    async fn enter(&self, method: &str) -> Result<(), AuthError> {
        let fault = *self.fault.lock().unwrap();
        match fault {
            Some(Fault::Fails(name)) if name == method => Err(AuthError::new("out of order")),
            Some(Fault::Hangs(name)) if name == method => std::future::pending().await,
            _ => Ok(()),
        }
    }
}

impl TokenStore for FaultyStore {
    fn load<'a>(
        &'a self,
        key: &'a StoreKey,
    ) -> BoxFuture<'a, Result<Option<TokenRecord>, AuthError>> {
        Box::pin(async {
            self.enter("load").await?;
            self.sound.load(key).await
        })
    }

    fn save<'a>(
        &'a self,
        key: &'a StoreKey,
        record: &'a TokenRecord,
    ) -> BoxFuture<'a, Result<(), AuthError>> {
        Box::pin(async {
            self.enter("save").await?;
            self.sound.save(key, record).await
        })
    }

    fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), AuthError>> {
        Box::pin(async {
            self.enter("remove").await?;
            self.sound.remove(key).await
        })
    }

    fn lock<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<StoreLock, AuthError>> {
        self.sound.lock(key)
    }
}

/// An authorizer with a refresh that it could not save, and whose credentials are gone.
async fn with_unsaved_refresh(mock: &Mock) -> (OAuth, Arc<FaultyStore>) {
    let store = FaultyStore::logged_in(mock).await;
    let oauth = OAuth::builder().store(store.clone()).build();
    store.set(Some(Fault::Fails("save")));
    reject(&oauth.credentials(mock.grantee())).await.unwrap();
    (oauth, store)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flush_reports_an_unsaved_refresh_until_it_can_save_it() {
    let mock = Mock::start().await;
    let (oauth, store) = with_unsaved_refresh(&mock).await;
    assert_says(oauth.flush().await, "the renewed tokens for `crm` are not stored");
    assert_eq!(token(&oauth.credentials(mock.grantee())).await, mock.access_token());

    store.set(None);
    oauth.flush().await.unwrap();
    reject(&store.other_process().credentials(mock.grantee())).await.unwrap();
    assert_eq!((mock.refreshes(), mock.requests("/authorize").len()), (2, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flush_does_not_undo_a_logout() {
    let mock = Mock::start().await;
    let (oauth, store) = with_unsaved_refresh(&mock).await;
    assert!(store.other_process().credentials(mock.grantee()).logout().await.unwrap());
    store.set(None);
    oauth.flush().await.unwrap();
    assert!(store.load(&StoreKey::of(&mock.grantee())).await.unwrap().is_none());
}

#[tokio::test]
async fn a_store_that_hangs_is_given_up_on_and_its_lock_released() {
    const WORDS: &str = "the token store did not answer in 30s";
    let mock = Mock::start().await;
    let (oauth, store) = with_unsaved_refresh(&mock).await;
    let credentials = oauth.credentials(mock.grantee());
    tokio::time::pause();
    store.set(Some(Fault::Hangs("save")));
    assert_says(oauth.flush().await, WORDS);
    for method in ["load", "remove"] {
        store.set(Some(Fault::Hangs(method)));
        assert_says(credentials.logout().await, WORDS);
    }
    assert!(store.other_process().credentials(mock.grantee()).logout().await.unwrap());
}

#[tokio::test]
async fn a_failed_read_is_tried_again_after_a_pause() {
    let mock = Mock::start().await;
    let store = FaultyStore::logged_in(&mock).await;
    let credentials = OAuth::builder().store(store.clone()).build().credentials(mock.grantee());
    tokio::time::pause();
    store.set(Some(Fault::Fails("load")));
    assert_eq!(credentials.token().await.unwrap(), None);
    store.set(None);
    assert_eq!(credentials.token().await.unwrap(), None);
    tokio::time::advance(Duration::from_secs(10)).await;
    assert_eq!(token(&credentials).await, mock.access_token());
}

#[tokio::test]
async fn the_store_is_read_once_a_second_and_its_faults_do_not_stop_requests() {
    let mock = Mock::start().await;
    let store = FaultyStore::logged_in(&mock).await;
    let credentials = OAuth::builder().store(store.clone()).build().credentials(mock.grantee());
    tokio::time::pause();
    token(&credentials).await;
    for (fault, seconds) in [(Fault::Fails("load"), 0), (Fault::Hangs("load"), 1)] {
        store.set(Some(fault));
        tokio::time::advance(Duration::from_secs(10)).await;
        let start = tokio::time::Instant::now();
        for _ in 0..3 {
            assert_eq!(token(&credentials).await, mock.access_token());
        }
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
    store.set(None);
    tokio::time::sleep(Duration::from_secs(60)).await;
    token(&credentials).await;
    store.other_process().credentials(mock.grantee()).logout().await.unwrap();
    assert_eq!(token(&credentials).await, mock.access_token());
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(credentials.token().await.unwrap(), None);
}
