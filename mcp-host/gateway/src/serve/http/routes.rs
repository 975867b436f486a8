use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use mcp_host::Permit;

use super::request::HttpRequest;
use super::response;
use super::state::HttpState;
use crate::auth::{self, Endpoint, Place};
use crate::protocol::Failure;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Shared = State<Arc<HttpState>>;

/// A connection's place in the share of the agent that first used it.
#[derive(Clone, Default)]
pub(super) struct KeepAlive(Arc<OnceLock<Option<Permit>>>);

impl KeepAlive {
    fn is_allowed(&self, http: &HttpState, endpoint: &Endpoint) -> bool {
        let acquire = || http.state.connections.acquire(endpoint.agent.agent_id(), 1).ok();
        self.0.get_or_init(acquire).is_some()
    }
}

/// Only a client that is authenticated may keep its connection.
pub(super) fn router(http: Arc<HttpState>) -> Router {
    let root = async |State(http): Shared, request| mcp(&http, None, request).await;
    let agent = async |State(http): Shared, Path(id), request| mcp(&http, Some(id), request).await;
    Router::new()
        .route("/mcp", any(root))
        .route("/agents/{id}/mcp", any(agent))
        .route("/healthz", get(async || ([(CONNECTION, "close")], "ok\n")))
        .route("/metrics", get(metrics))
        .fallback(async |State(http): Shared| turn_away(&http, not_found(&http)))
        .with_state(http)
}

async fn mcp(http: &HttpState, place: Place, request: Request) -> Response {
    let (http::request::Parts { method, headers, extensions, .. }, body) = request.into_parts();
    let endpoint = match authenticate(http, &place, &headers) {
        Ok(endpoint) => endpoint,
        Err(failure) => return turn_away(http, failure),
    };
    let may_stay = extensions.get::<KeepAlive>().is_none_or(|it| it.is_allowed(http, &endpoint));
    let response = HttpRequest { http, endpoint, headers }.serve(method, body).await;
    if may_stay { response } else { ([(CONNECTION, "close")], response).into_response() }
}

fn authenticate(
    http: &HttpState,
    place: &Place,
    headers: &HeaderMap,
) -> Result<Arc<Endpoint>, Failure> {
    http.trusted.check(headers, http.is_loopback)?;
    match http.endpoints.open(place, auth::bearer(headers), http.is_loopback) {
        Some(endpoint) => Ok(endpoint),
        None if place.is_none() != http.endpoints.has_root() => Err(not_found(http)),
        None => {
            if let Some(report) = &http.state.on_refused_token {
                report.0();
            }
            Err(Failure::refusal(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"))
        }
    }
}

fn not_found(http: &HttpState) -> Failure {
    let path = if http.endpoints.has_root() { "/mcp" } else { "/agents/ID/mcp" };
    Failure::refusal(StatusCode::NOT_FOUND, format!("MCP is served at {path}"))
}

fn turn_away(http: &HttpState, failure: Failure) -> Response {
    ([(CONNECTION, "close")], response::json(&http.state, failure.reply(None))).into_response()
}

async fn metrics(State(http): Shared, request: Request) -> Response {
    if let Err(failure) = http.trusted.check(request.headers(), http.is_loopback) {
        return turn_away(&http, failure);
    }
    let HttpState { host, state, endpoints, .. } = &*http;
    let text = state.metrics.render(&[
        ("requests_in_flight", "Requests being answered", state.requests.in_use()),
        ("streams", "Open streams of notifications", state.streams.in_use()),
        ("sessions", "Sessions of legacy clients", state.sessions.len()),
        ("parked_calls", "Calls that wait for a client's answer", state.parking.len()),
        ("agents", "Agents that are served", endpoints.len()),
        ("server_connections", "Children and sessions of servers", host.connection_count()),
    ]);
    ([(CONTENT_TYPE, OPEN_METRICS), (CONNECTION, "close")], text).into_response()
}
