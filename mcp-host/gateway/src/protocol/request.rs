//! Reads a request, and tells its era.

use http::{HeaderMap, StatusCode};
use mcp_host::protocol::{RpcError, headers};
use mcp_host::{LogLevel, ProtocolVersion, RawObject};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::capabilities::Capabilities;
use super::failure::Failure;
use super::method::Method;
use super::{mirrored, search_tools};

const RESERVED: &str = "io.modelcontextprotocol/";
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const PROGRESS_TOKEN: &str = "progressToken";

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    /// The name of a method that we don't know.
    other_method: Option<String>,
    /// For a legacy request, its session has the last word.
    pub(crate) version: ProtocolVersion,
    /// The tool's or prompt's name, the resource's URI, or the task's id.
    subject: Option<String>,
    params: Option<Box<RawValue>>,
    pub(crate) arguments: Option<Box<RawValue>>,
    pub(crate) request_state: Option<String>,
    pub(crate) input_responses: Option<Box<RawValue>>,
    /// Whether it has `task`, by which a client of 2025-11-25 asks for one.
    has_task: bool,
    pub(crate) capabilities: Capabilities,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) progress_token: Option<Box<RawValue>>,
    /// The members of `_meta` that are not the protocol's own, such as `traceparent`.
    pub(crate) meta: Option<Box<RawValue>>,
    /// The `Mcp-Param-*` headers, where the transport has to carry them.
    pub(crate) mirrored: Option<HeaderMap>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params<'a> {
    name: Option<String>,
    uri: Option<String>,
    task_id: Option<String>,
    task: Option<IgnoredAny>,
    arguments: Option<Box<RawValue>>,
    request_state: Option<String>,
    input_responses: Option<Box<RawValue>>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<RawObject<'a>>,
}

impl Request {
    /// Reads and checks a request. `http` holds its headers, if it came with any.
    pub(crate) fn read(
        method_name: &str,
        raw: Option<Box<RawValue>>,
        http: Option<&HeaderMap>,
    ) -> Result<Self, Failure> {
        let method = Method::named(method_name);
        let params: Params = raw.as_deref().map(read_params).transpose()?.unwrap_or_default();
        let mut meta = params.meta.unwrap_or_default();
        let subject = match method {
            Method::CallTool | Method::GetPrompt => params.name,
            _ if method.is_about_task() => params.task_id,
            _ => params.uri,
        };
        let is_modern = meta.get(VERSION).is_some()
            || method == Method::Discover
            || (method != Method::Initialize && http.is_some_and(Self::claims_modern));
        let (mut capabilities, mut log_level) = Default::default();
        let mut version = ProtocolVersion::V2025_11_25;
        if is_modern {
            version = check_version(&meta, http)?;
            if let Some(http) = http {
                mirrored::check(http, method, method_name, subject.as_deref())?;
            }
            let declared = meta.get(CAPABILITIES).and_then(Capabilities::read);
            capabilities = declared.ok_or_else(|| lacks(CAPABILITIES))?;
            log_level = meta.get(LOG_LEVEL).map_or(Ok(None), read_params_member)?;
        }
        let progress_token =
            meta.get(PROGRESS_TOKEN).filter(|t| t.get() != "null").map(RawValue::to_owned);
        meta.retain(|key, _| key != PROGRESS_TOKEN && !key.starts_with(RESERVED));
        let has_meta = meta.iter().next().is_some();
        let Params { arguments, request_state, input_responses, task, .. } = params;
        Ok(Self {
            method,
            other_method: (method == Method::Other).then(|| method_name.to_owned()),
            version,
            subject,
            arguments,
            request_state,
            input_responses,
            has_task: task.is_some(),
            capabilities,
            log_level,
            progress_token,
            meta: has_meta.then(|| meta.to_raw()),
            mirrored: http.filter(|_| is_modern).map(mirrored::parameters),
            params: raw.filter(|_| method != Method::CallTool),
        })
    }

