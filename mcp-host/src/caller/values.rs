//! What an admitted caller brought.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};
use mcp_config::Passthrough;
use mcp_host_core::{Scrubber, headers};

use crate::connection::Target;

/// Where a caller's headers came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// There is no caller: the agent acts for itself.
    Nobody,
    /// Metadata, which the application wrote for MCP servers.
    Metadata,
    /// An HTTP request, whose headers were meant for the application.
    Request,
}

/// The server that a block of `_mcp_headers_by_server` is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Addressee {
    /// In normal form. It is matched on each request, so a reload can't move a token to a new URL.
    Url(String),
    Name(String),
}

#[derive(Clone)]
pub(crate) struct Values {
    pub(super) origin: Origin,
    /// The agent's switch, as it stood at admission.
    pub(super) switch: bool,
    pub(super) global: HeaderMap,
    /// Sorted, so that a block by name is laid over one by URL.
    pub(super) by_server: Vec<(Addressee, HeaderMap)>,
    pub(super) identity: Option<String>,
    conversation: Option<String>,
}

impl Values {
    pub(crate) fn nobody() -> Self {
        Self::new(Origin::Nobody, false)
    }

    pub(super) fn new(origin: Origin, switch: bool) -> Self {
        Self {
            origin,
            switch,
            global: HeaderMap::new(),
            by_server: Vec::new(),
            identity: None,
            conversation: None,
        }
    }

    pub(super) fn with_identity(&self, key: String) -> Self {
        Self { identity: Some(key), ..self.clone() }
    }

    pub(super) fn with_conversation(&self, key: String) -> Self {
        Self { conversation: Some(key), ..self.clone() }
    }

    /// These headers, under the identity and conversation of `known`.
    pub(crate) fn known_as(self, known: &Self) -> Self {
        Self { identity: known.identity.clone(), conversation: known.conversation.clone(), ..self }
    }

    pub(super) fn identity(&self) -> Option<&str> {
        self.identity.as_deref()
    }

    pub(super) fn global(&self) -> &HeaderMap {
        &self.global
    }

    /// Whether the two are known to be one caller. Equal headers are not proof: two people may
    /// both bring none.
    pub(crate) fn is_same_caller(&self, other: &Self) -> bool {
        if self.identity.is_some() || other.identity.is_some() {
            return self.identity == other.identity;
        }
        if self.conversation.is_some() || other.conversation.is_some() {
            return self.conversation == other.conversation
                && self.by_server == other.by_server
                && lasting(&self.global) == lasting(&other.global);
        }
        std::ptr::eq(self, other)
            || (self.origin == Origin::Nobody && other.origin == Origin::Nobody)
    }

    /// The headers that are on offer to one server.
    pub(super) fn offered_to(&self, target: &Target) -> Cow<'_, HeaderMap> {
        if !self.switch {
            return Cow::Owned(HeaderMap::new());
        }
        let mut offered = Cow::Borrowed(&self.global);
        for (addressee, block) in &self.by_server {
            let matches = match addressee {
                Addressee::Name(name) => name == target.id(),
                Addressee::Url(url) => target.url().is_some_and(|own| own.as_str() == url),
            };
            if matches {
                offered.to_mut().extend(block.clone());
            }
        }
        offered
    }

    /// Whether a server with this `passthrough` is given the caller's header `name`.
    pub(super) fn forwards(&self, passthrough: &Passthrough, name: &HeaderName) -> bool {
        match passthrough {
            Passthrough::Unset => self.origin != Origin::Request && headers::is_standard(name),
            Passthrough::Standard => headers::is_standard(name),
            Passthrough::Names(names) => names.contains(name),
            _ => false,
        }
    }

    pub(crate) fn add_to(&self, scrubber: &mut Scrubber) {
        scrubber.add_headers(&self.global);
        self.by_server.iter().for_each(|(_, block)| scrubber.add_headers(block));
    }
}

/// The headers that say who a caller is, without those of a single request.
pub(super) fn lasting(all: &HeaderMap) -> HeaderMap {
    let lasting = all.iter().filter(|(name, _)| !headers::is_per_request(name));
    lasting.map(|(name, value)| (name.clone(), value.clone())).collect()
}
