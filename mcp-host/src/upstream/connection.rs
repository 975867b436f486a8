//! A pool entry: one client for one caller key, with what has been learnt over it.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_host_core::RawObject;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::changes::Following;
use super::lists::Lists;
use super::subscription::Subscribers;
use super::{PoolKey, RequestHeaders, Sender, Upstream, Watcher};
use crate::client::{Client, Failure, Request, Timeouts};
use crate::identity::Identity;
use crate::model::{Change, ServerInfo};
use crate::pool::Resource;

/// Callers of one connection differ only in a renewed token or a request's id, so a few are enough.
const REMEMBERED_CALLERS: usize = 4;
/// How long calls that were cut off by a shutdown get to record their results.
const LAST_RESULTS: Duration = Duration::from_secs(1);
/// The least time that a child gets to show that it is alive, after a request has timed out.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

pub(crate) struct Connection {
    pub(crate) client: Arc<Client>,
    pub(crate) info: ServerInfo,
    pub(super) state: Arc<ConnectionState>,
    pub(super) following: Following,
    opened_at: Instant,
    /// Whether it follows one that failed, so that watchers may have missed changes.
    is_reopened: bool,
    /// Set once a call, read, prompt or completion has been answered.
    has_served: AtomicBool,
    has_crashed: AtomicBool,
    is_lost: AtomicBool,
    timed_out: Notify,
}

/// The part that the client's own hook needs, and that is there before the handshake.
pub(super) struct ConnectionState {
    pub(super) upstream: Arc<Upstream>,
    pub(super) key: PoolKey,
    pub(super) retired: CancellationToken,
    /// The latest first. It gives the connection's own headers, and all are scrubbed.
    pub(super) callers: Mutex<VecDeque<Identity>>,
    pub(super) lists: Lists,
    pub(super) subscribers: Subscribers,
    pub(super) watchers: Mutex<Vec<Weak<Watcher>>>,
}

impl ConnectionState {
    pub(super) fn new(sender: &Sender, retired: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            upstream: Arc::clone(&sender.upstream),
            key: sender.headers.key.clone(),
            retired,
            callers: Mutex::new([sender.caller.clone()].into()),
            lists: Lists::default(),
            subscribers: Subscribers::default(),
            watchers: Mutex::default(),
        })
    }

    pub(super) fn remember(&self, caller: &Identity) {
        if !self.upstream.has_headers() {
            return;
        }
        let is_equal = |known: &Identity| known.details().headers == caller.details().headers;
        let mut callers = self.callers.lock();
        if !is_equal(&callers[0]) {
            callers.retain(|known| !is_equal(known));
            callers.truncate(REMEMBERED_CALLERS - 1);
            callers.push_front(caller.clone());
        }
    }

    pub(super) fn latest_caller(&self) -> Identity {
        self.callers.lock()[0].clone()
    }

    /// Whether the login that it was opened with has ended.
    pub(super) fn is_logged_out(&self) -> bool {
        self.retired.is_cancelled() && !self.upstream.retired.is_cancelled()
    }

    /// The headers of its GET, DELETE and subscription to changes, and whose they are.
    pub(super) fn own_headers(&self) -> (RequestHeaders, Identity) {
        let caller = self.latest_caller();
        let mut headers = RequestHeaders::for_connection(&self.upstream, &caller);
        // Its session must not see another account's token.
        headers.key.uses_oauth = self.key.uses_oauth && !self.is_logged_out();
        (headers, caller)
    }
}

impl Connection {
    pub(super) fn new(
        client: Arc<Client>,
        info: ServerInfo,
        state: Arc<ConnectionState>,
        is_reopened: bool,
    ) -> Self {
        Self {
            client,
            info,
            state,
            following: Following::default(),
            opened_at: Instant::now(),
            is_reopened,
            has_served: AtomicBool::new(false),
            has_crashed: AtomicBool::new(false),
            is_lost: AtomicBool::new(false),
            timed_out: Notify::new(),
        }
    }

    pub(crate) fn note_served(&self) {
        // Read first, so that calls on several threads don't contend for it.
        if !self.has_served.load(Relaxed) {
            self.has_served.store(true, Relaxed);
        }
    }

    /// True for the first request that it died under, if it had served none.
    pub(super) fn is_first_crash_unserved(&self) -> bool {
        !self.has_served.load(Relaxed) && !self.has_crashed.swap(true, Relaxed)
    }

    pub(super) fn suspect_hang(&self) {
        self.timed_out.notify_one();
    }

    /// Notes that it is of no further use.
    pub(super) fn lose(&self) {
        let ConnectionState { upstream, key, .. } = &*self.state;
        if !self.is_lost.swap(true, Relaxed) {
            upstream.outages.lost(key, self.opened_at, self.has_served.load(Relaxed));
            upstream.reconnect_if_watched(key);
        }
    }

    /// Resolves once a child has gone silent: a request timed out, and a ping then went unanswered
    /// until every earlier request was out of time too. A child that does one thing at a time may
    /// still be at work on one of those.
    async fn until_hung(&self) {
        if self.state.upstream.has_headers() {
            return pending().await;
        }
        loop {
            self.timed_out.notified().await;
            let (client, params) = (&self.client, RawObject::default());
            let (received, first_later) = (client.received(), client.next_id());
            let request = Request::new(client.revision().ping, &params);
            let mut ping = Box::pin(client.request(&request, self.state.clone(), Timeouts::NONE));
            let patience = self.state.upstream.timeouts(None).timeout.max(SIGN_OF_LIFE);
            while timeout(patience, &mut ping).await.is_err() && client.received() == received {
                if !client.has_request_before(first_later) {
                    return;
                }
            }
        }
    }
}

impl Resource for Connection {
    type Error = Failure;

    async fn run(&self) {
        let upstream = &self.state.upstream;
        upstream.agent.watchers.of(upstream, &self.state.key).iter().for_each(|it| self.attach(it));
        if self.is_reopened {
            Change::ALL.into_iter().for_each(|change| self.state.announce(change));
        }
        tokio::select! {
            biased;
            failure = self.keep_listening() => tracing::debug!("the connection has ended: {}", failure.error),
            () = self.until_hung() => {
                tracing::warn!(agent = upstream.agent.id(), "server `{}` no longer answers, and is replaced", upstream.id());
            }
            never = self.keep_following() => match never {},
            never = upstream.keep_checking_login(), if self.state.key.uses_oauth => match never {},
        }
        self.lose();
    }

    async fn close(&self, users: &TaskTracker) {
        let upstream = &self.state.upstream;
        self.state.close(&self.client, self.is_lost.load(Relaxed)).await;
        let _ = timeout(LAST_RESULTS, users.wait()).await;
        upstream.agent.tracer.connection_closed(&upstream.server, &self.info);
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.state.upstream.settings.read().0.idle_timeout()
    }

    fn is_pinned(&self) -> bool {
        self.is_watched()
    }
}
