//! One connection to a server: its handshake, its requests and their deadlines, and what the
//! server sends unasked. It never sends a message twice.

mod failure;
mod handshake;
mod inbound;
mod listen;
mod message;
mod pages;
mod pending;
mod questions;
mod revision;
mod task;

use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use failure::Attempt;
pub(crate) use failure::{Failure, timed_out};
use futures_util::StreamExt;
pub(crate) use handshake::{Era, Handshake};
use http::{HeaderMap, HeaderValue};
use inbound::Inbound;
use listen::Listener;
use mcp_host_core::{
    BoxFuture, ConnectOptions, Connector, Endpoint, Message, Outgoing, Output, ProtocolVersion,
    ReceiveLimits, Scrubber, Secret, Transport, TransportKind, headers,
};
pub(crate) use message::{Request, Timeouts};
pub(crate) use pages::PageLimits;
use parking_lot::Mutex;
pub(crate) use pending::PendingRequest;
use questions::Questions;
pub(crate) use revision::Revision;
use serde_json::value::RawValue;
pub(crate) use task::{ProgressRoute, RELATED_TASK};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::identity::Answer;
use crate::model::{Error, ErrorKind, LogLevel};
use crate::trace::Channel;

/// How long a notification or an answer may take to be handed over.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that sends requests faster than it takes answers gets no more than this many waiting.
const PENDING_NOTICES: usize = 16_384;
/// About as many as the protocol and HTTP add to a message.
const ADDED_HEADERS: usize = 10;
/// How long closing waits for cancellations that are still on their way.
const LAST_NOTICES: Duration = Duration::from_millis(500);

/// All that a client knows of the layers above. Each request brings one, and the connection has
/// one for its own messages and for whatever belongs to no request.
pub(crate) trait Hook: Send + Sync {
    fn server_id(&self) -> &str;

    /// The headers of the next message.
    fn headers(&self) -> BoxFuture<'_, Result<Signed, Error>>;

    /// Knows the secrets that the server could repeat.
    fn scrubber(&self) -> Scrubber;

    /// Logs a message or a line of other output. `text` is called only if it is wanted.
    fn log(&self, channel: Channel, text: &dyn Fn() -> String);

    fn notify(&self, method: &str, params: &RawValue);

    /// Answers a request of the server's.
    fn answer(&self, method: String, params: Option<Box<RawValue>>) -> Answer;
}

/// A message's headers, with its credentials among them.
pub(crate) struct Signed {
    pub(crate) headers: HeaderMap,
    pub(crate) signature: Signature,
}

/// Which credentials a message carried, so that a refusal renews them only once.
#[derive(Clone, Default)]
pub(crate) struct Signature {
    pub(crate) token: Option<Secret>,
    /// When the entry's `headersHelper` gave the headers.
    pub(crate) helped_at: Option<Instant>,
}

/// How to reach a server, and what to tell it.
pub(crate) struct Options {
    pub(crate) connectors: Arc<HashMap<String, Arc<dyn Connector>>>,
    pub(crate) endpoint: Endpoint,
    pub(crate) pinned: Option<ProtocolVersion>,
    pub(crate) falls_back_to_sse: bool,
    pub(crate) client_info: Arc<RawValue>,
    pub(crate) capabilities: Arc<RawValue>,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) receiving: ReceiveLimits,
}

pub(crate) struct Client {
    transport: Box<dyn Transport>,
    kind: TransportKind,
    has_headers: bool,
    client_info: Arc<RawValue>,
    capabilities: Arc<RawValue>,
    hook: Arc<dyn Hook>,
    /// Set once the server has agreed to it.
    revision: OnceLock<Revision>,
    next_id: AtomicI64,
    received: AtomicU64,
    inbound: Inbound,
    /// Those that were asked outside any caller's request.
    own_questions: Arc<Questions>,
    listener: Mutex<Listener>,
    /// Kept so that a request can be cancelled from `Drop`, on any thread.
    runtime: Handle,
    notices: TaskTracker,
    closed: CancellationToken,
}

impl Client {
    async fn open(
        options: &Options,
        kind: TransportKind,
        hook: &Arc<dyn Hook>,
    ) -> Result<Arc<Self>, Failure> {
        let connector = options.connectors.get(kind.as_str()).ok_or_else(|| {
            let message = format!("skipped: this build has no `{kind}` transport");
            Error::of_server(ErrorKind::Skipped, hook.server_id(), message)
        })?;
        let Signed { headers, signature } = hook.headers().await?;
        let logger = Arc::clone(hook);
        let connect_options = ConnectOptions::new()
            .with_headers(headers)
            .with_limits(options.receiving.clone())
            .on_output(move |output, line| {
                let channel =
                    if output == Output::Stderr { Channel::Stderr } else { Channel::Stray };
                logger.log(channel, &|| line.to_owned());
            });
        let endpoint = options.endpoint.clone().with_kind(kind.clone());
        let has_headers = endpoint.url().is_some();
        let attempt = Attempt { hook: &**hook, method: None, signature: &signature, has_headers };
        let transport = connector.connect(&endpoint, connect_options).await;
        Ok(Arc::new(Self {
            transport: transport.map_err(|error| attempt.failed(error))?,
            kind,
            has_headers,
            client_info: Arc::clone(&options.client_info),
            capabilities: Arc::clone(&options.capabilities),
            hook: Arc::clone(hook),
            revision: OnceLock::new(),
            next_id: AtomicI64::new(1),
            received: AtomicU64::new(0),
            inbound: Inbound::default(),
            own_questions: Arc::default(),
            listener: Mutex::default(),
            runtime: Handle::current(),
            notices: TaskTracker::new(),
            closed: CancellationToken::new(),
        }))
    }

