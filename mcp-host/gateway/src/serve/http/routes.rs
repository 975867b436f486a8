use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE};
use mcp_host::Permit;
use serde::Deserialize;
use tokio::task::yield_now;

use super::request::HttpRequest;
use super::state::HttpState;
use super::{cors, monitoring, response};
use crate::auth::{Endpoint, Place, resource};
use crate::connect;
use crate::protocol::Failure;

const AGENT: &str = "/agents/{mcp_agent}/mcp";

type Shared = State<Arc<HttpState>>;

/// By name, since the path that an application mounts the gateway at may have parameters too.
#[derive(Deserialize)]
struct AgentPath {
    mcp_agent: String,
}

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
    let agent = async |State(http): Shared, Path(AgentPath { mcp_agent }), request| {
        mcp(&http, Some(mcp_agent), request).await
    };
    let mut for_clients = Router::new()
        .route("/mcp", any(root))
        .route(AGENT, any(agent))
        .route(&format!("{}{AGENT}", resource::WELL_KNOWN), get(resource_metadata));
    if http.trusted.cors {
        for_clients = for_clients.layer(cors::layer(Arc::clone(&http.trusted)));
    }
    for_clients
        .merge(connect::router(Arc::clone(&http.site)))
        .route("/healthz", get(async || ([(CONNECTION, "close")], "ok\n")))
        .route("/readyz", get(async |State(http): Shared| monitoring::readiness(&http)))
        .route("/metrics", get(metrics))
        .fallback(async |State(http): Shared| turn_away(&http, not_found(&http)))
        .with_state(http)
}

async fn mcp(http: &HttpState, place: Place, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if let Err(failure) = http.trusted.check(&head.headers, http.is_loopback) {
        return turn_away(http, failure);
    }
    let (endpoints, public_url) = (&http.endpoints, http.public_url.as_deref());
    let found = endpoints.authenticate(&place, &mut head, public_url, http.is_loopback).await;
    let principal = match found {
        Ok(principal) => principal,
        Err(_) if place.is_none() != endpoints.has_root() => {
            return turn_away(http, not_found(http));
        }
        Err(refusal) => {
            let response = turn_away(http, refusal.into());
            // With the issuer down, nothing is known of the token.
            if let Some(report) = &http.state.on_refused_token
                && response.status().is_client_error()
            {
                report.0();
            }
            return challenge(http, &place, head.headers.contains_key(AUTHORIZATION), response);
        }
    };
    let http::request::Parts { method, headers, extensions, .. } = head;
    let keep_alive = extensions.get::<KeepAlive>();
    let may_stay = keep_alive.is_none_or(|it| it.is_allowed(http, &principal.endpoint));
    let response = HttpRequest { http, principal, headers }.serve(method, body).await;
    let response = challenge(http, &place, true, response);
    // The responses that are ready go out one after another, which wakes a proxy in front once.
    yield_now().await;
    // A proxy that kept this connection could send a call on it just as a shutdown closes it.
    let may_stay = may_stay && http.state.metrics.is_ready();
    if may_stay { response } else { ([(CONNECTION, "close")], response).into_response() }
}

/// Has a 401 say where to log in.
fn challenge(http: &HttpState, place: &Place, had_token: bool, mut response: Response) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED
        && let (Some(auth), Some(origin), Some(id)) =
            (http.endpoints.auth(), &http.public_url, place)
        && let Some(challenge) = resource::challenge(&auth.settings, origin, id, had_token)
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

/// It is alike for every id, so that it names no agent.
async fn resource_metadata(
    State(http): Shared,
    Path(AgentPath { mcp_agent }): Path<AgentPath>,
    request: Request,
) -> Response {
    if let Err(failure) = http.trusted.check(request.headers(), http.is_loopback) {
        return turn_away(&http, failure);
    }
    let (Some(auth), Some(origin)) = (http.endpoints.auth(), &http.public_url) else {
        return turn_away(&http, not_found(&http));
    };
    let metadata = resource::metadata(&auth.settings, origin, &mcp_agent).to_string();
    ([(CONTENT_TYPE, "application/json"), (CONNECTION, "close")], metadata).into_response()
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
    monitoring::metrics(&http, None)
}
