//! Finds out which revision and transport a server speaks, and completes its handshake.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{Cause, Delivery, ProtocolVersion, RpcError, TransportKind};
use serde_json::value::RawValue;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::fault::Remedy;
use super::{Ask, Exchange, Fault, Link, Target};
use crate::caller::Pass;
use crate::json::member;
use crate::{Error, ErrorKind, ServerInfo};

const NEWEST: ProtocolVersion = ProtocolVersion::ALL[0];
const NEWEST_LEGACY: ProtocolVersion = ProtocolVersion::V2025_11_25;
/// How long a server on a shared channel may ignore the probe before it is sent `initialize` too.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) struct Negotiation<'a> {
    target: &'a Arc<Target>,
    /// The pass of the request that the connection is opened for, and the session's own.
    pass: &'a Pass,
    session_pass: &'a Pass,
    /// Kept outside the futures below, so that it can be closed in order if they are dropped.
    link: Option<Arc<Link>>,
    runtime: Handle,
}

/// What a probe showed.
enum Verdict {
    Agreed(ServerInfo),
    /// The server asks for this revision.
    Use(ProtocolVersion),
    /// The server does not know the probe. If it died of it, the link is useless.
    Legacy {
        died: bool,
    },
}

impl<'a> Negotiation<'a> {
    pub(super) fn new(target: &'a Arc<Target>, pass: &'a Pass, session_pass: &'a Pass) -> Self {
        Self { target, pass, session_pass, link: None, runtime: Handle::current() }
    }

    pub(super) async fn run(&mut self) -> Result<(Arc<Link>, ServerInfo), Fault> {
        let remembered = self.target.era.lock().clone();
        let outcome = self.agree(remembered.clone()).await;
        // A server that now refuses what it once spoke may have been replaced by another version.
        let is_outdated = |fault: &Fault| remembered.is_some() && means_another_era(fault);
        let info = match outcome {
            Err(fault) if is_outdated(&fault) => {
                *self.target.era.lock() = None;
                self.agree(None).await?
            }
            outcome => outcome?,
        };
        let link = self.link.take().expect("a handshake ran on it");
        *self.target.era.lock() = Some((link.kind.clone(), info.protocol_version()));
        Ok((link, info))
    }

    async fn agree(
        &mut self,
        remembered: Option<(TransportKind, ProtocolVersion)>,
    ) -> Result<ServerInfo, Fault> {
        let configured = self.target.server.endpoint().kind().clone();
        let (kind, known) = remembered.map_or((configured, None), |(kind, v)| (kind, Some(v)));
        let default = if kind == TransportKind::Sse { NEWEST_LEGACY } else { NEWEST };
        let version = self.pinned().or(known).unwrap_or(default);
        let link = self.open(kind.clone()).await?;
        if !version.is_modern() {
            return self.initialize_or_fall_back(&link, version).await;
        }
        let may_be_silent = !link.is_streamable() && self.pinned().is_none() && known.is_none();
        let mut verdict = match may_be_silent {
            true => self.probe_or_initialize(&link, version).await?,
            false => self.probe(&link, version).await?,
        };
        if let Verdict::Use(version) = verdict
            && version.is_modern()
        {
            verdict = self.probe(&link, version).await?;
        }
        let (version, died) = match verdict {
            Verdict::Agreed(info) => return Ok(info),
            Verdict::Use(version) if !version.is_modern() => (version, false),
            Verdict::Use(_) => {
                return Err(self.error("it refuses a revision that it lists").into());
            }
            Verdict::Legacy { died } => (NEWEST_LEGACY, died),
        };
        if let Some(pinned) = self.pinned() {
            return Err(self.not_pinned(pinned).into());
        }
        // An HTTP server may have made a session for the probe, which `initialize` must not join.
        let link = if died || link.is_streamable() { self.open(kind).await? } else { link };
        self.initialize_or_fall_back(&link, version).await
    }

    fn pinned(&self) -> Option<ProtocolVersion> {
        self.target.server.protocol()
    }

    async fn open(&mut self, kind: TransportKind) -> Result<Arc<Link>, Fault> {
        self.discard();
        Ok(Arc::clone(self.link.insert(Link::open(self.target, kind, self.session_pass).await?)))
    }

    fn discard(&mut self) {
        if let Some(link) = self.link.take() {
            self.close_later(link);
        }
    }

