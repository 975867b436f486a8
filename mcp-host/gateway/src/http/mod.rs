//! Streamable HTTP.

mod endpoint;
mod guard;
mod listener;
mod respond;
mod sessions;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use http::StatusCode;
use http::header::{CONNECTION, CONTENT_TYPE};
use mcp_host::protocol::ReceiveLimits;
use tokio_util::sync::CancellationToken;

pub(crate) use self::guard::Trusted;
pub use self::listener::Listener;
use self::sessions::Sessions;
use self::tasks::Tasks;
use crate::Gateway;
use crate::dispatch::{Dispatcher, Failure};
use crate::gateway::Parts;

/// A gateway on one address.
struct Site {
    gateway: Arc<Parts>,
    is_loopback: bool,
    sessions: Sessions,
    receiving: ReceiveLimits,
    tasks: Arc<Tasks>,
    draining: Arc<CancellationToken>,
}

impl Site {
    fn new(Gateway(gateway): Gateway, is_loopback: bool) -> Self {
        let limits = &gateway.dispatcher.limits;
        Self {
            is_loopback,
            sessions: Sessions::default(),
            receiving: ReceiveLimits::new(limits.message_bytes, limits.receiving_bytes),
            tasks: Arc::default(),
            draining: Arc::default(),

            gateway,
        }
    }

    fn dispatcher(&self) -> &Arc<Dispatcher> {
        &self.gateway.dispatcher
    }
}

fn router(site: Arc<Site>) -> Router {
    type Shared = State<Arc<Site>>;
    let root = async |State(site): Shared, request: Request| site.serve(None, request).await;
    let agent = async |State(site): Shared, Path(id): Path<String>, request: Request| {
        site.serve(Some(id), request).await
    };
    Router::new()
        .route("/mcp", any(root))
        .route("/agents/{id}/mcp", any(agent))
        // Only a client that has got in may keep its connection.
        .route("/healthz", get(async || ([(CONNECTION, "close")], "ok\n")))
        .route("/metrics", get(metrics))
        .fallback(async |State(site): Shared| site.turn_away(site.not_found()))
        .with_state(site)
}

impl Site {
    fn not_found(&self) -> Failure {
        let path = if self.gateway.endpoints.has_root() { "/mcp" } else { "/agents/ID/mcp" };
        Failure::refusal(StatusCode::NOT_FOUND, format!("MCP is served at {path}"))
    }
}

async fn metrics(State(site): State<Arc<Site>>, request: Request) -> Response {
    if let Err(failure) = site.gateway.trusted.check(request.headers(), site.is_loopback) {
        return site.turn_away(failure);
    }
    let Parts { host, dispatcher, endpoints, .. } = &*site.gateway;
    let gauges = [
        ("requests_in_flight", "Requests being answered.", dispatcher.requests.occupied()),
        ("streams", "Open streams of notifications.", dispatcher.streams.occupied()),
        ("sessions", "Sessions of legacy clients.", site.sessions.len()),
        ("parked_calls", "Calls that wait for a client's answer.", dispatcher.parking.len()),
        ("agents", "Agents that are served.", endpoints.len()),
        ("server_connections", "Children and sessions of servers.", host.connection_count()),
    ];
    let mut text = String::new();
    let _ = dispatcher.metrics.write(&mut text, &gauges);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4"), (CONNECTION, "close")], text).into_response()
}
