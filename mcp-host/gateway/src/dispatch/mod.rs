//! Answers a client's messages, whichever transport they came by.

mod asking;
mod call;
mod capabilities;
mod changes;
mod failure;
mod handshake;
mod lists;
mod mirrored;
mod parking;
mod relay;
mod request;
mod resources;
mod results;
mod room;
mod session;
mod wire;

use std::future::ready;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{Abortable, join_all};
use http::{HeaderMap, StatusCode};
use mcp_host::config::State;
use mcp_host::protocol::{BoxFuture, Message, RequestId, RpcError, headers};
use mcp_host::{Caller, Server};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub(crate) use self::failure::Failure;
use self::lists::Latecomers;
use self::parking::Parking;
pub(crate) use self::relay::refusals;
pub(crate) use self::request::{Method, Request};
use self::room::Room;
pub(crate) use self::session::Session;
pub(crate) use self::wire::{Incoming, unguessable};
use crate::Limits;
use crate::metrics::{Metrics, Outcome};

pub(crate) struct Dispatcher {
    pub(crate) limits: Limits,
    pub(crate) metrics: Metrics,
    pub(crate) requests: Room,
    pub(crate) streams: Room,
    pub(crate) parking: Parking,
    latecomers: Latecomers,
    only_server: Option<String>,
}

/// Where a message came from.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) caller: Caller,
    /// A stdio client always has one. An HTTP client has one if it is legacy.
    pub(crate) session: Option<Arc<Session>>,
    /// Takes the messages that go to the client before the response.
    pub(crate) outbox: mpsc::Sender<String>,
    pub(crate) lifetime: Lifetime,
}

/// What ends a client's streams of notifications.
#[derive(Clone, Default)]
pub(crate) struct Lifetime {
    pub(crate) draining: Arc<CancellationToken>,
    pub(crate) revoked: Arc<CancellationToken>,
}

/// A JSON-RPC response, and the status that it has over HTTP.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) json: String,
}

/// The work on a request. It gives no reply if the client has cancelled.
pub(crate) type Work = BoxFuture<'static, Option<Reply>>;

impl Lifetime {
    pub(crate) async fn ended(&self) {
        self.draining.run_until_cancelled(self.revoked.cancelled()).await;
    }
}

impl Dispatcher {
    pub(crate) fn new(only_server: Option<String>, limits: Limits) -> Self {
        Self {
            metrics: Metrics::default(),
            requests: Room::new("requests_in_flight", limits.requests_in_flight),
            streams: Room::new("streams", limits.streams),
            parking: Parking::default(),
            latecomers: Latecomers::default(),
            only_server,
            limits,
        }
    }

    /// Takes what a client has sent. Notifications and responses take effect before this returns.
    pub(crate) fn receive(self: &Arc<Self>, incoming: Incoming, client: Client) -> Option<Work> {
        let messages = match incoming {
            Incoming::One(message) => return self.receive_one(message, client),
            Incoming::Batch(messages) => messages,
        };
        let receive = |message| self.receive_one(message, client.clone());
        let work: Vec<_> = messages.into_iter().filter_map(receive).collect();
        (!work.is_empty()).then(|| join_all(work).map(wire::batch).boxed())
    }

    fn receive_one(self: &Arc<Self>, message: Message, client: Client) -> Option<Work> {
        let Message::Request { id, method, params } = message else {
            client.session?.hear(message);
            return None;
        };
        Some(match Request::read(&method, params, None) {
            Ok(request) => self.start(id, request, client),
            Err(failure) => {
                Box::pin(ready(Some(self.refuse(&id, Method::named(&method), failure))))
            }
        })
    }

    /// Answers and counts a request that fails before its work has started.
    pub(crate) fn refuse(&self, id: &RequestId, method: Method, failure: Failure) -> Reply {
        self.metrics.count_request(method, Outcome::Error, Duration::ZERO);
        failure.reply(Some(id))
    }

    pub(crate) fn start(self: &Arc<Self>, id: RequestId, request: Request, client: Client) -> Work {
        let method = request.method;
        let request = match request.in_session(&client) {
            Ok(request) => request,
            Err(failure) => return Box::pin(ready(Some(self.refuse(&id, method, failure)))),
        };
        let dispatcher = Arc::clone(self);
        let running = client.session.as_ref().map(|session| session.begin(&id));
        let work = async move { dispatcher.answer(&id, request, &client).await };
        match running {
            None => Box::pin(work.map(Some)),
            Some((running, cancellation)) => Box::pin(async move {
                let _running = running;
                Abortable::new(work, cancellation).await.ok()
            }),
        }
    }

