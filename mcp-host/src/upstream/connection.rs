//! A pool entry: one client for one caller key, with what has been learnt over it.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mcp_host_core::{Cause, RawObject};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::accounts::Account;
use super::changes::Following;
use super::lists::Lists;
use super::open::Opened;
use super::subscription::Subscribers;
use super::watchers::Attached;
use super::{PoolKey, RequestHeaders, Sender, Upstream};
use crate::client::{Client, Failure, Hook, Request, Timeouts};
use crate::identity::{Identity, User};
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
    /// It may be another connection's, and then has no instructions.
    pub(crate) info: ServerInfo,
    own_info: OnceCell<ServerInfo>,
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
    pub(super) account: Option<Arc<Account>>,
    pub(super) retired: CancellationToken,
    /// The latest first. It gives the connection's own headers, and all are scrubbed.
    pub(super) callers: Mutex<VecDeque<Identity>>,
    pub(super) lists: Lists,
    pub(super) subscribers: Subscribers,
    pub(super) watchers: Mutex<Vec<Attached>>,
}

impl ConnectionState {
    pub(super) fn new(sender: &Sender, retired: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            upstream: Arc::clone(&sender.upstream),
            key: sender.headers.key.clone(),
            account: sender.account.clone(),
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
        } else if self.key.user.is_some()
            && callers[0].user().and_then(User::token) != caller.user().and_then(User::token)
        {
            // The connection's own requests may have to exchange it.
            callers[0] = caller.clone();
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
        (RequestHeaders::for_connection(&self.upstream, &caller), caller)
    }
}

impl Connection {
    pub(super) fn new(
        Opened { client, info, is_borrowed }: Opened,
        state: Arc<ConnectionState>,
        is_reopened: bool,
    ) -> Self {
        Self {
            client,
            own_info: OnceCell::new_with((!is_borrowed).then(|| info.clone())),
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

    /// What the server says of itself to this connection's caller, who may not have asked yet.
    pub(crate) async fn own_info(&self, sender: &Sender) -> Result<ServerInfo, Failure> {
        let discover = || async {
            let (params, timeouts) = (RawObject::default(), sender.upstream.own_timeouts());
            let request = Request::new("server/discover", &params);
            let result = self.client.request(&request, sender.unobserved(), timeouts).await?;
            let (transport, version) =
                (self.info.transport().clone(), self.info.protocol_version());
            Ok(ServerInfo::parse(transport, version, &result, &sender.scrubber()))
        };
        self.own_info.get_or_try_init(discover).await.cloned()
    }

    pub(super) fn best_info(&self) -> &ServerInfo {
        self.own_info.get().unwrap_or(&self.info)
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
    pub(super) fn lose(&self, failure: Option<&Failure>) {
        let ConnectionState { upstream, key, .. } = &*self.state;
        if !self.is_lost.swap(true, Relaxed) {
            // An HTTP session may end as a matter of course, and a child does when we stop.
            if let Some(failure) = failure.filter(|it| it.cause() == Some(Cause::Closed))
                && !(upstream.has_headers() || upstream.host().stop.is_cancelled())
            {
                let error = failure.error.clone().for_unsent();
                upstream.failures.server_failed(&self.state.latest_caller(), &error);
            }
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
            let patience = self.state.upstream.own_timeouts().timeout.max(SIGN_OF_LIFE);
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
        for (member, watcher) in upstream.watchers_of(&self.state.key) {
            self.attach(&member, &watcher);
        }
        if self.is_reopened {
            Change::ALL.into_iter().for_each(|change| self.state.announce(change));
        }
        tokio::select! {
            biased;
            failure = self.keep_listening() => {
                tracing::debug!("the connection has ended: {}", failure.error);
                self.lose(Some(&failure));
            }
            () = self.until_hung() => {
                tracing::warn!(agent = upstream.agent.id(), "server `{}` no longer answers, and is replaced", upstream.id());
            }
            never = self.keep_following() => match never {},
            never = upstream.keep_checking_login(self.state.account.as_deref()) => match never {},
        }
        self.lose(None);
    }

    async fn close(&self, users: &TaskTracker) {
        let upstream = &self.state.upstream;
        self.state.close(&self.client, self.is_lost.load(Relaxed)).await;
        let _ = timeout(LAST_RESULTS, users.wait()).await;
        upstream.agent.tracer.connection_closed(&upstream.server, &self.info);
    }

    fn idle_timeout(&self) -> Option<Duration> {
        let server = &self.state.upstream.settings.read().0;
        if self.state.key.user.is_some() {
            server.user_idle_timeout()
        } else {
            server.idle_timeout()
        }
    }

    /// Clients watch for as long as they are open, which would keep every user's children running.
    fn is_pinned(&self) -> bool {
        !self.state.upstream.is_user_child(&self.state.key) && self.is_watched()
    }
}
