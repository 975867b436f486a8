use crate::entry::Times;
use crate::filter::ToolFilter;
use crate::{ConfiguredHeader, Passthrough};
use mcp_host_core::{Endpoint, OAuthSettings, ProtocolVersion, Scrubber};
use std::sync::Arc;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const HTTP_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// What an entry says about OAuth.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum OAuth {
    /// Nothing.
    #[default]
    Unset,
    /// `oauth: false`.
    Off,
    /// An `oauth` block, or another host's equivalent.
    On(OAuthSettings),
}

/// A server that is ready to connect to. Clones are cheap, and `Debug` shows no value.
///
/// Two are equal when a connection made for one would serve the other.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedServer(pub(crate) Arc<Resolved>);

#[derive(Debug, PartialEq)]
pub(crate) struct Resolved {
    pub(crate) id: Arc<str>,
    pub(crate) endpoint: Endpoint,
    pub(crate) falls_back: bool,
    pub(crate) times: Times,
    pub(crate) protocol: Option<ProtocolVersion>,
    pub(crate) filter: Option<Arc<ToolFilter>>,
    pub(crate) oauth: OAuth,
    pub(crate) passthrough: Passthrough,
    pub(crate) headers: Vec<ConfiguredHeader>,
    pub(crate) scrubber: Scrubber,
}

impl ResolvedServer {
    /// The server's name in the config.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Where the server is. A command holds the child's whole environment.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// Whether HTTP+SSE may be tried when the server turns out not to speak Streamable HTTP.
    pub fn may_fall_back_to_sse(&self) -> bool {
        self.0.falls_back
    }

    /// How long a request may go without progress.
    pub fn timeout(&self) -> Duration {
        self.0.times.timeout()
    }

    /// How long a request may take in all. `None` means ten times [`timeout`](Self::timeout).
    pub fn max_timeout(&self) -> Option<Duration> {
        self.0.times.max
    }

    /// How long start-up and negotiation may take.
    pub fn connect_timeout(&self) -> Duration {
        self.0.times.connect.unwrap_or(CONNECT_TIMEOUT)
    }

    /// How long an unused connection stays open. `None` means for ever, the default for a child.
    pub fn idle_timeout(&self) -> Option<Duration> {
        self.0.times.idle.unwrap_or(self.0.endpoint.url().map(|_| HTTP_IDLE_TIMEOUT))
    }

    /// The revision that the entry pins.
    pub fn protocol(&self) -> Option<ProtocolVersion> {
        self.0.protocol
    }

    /// Whether the entry's filters let the tool of this name through.
    pub fn allows_tool(&self, name: &str) -> bool {
        self.0.filter.as_ref().is_none_or(|filter| filter.allows(&self.0.id, name))
    }

    /// Whether FastMCP's `include_tags` and `exclude_tags` let through the tool whose definition is
    /// the JSON text `definition`. Without such a filter, the text is not looked at.
    pub fn allows_tool_tags(&self, definition: &str) -> bool {
        self.0.filter.as_ref().is_none_or(|filter| filter.allows_tags(definition))
    }

    /// What the entry says about OAuth.
    pub fn oauth(&self) -> &OAuth {
        &self.0.oauth
    }

    /// Which of a caller's headers are added to requests.
    pub fn passthrough(&self) -> &Passthrough {
        &self.0.passthrough
    }

    /// The configured headers, each name once.
    pub fn headers(&self) -> &[ConfiguredHeader] {
        &self.0.headers
    }

    /// Knows this server's secrets, to take them out of text that the server or its launcher wrote.
    pub fn scrubber(&self) -> &Scrubber {
        &self.0.scrubber
    }
}
