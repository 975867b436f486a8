//! A small web site on loopback, for the authorization servers.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use url::form_urlencoded;

use super::request;
use crate::Received;

pub(crate) type Form = HashMap<String, String>;
/// Dropping it ends the site.
pub(crate) type Stop = oneshot::Sender<()>;

/// A free port, and its origin.
pub(crate) fn bind() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    (listener, origin)
}

/// Serves on a thread of its own. `answer` gives the whole HTTP response.
pub(crate) fn serve(
    listener: std::net::TcpListener,
    answer: impl Fn(Received) -> String + Send + Sync + 'static,
) -> Stop {
    let ((stop, stopped), answer) = (oneshot::channel(), Arc::new(answer));
    let accept = async move {
        let listener = TcpListener::from_std(listener).unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(converse(socket, Arc::clone(&answer)));
        }
    };
    std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.spawn(accept);
        let _ = runtime.block_on(stopped);
    });
    stop
}

async fn converse(socket: TcpStream, answer: Arc<impl Fn(Received) -> String>) {
    let mut socket = BufReader::new(socket);
    while let Ok(received) = request::read(&mut socket).await {
        if socket.write_all(answer(received).as_bytes()).await.is_err() {
            return;
        }
    }
}

pub(crate) fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

pub(crate) fn success(body: Option<Value>) -> String {
    match body {
        Some(body) => response("200 OK", "", &body),
        None => response("400 Bad Request", "", &json!({"error": "invalid_grant"})),
    }
}

pub(crate) fn response(status: &str, headers: &str, body: &Value) -> String {
    let body = body.to_string();
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\n{headers}content-type: application/json\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}
