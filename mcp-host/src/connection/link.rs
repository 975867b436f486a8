//! An open transport, and the headers and logging that go with each message on it.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::StreamExt;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use mcp_host_core::{
    Cause, ConnectOptions, Message, Outgoing, Output, ProtocolVersion, Replies, Secret, Transport,
    TransportKind, headers,
};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::fault::Attempted;
use super::{Fault, Target};
use crate::caller::{Pass, RecentCallers, Values};
use crate::trace::{self, Channel};
use crate::{Error, ErrorKind};

/// How long a notification or an answer may take to be handed over.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that sends requests faster than it takes answers gets no more than this many waiting.
const PENDING_NOTICES: usize = 16_384;
/// How long closing waits for cancellations that are still on their way.
const LAST_NOTICES: Duration = Duration::from_millis(500);
/// A transport closes within 5 s. This also covers queueing, and a custom one that does not.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(8);

pub(crate) struct Link {
    pub(crate) target: Arc<Target>,
    pub(crate) kind: TransportKind,
    transport: Box<dyn Transport>,
    pub(super) callers: Arc<RecentCallers>,
    next_id: AtomicI64,
    /// Kept so that a request can be cancelled from `Drop`, on any thread.
    runtime: Handle,
    notices: TaskTracker,
    closed: CancellationToken,
    expired: AtomicBool,
    /// Set once `initialize` is answered, from when there may be a session to delete.
    pub(super) legacy_version: OnceLock<ProtocolVersion>,
}

/// A request's headers, with its OAuth token among them.
pub(super) struct Signed {
    pub(super) headers: HeaderMap,
    pub(super) token: Option<Secret>,
}

impl Signed {
    pub(super) async fn new(target: &Target, pass: &Pass) -> Result<Self, Error> {
        let mut signed = Self { headers: pass.headers.clone(), token: None };
        if pass.uses_oauth()
            && let Some(credentials) = target.credentials()
        {
            let token = credentials.token().await;
            signed.token = token.map_err(|failure| target.auth_error(&failure, &pass.caller))?;
        }
        if let Some(token) = &signed.token {
            target.remember(token);
            let unusable = || target.error(ErrorKind::Auth, "its token holds a control character");
            let value = headers::sensitive_value(&format!("Bearer {}", token.expose()));
            signed.headers.insert(AUTHORIZATION, value.ok_or_else(unusable)?);
        }
        Ok(signed)
    }
}

impl Link {
    /// `pass` is the session's own, since a request that opens the connection outlives any call.
    pub(super) async fn open(
        target: &Arc<Target>,
        kind: TransportKind,
        pass: &Pass,
    ) -> Result<Arc<Self>, Fault> {
        let shared = target.shared();
        let connector = shared.connectors.get(kind.as_str()).ok_or_else(|| {
            let message = format!("skipped: this build has no `{kind}` transport");
            target.error(ErrorKind::Skipped, message)
        })?;
        let Signed { headers, token } = Signed::new(target, pass).await?;
        let callers = Arc::<RecentCallers>::default();
        let (source, recent) = (Arc::clone(target), Arc::clone(&callers));
        if target.carries_headers() {
            callers.remember(&pass.caller);
        }
        let options = ConnectOptions::new()
            .with_headers(headers)
            .with_limits(shared.receiving.clone())
            .on_output(move |output, line| log_output(&source, &recent.together(), output, line));
        let endpoint = target.server.endpoint().clone().with_kind(kind.clone());
        let transport = connector.connect(&endpoint, options).await.map_err(|failure| {
            let (caller, token) = (&*pass.caller, token.as_ref());
            Attempted { target, caller, method: "connect", token }.transport_failed(failure)
        })?;
        Ok(Arc::new(Self {
            target: Arc::clone(target),
            kind,
            transport,
            callers,
            next_id: AtomicI64::new(1),
            runtime: Handle::current(),
            notices: TaskTracker::new(),
            closed: CancellationToken::new(),
            expired: AtomicBool::new(false),
            legacy_version: OnceLock::new(),
        }))
    }

    pub(super) fn next_id(&self) -> i64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether each request has a stream of its own, and mirrors its body in headers.
    pub(crate) fn is_streamable(&self) -> bool {
        self.kind == TransportKind::StreamableHttp
    }

