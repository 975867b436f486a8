//! One server, as resolved for one agent: its connections by caller, their failures, credentials,
//! cached lists and watchers.

mod accounts;
mod backoff;
mod changes;
mod connection;
mod context;
mod credentials;
mod fetch;
mod headers;
mod helper;
mod hooks;
mod lists;
mod login;
mod open;
mod outages;
mod shared;
mod subscription;
mod watchers;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use accounts::Accounts;
pub(crate) use backoff::Backoff;
pub(crate) use connection::Connection;
pub(crate) use context::{
    AgentContext, ConnectorWrapper, Forwarding, HostContext, HostSettings, LoginUrl,
};
pub(crate) use headers::{PoolKey, RequestHeaders};
use helper::Helper;
pub(crate) use hooks::{Observer, Sender};
pub(crate) use lists::Freshness;
use mcp_config::{Instances, ResolvedServer};
use mcp_host_core::{Cause, Delivery, Message, RpcError, Scrubber, TransportKind};
use open::Negotiated;
use outages::Outages;
use parking_lot::{Mutex, RwLock};
use shared::Sharing;
pub(crate) use subscription::{Subscribed, Updates};
use tokio_util::sync::CancellationToken;
use url::Url;
pub(crate) use watchers::{Watcher, Watchers};

use crate::client::{Failure, Timeouts};
use crate::identity::{Identity, unique_number};
use crate::limiter::Holder;
use crate::model::{Error, ErrorKind, ServerState};
use crate::pool::{Owner, Pool, PoolError, Pooled};
use crate::trace::FailureLog;

pub(crate) struct Upstream {
    pub(crate) agent: Arc<AgentContext>,
    pub(crate) holder: Holder,
    /// Cancelled when a reload has replaced it, or its agent is closed.
    pub(crate) retired: CancellationToken,
    /// What identifies a connection. This never changes.
    server: ResolvedServer,
    /// The same entry with its current time-outs and filters, and a hash of those filters.
    settings: RwLock<(ResolvedServer, u64)>,
    /// Equal in upstreams that share their connections, as `outages` is.
    number: u64,
    url: OnceLock<Option<Url>>,
    /// The outcome of the last handshake, which the next starts from.
    negotiated: Mutex<Option<Negotiated>>,
    outages: Arc<Outages>,
    accounts: Accounts,
    helper: Helper,
    sharing: Sharing,
    failures: FailureLog,
}

impl Upstream {
    pub(crate) fn new(agent: &Arc<AgentContext>, server: &ResolvedServer) -> Arc<Self> {
        match server.instances() {
            Instances::Shared => Self::new_member(agent, server),
            _ => Self::with_sharing(agent, server, Sharing::Alone),
        }
    }

    fn with_sharing(
        agent: &Arc<AgentContext>,
        server: &ResolvedServer,
        sharing: Sharing,
    ) -> Arc<Self> {
        let (number, outages) = match &sharing {
            Sharing::Member { owner, .. } => (owner.number, Arc::clone(&owner.outages)),
            _ => (unique_number(), Arc::default()),
        };
        Arc::new(Self {
            agent: Arc::clone(agent),
            holder: Holder::server(agent.id(), server.id()),
            retired: agent.closed.child_token(),
            server: server.clone(),
            settings: RwLock::new(with_filter_hash(server)),
            number,
            url: OnceLock::new(),
            negotiated: Mutex::default(),
            outages,
            accounts: Accounts::new(server),
            helper: Helper::default(),
            sharing,
            failures: FailureLog::default(),
        })
    }

    pub(crate) fn id(&self) -> &str {
        self.server.id()
    }

    pub(crate) fn host(&self) -> &HostContext {
        &self.agent.host
    }

    /// Whether its connections would serve `server` too.
    pub(crate) fn can_serve(&self, server: &ResolvedServer) -> bool {
        self.server.same_connection(server)
    }

    /// Puts new time-outs and filters into force, and keeps the connections.
    pub(crate) fn configure(&self, server: &ResolvedServer) {
        *self.settings.write() = with_filter_hash(server);
        if let Some(owner) = self.owner() {
            owner.configure(server);
        }
    }

    fn settings(&self) -> ResolvedServer {
        self.settings.read().0.clone()
    }

    /// The time-outs that are in force now, for what the host sends by itself.
    pub(super) fn own_timeouts(&self) -> Timeouts {
        self.timeouts(&self.settings.read().0, None)
    }

    /// The time-outs of a request that was routed to `server`, and may have its `own`.
    pub(crate) fn timeouts(&self, server: &ResolvedServer, own: Option<Duration>) -> Timeouts {
        let timeout = own.or(self.host().settings.timeout).unwrap_or(server.timeout());
        let max_timeout = server.max_timeout().unwrap_or(timeout.saturating_mul(10)).max(timeout);
        Timeouts { timeout, max_timeout }
    }

    fn url(&self) -> Option<&Url> {
        self.url.get_or_init(|| Url::parse(self.server.endpoint().url()?.expose()).ok()).as_ref()
    }

    fn has_headers(&self) -> bool {
        self.server.endpoint().url().is_some()
    }

