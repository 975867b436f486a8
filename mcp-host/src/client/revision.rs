use mcp_host_core::{ProtocolVersion, TransportKind};

/// What differs by revision and transport.
#[derive(Clone, Copy)]
pub(crate) struct Revision {
    pub(crate) version: ProtocolVersion,
    /// It opens with `initialize`. Otherwise each request carries the revision, the client's name
    /// and its capabilities, and changes are heard only through `subscriptions/listen`.
    pub(crate) has_session: bool,
    /// Each request's replies come on a stream of their own.
    pub(crate) has_request_streams: bool,
    /// The server can send messages that belong to no request.
    pub(crate) has_unsolicited: bool,
    /// A request's method, name and marked arguments are repeated in headers.
    pub(crate) mirrors_body: bool,
    /// Closing a request's stream is not enough to cancel it.
    pub(crate) notifies_cancellation: bool,
    /// The cheapest request.
    pub(crate) ping: &'static str,
}

impl Revision {
    pub(super) fn new(version: ProtocolVersion, transport: &TransportKind) -> Self {
        let has_request_streams = *transport == TransportKind::StreamableHttp;
        let is_stateless_http = version.is_modern() && has_request_streams;
        Self {
            version,
            has_session: !version.is_modern(),
            has_request_streams,
            has_unsolicited: !is_stateless_http,
            mirrors_body: is_stateless_http,
            notifies_cancellation: !is_stateless_http,
            ping: if version.is_modern() { "server/discover" } else { "ping" },
        }
    }
}
