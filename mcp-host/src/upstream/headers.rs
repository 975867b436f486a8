//! Works out the headers that one server gets on one caller's behalf, and which connection they share.

use std::borrow::Cow;

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName};
use mcp_config::{OAuthMode, Passthrough, Rendered};
use mcp_host_core::headers;

use super::Upstream;
use crate::identity::{Addressee, CallerHeaders, Handlers, HeaderSource, Identity, fingerprint};
use crate::model::{Error, ErrorKind};
use crate::trace::HeaderChanges;

/// Tells apart callers whom a server could tell apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PoolKey {
    upstream: u64,
    pub(super) uses_oauth: bool,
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
    /// Why no request may be sent with these.
    refusal: Option<String>,
}

impl RequestHeaders {
    /// The headers of one request.
    pub(crate) fn new(upstream: &Upstream, caller: &Identity) -> Result<Self, Error> {
        let mut built = Self::build(upstream, caller, |_| true);
        match built.refusal.take() {
            Some(reason) => {
                Err(upstream.error(ErrorKind::Refused, reason).with(|it| it.code = Some("010109")))
            }
            None => Ok(built),
        }
    }

    /// The headers of a connection's own requests. They leave out the values that belong to a
    /// single request, since others share the connection.
    pub(super) fn for_connection(upstream: &Upstream, caller: &Identity) -> Self {
        Self::build(upstream, caller, |name| !headers::is_per_request(name))
    }

    fn build(upstream: &Upstream, caller: &Identity, keeps: impl Fn(&HeaderName) -> bool) -> Self {
        let caller = caller.details();
        let handlers = caller.handlers.as_ref().map(Handlers::number);
        let key = PoolKey {
            upstream: upstream.number,
            uses_oauth: false,
            caller: CallerKey::None,
            handlers,
        };
        let mut built = Self {
            headers: HeaderMap::new(),
            key,
            changes: HeaderChanges::default(),
            refusal: None,
        };
        if !upstream.has_headers() {
            return built;
        }
        built.key.uses_oauth = check_oauth(upstream, &caller.headers).is_ok();
        let shown = built.fill(upstream, &caller.headers, keeps);
        built.key.caller = match &caller.key {
            Some(key) => CallerKey::Named(key.clone()),
            None if shown.is_empty() => CallerKey::None,
            None => CallerKey::Headers(shown),
        };
        built
    }

    /// Returns the fingerprint of the caller's headers that the server is shown.
    fn fill(
        &mut self,
        upstream: &Upstream,
        caller: &CallerHeaders,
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
            match header.render(|name| offered.get(name).filter(|_| keeps(name))) {
                Rendered::Value(value) => drop(self.headers.insert(header.name(), value)),
                Rendered::Refused { message, .. } => drop(self.refusal.get_or_insert(message)),
                _ => self.changes.dropped.push(header.name().clone()),
            }
        }
        let mut shown = Vec::new();
        for (name, value) in offered.iter().filter(|(name, _)| keeps(name)) {
            let is_read =
                server.headers().iter().any(|it| it.caller_header_names().any(|read| read == name));
            let is_taken = server.headers().iter().any(|it| it.name() == name)
                || (self.key.uses_oauth && name == AUTHORIZATION);
            // Nothing says which of several origins a credential was meant for.
            let is_unaddressed = || {
                is_credential(name)
                    && *server.passthrough() == Passthrough::Unset
                    && !addressed.contains_key(name)
                    && upstream.agent.forwarding.read().has_several_origins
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
            self.refusal = Some(format!(
                "the caller's `{name}` would go over plain HTTP to a public address; use https, \
                 or set `allow_insecure_http` in its entry"
            ));
        }
        fingerprint(shown)
    }

    /// What to tell someone whose request was refused after a credential was kept from it.
    pub(crate) fn withheld_hint(&self) -> Option<String> {
        let name = self.changes.withheld.first()?;
        Some(format!(
            "the caller's `{name}` was not sent, since the agent has servers on several origins; name it in this \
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

/// Whether this caller's requests carry the agent's OAuth token, or else why not. OAuth never
/// stands in for a caller: where one could bring the token, the entry has to ask.
pub(super) fn check_oauth(upstream: &Upstream, caller: &CallerHeaders) -> Result<(), &'static str> {
    let server = &upstream.server;
    if !upstream.has_headers() {
        return Err("it is not an HTTP server");
    }
    if upstream.host().settings.authorizer.is_none() {
        return Err("the host has no authorizer");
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
