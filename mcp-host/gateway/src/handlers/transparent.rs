//! What differs in a gateway that stands in for one server, and is not to be told from it.

use mcp_host::{RawObject, Server};
use serde_json::json;

use super::call;
use super::client::Client;
use crate::protocol::{Failure, Method, Request, results, wire};

/// `None` for what every gateway handles alike.
pub(super) async fn handle(
    request: &Request,
    server: &Server,
    client: &Client,
) -> Option<Result<String, Failure>> {
    use Method::*;
    match request.method {
        Discover | Initialize => Some(handshake(request, server).await),
        CallTool | GetPrompt | ReadResource => None,
        Listen | SetLevel | Subscribe | Unsubscribe => None,
        method if method.is_about_task() => None,
        _ => Some(call::call(request, client).await),
    }
}

/// What the server said of itself. Only its own revision is offered, so that nothing is translated.
async fn handshake(request: &Request, server: &Server) -> Result<String, Failure> {
    let (info, mut result) = (server.connect().await?, RawObject::default());
    let software = json!({"name": info.name(), "title": info.title(), "version": info.version()});
    wire::set(&mut result, "capabilities", &info.capabilities());
    if let Some(instructions) = info.instructions() {
        wire::set(&mut result, "instructions", instructions);
    }
    let version = info.protocol_version();
    if request.method == Method::Initialize {
        wire::set(&mut result, "protocolVersion", version.as_str());
        wire::set(&mut result, "serverInfo", &software);
        return Ok(wire::text(&result));
    }
    wire::set(&mut result, "supportedVersions", &[version.as_str()]);
    wire::set(&mut result, "_meta", &json!({"io.modelcontextprotocol/serverInfo": software}));
    Ok(results::cacheable(result))
}