    async fn answer(self: &Arc<Self>, id: &RequestId, request: Request, client: &Client) -> Reply {
        let (method, started) = (request.method, Instant::now());
        let mut record =
            Record { dispatcher: self, client, method, started, outcome: Outcome::Cancelled };
        let is_modern = request.is_modern;
        match self.result(id, request, client).await {
            Ok(result) => {
                record.outcome = Outcome::Ok;
                Reply { status: StatusCode::OK, json: wire::response(id, &result) }
            }
            Err(failure) => {
                record.outcome = Outcome::Error;
                failure.for_era(is_modern).reply(Some(id))
            }
        }
    }

    async fn result(
        self: &Arc<Self>,
        id: &RequestId,
        request: Request,
        client: &Client,
    ) -> Result<String, Failure> {
        let room = if request.method == Method::Listen { &self.streams } else { &self.requests };
        let _place = room.enter()?;
        match request.method {
            Method::CallTool | Method::GetPrompt | Method::ReadResource => {
                self.call(request, client).await
            }
            // Boxed, to keep the future of every call small.
            _ => Box::pin(self.other_result(id, &request, client)).await,
        }
    }

    async fn other_result(
        self: &Arc<Self>,
        id: &RequestId,
        request: &Request,
        client: &Client,
    ) -> Result<String, Failure> {
        let caller = &client.caller;
        if let Some(kind) = lists::Kind::of(request.method) {
            return self.list(kind, request, caller).await;
        }
        match (request.method, client.session.as_deref().filter(|_| !request.is_modern)) {
            (Method::Complete, _) => self.complete(request, caller).await,
            (Method::Discover, None) => Ok(self.discover(caller).await),
            (Method::Listen, None) => self.listen(id, request, client).await,
            (Method::Initialize, Some(_)) => self.initialize(request, caller).await,
            (Method::Ping, Some(_)) => Ok("{}".into()),
            (Method::SetLevel, Some(session)) => session.set_log_level(request),
            (Method::Subscribe, Some(session)) => self.subscribe(request, session, caller).await,
            (Method::Unsubscribe, Some(session)) => session.unsubscribe(request),
            _ => Err(Failure::new(RpcError::METHOD_NOT_FOUND, "Method not found")),
        }
    }

    /// The server that is served alone, if one is.
    fn sole_server(&self, caller: &Caller) -> Result<Option<Server>, Failure> {
        Ok(self.only_server.as_deref().map(|id| caller.server(id)).transpose()?)
    }

    /// The servers that are served and can be connected, in the config's order.
    fn servers(&self, caller: &Caller) -> Result<Vec<Server>, Failure> {
        if let Some(server) = self.sole_server(caller)? {
            return Ok(vec![server]);
        }
        let mut servers = caller.servers();
        servers.retain(|server| server.resolution().state() == State::Ready);
        Ok(servers)
    }
}

/// Tells callers apart by their agent and by the headers that outlast one request.
#[derive(Clone, PartialEq, Eq, Hash)]
struct CallerKey {
    agent: Option<String>,
    identity: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
}

impl CallerKey {
    fn of(caller: &Caller) -> Self {
        let all: &HeaderMap = caller.headers();
        let lasting = all.iter().filter(|(name, _)| !headers::is_per_request(name));
        let mut headers: Vec<_> =
            lasting.map(|(n, v)| (n.to_string(), v.as_bytes().to_vec())).collect();
        headers.sort_unstable();
        let (agent, identity) =
            (caller.agent_id().map(Into::into), caller.identity().map(Into::into));
        Self { agent, identity, headers }
    }
}

/// Counts and logs a request when it ends, also if it is dropped.
struct Record<'a> {
    dispatcher: &'a Dispatcher,
    client: &'a Client,
    method: Method,
    started: Instant,
    outcome: Outcome,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let took = self.started.elapsed();
        self.dispatcher.metrics.count_request(self.method, self.outcome, took);
        tracing::debug!(
            agent = self.client.caller.agent_id(),
            method = self.method.as_str(),
            outcome = self.outcome.as_str(),
            seconds = took.as_secs_f64(),
            "request"
        );
    }
}
