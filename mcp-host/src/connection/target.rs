//! A server, as resolved for one agent.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcp_config::{OAuthMode, ResolvedServer};
use mcp_host_core::{Credentials, Grantee, ProtocolVersion, Scrubber, Secret, TransportKind};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::Lane;
use super::lists::Recent;
use crate::caller::{LaneKey, Values};
use crate::shared::{Shared, Tenant};
use crate::{Error, ErrorKind};

/// A slow reply may still echo a token that was replaced a few refreshes ago.
const REMEMBERED_TOKENS: usize = 4;

pub(crate) struct Target {
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) server: ResolvedServer,
    /// Cancelled when a reload has replaced this target, or its agent is closed.
    pub(crate) retired: CancellationToken,
    pub(super) lanes: Mutex<HashMap<LaneKey, Arc<Lane>>>,
    /// The first decisive answer of a negotiation, which later ones start from.
    pub(super) era: Mutex<Option<(TransportKind, ProtocolVersion)>>,
    pub(super) recent: Recent,
    url: OnceLock<Option<Url>>,
    credentials: OnceLock<Option<Arc<dyn Credentials>>>,
    tokens: Mutex<VecDeque<Secret>>,
}

impl Target {
    pub(crate) fn new(tenant: &Arc<Tenant>, server: ResolvedServer) -> Arc<Self> {
        Arc::new(Self {
            tenant: Arc::clone(tenant),
            server,
            retired: CancellationToken::new(),
            lanes: Mutex::default(),
            era: Mutex::default(),
            recent: Recent::default(),
            url: OnceLock::new(),
            credentials: OnceLock::new(),
            tokens: Mutex::default(),
        })
    }

    pub(crate) fn id(&self) -> &str {
        self.server.id()
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.tenant.shared
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        self.url.get_or_init(|| Url::parse(self.server.endpoint().url()?.expose()).ok()).as_ref()
    }

    pub(crate) fn carries_headers(&self) -> bool {
        self.server.endpoint().url().is_some()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.shared().timeout_or(self.server.timeout())
    }

    pub(crate) fn max_timeout(&self, timeout: Duration) -> Duration {
        self.server.max_timeout().unwrap_or(timeout.saturating_mul(10)).max(timeout)
    }

    pub(crate) fn retire(&self) {
        self.retired.cancel();
    }

    /// Ends every lane's back-off.
    pub(crate) fn forgive(&self) {
        self.lanes.lock().values().for_each(|lane| lane.forgive());
    }

    pub(crate) fn lane(&self, key: &LaneKey) -> Option<Arc<Lane>> {
        let lanes = self.lanes.lock();
        // A child has one lane, and looking at it is quicker than hashing.
        if lanes.capacity() < 4 {
            return lanes.values().find(|lane| lane.key == *key).cloned();
        }
        lanes.get(key).cloned()
    }

    pub(crate) fn credentials(&self) -> Option<&Arc<dyn Credentials>> {
        let create = || {
            let mut grantee = Grantee::new(self.id(), self.server.endpoint().clone());
            grantee.agent_id.clone_from(&self.tenant.id);
            if let OAuthMode::On(settings) = self.server.oauth() {
                grantee.settings = settings.clone();
            }
            Some(self.shared().authorizer.as_ref()?.credentials(grantee))
        };
        self.credentials.get_or_init(create).as_ref()
    }

    /// Adds a token that is about to be sent to what is scrubbed.
    pub(super) fn remember(&self, token: &Secret) {
        let mut tokens = self.tokens.lock();
        if !tokens.contains(token) {
            tokens.truncate(REMEMBERED_TOKENS - 1);
            tokens.push_front(token.clone());
        }
    }

    /// Knows every secret that this server, used by this caller, could repeat.
    pub(crate) fn scrubber(&self, caller: &Values) -> Scrubber {
        let mut scrubber = self.server.scrubber().clone();
        caller.add_to(&mut scrubber);
        self.tokens.lock().iter().for_each(|token| scrubber.add("access token", token.clone()));
        scrubber
    }

    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        Error::of_server(kind, self.id(), message)
    }
}
