//! The MCP endpoint: who may come in, and what each HTTP method does.

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use http::header::{ACCEPT, ALLOW, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use hyper::body::Body as _;
use mcp_host::Caller;
use mcp_host::protocol::headers::SESSION_ID;
use mcp_host::protocol::{Cause, Message, RequestId, TransportError};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{Site, guard, respond};
use crate::access::Place;
use crate::dispatch::{Client, Failure, Incoming, Lifetime, Method, Request, Session, Work};
use crate::endpoints::Endpoint;

const QUEUED_MESSAGES: usize = 16;

/// One HTTP request from a client that has got in.
struct Visit<'a> {
    site: &'a Site,
    endpoint: Arc<Endpoint>,
    headers: HeaderMap,
}

impl Site {
    pub(super) async fn serve(&self, place: Place, request: axum::extract::Request) -> Response {
        let (http::request::Parts { method, headers, .. }, body) = request.into_parts();
        let visit = match self.let_in(&place, &headers) {
            Ok(endpoint) => Visit { site: self, endpoint, headers },
            Err(failure) => return self.turn_away(failure),
        };
        let has_session =
            visit.headers.contains_key(SESSION_ID) && !Request::claims_modern(&visit.headers);
        let response = match method {
            http::Method::POST => visit.post(body).await,
            http::Method::GET if has_session => visit.get(),
            http::Method::DELETE if has_session => self
                .sessions
                .end(&visit.headers, &visit.endpoint)
                .map(|()| StatusCode::OK.into_response()),
            _ => {
                self.dispatcher().metrics.count_refusal(StatusCode::METHOD_NOT_ALLOWED);
                Ok((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")]).into_response())
            }
        };
        response.unwrap_or_else(|failure| self.reply(failure.reply(None)))
    }

    fn let_in(&self, place: &Place, headers: &HeaderMap) -> Result<Arc<Endpoint>, Failure> {
        let endpoints = &self.gateway.endpoints;
        self.gateway.trusted.check(headers, self.is_loopback)?;
        endpoints.open(place, guard::bearer(headers), self.is_loopback).ok_or_else(|| {
            if place.is_none() != endpoints.has_root() {
                return self.not_found();
            }
            Failure::refusal(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong")
        })
    }
}

impl Visit<'_> {
    async fn post(&self, body: Body) -> Result<Response, Failure> {
        let media_type =
            self.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type.is_some_and(|media| media.trim().eq_ignore_ascii_case("application/json")) {
            let message = "`Content-Type` must be application/json";
            return Err(Failure::refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let late = |_| {
            Failure::refusal(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive in time (`body_timeout`)",
            )
        };
        let body = timeout(self.site.dispatcher().limits.body_timeout, self.read(body)).await;
        let incoming = Incoming::parse(&body.map_err(late)??)?;
        let Incoming::One(Message::Request { id, method, params }) = incoming else {
            return self.post_other(incoming).await;
        };
        let answered = match Request::read(&method, params, Some(&self.headers)) {
            Ok(request) => self.post_request(&id, request).await,
            Err(failure) => Err(failure),
        };
        Ok(answered.unwrap_or_else(|failure| {
            self.site.reply(self.site.dispatcher().refuse(&id, Method::named(&method), failure))
        }))
    }

    async fn read(&self, body: Body) -> Result<Bytes, Failure> {
        let refusal = |excess: TransportError| match excess.cause() {
            Cause::Overloaded => Failure::overloaded(excess.to_string()),
            _ => Failure::refusal(StatusCode::PAYLOAD_TOO_LARGE, excess.to_string()),
        };
        let mut meter = self.site.receiving.meter();
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > self.site.dispatcher().limits.message_bytes {
            meter.add(announced).map_err(refusal)?;
        }
        let (mut chunks, mut whole) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk
                .map_err(|_| Failure::refusal(StatusCode::BAD_REQUEST, "the body broke off"))?;
            meter.add(chunk.len()).map_err(refusal)?;
            if whole.is_empty() && chunk.len() == announced {
                return Ok(chunk);
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    async fn post_request(&self, id: &RequestId, request: Request) -> Result<Response, Failure> {
        let dispatcher = self.site.dispatcher();
        if request.is_modern {
            if request.method == Method::Listen {
                self.require_events()?;
            }
            let (client, messages) = self.client(None)?;
            return Ok(self
                .site
                .answer(dispatcher.start(id.clone(), request, client), messages)
                .await);
        }
        if request.method == Method::Initialize {
            return Box::pin(self.initialize(id, request)).await;
        }
        let (client, messages) = self.client(Some(self.session()?))?;
        Ok(self
            .site
            .answer(self.detach(dispatcher.start(id.clone(), request, client)), messages)
            .await)
    }

    async fn initialize(&self, id: &RequestId, request: Request) -> Result<Response, Failure> {
        let (dispatcher, session) = (self.site.dispatcher(), Session::new());
        let (client, messages) = self.client(Some(Arc::clone(&session)))?;
        let mut response =
            self.site.answer(dispatcher.start(id.clone(), request, client), messages).await;
        if session.is_initialized() && response.status().is_success() {
            let (owner, limit) = (Arc::clone(&self.endpoint), dispatcher.limits.sessions);
            match self.site.sessions.insert(session, owner, limit) {
                Ok(session_id) => _ = response.headers_mut().insert(SESSION_ID, session_id),
                // Not returned as a failure, since the request has been counted.
                Err(failure) => response = self.site.reply(failure.reply(Some(id))),
            }
        }
        Ok(response)
    }

    /// A notification, a response or a batch. Only a session gives any of them a meaning.
    async fn post_other(&self, incoming: Incoming) -> Result<Response, Failure> {
        let is_notification = matches!(incoming, Incoming::One(Message::Notification { .. }));
        if is_notification && Request::claims_modern(&self.headers) {
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        let (client, messages) = self.client(Some(self.session()?))?;
        Ok(match self.site.dispatcher().receive(incoming, client) {
            Some(work) => self.site.answer(self.detach(work), messages).await,
            None => StatusCode::ACCEPTED.into_response(),
        })
    }

    fn get(&self) -> Result<Response, Failure> {
        self.require_events()?;
        let session = self.session()?;
        let (client, messages) = self.client(Some(Arc::clone(&session)))?;
        let mut stream = Box::pin(self.site.dispatcher().notify_session(session, client));
        // The first poll takes the stream's place, or finds that there is none.
        let work: Work = match (&mut stream).now_or_never().transpose()? {
            Some(()) => Box::pin(std::future::ready(None)),
            None => Box::pin(stream.map(|_| None)),
        };
        Ok(respond::events(None, work, messages))
    }

    fn session(&self) -> Result<Arc<Session>, Failure> {
        self.site.sessions.find(&self.headers, &self.endpoint)
    }

    /// The client, and the messages that will be sent to it before the response.
    fn client(
        &self,
        session: Option<Arc<Session>>,
    ) -> Result<(Client, mpsc::Receiver<String>), Failure> {
        // Headers are read for each request, also within a session.
        let mut caller: Caller = self.endpoint.agent.caller_from_headers(&self.headers)?;
        if let Some(session) = &session {
            caller = session.claim(&caller);
        }
        let (outbox, mut messages) = mpsc::channel(QUEUED_MESSAGES);
        if !self.accepts_events() {
            messages.close();
        }
        let (draining, revoked) =
            (Arc::clone(&self.site.draining), Arc::clone(&self.endpoint.revoked));
        Ok((Client { caller, session, outbox, lifetime: Lifetime { draining, revoked } }, messages))
    }

    /// In the legacy revisions, a lost connection does not cancel its request.
    fn detach(&self, work: Work) -> Work {
        self.site.tasks.outliving(work)
    }

    fn accepts_events(&self) -> bool {
        let mut accepted =
            self.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        !self.headers.contains_key(ACCEPT)
            || accepted
                .any(|types| [respond::EVENTS, "text/*", "*/*"].iter().any(|t| types.contains(t)))
    }

    fn require_events(&self) -> Result<(), Failure> {
        let refusal =
            || Failure::refusal(StatusCode::NOT_ACCEPTABLE, "`Accept` must list text/event-stream");
        self.accepts_events().then_some(()).ok_or_else(refusal)
    }
}
