//! Those who want to hear of an agent's servers. A connection that they share is kept open, and
//! opened again if it fails.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::connection::ConnectionState;
use super::{Connection, PoolKey, RequestHeaders, Sender, Upstream};
use crate::client::Hook;
use crate::identity::Identity;
use crate::model::{Change, ListChange, Mailbox, Notification};

/// The least time between two attempts to reconnect, also while the host has no room.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Watcher {
    caller: Identity,
    /// Only the agent's own configs name servers, so they bound this.
    pub(crate) changes: Mailbox<ListChange>,
    /// The one server that is watched, and where all its notifications go.
    only: Option<(String, mpsc::Sender<Notification>)>,
}

impl Watcher {
    pub(crate) fn new(
        caller: &Identity,
        only: Option<(String, mpsc::Sender<Notification>)>,
    ) -> Arc<Self> {
        Arc::new(Self { caller: caller.clone(), changes: Mailbox::new(usize::MAX), only })
    }

    /// The key of the connection that it would share.
    fn key(&self, upstream: &Upstream) -> Option<PoolKey> {
        let is_wanted = self.only.as_ref().is_none_or(|(id, _)| id == upstream.id());
        is_wanted.then(|| RequestHeaders::for_connection(upstream, &self.caller).key)
    }
}

/// The watchers of one agent.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<Vec<Arc<Watcher>>>);

impl Watchers {
    pub(crate) fn add(&self, watcher: &Arc<Watcher>) {
        self.0.lock().push(Arc::clone(watcher));
    }

    pub(crate) fn remove(&self, watcher: &Arc<Watcher>) {
        self.0.lock().retain(|other| !Arc::ptr_eq(other, watcher));
    }

    /// Those who share the connection, since even that a list changed is one caller's business.
    pub(super) fn of(&self, upstream: &Upstream, key: &PoolKey) -> Vec<Arc<Watcher>> {
        let mut all = self.0.lock().clone();
        all.retain(|watcher| watcher.key(upstream).as_ref() == Some(key));
        all
    }

    /// Tells everyone that a server has come, gone or changed.
    pub(crate) fn announce_server(&self, server_id: &str) {
        for watcher in self.0.lock().iter() {
            Change::ALL
                .into_iter()
                .for_each(|it| watcher.changes.post(ListChange::new(server_id, it)));
        }
    }

    pub(crate) fn close(&self) {
        self.0.lock().drain(..).for_each(|watcher| watcher.changes.close());
    }
}

impl Upstream {
    /// Has a new watcher join the connection that it shares. One that opens later finds the
    /// watcher by itself.
    pub(crate) fn watch(self: &Arc<Self>, watcher: &Arc<Watcher>) {
        let Some(key) = watcher.key(self) else { return };
        match self.host().pool.peek(&key) {
            Some(entry) => {
                entry.value().into_iter().for_each(|connection| connection.attach(watcher))
            }
            None => self.reconnect_if_watched(&key),
        }
    }

    /// Starts a task that ends when the connection is up, nobody watches it, or this is retired.
    pub(super) fn reconnect_if_watched(self: &Arc<Self>, key: &PoolKey) {
        if self.outages.begin_reconnecting(key) {
            let reconnect = Arc::clone(self).reconnect(key.clone());
            let _ = self.agent.spawn(self.retired.clone().run_until_cancelled_owned(reconnect));
        }
    }

    // Boxed, since opening leads back here.
    fn reconnect(self: Arc<Self>, key: PoolKey) -> mcp_host_core::BoxFuture<'static, ()> {
        Box::pin(async move {
            let caller = || self.agent.watchers.of(&self, &key).pop().map(|it| it.caller.clone());
            while let Some(retry_at) = self.outages.retry_at(&key, caller().is_some()) {
                sleep_until(retry_at.max(Instant::now() + RECONNECT_PAUSE)).await;
                let Some(caller) = caller() else { continue };
                let sender = Sender::lasting(&self, &caller);
                match self.checkout(&sender).await {
                    Ok(_) => drop(self.outages.opened(&key)),
                    Err(failure) => self.connect_failed(&sender, &failure.error),
                }
            }
        })
    }
}

impl Connection {
    pub(super) fn attach(&self, watcher: &Arc<Watcher>) {
        let watcher = Arc::downgrade(watcher);
        let mut attached = self.state.watchers.lock();
        attached.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&watcher));
        attached.push(watcher);
        drop(attached);
        self.want_changes();
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.state.watchers.lock().iter().any(|watcher| watcher.strong_count() > 0)
    }
}

impl ConnectionState {
    pub(super) fn announce(&self, change: Change) {
        for watcher in self.watchers.lock().iter().filter_map(Weak::upgrade) {
            watcher.changes.post(ListChange::new(self.upstream.id(), change));
        }
    }

    /// A watcher that has fallen behind misses the notification.
    pub(super) fn show_watchers(&self, method: &str, params: &RawValue) {
        for watcher in self.watchers.lock().iter().filter_map(Weak::upgrade) {
            if let Some((_, notifications)) = &watcher.only {
                let _ =
                    notifications.try_send(Notification::parse(method, params, &self.scrubber()));
            }
        }
    }
}
