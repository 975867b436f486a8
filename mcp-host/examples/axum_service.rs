//! An HTTP service in which each request is made for its own caller.
//!
//!     cargo run -p mcp-host --example axum_service -- CONFIG
//!     curl http://127.0.0.1:PORT/tools/crm__search --json \
//!         '{"arguments": {"q": "x"}, "metadata": {"_mcp_headers": {"X-User-Id": "u1"}}}'
//!
//! It listens on loopback and authenticates nobody. A real service does that first.

use std::error::Error;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use mcp_host::{Agent, AgentHandle, Config, Host};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Call {
    arguments: Option<Box<RawValue>>,
    #[serde(default)]
    metadata: Value,
}

/// If the client hangs up, axum drops this future, and that cancels the call at the server.
async fn call(agent: State<AgentHandle>, tool: Path<String>, Json(call): Json<Call>) -> Response {
    let outcome = async { agent.caller(&call.metadata)?.call(&tool, call.arguments).await };
    match outcome.await {
        Ok(result) => Json(result).into_response(),
        Err(error) => {
            let body = json!({"error": error.to_string(), "code": error.refusal_code()});
            (error.http_status(), Json(body)).into_response()
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: axum_service CONFIG")?;
    let host = Host::builder(Config::load(path)?).build();
    let agent = host.agent(Agent::new("service")?.passthrough(true))?;

    let app = Router::new().route("/tools/{tool}", post(call)).with_state(agent);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, app).with_graceful_shutdown(interrupted).await?;
    Ok(host.shutdown().await?)
}
