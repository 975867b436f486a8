//! Prints the tools of a server that speaks revision 2026-07-28, with a header for this one request.
//!
//! `cargo run -p mcp-transport-http --example http_tools -- URL [AUTHORIZATION]`

use std::error::Error;

use futures_util::TryStreamExt;
use http::HeaderMap;
use mcp_host_core::{ConnectOptions, Connector, Endpoint, Outgoing, ProtocolVersion, headers};
use mcp_transport_http::HttpConnector;
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let url = args.next().ok_or("usage: http_tools URL [AUTHORIZATION]")?;
    let server = HttpConnector::new().connect(&Endpoint::http(url), ConnectOptions::new()).await?;

    let (version, method) = (ProtocolVersion::V2026_07_28.as_str(), "tools/list");
    let mut headers = HeaderMap::new();
    headers.insert(headers::PROTOCOL_VERSION, version.parse()?);
    headers.insert(headers::METHOD, method.parse()?);
    if let Some(credentials) = args.next() {
        let value = headers::sensitive_value(&credentials).ok_or("not a header value")?;
        headers.insert(http::header::AUTHORIZATION, value);
    }
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": meta}});

    let mut replies = server.send(Outgoing::request(1, request.to_string()).with_headers(headers));
    while let Some(reply) = replies.try_next().await? {
        println!("{}", reply.to_json());
    }
    Ok(())
}