    /// Closes the link in the background, so that nobody waits for a hung child to be killed.
    pub(super) fn close_later(&self, link: Arc<Link>) {
        let pass = self.session_pass.clone();
        self.target.tenant.spawn(&self.runtime, async move { link.close(&pass).await });
    }

    async fn probe(&self, link: &Arc<Link>, version: ProtocolVersion) -> Result<Verdict, Fault> {
        let ask = Ask::new("server/discover", "");
        let fault = match Exchange::start(link, version, &ask, self.pass).await?.result().await {
            Ok(result) => {
                return Ok(match self.common_version(&result, "supportedVersions")? {
                    Some(version) if version.is_modern() => {
                        Verdict::Agreed(self.info(link, version, &result))
                    }
                    Some(version) => Verdict::Use(version),
                    None => Verdict::Legacy { died: false },
                });
            }
            Err(fault) => fault,
        };
        match fault.rpc_code() {
            Some(RpcError::UNSUPPORTED_VERSION) => {
                let data =
                    fault.rejection.as_deref().and_then(RpcError::data).unwrap_or(RawValue::NULL);
                let listed = self.common_version(data, "supported")?;
                Ok(listed.map_or(Verdict::Legacy { died: false }, Verdict::Use))
            }
            Some(RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY) => Err(fault),
            _ if means_another_era(&fault) => Ok(Verdict::Legacy { died: fault.ends_session() }),
            _ => Err(fault),
        }
    }

    /// Probes, and sends `initialize` as well after a silence. The first decisive answer counts.
    async fn probe_or_initialize(
        &self,
        link: &Arc<Link>,
        version: ProtocolVersion,
    ) -> Result<Verdict, Fault> {
        let mut probe = pin!(self.probe(link, version));
        if let Ok(verdict) = timeout(SILENCE, &mut probe).await {
            return verdict;
        }
        let mut greeting = pin!(self.greet(link, NEWEST_LEGACY));
        let greeted = tokio::select! {
            biased;
            verdict = &mut probe => match verdict? {
                Verdict::Agreed(info) => return Ok(Verdict::Agreed(info)),
                Verdict::Legacy { died: true } => return Ok(Verdict::Legacy { died: true }),
                Verdict::Use(version) if version.is_modern() => return Ok(Verdict::Use(version)),
                _ => greeting.await,
            },
            greeted = &mut greeting => match greeted {
                Ok(info) => Ok(info),
                // A modern server refuses `initialize`, and its answer to the probe may be next.
                Err(fault) => tokio::select! {
                    verdict = probe => return verdict,
                    () = sleep(SILENCE) => Err(fault),
                },
            },
        };
        match greeted {
            Err(fault) if fault.cause() == Some(Cause::Closed) => {
                Ok(Verdict::Legacy { died: true })
            }
            greeted => Ok(Verdict::Agreed(self.confirm(link, greeted?).await?)),
        }
    }

    async fn initialize_or_fall_back(
        &mut self,
        link: &Arc<Link>,
        version: ProtocolVersion,
    ) -> Result<ServerInfo, Fault> {
        let fault = match self.greet(link, version).await {
            Ok(info) => return self.confirm(link, info).await,
            Err(fault) => fault,
        };
        if let (Some(pinned), Some(RpcError::UNSUPPORTED_VERSION)) =
            (self.pinned(), fault.rpc_code())
        {
            return Err(self.not_pinned(pinned).into());
        }
        let is_modern_error = matches!(
            fault.rpc_code(),
            Some(
                RpcError::HEADER_MISMATCH
                    | RpcError::MISSING_CAPABILITY
                    | RpcError::UNSUPPORTED_VERSION
            )
        );
        let may_be_sse = link.is_streamable()
            && self.target.server.may_fall_back_to_sse()
            && fault.status().is_some_and(|status| matches!(status.as_u16(), 400 | 404 | 405));
        if !may_be_sse || is_modern_error {
            return Err(fault);
        }
        let link = match self.open(TransportKind::Sse).await {
            Ok(link) => link,
            Err(second) if second.error.kind() == ErrorKind::Auth => return Err(second),
            Err(second) => {
                let error = fault.error.and(format_args!("as HTTP+SSE: {}", second.error.reason()));
                return Err(Fault { error, ..fault });
            }
        };
        let info = self.greet(&link, version).await?;
        self.confirm(&link, info).await
    }