    /// The headers of any message after the handshake.
    pub(super) async fn sign(
        &self,
        version: ProtocolVersion,
        pass: &Pass,
    ) -> Result<Signed, Error> {
        let mut signed = Signed::new(&self.target, pass).await?;
        if self.target.carries_headers() {
            self.callers.remember(&pass.caller);
            let version = http::HeaderValue::from_static(version.as_str());
            signed.headers.insert(headers::PROTOCOL_VERSION, version);
        }
        Ok(signed)
    }

    pub(super) fn send(&self, message: Outgoing, caller: &Values) -> Replies {
        trace::wire(&self.target, caller, Channel::Sent, || message.json().into());
        self.transport.send(message)
    }

    pub(super) fn listen(&self, headers: HeaderMap) -> Replies {
        self.transport.listen(headers)
    }

    pub(super) fn log_received(&self, message: &Message, caller: &Values) {
        trace::wire(&self.target, caller, Channel::Received, || message.to_json().into());
    }

    /// Sends a notification or a response, and waits until it is handed over.
    pub(super) async fn tell(
        &self,
        version: ProtocolVersion,
        json: String,
        pass: &Pass,
    ) -> Result<(), Fault> {
        let Signed { headers, token } = self.sign(version, pass).await?;
        let mut replies = self.send(Outgoing::one_way(json).with_headers(headers), &pass.caller);
        match replies.next().await {
            Some(Err(failure)) => {
                let (target, caller, token) = (&*self.target, &*pass.caller, token.as_ref());
                Err(Attempted { target, caller, method: "notify", token }.transport_failed(failure))
            }
            _ => Ok(()),
        }
    }

    /// As [`tell`](Self::tell), on a task that ends when the message is handed over or times out.
    pub(super) fn tell_later(
        self: &Arc<Self>,
        version: ProtocolVersion,
        json: String,
        pass: &Pass,
    ) {
        if self.notices.is_closed() || self.notices.len() >= PENDING_NOTICES {
            return;
        }
        let (link, pass) = (Arc::clone(self), pass.clone());
        let task = async move {
            let told = timeout(NOTICE_TIMEOUT, link.tell(version, json, &pass));
            if let Some(Ok(Err(fault))) = link.closed.run_until_cancelled(told).await {
                tracing::debug!("a notice was not delivered: {}", fault.error);
            }
        };
        self.notices.spawn_on(task, &self.runtime);
    }

    /// Notes that the server has forgotten the session, so that there is none to delete.
    pub(super) fn note(&self, fault: &Fault) {
        if fault.cause() == Some(Cause::SessionExpired) {
            self.note_forgotten();
        }
    }

    pub(super) fn note_forgotten(&self) {
        self.expired.store(true, Ordering::Relaxed);
    }

    /// Ends the child or session. A failure is kept for whoever closes the agent or the host.
    pub(super) async fn close(&self, pass: &Pass) {
        self.notices.close();
        let _ = timeout(LAST_NOTICES, self.notices.wait()).await;
        self.closed.cancel();
        let failure = match timeout(CLOSE_TIMEOUT, self.close_transport(pass)).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error,
            Err(_) => self.target.error(ErrorKind::Timeout, "it did not end in time"),
        };
        if self.expired.load(Ordering::Relaxed) {
            return;
        }
        let message = format!("could not be closed: {}", failure.reason());
        self.target.tenant.report_cleanup(failure.with(|details| details.message = message));
    }

    async fn close_transport(&self, pass: &Pass) -> Result<(), Error> {
        let closing = &self.target.shared().closing;
        let _turn = if self.is_streamable() { closing.acquire().await.ok() } else { None };
        let signed = match self.legacy_version.get() {
            Some(&version) => self.sign(version, pass).await.ok(),
            None => None,
        };
        let headers = signed.map_or_else(|| pass.headers.clone(), |signed| signed.headers);
        self.transport.close(headers).await.map_err(|failure| {
            let (target, caller) = (&*self.target, &*pass.caller);
            Attempted { target, caller, method: "close", token: None }
                .transport_failed(failure)
                .error
        })
    }
}

fn log_output(target: &Target, caller: &Values, output: Output, line: &str) {
    let channel = if output == Output::Stderr { Channel::Stderr } else { Channel::Stray };
    trace::wire(target, caller, channel, || line.into());
    tracing::debug!(
        target: "mcp_host::server",
        server = target.id(),
        channel = channel.as_str(),
        "{}",
        target.scrubber(caller).excerpt(line)
    );
}
