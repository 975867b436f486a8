//! The handshake of the revisions that open with `initialize`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use mcp_host_core::{
    ElicitationModes, Message, ProtocolVersion, RawObject, RpcError, Secret, TransportKind,
};
use serde_json::value::RawValue;

use super::{Agreed, Client, Failure, Handshake, Revision};
use crate::model::json::{member, to_raw};
use crate::model::{ErrorKind, ServerInfo};

impl Handshake {
    pub(super) async fn initialize_or_fall_back(
        &self,
        client: Arc<Client>,
        version: ProtocolVersion,
    ) -> Result<Agreed, Failure> {
        let failure = match self.initialize(&client, version).await {
            Ok(info) => return self.confirm(client, info).await,
            Err(failure) => failure,
        };
        match (failure.rpc_code(), self.options.pinned) {
            (Some(RpcError::UNSUPPORTED_VERSION), Some(pinned)) => {
                return Err(self.not_pinned(pinned).into());
            }
            _ if is_modern_error(&failure) => return Err(failure),
            _ => {}
        }
        let may_be_sse = client.kind == TransportKind::StreamableHttp
            && self.options.falls_back_to_sse
            && matches!(failure.status(), Some(400 | 404 | 405));
        if !may_be_sse {
            return Err(failure);
        }
        self.discard_all();
        let client = match self.open(TransportKind::Sse).await {
            Ok(client) => client,
            Err(second) if second.error.kind() == ErrorKind::Auth => return Err(second),
            Err(second) => {
                let error =
                    failure.error.and(format_args!("as HTTP+SSE: {}", second.error.reason()));
                return Err(Failure { error, ..failure });
            }
        };
        let info = self.initialize(&client, version).await?;
        self.confirm(client, info).await
    }

    /// Sends `initialize`. A server should answer with what it can do, but some refuse a revision
    /// or a capability that they don't know, and are offered less.
    pub(super) async fn initialize(
        &self,
        client: &Arc<Client>,
        mut version: ProtocolVersion,
    ) -> Result<ServerInfo, Failure> {
        let mut capabilities = (*self.options.capabilities).to_owned();
        let mut first_failure = None;
        loop {
            let failure = match self.offer(client, version, &capabilities).await {
                Ok(result) => return self.accept(client, version, &result),
                Err(failure) => failure,
            };
            let is_refusal =
                failure.rpc_code().is_some() || matches!(failure.status(), Some(400 | 422 | 500));
            if !is_refusal || failure.is_fatal() {
                return Err(first_failure.unwrap_or(failure));
            }
            let plain = plain_capabilities(&capabilities);
            match older_version(&failure, version).filter(|_| self.options.pinned.is_none()) {
                Some(older) => version = older,
                None if plain.get() != capabilities.get() && !is_modern_error(&failure) => {
                    capabilities = plain
                }
                None => return Err(first_failure.unwrap_or(failure)),
            }
            first_failure.get_or_insert(failure);
        }
    }

    async fn offer(
        &self,
        client: &Arc<Client>,
        version: ProtocolVersion,
        capabilities: &RawValue,
    ) -> Result<Box<RawValue>, Failure> {
        let mut params = RawObject::default();
        params.set("protocolVersion", to_raw(version.as_str()));
        params.set("capabilities", capabilities.to_owned());
        params.set("clientInfo", (*self.options.client_info).to_owned());
        let is_http = client.kind == TransportKind::StreamableHttp;
        self.is_initializing.store(is_http, Ordering::Relaxed);
        let result = self.request(client, version, "initialize", &params).await;
        self.is_initializing.store(false, Ordering::Relaxed);
        result
    }