    pub(crate) fn method_name(&self) -> &str {
        self.other_method.as_deref().unwrap_or(self.method.as_str())
    }

    pub(crate) fn is_modern(&self) -> bool {
        self.version.is_modern()
    }

    /// Whether the response to this tool call may be a task. For a legacy client it then must be.
    pub(crate) fn takes_task(&self) -> bool {
        let is_asked = self.has_task && self.version == ProtocolVersion::V2025_11_25;
        self.method == Method::CallTool
            && if self.is_modern() { self.capabilities.tasks } else { is_asked }
    }

    /// Whether it calls one of the tools that stand in for the catalogue.
    pub(crate) fn is_for_search(&self) -> bool {
        self.method == Method::CallTool
            && self.subject().is_ok_and(|name| search_tools::NAMES.contains(&name))
    }

    /// The same request for another tool, whose parameters the client's headers say nothing of.
    pub(crate) fn calling(&self, name: String, arguments: Option<Box<RawValue>>) -> Self {
        Self { subject: Some(name), arguments, mirrored: None, ..self.clone() }
    }

    /// Whether the headers name a revision that is not a legacy one.
    pub(crate) fn claims_modern(http: &HeaderMap) -> bool {
        http.get(headers::PROTOCOL_VERSION).is_some_and(|stated| {
            let known = stated.to_str().ok().and_then(|text| text.parse().ok());
            known.is_none_or(ProtocolVersion::is_modern)
        })
    }

    pub(crate) fn outside_session() -> Failure {
        malformed(format!(
            "the request belongs to no session: start one with `initialize`, \
             or put `{VERSION}` into `_meta`"
        ))
    }

    pub(crate) fn subject(&self) -> Result<&str, Failure> {
        let key = match self.method {
            Method::CallTool | Method::GetPrompt => "name",
            method if method.is_about_task() => "taskId",
            _ => "uri",
        };
        self.subject
            .as_deref()
            .ok_or_else(|| Failure::invalid_params(format!("`{key}` is missing")))
    }

    /// The parameters of a request that is no tool call, as a `T`.
    pub(crate) fn params<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        serde_json::from_str(self.params.as_deref().map_or("{}", RawValue::get))
            .map_err(wrong_params)
    }
}

fn read_params(raw: &RawValue) -> Result<Params<'_>, Failure> {
    if !raw.get().starts_with('{') {
        return Err(malformed("`params` must be an object"));
    }
    read_params_member(raw)
}

fn read_params_member<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, Failure> {
    serde_json::from_str(raw.get())
        .map_err(|e| wrong_params(e).with_status(StatusCode::BAD_REQUEST))
}

fn wrong_params(error: serde_json::Error) -> Failure {
    Failure::invalid_params(format!("the parameters are wrong: {error}"))
}

fn check_version(meta: &RawObject, http: Option<&HeaderMap>) -> Result<ProtocolVersion, Failure> {
    let requested: String = meta.get_as(VERSION).ok_or_else(|| lacks(VERSION))?;
    if let Some(http) = http {
        mirrored::expect(http, &headers::PROTOCOL_VERSION, &requested)?;
    }
    if let Ok(version) = requested.parse()
        && ProtocolVersion::is_modern(version)
    {
        return Ok(version);
    }
    Err(Failure::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version")
        .with_data(&json!({"supported": supported_versions(), "requested": requested}))
        .with_status(StatusCode::BAD_REQUEST))
}

pub(crate) fn supported_versions() -> Vec<&'static str> {
    ProtocolVersion::ALL.iter().map(|version| version.as_str()).collect()
}

fn lacks(key: &str) -> Failure {
    malformed(format!("`_meta` lacks a valid `{key}`"))
}

fn malformed(message: impl Into<String>) -> Failure {
    Failure::invalid_params(message).with_status(StatusCode::BAD_REQUEST)
}
