//! Streams of what an agent's servers announce.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_core::Stream;
use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::Caller;
use crate::model::{ListChange, Notification};
use crate::upstream::Watcher;

const UNREAD_NOTIFICATIONS: usize = 1024;

/// The changes to one caller's lists. Get one from [`Caller::watch`].
///
/// Changes that are not read in time are merged. It ends when the agent is closed or the host is
/// shut down. It is also a [`Stream`].
#[must_use = "changes are followed only while it is kept"]
pub struct Watch {
    caller: Caller,
    watcher: Arc<Watcher>,
}

impl Watch {
    pub(super) fn new(caller: &Caller, only: Option<(String, mpsc::Sender<Notification>)>) -> Self {
        let watcher = Watcher::new(caller.identity(), only);
        caller.state().context.watchers.add(&watcher);
        match caller.state().open_table() {
            Ok(table) => table.upstreams().for_each(|upstream| upstream.watch(&watcher)),
            Err(_) => watcher.changes.close(),
        }
        Self { caller: caller.clone(), watcher }
    }

    /// Waits for the next change.
    pub async fn changed(&mut self) -> Option<ListChange> {
        self.next().await
    }
}

impl Stream for Watch {
    type Item = ListChange;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.watcher.changes.poll_next(cx)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.caller.state().context.watchers.remove(&self.watcher);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("caller", &self.caller).finish_non_exhaustive()
    }
}

/// One server's notifications. Get it from [`Server::notifications`](crate::Server::notifications).
///
/// A reader that is 1,024 behind misses further ones. It ends when the agent is closed or the host
/// is shut down. It is also a [`Stream`].
#[derive(Debug)]
#[must_use = "notifications are followed only while it is kept"]
pub struct Notifications {
    watch: Watch,
    unread: mpsc::Receiver<Notification>,
}

impl Notifications {
    pub(super) fn new(caller: &Caller, server_id: &str) -> Self {
        let (sender, unread) = mpsc::channel(UNREAD_NOTIFICATIONS);
        Self { watch: Watch::new(caller, Some((server_id.to_owned(), sender))), unread }
    }

    /// Waits for the next notification.
    pub async fn received(&mut self) -> Option<Notification> {
        self.next().await
    }
}

impl Stream for Notifications {
    type Item = Notification;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Poll::Ready(next) = self.unread.poll_recv(cx) {
            return Poll::Ready(next);
        }
        // The watch is read only for its end.
        while std::task::ready!(self.watch.poll_next_unpin(cx)).is_some() {}
        Poll::Ready(None)
    }
}
