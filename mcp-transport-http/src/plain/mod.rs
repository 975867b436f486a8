//! HTTP/1.1 to one origin, with neither TLS nor a proxy.
//!
//! Such a server is close by, so the client's own work is much of a call's time, and a gateway may
//! hold a stream open to it for each caller. hyper's client keeps 25 kB for each. Here a stream that
//! waits costs little more than its socket, and the task that makes a request does all of its I/O.

mod connection;
mod framing;
mod head;

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use connection::Connection;
use framing::Framing;
use http::header::{ACCEPT, HOST, USER_AGENT};
use http::{HeaderValue, Uri};
use hyper::body::{Frame, SizeHint};
use hyper_util::client::legacy::connect::HttpConnector;
use mcp_host_core::TransportError;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep_until};
use tower::{Service, ServiceExt, service_fn};
use tower_http::decompression::Decompression;
use url::{Position, Url};

use crate::guard::Resolver;
use crate::reuse::{self, IDLE, IDLE_CONNECTIONS, RESENDS};
use crate::{PRODUCT, Request, Response, failure, lock};

/// Finds a peer that has vanished under an open stream. These are reqwest's values.
const PROBE_PERIOD: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;

pub(crate) struct PlainClient {
    origin: Uri,
    host: HeaderValue,
    connector: HttpConnector<Resolver>,
    idle: Mutex<Idle>,
}

struct Idle {
    time: Duration,
    /// Each with the time at which it is closed. The last was used last.
    connections: VecDeque<(Instant, Connection)>,
    /// Closes them in time, and ends when none is left.
    sweeper: Option<JoinHandle<()>>,
}

impl PlainClient {
    pub(crate) fn new(url: &Url, resolver: Resolver) -> Result<Self, TransportError> {
        let mut connector = HttpConnector::new_with_resolver(resolver);
        connector.set_nodelay(true);
        connector.set_keepalive(Some(PROBE_PERIOD));
        connector.set_keepalive_interval(Some(PROBE_PERIOD));
        connector.set_keepalive_retries(Some(PROBES));
        #[cfg(target_os = "linux")]
        connector.set_tcp_user_timeout(Some(2 * PROBE_PERIOD));
        let host = url[Position::BeforeHost..Position::AfterPort].parse();
        let origin = url[..Position::AfterPort].parse();
        let (Ok(host), Ok(origin)) = (host, origin) else { return Err(failure::malformed()) };
        let idle = Idle { time: IDLE, connections: VecDeque::new(), sweeper: None };
        Ok(Self { origin, host, connector, idle: Mutex::new(idle) })
    }

    pub(crate) async fn execute(
        self: &Arc<Self>,
        request: Request<'_>,
    ) -> Result<Response, TransportError> {
        let Request { method, url, mut headers, body } = request;
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        headers.entry(USER_AGENT).or_insert(const { HeaderValue::from_static(PRODUCT) });
        headers.entry(ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
        let mut request = http::Request::new(body.unwrap_or_default());
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let send = service_fn(|request| self.send(request, target));
        Ok(Response::new(url, Decompression::new(send).no_zstd().call(request).await?))
    }

    async fn send(
        self: &Arc<Self>,
        request: http::Request<Vec<u8>>,
        target: &str,
    ) -> Result<http::Response<Body>, TransportError> {
        let head = Bytes::from(head::write(&request, target));
        let mut request = head.chain(Bytes::from(request.into_body()));
        // The requests that are ready go out one after another, which wakes their server once.
        yield_now().await;
        let mut resends = 0..RESENDS;
        let mut connection = loop {
            let (mut connection, is_new) = match self.reuse() {
                Some(connection) => (connection, false),
                None => (Box::pin(self.connect()).await?, true),
            };
            match connection.begin(&mut request).await {
                Ok(()) => break connection,
                Err(_) if !is_new || resends.next().is_some() => {}
                Err(error) => return Err(failure::not_taken(&error)),
            }
        };
        let response = connection.response(request).await;
        let response = response.map_err(|error| failure::unanswered(&error))?;
        if let Some(time) = reuse::idle_time(response.headers()) {
            let mut idle = lock(&self.idle);
            idle.time = idle.time.min(time);
        }
        Ok(response.map(|()| Body(Some((Arc::clone(self), connection)))))
    }

    async fn connect(&self) -> Result<Connection, TransportError> {
        let socket = self.connector.clone().oneshot(self.origin.clone()).await;
        Ok(Connection::new(socket.map_err(|error| failure::unreachable(&error))?.into_inner()))
    }

    fn reuse(&self) -> Option<Connection> {
        let (deadline, connection) = lock(&self.idle).connections.pop_back()?;
        (Instant::now() < deadline).then_some(connection)
    }

    fn keep(self: Arc<Self>, connection: Connection) {
        let Some(connection) = connection.into_idle() else { return };
        let mut idle = lock(&self.idle);
        if idle.time.is_zero() || idle.connections.len() >= IDLE_CONNECTIONS {
            return;
        }
        let deadline = Instant::now() + idle.time;
        idle.connections.push_back((deadline, connection));
        if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            idle.sweeper = Some(tokio::spawn(sweep(Arc::downgrade(&self), deadline)));
        }
    }
}

async fn sweep(client: Weak<PlainClient>, mut next: Instant) {
    loop {
        sleep_until(next).await;
        let Some(client) = client.upgrade() else { return };
        let (mut idle, now) = (lock(&client.idle), Instant::now());
        while idle.connections.pop_front_if(|(deadline, _)| *deadline <= now).is_some() {}
        let Some((deadline, _)) = idle.connections.front() else {
            idle.sweeper = None;
            return;
        };
        next = *deadline;
    }
}

/// A body that gives its connection back at the end. Dropping it sooner closes the connection.
struct Body(Option<(Arc<PlainClient>, Connection)>);

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some((_, connection)) = &mut self.0 else { return Poll::Ready(None) };
        let part = ready!(connection.poll_body(cx))?;
        if let Some((client, connection)) = self.0.take_if(|_| part.is_none()) {
            client.keep(connection);
        }
        Poll::Ready(part.map(Frame::data).map(Ok))
    }

    fn size_hint(&self) -> SizeHint {
        match self.0.as_ref().map_or(Framing::ENDED, |(_, connection)| connection.framing) {
            Framing::Length(left) => SizeHint::with_exact(left),
            _ => SizeHint::new(),
        }
    }
}
