//! Tells callers that their lists have changed.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures_core::Stream;
use parking_lot::Mutex;

use crate::Caller;
use crate::caller::{LaneKey, Pass, Values};
use crate::connection::Target;
use crate::mailbox::Mailbox;

/// Which of a server's lists may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Its tools.
    Tools,
    /// Its prompts.
    Prompts,
    /// Its resources or resource templates.
    Resources,
}

impl Change {
    pub(crate) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// The capability that the list belongs to: `tools`, `prompts` or `resources`.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }
}

/// News that one of a server's lists may have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListChange {
    server_id: String,
    list: Change,
}

impl ListChange {
    fn new(server_id: &str, list: Change) -> Self {
        Self { server_id: server_id.to_owned(), list }
    }

    /// The server, which a reload may have removed.
    pub fn server_id(&self) -> &str {
        &self.server_id
    }

    /// The list.
    pub fn list(&self) -> Change {
        self.list
    }
}

/// The changes to one caller's lists. Get one from [`Caller::watch`].
///
/// Changes that are not read in time are merged. It ends when the agent is closed or the host is
/// shut down. It is also a [`Stream`].
#[must_use = "changes are followed only while it is kept"]
pub struct Watch {
    caller: Caller,
    watcher: Arc<Watcher>,
}

struct Watcher {
    caller: Arc<Values>,
    mailbox: Mailbox<ListChange>,
}

impl Watch {
    pub(crate) fn new(caller: &Caller) -> Self {
        // Only the agent's own configs name servers, so they bound this.
        let mailbox = Mailbox::new(usize::MAX);
        let watcher = Arc::new(Watcher { caller: Arc::clone(caller.values()), mailbox });
        caller.live().tenant.watchers.change(|all| all.push(Arc::clone(&watcher)));
        if caller.table().is_err() {
            watcher.mailbox.close();
        }
        Self { caller: caller.clone(), watcher }
    }

    /// Waits for the next change.
    pub async fn changed(&mut self) -> Option<ListChange> {
        poll_fn(|cx| self.watcher.mailbox.poll_next(cx)).await
    }
}

impl Stream for Watch {
    type Item = ListChange;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.watcher.mailbox.poll_next(cx)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let watchers = &self.caller.live().tenant.watchers;
        watchers.change(|all| all.retain(|other| !Arc::ptr_eq(other, &self.watcher)));
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("caller", &self.caller).finish_non_exhaustive()
    }
}

/// The watchers of one agent.
#[derive(Default)]
pub(crate) struct Watchers {
    all: Mutex<Vec<Arc<Watcher>>>,
    /// Read on every request, which should not have to take the lock.
    exist: AtomicBool,
}

impl Watchers {
    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Watcher>>)) {
        let mut all = self.all.lock();
        change(&mut all);
        self.exist.store(!all.is_empty(), Ordering::Relaxed);
    }

    pub(crate) fn exist(&self) -> bool {
        self.exist.load(Ordering::Relaxed)
    }

    /// Whether anyone watches the lane with this key.
    pub(crate) fn watch(&self, target: &Target, key: &LaneKey) -> bool {
        self.all.lock().iter().any(|watcher| Pass::shares_lane(target, &watcher.caller, key))
    }

    /// Tells those who share the lane, since even that a list changed is one caller's business.
    pub(crate) fn announce(&self, target: &Target, key: &LaneKey, change: Change) {
        let all = self.all.lock();
        let concerned =
            all.iter().filter(|watcher| Pass::shares_lane(target, &watcher.caller, key));
        concerned.for_each(|watcher| watcher.mailbox.post(ListChange::new(target.id(), change)));
    }

    /// Tells everyone that a server has come, gone or been replaced.
    pub(crate) fn announce_server(&self, server_id: &str) {
        for watcher in self.all.lock().iter() {
            Change::ALL
                .into_iter()
                .for_each(|change| watcher.mailbox.post(ListChange::new(server_id, change)));
        }
    }

    pub(crate) fn close(&self) {
        self.change(|all| all.drain(..).for_each(|watcher| watcher.mailbox.close()));
    }
}
