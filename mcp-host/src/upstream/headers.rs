//! Works out the headers that one server gets on one caller's behalf, and which connection they share.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName};
use mcp_config::{Instances, OAuthMode, Passthrough, Rendered};
use mcp_host_core::headers;
use serde_json::{Map, Value};

use super::Upstream;
use crate::identity::{
    Addressee, CallerHeaders, Handlers, HeaderSource, Identity, User, fingerprint,
};
use crate::model::{Error, ErrorKind};
use crate::trace::HeaderChanges;

/// Tells apart callers whom a server could tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey {
    upstream: u64,
    pub(super) uses_oauth: bool,
    /// The user whose own connection it is.
    pub(super) user: Option<Arc<str>>,
    /// The claims that the server is shown, so that a changed one gets another connection.
    claims: Option<String>,
    caller: CallerKey,
    /// Callers with different handlers share nothing.
    handlers: Option<Option<u64>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CallerKey {
    /// The server sees nothing of the caller.
    None,
    /// The application's own key, which outlasts a renewed token.
    Named(String),
    /// The fingerprint of the caller's headers that reach the server.
    Headers(Vec<u8>),
}

#[derive(Clone)]
pub(crate) struct RequestHeaders {
    pub(super) headers: HeaderMap,
    pub(crate) key: PoolKey,
    pub(crate) changes: HeaderChanges,
    /// Set for users who share a session until the server asks for OAuth, and then have their own.
    pub(super) defers_oauth: bool,
    refusal: Option<Refusal>,
}

/// Why no request may be sent.
#[derive(Clone)]
enum Refusal {
    Header(String),
    User(String),
}

impl RequestHeaders {
    /// The headers of one request.
    pub(super) fn new(upstream: &Upstream, caller: &Identity) -> Result<Self, Error> {
        let built = Self::build(upstream, caller, |_| true);
        match &built.refusal {
            Some(Refusal::Header(reason)) => {
                Err(upstream.error(ErrorKind::Refused, reason).with(|it| it.code = Some("010109")))
            }
            Some(Refusal::User(reason)) => Err(upstream.error(ErrorKind::Refused, reason)),
            None => Ok(built),
        }
    }

    /// The headers of a connection's own requests. They leave out the values that belong to a
    /// single request, since others share the connection.
    pub(super) fn for_connection(upstream: &Upstream, caller: &Identity) -> Self {
        Self::build(upstream, caller, |name| !headers::is_per_request(name))
    }

    /// Whether the entry needs a user, or something of the user, that the caller lacks.
    pub(super) fn lacks_user(&self) -> bool {
        matches!(self.refusal, Some(Refusal::User(_)))
    }

    fn build(
        upstream: &Upstream,
        identity: &Identity,
        keeps: impl Fn(&HeaderName) -> bool,
    ) -> Self {
        let (caller, server, user) = (identity.details(), &upstream.server, identity.user());
        let claims = user.map(User::claims);
        let key = PoolKey {
            upstream: upstream.number,
            uses_oauth: false,
            user: user.filter(|_| server.instances().separates_users()).map(User::shared_id),
            claims: None,
            caller: CallerKey::None,
            handlers: caller.handlers.as_ref().map(Handlers::number),
        };
        let mut built = Self {
            headers: HeaderMap::new(),
            key,
            changes: HeaderChanges::default(),
            defers_oauth: false,
            refusal: check_user(upstream, user).err().map(|why| Refusal::User(why.to_owned())),
        };
        match server.claims_key(claims) {
            Ok(key) => built.key.claims = key,
            Err(why) => _ = built.refusal.get_or_insert(Refusal::User(why.to_string())),
        }
        if !upstream.has_headers() {
            return built;
        }
        if check_oauth(upstream, &caller.headers).is_ok() {
            let holder = upstream.account_holder(identity).filter(|_| built.key.user.is_none());
            built.defers_oauth = holder.is_some() && !upstream.accounts.is_wanted();
            built.key.uses_oauth = !built.defers_oauth;
            if let Some(user) = holder.filter(|_| built.key.uses_oauth) {
                built.key.user = Some(user.shared_id());
            }
        }
        let shown = built.fill(upstream, &caller.headers, claims, keeps);
        built.key.caller = match &caller.key {
            // One agent's key means nothing to another.
            Some(key) if !upstream.is_shared() => CallerKey::Named(key.clone()),
            _ if shown.is_empty() => CallerKey::None,
            Some(key) => CallerKey::Named(format!("{:?} {key}", caller.agent_id)),
            None => CallerKey::Headers(shown),
        };
        built
    }

