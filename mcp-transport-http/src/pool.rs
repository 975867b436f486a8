//! The connections to each origin. They hold no header of any server or caller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{HeaderMap, Method, Version};
use mcp_host_core::address::AddressGuard;
use mcp_host_core::headers::METHOD;
use mcp_host_core::{Endpoint, TransportError};
use reqwest::{Proxy, Request, Response};
use tokio::sync::Semaphore;
use url::{Origin, Url};

use crate::{failure, guard, lock, proxy, tls};

/// Node and uvicorn close an idle connection after 5 s. A request that crosses that close on the
/// wire has an unknown outcome, so we let go first.
const IDLE: Duration = Duration::from_secs(4);
const IDLE_CONNECTIONS: usize = 1024;
/// hyper does not tell a server's limit of streams. RFC 9113 recommends at least 100.
const STREAMS: usize = 64;
/// How often a request that provably was not processed goes out again.
const RESENDS: u32 = 8;
/// Unused pools are kept until there are this many.
const POOLS: usize = 64;
const DRAINS: usize = 256;
const USER_AGENT: &str = concat!("mcp-host/", env!("CARGO_PKG_VERSION"));

#[derive(Default)]
pub(crate) struct Pools {
    pools: Mutex<HashMap<Key, Arc<Pool>>>,
    tls: tls::Configs,
    is_direct: bool,
}

/// All that two requests must agree on to share a connection.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    origin: Origin,
    files: tls::Files,
    guard: AddressGuard,
}

impl Pools {
    pub(crate) fn direct() -> Self {
        Self { is_direct: true, ..Self::default() }
    }

    /// The pool for the origin of `url`, with the connection settings of `endpoint`.
    pub(crate) async fn get(
        &self,
        url: &Url,
        endpoint: &Endpoint,
    ) -> Result<Arc<Pool>, TransportError> {
        let files = tls::Files::of(endpoint).await?;
        let key = Key { origin: url.origin(), files, guard: endpoint.guard().clone() };
        if let Some(pool) = lock(&self.pools).get(&key) {
            return Ok(Arc::clone(pool));
        }
        let proxy = if self.is_direct { None } else { proxy::for_url(url)? };
        guard::check_spelling(&key.guard, url, proxy.as_ref())?;
        let is_https = |url: &Url| url.scheme() == "https";
        let needs_roots = is_https(url) || proxy.as_ref().is_some_and(is_https);
        let pool = Arc::new(Pool {
            url: url.clone(),
            proxy,
            tls: self.tls.get(&key.files, needs_roots).await?,
            guard: key.guard.clone(),
            clients: Mutex::new(Clients::new(IDLE)),
            drains: Arc::new(Semaphore::new(DRAINS)),
        });
        let mut pools = lock(&self.pools);
        if pools.len() >= pools.capacity().max(POOLS) {
            pools.retain(|_, pool| Arc::strong_count(pool) > 1);
        }
        Ok(Arc::clone(pools.entry(key).or_insert(pool)))
    }
}

/// The connections to one origin.
pub(crate) struct Pool {
    url: Url,
    proxy: Option<Url>,
    tls: rustls::ClientConfig,
    guard: AddressGuard,
    clients: Mutex<Clients>,
    /// Bounds the bodies that are being read only to keep their connection.
    pub(crate) drains: Arc<Semaphore>,
}

/// A reqwest client has one HTTP/2 connection, and queues what that can't take. So there are as
/// many clients as the load needs, and each `Arc` counts the requests on one.
struct Clients {
    idle: Duration,
    calls: Vec<Arc<reqwest::Client>>,
    /// For streams that stay open. Apart, so that they hold up no call where the limit is low.
    listeners: Vec<Arc<reqwest::Client>>,
}

impl Clients {
    fn new(idle: Duration) -> Self {
        Self { idle, calls: Vec::new(), listeners: Vec::new() }
    }
}

impl Pool {
    pub(crate) async fn execute(&self, request: Request) -> Result<Response, TransportError> {
        let client = self.client_for(&request)?;
        let mut response = client.execute(request).await.map_err(failure::of_request)?;
        if response.version() == Version::HTTP_2 {
            // The stream counts for as long as its body may be read.
            response.extensions_mut().insert(client);
        } else if let Some(idle) = idle_time(response.headers()) {
            let mut clients = lock(&self.clients);
            if idle < clients.idle {
                *clients = Clients::new(idle);
            }
        }
        Ok(response)
    }

    fn client_for(&self, request: &Request) -> Result<Arc<reqwest::Client>, TransportError> {
        let may_be_http2 = self.url.scheme() == "https";
        let stays_open = request.method() == Method::GET
            || request.headers().get(METHOD).is_some_and(|it| it == "subscriptions/listen");
        let Clients { idle, calls, listeners } = &mut *lock(&self.clients);
        let clients = if may_be_http2 && stays_open { listeners } else { calls };
        let has_room = |client: &&Arc<_>| !may_be_http2 || Arc::strong_count(client) <= STREAMS;
        if let Some(client) = clients.iter().find(has_room) {
            return Ok(Arc::clone(client));
        }
        let client = Arc::new(self.build(*idle).map_err(failure::of_request)?);
        clients.push(Arc::clone(&client));
        Ok(client)
    }

    fn build(&self, idle: Duration) -> reqwest::Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(self.tls.clone())
            .redirect(reqwest::redirect::Policy::none())
            .retry(self.resends())
            .pool_idle_timeout(idle)
            .pool_max_idle_per_host(if idle.is_zero() { 0 } else { IDLE_CONNECTIONS })
            .user_agent(USER_AGENT)
            .no_proxy();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        if !self.guard.allows_all() {
            builder = builder.dns_resolver(guard::Resolver::new(&self.guard, self.proxy.as_ref()));
        }
        builder.build()
    }

    fn resends(&self) -> reqwest::retry::Builder {
        let host = self.url.host_str().unwrap_or_default().to_owned();
        reqwest::retry::for_host(host).no_budget().max_retries_per_request(RESENDS).classify_fn(
            |attempt| match attempt.error() {
                Some(error) if failure::is_unprocessed(error) => attempt.retryable(),
                _ => attempt.success(),
            },
        )
    }
}

/// How long a connection may rest, if the server says `Keep-Alive: timeout=N`.
fn idle_time(headers: &HeaderMap) -> Option<Duration> {
    let parameters = headers.get("keep-alive")?.to_str().ok()?.split([',', ';']);
    let mut parameters = parameters.filter_map(|parameter| parameter.split_once('='));
    let (_, seconds) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
    let timeout = Duration::from_secs(seconds.trim_matches([' ', '"']).parse().ok()?);
    Some(timeout - Duration::from_secs(1).min(timeout / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_let_go_before_the_server_closes_it() {
        for (value, millis) in [
            ("timeout=5", Some(4000)),
            ("max=100, Timeout = 1", Some(500)),
            ("timeout=0", Some(0)),
            ("timeout=-1", None),
            ("max=5", None),
        ] {
            let headers =
                HeaderMap::from_iter([("keep-alive".parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(idle_time(&headers), millis.map(Duration::from_millis), "{value}");
        }
    }
}
