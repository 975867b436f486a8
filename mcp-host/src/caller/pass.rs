//! Works out the headers that one server gets on one caller's behalf.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};
use mcp_config::{OAuthMode, Rendered};
use mcp_host_core::headers;

use super::admission::FORBIDDEN;
use super::values::{Origin, Values, lasting};
use crate::connection::Target;
use crate::{Error, ErrorKind};

/// Tells apart callers whom a server could tell apart. It holds their values themselves, so two
/// callers can never collide.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct LaneKey {
    oauth: bool,
    identity: Option<String>,
    /// `None` rather than empty, since some processors are very slow to compare no bytes.
    values: Option<Vec<u8>>,
}

impl LaneKey {
    pub(crate) fn uses_oauth(&self) -> bool {
        self.oauth
    }

    pub(crate) fn has_identity(&self) -> bool {
        self.identity.is_some()
    }
}

/// The names that a caller's headers affected.
#[derive(Clone, Default)]
pub(crate) struct Audit {
    pub(crate) added: Vec<HeaderName>,
    /// The caller's own, which gave way to a configured header or to OAuth.
    pub(crate) overridden: Vec<HeaderName>,
    /// Configured headers that were left out, for want of a caller's value.
    pub(crate) dropped: Vec<HeaderName>,
}

#[derive(Clone)]
pub(crate) struct Pass {
    pub(crate) headers: HeaderMap,
    pub(crate) key: LaneKey,
    pub(crate) caller: Arc<Values>,
    pub(crate) audit: Audit,
}

impl Pass {
    /// The headers of one request.
    pub(crate) fn for_request(
        target: &Target,
        caller: &Arc<Values>,
        oauth: bool,
    ) -> Result<Self, Error> {
        if !target.carries_headers() {
            return Ok(Self::empty(caller, false));
        }
        match Self::build(target, caller, oauth, &caller.offered_to(target)) {
            (pass, None) => Ok(pass),
            (_, Some(reason)) => Err(target
                .error(ErrorKind::Refused, reason)
                .with(|details| details.code = Some(FORBIDDEN))),
        }
    }

    /// The headers of a session's own requests. They leave out the values that belong to a single
    /// request, since others share the session.
    pub(crate) fn for_session(target: &Target, caller: &Arc<Values>, key: &LaneKey) -> Self {
        if !target.carries_headers() {
            return Self::empty(caller, false);
        }
        Self::build(target, caller, key.oauth, &lasting(&caller.offered_to(target))).0
    }

    /// Whether `caller` shows the server what the owner of `key` does.
    pub(crate) fn shares_lane(target: &Target, caller: &Arc<Values>, key: &LaneKey) -> bool {
        Self::for_session(target, caller, key).key == *key
    }

    pub(crate) fn uses_oauth(&self) -> bool {
        self.key.oauth
    }

    /// The same pass, for a request that goes without a token.
    pub(crate) fn without_oauth(mut self) -> Self {
        self.key.oauth = false;
        self
    }

    pub(crate) fn has_caller(&self) -> bool {
        self.caller.origin != Origin::Nobody
    }

    fn empty(caller: &Arc<Values>, oauth: bool) -> Self {
        Self {
            headers: HeaderMap::new(),
            key: LaneKey { oauth, ..LaneKey::default() },
            caller: Arc::clone(caller),
            audit: Audit::default(),
        }
    }

    /// The pass, and the reason to refuse the request if a required caller value is missing.
    fn build(
        target: &Target,
        caller: &Arc<Values>,
        oauth: bool,
        offered: &HeaderMap,
    ) -> (Self, Option<String>) {
        let mut pass = Self::empty(caller, oauth);
        let mut refusal = None;
        let configured = target.server.headers();
        for header in configured {
            let name = header.name();
            match header.render(|name| offered.get(name)) {
                Rendered::Value(value) => drop(pass.headers.insert(name, value)),
                Rendered::Refused { message, .. } => drop(refusal.get_or_insert(message)),
                _ => pass.audit.dropped.push(name.clone()),
            }
        }
        let mut shown = Vec::new();
        for (name, value) in offered {
            let is_read = configured.iter().any(|h| h.caller_header_names().any(|n| n == name));
            let is_taken =
                configured.iter().any(|h| h.name() == name) || (oauth && name == AUTHORIZATION);
            let is_forwarded = caller.forwards(target.server.passthrough(), name);
            if is_forwarded && is_taken {
                pass.audit.overridden.push(name.clone());
            } else if is_forwarded {
                pass.headers.insert(name, value.clone());
                pass.audit.added.push(name.clone());
            }
            if (is_read || (is_forwarded && !is_taken)) && !headers::is_per_request(name) {
                shown.push((name.as_str(), value.as_bytes()));
            }
        }
        pass.key.identity = caller.identity.clone();
        if pass.key.identity.is_none() {
            shown.sort_unstable();
            // Neither a name nor a value can hold a line feed.
            let parts = shown.into_iter().flat_map(|(n, v)| [n.as_bytes(), b"\n", v, b"\n"]);
            parts.for_each(|part| pass.key.values.get_or_insert_default().extend_from_slice(part));
        }
        (pass, refusal)
    }
}

/// OAuth never stands in for a caller: where one could bring the token, the entry has to ask.
/// `switch` is the agent's, and matters only without a caller.
pub(super) fn check_oauth(
    target: &Target,
    caller: &Values,
    switch: impl FnOnce() -> bool,
) -> Result<(), &'static str> {
    let server = &target.server;
    if !target.carries_headers() {
        return Err("it is not an HTTP server");
    }
    if target.shared().authorizer.is_none() {
        return Err("the host has no authorizer");
    }
    if server.headers().iter().any(|header| header.name() == AUTHORIZATION) {
        return Err("its entry configures `Authorization`");
    }
    let may_bring_token = || {
        caller.forwards(server.passthrough(), &AUTHORIZATION)
            && if caller.origin == Origin::Nobody { switch() } else { caller.switch }
    };
    match server.oauth() {
        OAuthMode::Unset if may_bring_token() => {
            Err("callers may bring `Authorization`, and its entry has no `oauth` key")
        }
        OAuthMode::On(_) | OAuthMode::Unset => Ok(()),
        _ => Err("its entry turns `oauth` off"),
    }
}