    /// Returns the fingerprint of the caller's headers that the server is shown.
    fn fill(
        &mut self,
        upstream: &Upstream,
        caller: &CallerHeaders,
        claims: Option<&Map<String, Value>>,
        keeps: impl Fn(&HeaderName) -> bool,
    ) -> Vec<u8> {
        let (server, addressed) = (&upstream.server, addressed_to(upstream, caller));
        let mut offered = Cow::Borrowed(&caller.global);
        if !caller.passthrough {
            offered = Cow::Owned(HeaderMap::new());
        } else if !addressed.is_empty() {
            offered.to_mut().extend(addressed.clone());
        }
        for header in server.headers() {
            match header.render_for(claims, |name| offered.get(name).filter(|_| keeps(name))) {
                Rendered::Value(value) => drop(self.headers.insert(header.name(), value)),
                Rendered::Refused { message, .. } => {
                    self.refusal.get_or_insert(Refusal::Header(message));
                }
                Rendered::NoClaim(why) => self.refusal = Some(Refusal::User(why.to_string())),
                _ => self.changes.dropped.push(header.name().clone()),
            }
        }
        let mut shown = Vec::new();
        for (name, value) in offered.iter().filter(|(name, _)| keeps(name)) {
            let is_read =
                server.headers().iter().any(|it| it.caller_header_names().any(|read| read == name));
            let is_taken = server.headers().iter().any(|it| it.name() == name)
                || (self.key.uses_oauth && name == AUTHORIZATION);
            // Nothing says which of several origins a credential was meant for. Of the agents that
            // share an entry, any may have several.
            let is_unaddressed = || {
                is_credential(name)
                    && *server.passthrough() == Passthrough::Unset
                    && !addressed.contains_key(name)
                    && (upstream.is_shared()
                        || upstream.agent.forwarding.read().has_several_origins)
            };
            let mut is_added = false;
            if forwards(server.passthrough(), caller.source, name) {
                if is_taken {
                    self.changes.overridden.push(name.clone());
                } else if is_unaddressed() {
                    self.changes.withheld.push(name.clone());
                } else {
                    self.changes.added.push(name.clone());
                    self.headers.insert(name, value.clone());
                    is_added = true;
                }
            }
            if is_read || is_added {
                shown.push((name, value));
            }
        }
        if let Some((name, _)) = shown.iter().find(|(name, _)| is_credential(name))
            && !server.allows_credentials()
        {
            self.headers.clear();
            self.refusal = Some(Refusal::Header(format!(
                "the caller's `{name}` would go over plain HTTP to a public address; use https, \
                 or set `allow_insecure_http` in its entry"
            )));
        }
        fingerprint(shown)
    }

    /// What to tell someone whose request was refused after a credential was kept from it.
    pub(crate) fn withheld_hint(&self) -> Option<String> {
        let name = self.changes.withheld.first()?;
        Some(format!(
            "the caller's `{name}` was not sent, since the agent has servers on several origins, or shares this one; name it in this \
             entry's `passthrough`, or give it under `_mcp_headers_by_server`"
        ))
    }
}

fn is_credential(name: &HeaderName) -> bool {
    name == AUTHORIZATION || name == COOKIE
}

/// The caller's headers that are for this server alone.
fn addressed_to(upstream: &Upstream, caller: &CallerHeaders) -> HeaderMap {
    let mut addressed = HeaderMap::new();
    for (addressee, block) in &caller.by_server {
        let matches = match addressee {
            Addressee::Name(name) => name == upstream.id(),
            Addressee::Url(url) => upstream.url().is_some_and(|own| own.as_str() == url),
        };
        if matches {
            addressed.extend(block.clone());
        }
    }
    addressed
}

/// Whether a server with this `passthrough` may be given a caller's header `name`.
fn forwards(passthrough: &Passthrough, source: HeaderSource, name: &HeaderName) -> bool {
    match passthrough {
        Passthrough::Unset => source != HeaderSource::Request && headers::is_standard(name),
        Passthrough::Standard => headers::is_standard(name),
        Passthrough::Names(names) => names.contains(name),
        _ => false,
    }
}

/// Whether the entry takes a call with this user, or with none.
fn check_user(upstream: &Upstream, user: Option<&User>) -> Result<(), &'static str> {
    let oauth = upstream.oauth_settings();
    match user {
        None if upstream.server.instances() == Instances::PerUser => {
            Err("it has `instances: per_user`, and the call has no user")
        }
        None if oauth.is_some_and(|it| it.requires_user()) => {
            Err("its `oauth` gives each user a token of their own, and the call has no user")
        }
        Some(user)
            if user.token().is_none()
                && oauth.is_some_and(|it| it.grant.exchanges_user_token()) =>
        {
            Err(
                "its `oauth.grant` exchanges the user's verified token, and this user came without one",
            )
        }
        _ => Ok(()),
    }
}

/// Whether this caller's requests carry an OAuth token, or else why not. OAuth never
/// stands in for a caller: where one could bring the token, the entry has to ask.
pub(super) fn check_oauth(upstream: &Upstream, caller: &CallerHeaders) -> Result<(), &'static str> {
    let server = &upstream.server;
    if !upstream.has_headers() {
        return Err("it is not an HTTP server");
    }
    if upstream.host().settings.authorizer.is_none() {
        return Err("the host has no authorizer");
    }
    if upstream.is_shared() {
        return Err("its entry has `instances: shared`");
    }
    if server.headers().iter().any(|header| header.name() == AUTHORIZATION) {
        return Err("its entry configures `Authorization`");
    }
    let may_bring_token = || {
        let passthrough = match caller.source {
            HeaderSource::None => upstream.agent.forwarding.read().passthrough,
            _ => caller.passthrough,
        };
        passthrough && forwards(server.passthrough(), caller.source, &AUTHORIZATION)
    };
    match server.oauth() {
        OAuthMode::Unset if server.headers_helper().is_some() => {
            Err("its entry has a `headersHelper`, and no `oauth` key")
        }
        OAuthMode::Unset if may_bring_token() => {
            Err("callers may bring `Authorization`, and its entry has no `oauth` key")
        }
        OAuthMode::On(_) | OAuthMode::Unset => Ok(()),
        _ => Err("its entry turns `oauth` off"),
    }
}
