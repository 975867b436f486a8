//! The pooled HTTP client, and the rules that every request follows.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mcp_host_core::TransportError;
use reqwest::Response;
use tokio::sync::Semaphore;
use url::Url;

use crate::tls::CaFile;
use crate::{failure, lock, proxy, tls};

/// Node and uvicorn close an idle connection after 5 s. A request that crosses that close on the
/// wire has an unknown outcome, so we let go first.
const POOL_IDLE: Duration = Duration::from_secs(4);
const POOL_PER_HOST: usize = 1024;
const TLS_SETTINGS: usize = 64;
const DRAIN_TIME: Duration = Duration::from_millis(500);
const DRAINS: usize = 256;
const USER_AGENT: &str = concat!("mcp-host/", env!("CARGO_PKG_VERSION"));
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

/// One client for each set of trusted authorities, oldest first.
#[derive(Default)]
pub(crate) struct Clients {
    built: Mutex<VecDeque<(Option<CaFile>, Client)>>,
    is_direct: bool,
}

impl Clients {
    pub(crate) fn direct() -> Self {
        Self { is_direct: true, ..Self::default() }
    }

    pub(crate) fn trusting(&self, ca_file: Option<&Path>) -> Result<Client, TransportError> {
        let ca_file = ca_file.map(CaFile::find).transpose()?;
        let mut clients = lock(&self.built);
        if let Some((_, client)) = clients.iter().find(|(known, _)| *known == ca_file) {
            return Ok(client.clone());
        }
        let client = Client::build(ca_file.as_ref(), self.is_direct)?;
        if clients.len() == TLS_SETTINGS {
            clients.pop_front();
        }
        clients.push_back((ca_file, client.clone()));
        Ok(client)
    }
}

/// A pool of connections. It holds no header of any server or caller.
#[derive(Clone)]
pub(crate) struct Client {
    pool: reqwest::Client,
    drains: Arc<Semaphore>,
}

impl Client {
    fn build(ca_file: Option<&CaFile>, is_direct: bool) -> Result<Self, TransportError> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls::config(ca_file)?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_idle_timeout(POOL_IDLE)
            .pool_max_idle_per_host(POOL_PER_HOST)
            .user_agent(USER_AGENT);
        let builder = if is_direct { builder.no_proxy() } else { proxy::configure(builder)? };
        let pool = builder.build().map_err(failure::of_request)?;
        Ok(Self { pool, drains: Arc::new(Semaphore::new(DRAINS)) })
    }

    pub(crate) fn request(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> impl Future<Output = Result<Response, TransportError>> + use<> {
        let mut request = reqwest::Request::new(method, url.clone());
        *request.headers_mut() = headers;
        *request.body_mut() = body.map(Into::into);
        self.pool.execute(request).map(|outcome| outcome.map_err(failure::of_request))
    }

    pub(crate) fn post_message(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        json: String,
    ) -> impl Future<Output = Result<Response, TransportError>> + use<> {
        let accept = const { HeaderValue::from_static("application/json, text/event-stream") };
        headers.insert(ACCEPT, accept);
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        self.request(Method::POST, url, headers, Some(json.into_bytes()))
    }

    pub(crate) fn get_events(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        after: Option<HeaderValue>,
    ) -> impl Future<Output = Result<Response, TransportError>> + use<> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        headers.extend(after.map(|id| (LAST_EVENT_ID, id)));
        self.request(Method::GET, url, headers, None)
    }

    /// Reads the rest of a body that nobody needs, since dropping it would close its connection.
    /// The task that this may spawn ends with the body, or after [`DRAIN_TIME`].
    pub(crate) fn recycle(&self, mut response: Response) {
        if let Some(Ok(None) | Err(_)) = response.chunk().now_or_never() {
            return;
        }
        let Ok(permit) = Arc::clone(&self.drains).try_acquire_owned() else { return };
        tokio::spawn(tokio::time::timeout(DRAIN_TIME, async move {
            while let Ok(Some(_)) = response.chunk().await {}
            drop(permit);
        }));
    }
}
