use std::time::Duration;

use futures_util::StreamExt;
use http::HeaderMap;
use mcp_host_core::{
    Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Replies, Transport,
    TransportError, TransportKind,
};
use mcp_host_testkit::{Action, Rule, Script, TestServer};
use mcp_transport_http::HttpConnector;
use serde_json::{Value, json};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// Stands in the query of every URL, and must show in no error.
pub(crate) const MARK: &str = "marked-secret";
pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
pub(crate) const DONE: &str = r#"{"jsonrpc":"2.0","id":{id},"result":"done"}"#;

pub(crate) fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

pub(crate) fn endpoint(server: &TestServer) -> Endpoint {
    let is_sse = server.entry()["type"] == "sse";
    let kind = if is_sse { TransportKind::Sse } else { TransportKind::StreamableHttp };
    Endpoint::new(kind).with_url(format!("{}?key={MARK}", server.url()))
}

/// Just enough of a client to drive a transport.
pub(crate) struct Peer {
    pub(crate) transport: Box<dyn Transport>,
    version: &'static str,
}

impl Peer {
    pub(crate) async fn open(
        endpoint: &Endpoint,
        options: ConnectOptions,
    ) -> Result<Self, TransportError> {
        let transport = HttpConnector::new().connect(endpoint, options).await?;
        Ok(Self { transport, version: "2026-07-28" })
    }

    pub(crate) async fn modern(server: &TestServer) -> Self {
        Self::open(&endpoint(server), ConnectOptions::new()).await.unwrap()
    }

    pub(crate) async fn legacy(server: &TestServer) -> Self {
        Self::modern(server).await.initialize().await
    }

    pub(crate) async fn initialize(mut self) -> Self {
        self.version = "2025-11-25";
        let client = json!({"name": "test", "version": "1"});
        let params =
            json!({"protocolVersion": self.version, "capabilities": {}, "clientInfo": client});
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        result(self.transport.send(Outgoing::request(0, hello.to_string()))).await;
        assert!(all(self.notify("notifications/initialized")).await.is_empty());
        self
    }

    /// The headers of every message. `x-owner` stands for a caller's.
    pub(crate) fn headers(&self) -> HeaderMap {
        headers(&[("mcp-protocol-version", self.version), ("x-owner", "ann")])
    }

    pub(crate) fn notify(&self, method: &str) -> Replies {
        let notice = json!({"jsonrpc": "2.0", "method": method}).to_string();
        self.transport.send(Outgoing::one_way(notice).with_headers(self.headers()))
    }

    pub(crate) fn call_with(
        &self,
        id: i64,
        tool: &str,
        arguments: Value,
        mut extra: HeaderMap,
    ) -> Replies {
        let mut meta = json!({"progressToken": id});
        if self.version == "2026-07-28" {
            meta["io.modelcontextprotocol/protocolVersion"] = self.version.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            extra.extend(headers(&[("mcp-method", "tools/call"), ("mcp-name", tool)]));
        }
        extra.extend(self.headers());
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        self.transport.send(Outgoing::request(id, call.to_string()).with_headers(extra))
    }

    pub(crate) fn call(&self, id: i64, tool: &str, arguments: Value) -> Replies {
        self.call_with(id, tool, arguments, HeaderMap::new())
    }

    pub(crate) fn echo(&self, id: i64) -> Replies {
        self.call(id, "echo", json!({"text": "東京"}))
    }

    pub(crate) async fn assert_works(&self, id: i64) {
        assert_eq!(result(self.echo(id)).await["content"][0]["text"], "東京");
    }

    pub(crate) fn listen(&self) -> Replies {
        self.transport.listen(self.headers())
    }

    pub(crate) async fn close(&self) -> Result<(), TransportError> {
        self.transport.close(self.headers()).await
    }
}

/// A script whose `echo` does these things.
pub(crate) fn faulty(script: Script, actions: impl IntoIterator<Item = Action>) -> Script {
    script.rule(actions.into_iter().fold(Rule::tool("echo"), Rule::then))
}

/// The last reply to one call that meets `action`, which the server must see exactly once.
pub(crate) async fn outcome_of(action: Action) -> Result<Message, TransportError> {
    let server = faulty(Script::modern(), [action]).http();
    let last = all(Peer::modern(&server).await.echo(1)).await.pop().unwrap();
    assert_eq!(server.record().received().len(), 1);
    last
}

pub(crate) async fn all(replies: Replies) -> Vec<Result<Message, TransportError>> {
    let all: Vec<_> = tokio::time::timeout(PATIENCE, replies.collect()).await.expect("no end came");
    for error in all.iter().filter_map(|reply| reply.as_ref().err()) {
        assert_discreet(error);
    }
    all
}

pub(crate) fn assert_discreet(error: &TransportError) {
    let shown = format!("{error} {error:?}");
    assert!(!shown.contains(MARK) && !shown.contains("127.0.0.1"), "{shown}");
}

pub(crate) fn payload(last: Result<Message, TransportError>) -> Value {
    match last {
        Ok(Message::Response { outcome: Ok(raw), .. }) => raw.get().parse().unwrap(),
        other => panic!("no result: {other:?}"),
    }
}

pub(crate) async fn result(replies: Replies) -> Value {
    payload(all(replies).await.pop().expect("no reply"))
}

pub(crate) async fn failure(replies: Replies) -> TransportError {
    all(replies).await.pop().expect("no reply").unwrap_err()
}

#[track_caller]
pub(crate) fn assert_failure(
    error: &TransportError,
    delivery: Delivery,
    cause: Cause,
    words: &str,
) {
    assert_eq!((error.delivery(), error.cause()), (delivery, cause), "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert_discreet(error);
}

pub(crate) async fn get(
    url: &str,
    ca_file: Option<&std::path::Path>,
) -> Result<http::Response<Vec<u8>>, TransportError> {
    get_from(&ca_file.into_iter().fold(Endpoint::http(url), Endpoint::with_ca_file)).await
}

pub(crate) async fn get_from(
    endpoint: &Endpoint,
) -> Result<http::Response<Vec<u8>>, TransportError> {
    let request = http::Request::get(endpoint.url().unwrap().expose()).body(Vec::new());
    HttpConnector::new().exchange(request.unwrap(), endpoint, 16).await
}
