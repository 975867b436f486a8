//! The headers that an admitted caller brought.

use http::{HeaderMap, HeaderName, HeaderValue};
use mcp_host_core::{Scrubber, headers};

/// Where a caller's headers came from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum HeaderSource {
    /// There are none: the agent acts for itself.
    #[default]
    None,
    /// Metadata, which the application wrote for MCP servers.
    Metadata,
    /// An HTTP request, whose headers were meant for the application.
    Request,
}

/// The server that a block of `_mcp_headers_by_server` is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Addressee {
    /// In normal form. It is matched on each request, so a reload can't move a token to a new URL.
    Url(String),
    Name(String),
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct CallerHeaders {
    pub(crate) source: HeaderSource,
    /// The agent's switch, as it stood at admission.
    pub(crate) passthrough: bool,
    pub(crate) global: HeaderMap,
    /// Sorted, so that a block by name is laid over one by URL.
    pub(crate) by_server: Vec<(Addressee, HeaderMap)>,
}

impl CallerHeaders {
    pub(crate) fn new(source: HeaderSource, passthrough: bool) -> Self {
        Self { source, passthrough, ..Self::default() }
    }

    pub(crate) fn add_to(&self, scrubber: &mut Scrubber) {
        scrubber.add_headers(&self.global);
        self.by_server.iter().for_each(|(_, block)| scrubber.add_headers(block));
    }

    pub(super) fn fingerprint(&self) -> Vec<u8> {
        let mut all = fingerprint(&self.global);
        for (addressee, block) in &self.by_server {
            all.extend(format!("{addressee:?}\n").bytes().chain(fingerprint(block)));
        }
        all
    }
}

/// Equal for equal headers, in any order, less those that belong to a single request. It holds the
/// values themselves, so two callers can never collide.
pub(crate) fn fingerprint<'a>(
    all: impl IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>,
) -> Vec<u8> {
    let lasting = all.into_iter().filter(|(name, _)| !headers::is_per_request(name));
    let mut lasting: Vec<_> =
        lasting.map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    lasting.sort_unstable();
    let mut bytes = Vec::new();
    for (name, value) in lasting {
        // Neither a name nor a value can hold a line feed.
        bytes.extend([name.as_bytes(), b"\n", value, b"\n"].into_iter().flatten());
    }
    bytes
}
