use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host_core::{AuthError, OAuthSettings, Secret};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Host;

use crate::remote::secure_url;

const DEFAULT_REDIRECT_URI: &str = "http://127.0.0.1/callback";
const MAX_REQUEST_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// The authorization server's answer, as the browser brought it.
pub(crate) struct Callback(Vec<(String, Secret)>);

impl Callback {
    /// The answer in `address`, if it belongs to the login that sent `state`.
    pub(crate) fn parse(address: &str, state: &Secret) -> Option<Self> {
        let (_, query) = address.trim().trim_matches(['"', '\'', '<', '>']).split_once('?')?;
        let query = query.split('#').next()?;
        let pairs = url::form_urlencoded::parse(query.as_bytes());
        let callback = Self(pairs.map(|(name, value)| (name.into(), (*value).into())).collect());
        let is_answer = callback.get("code").or(callback.get("error")).is_some();
        (is_answer && callback.get("state") == Some(state)).then_some(callback)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Secret> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

/// Where the browser is sent back to.
pub(crate) struct Redirect {
    pub(crate) uri: String,
    /// Absent for an HTTPS address, whose answer only the application can bring.
    pub(crate) listener: Option<Listener>,
}

impl Redirect {
    pub(crate) async fn open(settings: &OAuthSettings) -> Result<Self, AuthError> {
        let written = settings.redirect_uri.as_ref().map_or(DEFAULT_REDIRECT_URI, Secret::expose);
        let mut url = secure_url("oauth.redirect_uri", written)?;
        let address = match url.host() {
            _ if url.scheme() == "https" => {
                return Ok(Self { uri: written.to_owned(), listener: None });
            }
            Some(Host::Ipv4(address)) => IpAddr::V4(address),
            Some(Host::Ipv6(address)) => IpAddr::V6(address),
            _ => IpAddr::V4(Ipv4Addr::LOCALHOST),
        };
        // `Url` forgets a port that is the scheme's default.
        let written_port = url.port().or_else(|| written.parse::<http::Uri>().ok()?.port_u16());
        let port = written_port.or(settings.callback_port).unwrap_or(0);
        let failed = |error: io::Error| {
            AuthError::new(format!(
                "can't listen for the login on port {port}: {error}; free the port, or change \
                 oauth.callback_port or oauth.redirect_uri"
            ))
        };
        let socket = TcpListener::bind((address, port)).await.map_err(failed)?;
        let bound = Some(socket.local_addr().map_err(failed)?.port());
        // Servers compare it to the letter, and `Url` would add a slash.
        let uri = if written_port == bound {
            written.to_owned()
        } else {
            let _ = url.set_port(bound);
            url.into()
        };
        Ok(Self { uri, listener: Some(Listener(socket)) })
    }
}

/// A loopback port that is open for one login.
pub(crate) struct Listener(TcpListener);

impl Listener {
    /// Waits for the answer that carries `state`. Other requests are turned away, and end nothing.
    pub(crate) async fn wait(&self, state: &Secret) -> Result<Callback, AuthError> {
        // Browsers open spare connections and leave them silent, so all are served at once.
        let mut connections = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.0.accept(), if connections.len() < MAX_CONNECTIONS => {
                    match accepted {
                        Ok((stream, _)) => connections
                            .push(tokio::time::timeout(CONNECTION_TIMEOUT, serve(stream, state))),
                        Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                        Err(error) => {
                            return Err(AuthError::new(format!("the callback failed: {error}")));
                        }
                    }
                }
                Some(served) = connections.next() => {
                    if let Ok(Some(callback)) = served {
                        return Ok(callback);
                    }
                }
            }
        }
    }
}

async fn serve(mut stream: TcpStream, state: &Secret) -> Option<Callback> {
    let callback = Callback::parse(&read_target(&mut stream).await?, state);
    // Fixed words only: nothing that the request holds is shown in the page.
    let (status, words) = match &callback {
        Some(answer) if answer.get("error").is_none() => {
            ("200 OK", "You can close this tab and return to the application.")
        }
        Some(_) => ("200 OK", "The login did not succeed. The application says why."),
        None => ("400 Bad Request", "This is not the answer to the login that is waiting."),
    };
    let page = format!(
        "<!doctype html><html lang=en><title>Login</title>\
         <p style='font: 1.2rem system-ui; margin: 20vh 2rem; text-align: center'>{words}"
    );
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/html; charset=utf-8\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n{page}",
        page.len()
    );
    // The answer counts even if the tab has been closed.
    let _ = stream.write_all(response.as_bytes()).await;
    callback
}

/// The path and query of the request.
async fn read_target(stream: &mut TcpStream) -> Option<String> {
    let mut head = Vec::with_capacity(4096);
    while head.len() < MAX_REQUEST_BYTES && stream.read_buf(&mut head).await.ok()? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head).ok()?.is_complete() {
            return request.path.map(str::to_owned);
        }
    }
    None
}