    /// Sends `initialize`, and reads the revision that the server chose.
    async fn greet(&self, link: &Arc<Link>, version: ProtocolVersion) -> Result<ServerInfo, Fault> {
        let shared = self.target.shared();
        let (capabilities, client) = (shared.handlers.capabilities(), &shared.client_info);
        let members = format!(
            r#""protocolVersion":"{version}","capabilities":{capabilities},"clientInfo":{client}"#
        );
        let ask = Ask::new("initialize", &members);
        let result = Exchange::start(link, version, &ask, self.pass).await?.result().await?;
        let chosen = member::<String>(&result, "protocolVersion");
        let chosen =
            chosen.ok_or_else(|| self.error("its answer to `initialize` names no revision"))?;
        let agreed = match chosen.parse::<ProtocolVersion>() {
            // Having answered `initialize`, it is in a legacy session whatever revision it names.
            Ok(chosen) => {
                if chosen.is_modern() {
                    version
                } else {
                    chosen
                }
            }
            Err(_) => return Err(self.no_common_version(&[chosen]).into()),
        };
        link.legacy_version.get_or_init(|| agreed);
        match self.pinned() {
            Some(pinned) if pinned != agreed => Err(self.not_pinned(pinned).into()),
            _ => Ok(self.info(link, agreed, &result)),
        }
    }

    async fn confirm(&self, link: &Arc<Link>, info: ServerInfo) -> Result<ServerInfo, Fault> {
        let version = info.protocol_version();
        let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        tolerate(link.tell(version, initialized.to_owned(), self.pass).await)?;
        if let Some(level) = self.target.shared().log_level.filter(|_| info.offers("logging")) {
            let members = format!(r#""level":"{}""#, level.as_str());
            let ask = Ask::new("logging/setLevel", &members);
            tolerate(
                Exchange::start(link, version, &ask, self.pass).await?.result().await.map(drop),
            )?;
        }
        Ok(info)
    }

    /// The best revision in the list under `key` that we speak too, or `None` without a list.
    fn common_version(
        &self,
        object: &RawValue,
        key: &str,
    ) -> Result<Option<ProtocolVersion>, Error> {
        let Some(listed) = member::<Vec<String>>(object, key) else { return Ok(None) };
        let common = listed.iter().filter_map(|version| version.parse().ok());
        let best = common.filter(|version| self.pinned().is_none_or(|pin| pin == *version)).max();
        match (best, self.pinned()) {
            (Some(best), _) => Ok(Some(best)),
            (None, Some(pinned)) => Err(self.not_pinned(pinned)),
            (None, None) => Err(self.no_common_version(&listed)),
        }
    }

    fn info(&self, link: &Link, version: ProtocolVersion, result: &RawValue) -> ServerInfo {
        ServerInfo::parse(
            link.kind.clone(),
            version,
            result,
            &self.target.scrubber(&self.pass.caller),
        )
    }

    fn no_common_version(&self, theirs: &[String]) -> Error {
        let theirs = self.target.scrubber(&self.pass.caller).excerpt(&theirs.join(", "));
        self.error(&format!("it speaks no revision that we do; it offers [{theirs}]"))
    }

    fn not_pinned(&self, pinned: ProtocolVersion) -> Error {
        self.error(&format!("it does not speak revision {pinned}, which `protocol` pins"))
    }

    fn error(&self, message: &str) -> Error {
        self.target.error(ErrorKind::Protocol, message)
    }
}

impl Drop for Negotiation<'_> {
    fn drop(&mut self) {
        self.discard();
    }
}

/// Whether a server that failed like this may well speak another era. One that can't be reached,
/// redirects, wants credentials or asks for a pause has said nothing about that.
fn means_another_era(fault: &Fault) -> bool {
    let Some(failure) = &fault.transport else { return fault.error.kind() == ErrorKind::Rpc };
    match (failure.cause(), failure.status().map(|status| status.as_u16())) {
        (Cause::Overloaded, _) | (_, Some(300..=399 | 401 | 403 | 407 | 408 | 429 | 502..=504)) => {
            false
        }
        (Cause::Closed, _) => true,
        _ => failure.delivery() != Delivery::NotSent,
    }
}

/// Passes over a refusal of a step that many servers handle badly and none needs to work.
fn tolerate(outcome: Result<(), Fault>) -> Result<(), Fault> {
    outcome.or_else(|fault| {
        let is_serious =
            fault.ends_session() || matches!(fault.remedy, Remedy::Authorize | Remedy::StepUp);
        if is_serious {
            return Err(fault);
        }
        tracing::debug!("going on all the same: {}", fault.error);
        Ok(())
    })
}