    /// Reads the revision that the server chose.
    fn accept(
        &self,
        client: &Client,
        offered: ProtocolVersion,
        result: &RawValue,
    ) -> Result<ServerInfo, Failure> {
        let chosen = member::<String>(result, "protocolVersion");
        let chosen =
            chosen.ok_or_else(|| self.error("its answer to `initialize` names no revision"))?;
        let agreed = match chosen.parse::<ProtocolVersion>() {
            // Having answered `initialize`, it is in a legacy session whatever revision it names.
            Ok(chosen) if chosen.is_modern() => offered,
            Ok(chosen) => chosen,
            Err(_) => return Err(self.no_common_version(&[chosen]).into()),
        };
        // From here on there may be a session to delete.
        client.revision.get_or_init(|| Revision::new(agreed, &client.kind));
        match self.options.pinned {
            Some(pinned) if pinned != agreed => Err(self.not_pinned(pinned).into()),
            _ => Ok(self.info(client, agreed, result)),
        }
    }

    pub(super) async fn confirm(
        &self,
        client: Arc<Client>,
        info: ServerInfo,
    ) -> Result<Agreed, Failure> {
        let method = "notifications/initialized".to_owned();
        let initialized = Message::Notification { method, params: None };
        tolerate(client.tell(client.revision(), &initialized, &*self.hook).await)?;
        if let Some(level) = self.options.log_level.filter(|_| info.offers("logging")) {
            let mut params = RawObject::default();
            params.set("level", to_raw(&level));
            let set = self.request(&client, info.protocol_version(), "logging/setLevel", &params);
            tolerate(set.await.map(drop))?;
        }
        Ok((client, info))
    }
}

fn is_modern_error(failure: &Failure) -> bool {
    use RpcError as E;
    matches!(
        failure.rpc_code(),
        Some(E::HEADER_MISMATCH | E::MISSING_CAPABILITY | E::UNSUPPORTED_VERSION)
    )
}

/// The revision to offer next, if the refusal is about the revision: the best one that it names,
/// or else the next older one.
fn older_version(failure: &Failure, refused: ProtocolVersion) -> Option<ProtocolVersion> {
    let said = match (&failure.rejection, &failure.transport) {
        (Some(error), _) => {
            format!("{} {}", error.message(), error.data().map_or("", RawValue::get))
        }
        (None, transport) => transport.as_ref()?.detail().map(Secret::expose)?.to_owned(),
    };
    let mut older = ProtocolVersion::ALL.iter().copied().filter(|version| *version < refused);
    if let Some(named) = older.clone().find(|version| said.contains(version.as_str())) {
        return Some(named);
    }
    let said = said.to_lowercase().replace([' ', '-', '_'], "");
    let is_about_version = said.contains("protocolversion") && !is_modern_error(failure);
    older.next().filter(|_| is_about_version)
}

/// The capabilities as 2025-06-18 knew them: three names, with no members.
fn plain_capabilities(capabilities: &RawValue) -> Box<RawValue> {
    let (declared, mut plain) =
        (RawObject::parse(capabilities).unwrap_or_default(), RawObject::default());
    let has_form = ElicitationModes::of(&declared).form;
    for (name, _) in declared.iter() {
        if matches!(name, "sampling" | "roots") || (name == "elicitation" && has_form) {
            plain.set(name.to_owned(), RawObject::default().to_raw());
        }
    }
    plain.to_raw()
}

/// Passes over a refusal of a step that many servers handle badly and none needs to work.
fn tolerate(outcome: Result<(), Failure>) -> Result<(), Failure> {
    outcome.or_else(|failure| {
        if failure.is_fatal() || failure.is_unreachable() || failure.wants_credentials() {
            return Err(failure);
        }
        tracing::debug!("going on all the same: {}", failure.error);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_capabilities_promise_no_more_than_was_declared() {
        for (declared, plain) in [
            (r#"{"roots":{"listChanged":true},"tasks":{}}"#, r#"{"roots":{}}"#),
            (r#"{"elicitation":{"form":{},"url":{}}}"#, r#"{"elicitation":{}}"#),
            (r#"{"elicitation":{"url":{}}}"#, "{}"),
            (r#"{"elicitation":null}"#, "{}"),
        ] {
            assert_eq!(plain_capabilities(serde_json::from_str(declared).unwrap()).get(), plain);
        }
    }
}
