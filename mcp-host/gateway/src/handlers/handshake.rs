//! `server/discover` and `initialize`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_host::{Caller, Handlers, ProtocolVersion, RawObject, Server};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::client::{Client, unless_logging_in};
use super::questions;
use crate::protocol::{
    Capabilities, Failure, ListKind, Method, Request, TASKS_EXTENSION, results, supported_versions,
    wire,
};
use crate::state::{Session, Settings, SlowKey};

/// Long enough for a token that needs no person.
const LOGIN_WAIT: Duration = Duration::from_millis(500);
/// Capabilities stay for as long as their session does.
const CAPABILITY_BYTES: usize = 8 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize<'a> {
    protocol_version: String,
    #[serde(borrow)]
    capabilities: Option<&'a RawValue>,
}

/// Stores what `initialize` declares, or gives a later legacy request what was stored. Then makes
/// the caller tell servers what the client can do.
pub(super) fn apply(request: &mut Request, client: &mut Client) -> Result<(), Failure> {
    let Some(session) = client.session.clone().filter(|_| !request.is_modern()) else {
        declare(&request.capabilities, None, client);
        return Ok(());
    };
    if request.method == Method::Initialize {
        session.initialize(read_settings(request, &session, client)?);
    } else if session.is_initialized() {
        session.ready.cancel();
    }
    match session.settings() {
        Some(Settings { version, capabilities, log_level, caller }) => {
            declare(&capabilities, caller, client);
            (request.version, request.capabilities, request.log_level) =
                (version, capabilities, log_level);
            Ok(())
        }
        None if request.method == Method::Ping => Ok(()),
        None => Err(Request::outside_session()),
    }
}

/// Clients over HTTP share connections, which so declare every kind of question.
pub(super) fn declare(capabilities: &Capabilities, own: Option<Caller>, client: &mut Client) {
    if client.state.is_transparent {
        return;
    }
    if let Some(own) = own {
        client.caller = own;
    } else if client.is_operator {
        client.caller = declaring(client, capabilities, client.state.refusals.clone());
    } else if capabilities.apps {
        client.caller =
            declaring(client, Capabilities::shared_with_apps(), client.state.refusals.clone());
    }
}

fn declaring(client: &Client, capabilities: impl Serialize, handlers: Handlers) -> Caller {
    let caller = client.caller.with_capabilities(capabilities);
    caller.expect("capabilities are an object").with_handlers(handlers)
}

fn read_settings(
    request: &Request,
    session: &Arc<Session>,
    client: &Client,
) -> Result<Settings, Failure> {
    let Initialize { protocol_version, capabilities } = request.params()?;
    if capabilities.is_some_and(|raw| raw.get().len() > CAPABILITY_BYTES) {
        let message = format!("`capabilities` is larger than {CAPABILITY_BYTES} bytes");
        return Err(Failure::invalid_params(message));
    }
    let version = match protocol_version.parse() {
        Ok(version) if !ProtocolVersion::is_modern(version) => version,
        _ => ProtocolVersion::V2025_11_25,
    };
    let capabilities = capabilities.and_then(Capabilities::read).unwrap_or_default();
    let mut settings = Settings { version, capabilities, log_level: None, caller: None };
    // Over HTTP, roots outside a call stay empty: some servers let them replace their arguments.
    if client.is_operator {
        let handlers = questions::outside_calls(&settings, session, &client.outbox);
        let handlers = client.state.completions.reporting(handlers);
        settings.caller = Some(declaring(client, &settings.capabilities, handlers));
    }
    Ok(settings)
}

pub(super) async fn discover(client: &Client) -> String {
    let mut result = introduction(ProtocolVersion::V2026_07_28, client).await;
    wire::set(&mut result, "supportedVersions", &supported_versions());
    results::cacheable(result)
}

pub(super) async fn initialize(request: &Request, client: &Client) -> String {
    let mut result = introduction(request.version, client).await;
    wire::set(&mut result, "protocolVersion", request.version.as_str());
    wire::set(&mut result, "serverInfo", &results::server_info());
    wire::text(&result)
}

/// Everything is declared, since servers may come, go or be slow to start.
async fn introduction(version: ProtocolVersion, client: &Client) -> RawObject<'static> {
    let mut capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    });
    if version.is_modern() {
        capabilities["extensions"][TASKS_EXTENSION] = json!({});
    } else if version == ProtocolVersion::V2025_11_25 {
        capabilities["tasks"] = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
    }
    let mut result = RawObject::default();
    wire::set(&mut result, "capabilities", &capabilities);
    let servers = client.servers().unwrap_or_default();
    let texts = join_all(servers.iter().map(|server| instructions(server, client))).await;
    let texts: Vec<_> = texts.into_iter().flatten().collect();
    if !texts.is_empty() {
        wire::set(&mut result, "instructions", &texts.join("\n\n"));
    }
    result
}

async fn instructions(server: &Server, client: &Client) -> Option<String> {
    let (state, id) = (&client.state, server.id());
    // A server that a list has given up on holds up no further handshake.
    let tools = SlowKey::new(&client.caller, server, ListKind::Tools);
    let is_slow = state.slow_lists.awaited(&tools, server).is_some();
    let wait = if is_slow { Duration::ZERO } else { state.limits.list_timeout };
    let info =
        timeout(wait, unless_logging_in(server, LOGIN_WAIT, server.connect())).await.ok()??.ok()?;
    let text = info.instructions().filter(|text| !text.trim().is_empty())?;
    if state.only_server.is_some() {
        return Some(text.to_owned());
    }
    let id = id.escape_debug();
    Some(format!("# Server `{id}`, whose tools are named `{id}__…`\n\n{text}"))
}
