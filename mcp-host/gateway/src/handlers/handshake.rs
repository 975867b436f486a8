//! `server/discover` and `initialize`.

use std::time::Duration;

use mcp_host::{ProtocolVersion, RawObject};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::client::Client;
use crate::protocol::{Capabilities, Failure, Method, Request, results, supported_versions, wire};
use crate::state::Session;

/// How long a handshake waits to pass on the instructions of a server that is served alone.
const INSTRUCTIONS_TIME: Duration = Duration::from_millis(300);
/// Capabilities stay for as long as their session does.
const CAPABILITY_BYTES: usize = 8 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize<'a> {
    protocol_version: String,
    #[serde(borrow)]
    capabilities: Option<&'a RawValue>,
}

/// Stores what `initialize` declares, or gives a later legacy request what was stored.
pub(super) fn apply(session: &Session, request: &mut Request) -> Result<(), Failure> {
    match (request.method, session.settings()) {
        _ if request.is_modern => {}
        (Method::Initialize, _) => {
            let declared = request.params::<Initialize>()?.capabilities;
            if declared.is_some_and(|raw| raw.get().len() > CAPABILITY_BYTES) {
                let message = format!("`capabilities` is larger than {CAPABILITY_BYTES} bytes");
                return Err(Failure::invalid_params(message));
            }
            session.initialize(declared.and_then(Capabilities::read).unwrap_or_default());
        }
        (_, Some(settings)) => (request.capabilities, request.log_level) = settings,
        (Method::Ping, None) => {}
        (_, None) => return Err(Request::outside_session()),
    }
    Ok(())
}

pub(super) async fn discover(client: &Client) -> String {
    let mut result = introduction(client).await;
    wire::set(&mut result, "supportedVersions", &supported_versions());
    results::cacheable(result)
}

pub(super) async fn initialize(request: &Request, client: &Client) -> Result<String, Failure> {
    let version = match request.params::<Initialize>()?.protocol_version.parse() {
        Ok(version) if !ProtocolVersion::is_modern(version) => version,
        _ => ProtocolVersion::V2025_11_25,
    };
    let mut result = introduction(client).await;
    wire::set(&mut result, "protocolVersion", version.as_str());
    wire::set(&mut result, "serverInfo", &results::server_info());
    Ok(wire::text(&result))
}

/// Everything is declared, since servers may come, go or be slow to start.
async fn introduction(client: &Client) -> RawObject<'static> {
    let capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    });
    let mut result = RawObject::default();
    wire::set(&mut result, "capabilities", &capabilities);
    if let Ok(Some(server)) = client.sole_server()
        && let Ok(Ok(info)) = timeout(INSTRUCTIONS_TIME, server.connect()).await
        && let Some(instructions) = info.instructions()
    {
        wire::set(&mut result, "instructions", instructions);
    }
    result
}