    pub(crate) fn revision(&self) -> Revision {
        *self.revision.get().expect("a client is handed out only after its handshake")
    }

    /// Sends a request, and waits for its result.
    pub(crate) async fn request(
        self: &Arc<Self>,
        request: &Request<'_>,
        hook: Arc<dyn Hook>,
        timeouts: Timeouts,
    ) -> Result<Box<RawValue>, Failure> {
        self.start(request, hook).await?.result(timeouts).await
    }

    /// Sends a request whose replies the caller reads one by one.
    pub(crate) async fn start(
        self: &Arc<Self>,
        request: &Request<'_>,
        hook: Arc<dyn Hook>,
    ) -> Result<PendingRequest, Failure> {
        self.start_as(self.revision(), request, hook).await
    }

    /// As [`start`](Self::start), under a revision that need not have been agreed yet.
    async fn start_as(
        self: &Arc<Self>,
        revision: Revision,
        request: &Request<'_>,
        hook: Arc<dyn Hook>,
    ) -> Result<PendingRequest, Failure> {
        let signed = self.sign(revision, &*hook).await?;
        Ok(PendingRequest::start(self, revision, request, signed, hook))
    }

    /// How many messages the server has sent. While this grows, it is alive.
    pub(crate) fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    /// The id that the next request will get. Ids only grow.
    pub(crate) fn next_id(&self) -> i64 {
        self.next_id.load(Ordering::Relaxed)
    }

    /// Whether a caller still waits for a request with a lower id.
    pub(crate) fn has_request_before(&self, id: i64) -> bool {
        self.inbound.has_request_before(id)
    }

    /// The headers of the next message that is sent for `hook`.
    pub(crate) async fn sign(&self, revision: Revision, hook: &dyn Hook) -> Result<Signed, Error> {
        if !self.has_headers {
            return Ok(Signed { headers: HeaderMap::new(), signature: Signature::default() });
        }
        let mut signed = hook.headers().await?;
        signed.headers.reserve(ADDED_HEADERS);
        state_version(&mut signed.headers, revision);
        Ok(signed)
    }

    fn attempt<'a>(&self, hook: &'a dyn Hook, signature: &'a Signature) -> Attempt<'a> {
        Attempt { hook, method: None, signature, has_headers: self.has_headers }
    }

    fn note_received(&self, message: &Message, hook: &dyn Hook) {
        self.received.fetch_add(1, Ordering::Relaxed);
        hook.log(Channel::Received, &|| message.to_json());
    }

    /// Sends a notification or a response, and waits until it is handed over.
    async fn tell(
        &self,
        revision: Revision,
        message: &Message,
        hook: &dyn Hook,
    ) -> Result<(), Failure> {
        let Signed { headers, signature } = self.sign(revision, hook).await?;
        let json = message.to_json();
        hook.log(Channel::Sent, &|| json.clone());
        match self.transport.send(Outgoing::one_way(json).with_headers(headers)).next().await {
            Some(Err(error)) => Err(self.attempt(hook, &signature).failed(error)),
            _ => Ok(()),
        }
    }

    /// As [`tell`](Self::tell), on a task that ends when the message is handed over or times out.
    pub(crate) fn tell_later(
        self: &Arc<Self>,
        revision: Revision,
        message: Message,
        hook: &Arc<dyn Hook>,
    ) {
        if self.notices.is_closed() || self.notices.len() >= PENDING_NOTICES {
            return;
        }
        let (client, hook) = (Arc::clone(self), Arc::clone(hook));
        let task = async move {
            let told = timeout(NOTICE_TIMEOUT, client.tell(revision, &message, &*hook));
            if let Some(Ok(Err(failure))) = client.closed.run_until_cancelled(told).await {
                tracing::debug!("a notice was not delivered: {}", failure.error);
            }
        };
        self.notices.spawn_on(task, &self.runtime);
    }

    /// Whether closing takes a request, and so a socket.
    pub(crate) fn has_session(&self) -> bool {
        self.revision.get().is_some_and(|it| it.has_session && it.has_request_streams)
    }

    /// Lets cancellations that are on their way go out, and then sends and answers nothing more.
    pub(crate) async fn finish(&self) {
        self.notices.close();
        let _ = timeout(LAST_NOTICES, self.notices.wait()).await;
        self.closed.cancel();
    }

    /// Ends the child, or deletes the session with these headers.
    pub(crate) async fn close(&self, mut headers: HeaderMap) -> Result<(), Error> {
        if let Some(&revision) = self.revision.get() {
            state_version(&mut headers, revision);
        }
        let closed = self.transport.close(headers).await;
        closed.map_err(|error| self.attempt(&*self.hook, &Signature::default()).failed(error).error)
    }
}

fn state_version(headers: &mut HeaderMap, revision: Revision) {
    headers.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(revision.version.as_str()));
}