    /// Knows every secret that this server, used by this caller, could repeat.
    pub(crate) fn scrubber(&self, caller: &Identity) -> Scrubber {
        let mut scrubber = self.server.scrubber().clone();
        caller.details().headers.add_to(&mut scrubber);
        if let Some(user) = caller.user() {
            self.server.scrub_claims(user.claims(), &mut scrubber);
            if let Some(token) = user.token() {
                scrubber.add_credential("user's token", token.clone());
            }
        }
        if let Some(account) = self.known_account(caller) {
            account.add_to(&mut scrubber);
        }
        self.owner_or_self().helper.add_to(&mut scrubber);
        scrubber
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::of_server(kind, self.id(), message)
    }

    fn is_user_child(&self, key: &PoolKey) -> bool {
        key.user.is_some() && !self.has_headers()
    }

    fn pool(&self, key: &PoolKey) -> &Arc<Pool<PoolKey, Connection>> {
        if self.is_user_child(key) { &self.host().user_children } else { &self.host().pool }
    }

    /// The sender's connection, which is opened if need be.
    pub(crate) async fn checkout(
        self: &Arc<Self>,
        sender: &Sender,
    ) -> Result<Pooled<Connection>, Failure> {
        context::runtime()?;
        let Sender { caller, headers: RequestHeaders { key, .. }, .. } = sender;
        self.outages.check(&sender.headers)?;
        if self.is_shared() {
            Box::pin(self.refresh_if_down(key, &self.retired)).await;
            if self.retired.is_cancelled() {
                return Err(Error::replaced().into());
            }
        }
        let (upstream, login) = (self.owner().unwrap_or(self), sender.check_login().await?);
        let retired = login.as_deref().unwrap_or(&upstream.retired);
        let owner = Owner { holder: upstream.holder, retired, tasks: &upstream.agent.tasks };
        let open = || Arc::clone(upstream).open(sender.on_behalf_of(upstream), retired.clone());
        match self.pool(key).get(key, owner, open).await {
            Ok(connection) => {
                connection.state.remember(caller);
                Ok(connection)
            }
            Err(PoolError::Failed(failure)) => Err(failure),
            Err(PoolError::Full) => {
                let limit = if self.is_user_child(key) { "user_children" } else { "connections" };
                Err(Error::overloaded(limit).into())
            }
            Err(PoolError::Retired) => Err(Error::replaced().into()),
        }
    }

    /// Acts on what a request's failure says about its connection.
    pub(crate) fn note_failure(
        &self,
        connection: &Pooled<Connection>,
        sender: &Sender,
        failure: &Failure,
    ) {
        let revision = connection.client.revision();
        // Before 2026-07-28 this code was any server's to use.
        let refuses_revision =
            !revision.has_session && failure.rpc_code() == Some(RpcError::UNSUPPORTED_VERSION);
        let is_other_era = failure.suggests_other_era(revision);
        // When a POST breaks, the stream of its session may have too, without our knowing yet.
        let is_broken_sse = *connection.info.transport() == TransportKind::Sse
            && failure.cause() == Some(Cause::Io);
        if let Some(wait) = failure.error.retry_after() {
            let pause = self.error(ErrorKind::Connect, "it is rate limiting, or asked for a pause");
            self.outages.pause(&sender.headers, pause, wait);
        }
        if failure.error.kind() == ErrorKind::Timeout {
            connection.suspect_hang();
        }
        if (failure.cause(), failure.delivery()) == (Some(Cause::Closed), Some(Delivery::Unknown))
            && connection.is_first_crash_unserved()
        {
            self.outages.crashed(&sender.headers, failure.error.clone().for_unsent());
        }
        if refuses_revision {
            *self.owner_or_self().negotiated.lock() = None;
        }
        if refuses_revision
            || is_other_era
            || is_broken_sse
            || failure.is_fatal()
            || failure.is_unreachable()
        {
            connection.lose(Some(failure));
            connection.discard();
        }
    }

    /// Where it stands for this caller.
    pub(crate) fn state(&self, caller: &Identity) -> ServerState {
        let key = RequestHeaders::for_connection(self, caller).key;
        match self.pool(&key).peek(&key) {
            Some(entry) => match entry.value() {
                Some(connection) => ServerState::Connected(connection.best_info().clone()),
                None => ServerState::Connecting,
            },
            None => self.outages.error(&key).map_or(ServerState::Ready, ServerState::Failed),
        }
    }

    pub(crate) fn roots_changed(&self, caller: &Identity) {
        let key = RequestHeaders::for_connection(self, caller).key;
        if let Some(entry) = self.pool(&key).peek(&key)
            && let Some(Connection { client, state, .. }) = entry.value()
            && client.revision().has_session
        {
            let method = "notifications/roots/list_changed".to_owned();
            let (notice, hook) =
                (Message::Notification { method, params: None }, Arc::clone(state));
            client.tell_later(client.revision(), notice, &(hook as _));
        }
    }

    /// Ends every caller's back-off and `Retry-After`.
    pub(crate) fn end_pauses(&self) {
        self.outages.end_pauses(None);
    }
}

/// Agents that share a connection share the lists that they filter alike.
fn with_filter_hash(server: &ResolvedServer) -> (ResolvedServer, u64) {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    (server.clone(), HASHER.hash_one(server.filter_key()))
}
