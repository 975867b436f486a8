use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use futures_core::Stream;
use http::HeaderMap;

use crate::{Endpoint, Message, ReceiveLimits, Secret, TransportError};

/// A future that an object-safe trait can return.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Messages from a server. An error is the last item. Dropping it abandons the exchange.
pub type Replies = Pin<Box<dyn Stream<Item = Result<Message, TransportError>> + Send>>;

/// Opens transports. One connector serves many servers.
pub trait Connector: Send + Sync + 'static {
    /// Opens a transport to `endpoint`, and sends no message yet. Dropping the future must leave
    /// nothing behind.
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>>;
}

impl<T: Connector + ?Sized> Connector for Box<T> {
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        T::connect(self, endpoint, options)
    }
}

impl<T: Connector + ?Sized> Connector for Arc<T> {
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        T::connect(self, endpoint, options)
    }
}

/// Moves the messages of one child process or one session. It sets no deadline on a request, and
/// never repeats a message that the server may have acted on: those rules belong to its user.
///
/// Dropping a transport must release what it holds at once, without a runtime.
pub trait Transport: Send + Sync + 'static {
    /// Sends a message, at the latest when the stream is first polled.
    ///
    /// For a request, the stream yields what belongs to it, and then its response or an error. For
    /// any other message it yields nothing but an error, and ends once the message is handed over.
    fn send(&self, message: Outgoing) -> Replies;

    /// The messages that belong to no request, and responses that came too late.
    ///
    /// If the stream ends without an error, none will ever come. After an error whose cause is
    /// [`Closed`](crate::Cause::Closed) or [`SessionExpired`](crate::Cause::SessionExpired), the
    /// transport is finished. After any other, its user may listen again.
    fn listen(&self, headers: HeaderMap) -> Replies;

    /// Ends the child or the session within 5 s, and fails whatever still waits. Closing twice is
    /// harmless.
    fn close(&self, headers: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>>;

    /// The last that the server wrote beside its messages, not yet scrubbed. It may tell why a
    /// server is silent.
    fn last_output(&self) -> Option<Secret> {
        None
    }
}

/// A serialised message, with the headers that go with it alone.
pub struct Outgoing {
    request_id: Option<i64>,
    json: String,
    headers: HeaderMap,
}

impl Outgoing {
    /// A request with this id. If it asks for progress, its token must be the same number.
    pub fn request(id: i64, json: String) -> Self {
        Self { request_id: Some(id), json, headers: HeaderMap::new() }
    }

    /// A notification or a response, which nothing answers.
    pub fn one_way(json: String) -> Self {
        Self { request_id: None, json, headers: HeaderMap::new() }
    }

    /// Sets the headers. A transport that has no use for them ignores them.
    #[must_use]
    pub fn with_headers(self, headers: HeaderMap) -> Self {
        Self { headers, ..self }
    }

    /// The id, if this is a request.
    pub fn request_id(&self) -> Option<i64> {
        self.request_id
    }

    /// The message. It may hold line breaks between its tokens.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The message and its headers.
    pub fn into_parts(self) -> (String, HeaderMap) {
        (self.json, self.headers)
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing").field("request_id", &self.request_id).finish_non_exhaustive()
    }
}

/// Where a server wrote text that is not a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// On a child's stderr.
    Stderr,
    /// Among its messages: a banner on stdout, or an event that is not JSON-RPC.
    Stray,
}

type OutputHandler = Arc<dyn Fn(Output, &str) + Send + Sync>;

/// What a connector needs beside the endpoint.
#[derive(Clone, Default)]
pub struct ConnectOptions {
    headers: HeaderMap,
    limits: ReceiveLimits,
    on_output: Option<OutputHandler>,
}

impl ConnectOptions {
    /// No headers, the default limits, and other output discarded.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the headers of a request that opens the connection, as HTTP+SSE has.
    #[must_use]
    pub fn with_headers(self, headers: HeaderMap) -> Self {
        Self { headers, ..self }
    }

    /// Sets the limits on what is received.
    #[must_use]
    pub fn with_limits(self, limits: ReceiveLimits) -> Self {
        Self { limits, ..self }
    }

    /// Hands each line that is not a message to `handler`, unscrubbed. It must not block.
    #[must_use]
    pub fn on_output(self, handler: impl Fn(Output, &str) + Send + Sync + 'static) -> Self {
        Self { on_output: Some(Arc::new(handler)), ..self }
    }

    /// The headers of a request that opens the connection. They go with no other.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The limits on what is received.
    pub fn limits(&self) -> &ReceiveLimits {
        &self.limits
    }

    /// Reports a line that is not a message. A transport does not log it, as it may hold a secret.
    pub fn report(&self, output: Output, line: &str) {
        if let Some(handler) = &self.on_output {
            handler(output, line);
        }
    }
}

impl fmt::Debug for ConnectOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectOptions").field("limits", &self.limits).finish_non_exhaustive()
    }
}
