//! `server/discover`, which a modern server answers, and a legacy one refuses, ignores or dies of.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{Cause, ProtocolVersion, RawObject, RpcError, TransportKind};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::{Agreed, Client, Failure, Handshake, NEWEST_LEGACY, may_mean_another_era};
use crate::model::Error;
use crate::model::json::member;

/// How long a server may ignore the probe before it is sent `initialize` too.
const SILENCE: Duration = Duration::from_secs(2);

pub(super) enum Verdict {
    Agreed(Agreed),
    /// The server asks for this revision.
    Use(ProtocolVersion),
    /// The server does not know the probe. If it died of it, the client is useless.
    Legacy {
        died: bool,
    },
}

impl Handshake {
    pub(super) async fn probe(
        &self,
        client: &Arc<Client>,
        version: ProtocolVersion,
    ) -> Result<Verdict, Failure> {
        let failure =
            match self.request(client, version, "server/discover", &RawObject::default()).await {
                Ok(result) => {
                    return Ok(match self.common_version(&result, "supportedVersions")? {
                        Some(version) if version.is_modern() => Verdict::Agreed((
                            Arc::clone(client),
                            self.info(client, version, &result),
                        )),
                        Some(version) => Verdict::Use(version),
                        None => Verdict::Legacy { died: false },
                    });
                }
                Err(failure) => failure,
            };
        // A firewall that knows only the older methods refuses this one without a challenge.
        let is_blocked = failure.status() == Some(403)
            && failure.transport.as_ref().is_some_and(|it| it.challenge().is_none());
        match failure.rpc_code() {
            Some(RpcError::UNSUPPORTED_VERSION) => {
                let data = failure.rejection.as_deref().and_then(RpcError::data);
                let listed = self.common_version(data.unwrap_or(RawValue::NULL), "supported")?;
                Ok(listed.map_or(Verdict::Legacy { died: false }, Verdict::Use))
            }
            Some(RpcError::HEADER_MISMATCH | RpcError::MISSING_CAPABILITY) => Err(failure),
            _ if is_blocked || may_mean_another_era(&failure) => {
                Ok(Verdict::Legacy { died: failure.is_fatal() })
            }
            _ => Err(failure),
        }
    }

    /// Probes, and sends `initialize` as well after a silence.
    pub(super) async fn probe_or_initialize(
        &self,
        client: &Arc<Client>,
        version: ProtocolVersion,
    ) -> Result<Verdict, Failure> {
        let mut probe = pin!(self.probe(client, version));
        if let Ok(verdict) = timeout(SILENCE, &mut probe).await {
            return verdict;
        }
        let is_http = client.kind == TransportKind::StreamableHttp;
        let legacy =
            if is_http { self.open(client.kind.clone()).await? } else { Arc::clone(client) };
        let mut greeting = pin!(self.initialize(&legacy, NEWEST_LEGACY));
        let greeted = tokio::select! {
            biased;
            verdict = &mut probe => match verdict? {
                verdict @ Verdict::Legacy { died: true } => return Ok(verdict),
                Verdict::Legacy { died: false } => greeting.await,
                Verdict::Use(version) if !version.is_modern() => greeting.await,
                // A child that speaks both eras reads `initialize` next, and stays legacy from then
                // on. On HTTP that only makes a session, which is deleted once its id is known.
                verdict => match timeout(SILENCE, greeting).await {
                    Ok(Ok(info)) if !is_http => Ok(info),
                    _ => return Ok(verdict),
                },
            },
            greeted = &mut greeting => match greeted {
                Ok(info) => Ok(info),
                // A modern server refuses `initialize`, and its answer to the probe may be next.
                Err(failure) => match timeout(SILENCE, probe).await {
                    Ok(verdict) => return verdict,
                    Err(_) => Err(failure),
                },
            },
        };
        match greeted {
            Ok(info) => Ok(Verdict::Agreed(self.confirm(Arc::clone(&legacy), info).await?)),
            Err(failure) if failure.cause() == Some(Cause::Closed) => {
                Ok(Verdict::Legacy { died: true })
            }
            Err(failure) if is_http && may_mean_another_era(&failure) => {
                Ok(Verdict::Legacy { died: false })
            }
            Err(failure) => Err(failure),
        }
    }

    /// The best revision in the list under `key` that we speak too, or `None` without a list.
    fn common_version(
        &self,
        object: &RawValue,
        key: &str,
    ) -> Result<Option<ProtocolVersion>, Error> {
        let Some(listed) = member::<Vec<String>>(object, key) else { return Ok(None) };
        let pinned = self.options.pinned;
        let common = listed.iter().filter_map(|version| version.parse().ok());
        match (common.filter(|version| pinned.is_none_or(|pin| pin == *version)).max(), pinned) {
            (Some(best), _) => Ok(Some(best)),
            (None, Some(pinned)) => Err(self.not_pinned(pinned)),
            (None, None) => Err(self.no_common_version(&listed)),
        }
    }
}
