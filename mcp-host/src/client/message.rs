//! A request, and how it is written.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use mcp_host_core::{RawObject, headers};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Client, Revision};
use crate::identity::Party;
use crate::model::{LogLevel, Tool};

pub(crate) struct Request<'a> {
    pub(crate) method: &'a str,
    /// The parameter that names its tool, prompt, resource or task, and that name.
    pub(crate) subject: Option<(&'static str, &'a str)>,
    pub(crate) arguments: Option<&'a RawValue>,
    /// The other parameters, without `_meta`.
    pub(crate) params: &'a RawObject<'a>,
    /// Members of `_meta` beside the client's own.
    pub(crate) meta: Option<&'a RawObject<'a>>,
    /// The tool that is called, for `Mcp-Param-*`.
    pub(crate) tool: Option<&'a Tool>,
    /// In place of the connection's, where each request carries them.
    pub(crate) capabilities: Option<&'a RawValue>,
    pub(crate) log_level: Option<LogLevel>,
    /// Who waits for it. Only such a request asks for progress, and has its questions answered.
    pub(crate) party: Option<&'a Party>,
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// Progress restarts this one, and an open question suspends it.
    pub(crate) timeout: Duration,
    pub(crate) max_timeout: Duration,
}

impl Timeouts {
    pub(crate) const NONE: Self = Self { timeout: Duration::MAX, max_timeout: Duration::MAX };
}

#[derive(Serialize)]
struct Envelope<'a> {
    jsonrpc: &'static str,
    id: i64,
    method: &'a str,
    params: Params<'a>,
}

struct Params<'a>(&'a Request<'a>, Option<Meta<'a>>);

impl Serialize for Params<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(request, meta), mut map) = (self, serializer.serialize_map(None)?);
        if let Some((key, name)) = request.subject {
            map.serialize_entry(key, name)?;
        }
        for (key, value) in request.raw_params() {
            map.serialize_entry(key, value)?;
        }
        if let Some(meta) = meta {
            map.serialize_entry("_meta", meta)?;
        }
        map.end()
    }
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(flatten)]
    own: Option<&'a RawObject<'a>>,
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<i64>,
    #[serde(flatten)]
    stateless: Option<Stateless<'a>>,
}

/// What `initialize` would have said.
#[derive(Serialize)]
struct Stateless<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'static str,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client_info: &'a RawValue,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: &'a RawValue,
    #[serde(rename = "io.modelcontextprotocol/logLevel", skip_serializing_if = "Option::is_none")]
    log_level: Option<LogLevel>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(method: &'a str, params: &'a RawObject<'a>) -> Self {
        Self {
            method,
            subject: None,
            arguments: None,
            params,
            meta: None,
            tool: None,
            capabilities: None,
            log_level: None,
            party: None,
        }
    }

    fn raw_params(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.arguments.map(|it| ("arguments", it)).into_iter().chain(self.params.iter())
    }

    pub(super) fn to_json(&self, id: i64, client: &Client, revision: Revision) -> String {
        let stateless = (!revision.has_session).then(|| Stateless {
            version: revision.version.as_str(),
            client_info: &client.client_info,
            capabilities: self.capabilities.unwrap_or(&client.capabilities),
            log_level: self.log_level,
        });
        let progress_token = self.party.map(|_| id);
        let has_meta = stateless.is_some() || progress_token.is_some() || self.meta.is_some();
        let meta = has_meta.then_some(Meta { own: self.meta, progress_token, stateless });
        let params = Params(self, meta);
        let envelope = Envelope { jsonrpc: "2.0", id, method: self.method, params };
        // Room for all of it, so that large arguments are copied once.
        let size: usize = self.raw_params().map(|(_, value)| value.get().len()).sum();
        let mut json = Vec::with_capacity(size + 512);
        serde_json::to_writer(&mut json, &envelope).expect("strings and raw JSON always serialise");
        String::from_utf8(json).expect("JSON is UTF-8")
    }

    pub(super) fn add_headers(&self, to: &mut HeaderMap, revision: Revision) {
        if self.method == "initialize" {
            // No revision is agreed yet, and some servers refuse one that they don't know.
            to.remove(headers::PROTOCOL_VERSION);
        }
        if revision.has_session {
            return;
        }
        if let Ok(method) = HeaderValue::from_str(self.method) {
            to.insert(headers::METHOD, method);
        }
        if let Some((_, name)) = self.subject {
            to.insert(headers::NAME, headers::encode_mirrored(name));
        }
        if let Some((tool, arguments)) = self.tool.zip(self.arguments) {
            to.extend(tool.mirrored_headers(arguments));
        }
    }
}
