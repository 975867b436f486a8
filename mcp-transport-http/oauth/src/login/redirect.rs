//! Receives the browser's redirect on loopback.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use mcp_host_core::{AuthError, OAuthSettings, Secret};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use url::Host;

use crate::address;
use crate::callback::Callback;

const DEFAULT_REDIRECT_URI: &str = "http://127.0.0.1/callback";
const MAX_REQUEST_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// Where the browser is sent back to.
pub(super) struct Redirect {
    pub(super) uri: String,
    /// Absent for an HTTPS address, whose answer only the application can bring.
    pub(super) listener: Option<Listener>,
}

impl Redirect {
    pub(super) async fn open(settings: &OAuthSettings) -> Result<Self, AuthError> {
        let written = settings.redirect_uri.as_ref().map_or(DEFAULT_REDIRECT_URI, Secret::expose);
        let mut url = address::parse(written).filter(address::is_secure).ok_or_else(|| {
            AuthError::new("oauth.redirect_uri must be an HTTPS URL, or HTTP on loopback")
        })?;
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
pub(super) struct Listener(TcpListener);

impl Listener {
    /// Waits for the answer that carries `state`. Other requests are turned away, and end nothing.
    pub(super) async fn wait(&self, state: &Secret) -> Result<Callback, AuthError> {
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
