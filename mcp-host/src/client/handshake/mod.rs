//! Finds out which revision and transport a server speaks, and completes its handshake.

mod initialize;
mod probe;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mcp_host_core::{Cause, Delivery, ProtocolVersion, RawObject, TransportKind};
use parking_lot::Mutex;
use probe::Verdict;
use serde_json::value::RawValue;

use super::{Client, Failure, Hook, Options, Request, Revision, Timeouts};
use crate::model::{Error, ErrorKind, ServerInfo};

const NEWEST: ProtocolVersion = ProtocolVersion::ALL[0];
const NEWEST_LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;

/// What a server was found to speak.
pub(crate) type Era = (TransportKind, ProtocolVersion);

type Agreed = (Arc<Client>, ServerInfo);

pub(crate) struct Handshake {
    options: Options,
    /// The hook of the connection, and that of the request which it is opened for.
    own_hook: Arc<dyn Hook>,
    hook: Arc<dyn Hook>,
    /// Kept outside the futures below, so that they are closed in order if those are dropped.
    opened: Mutex<Vec<Arc<Client>>>,
    /// Closes a client in the background, so that nobody waits for a hung child to be killed.
    discard: Box<dyn Fn(Arc<Client>) + Send + Sync>,
    is_initializing: AtomicBool,
}

impl Handshake {
    pub(crate) fn new(
        options: Options,
        own_hook: Arc<dyn Hook>,
        hook: Arc<dyn Hook>,
        discard: impl Fn(Arc<Client>) + Send + Sync + 'static,
    ) -> Self {
        let (opened, is_initializing) = Default::default();
        Self { options, own_hook, hook, opened, discard: Box::new(discard), is_initializing }
    }

    /// Starts from what the server spoke last time, if that is known.
    pub(crate) async fn run(&self, known: Option<Era>) -> Result<Agreed, Failure> {
        let (client, info) = match self.agree(known.clone()).await {
            // A server that now refuses what it once spoke may have been replaced.
            Err(failure) if known.is_some() && may_mean_another_era(&failure) => {
                self.discard_all();
                self.agree(None).await?
            }
            outcome => outcome?,
        };
        client.revision.get_or_init(|| Revision::new(info.protocol_version(), &client.kind));
        self.opened.lock().retain(|other| !Arc::ptr_eq(other, &client));
        Ok((client, info))
    }

    /// A client for a stateless server that `info` already describes. Nothing is sent.
    pub(crate) async fn skip(&self, info: &ServerInfo) -> Result<Arc<Client>, Failure> {
        let client = Client::open(&self.options, info.transport().clone(), &self.own_hook).await?;
        client.revision.get_or_init(|| Revision::new(info.protocol_version(), &client.kind));
        Ok(client)
    }

    /// Whether an HTTP server may be making a session, whose id only its answer will tell.
    pub(crate) fn may_be_making_session(&self) -> bool {
        self.is_initializing.load(Ordering::Relaxed)
    }

    /// What a child wrote beside its messages, scrubbed. It may say why there is no answer.
    pub(crate) fn last_output(&self) -> String {
        let output = self.opened.lock().iter().find_map(|client| client.transport.last_output());
        output.map(|output| self.hook.scrubber().excerpt(output.expose())).unwrap_or_default()
    }

    async fn agree(&self, known: Option<Era>) -> Result<Agreed, Failure> {
        let (kind, known) = match known {
            Some((kind, version)) => (kind, Some(version)),
            None => (self.options.endpoint.kind().clone(), None),
        };
        let default = if kind == TransportKind::Sse { NEWEST_LEGACY } else { NEWEST };
        let expected = self.options.pinned.or(known);
        let version = expected.unwrap_or(default);
        let mut client = self.open(kind.clone()).await?;
        if !version.is_modern() {
            return self.initialize_or_fall_back(client, version).await;
        }
        let mut verdict = match expected {
            Some(_) => self.probe(&client, version).await?,
            None => self.probe_or_initialize(&client, version).await?,
        };
        if let Verdict::Use(version) = verdict
            && version.is_modern()
        {
            verdict = self.probe(&client, version).await?;
        }
        let (version, died) = match verdict {
            Verdict::Agreed(agreed) => return Ok(agreed),
            Verdict::Use(version) if !version.is_modern() => (version, false),
            Verdict::Use(_) => {
                return Err(self.error("it refuses a revision that it lists").into());
            }
            Verdict::Legacy { died } => (NEWEST_LEGACY, died),
        };
        if let Some(pinned) = self.options.pinned {
            return Err(self.not_pinned(pinned).into());
        }
        // An HTTP server may have made a session for the probe, which `initialize` must not join.
        if died || kind == TransportKind::StreamableHttp {
            self.discard_all();
            client = self.open(kind).await?;
        }
        self.initialize_or_fall_back(client, version).await
    }

    async fn open(&self, kind: TransportKind) -> Result<Arc<Client>, Failure> {
        let client = Client::open(&self.options, kind, &self.own_hook).await?;
        self.opened.lock().push(Arc::clone(&client));
        Ok(client)
    }

    fn discard_all(&self) {
        self.opened.lock().drain(..).for_each(&self.discard);
    }

    /// The deadline is that of the whole handshake.
    async fn request(
        &self,
        client: &Arc<Client>,
        version: ProtocolVersion,
        method: &str,
        params: &RawObject<'_>,
    ) -> Result<Box<RawValue>, Failure> {
        let (revision, request) =
            (Revision::new(version, &client.kind), Request::new(method, params));
        let mut pending = client.start_as(revision, &request, Arc::clone(&self.hook)).await?;
        pending.result(Timeouts::NONE).await
    }

    fn info(&self, client: &Client, version: ProtocolVersion, result: &RawValue) -> ServerInfo {
        ServerInfo::parse(client.kind.clone(), version, result, &self.hook.scrubber())
    }

    fn no_common_version(&self, theirs: &[String]) -> Error {
        let theirs = self.hook.scrubber().excerpt(&theirs.join(", "));
        self.error(&format!("it speaks no revision that we do; it offers [{theirs}]"))
    }

    fn not_pinned(&self, pinned: ProtocolVersion) -> Error {
        self.error(&format!("it does not speak revision {pinned}, which `protocol` pins"))
    }

    fn error(&self, message: &str) -> Error {
        Error::of_server(ErrorKind::Protocol, self.hook.server_id(), message)
    }
}

impl Drop for Handshake {
    fn drop(&mut self) {
        self.discard_all();
    }
}

/// A server that can't be reached, redirects, wants credentials or asks for a pause has said
/// nothing about its era.
fn may_mean_another_era(failure: &Failure) -> bool {
    match (failure.cause(), failure.status()) {
        (None, _) => failure.error.kind() == ErrorKind::Rpc,
        (Some(Cause::Overloaded), _) => false,
        (_, Some(300..=399 | 401 | 403 | 407 | 408 | 429 | 502..=504)) => false,
        (Some(Cause::Closed), _) => true,
        _ => failure.delivery() != Some(Delivery::NotSent),
    }
}
