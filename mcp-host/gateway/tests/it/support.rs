//! A gateway on loopback, and a client that shows what is on the wire.

use std::net::SocketAddr;
use std::pin::Pin;
use std::time::Duration;

use http::{HeaderMap, HeaderName, StatusCode};
use hyper::body::{Body, Incoming};
use hyper_util::rt::TokioIo;
use mcp_host::config::Scope;
use mcp_host::{Agent, Config, Host};
use mcp_host_gateway::{Access, Gateway, GatewayBuilder, Limits};
use mcp_host_testkit::{Action, Latch, Rule, Script, TestServer, skip_when};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const LEGACY: &str = "2025-11-25";
pub(crate) const ERAS: [&str; 2] = [MODERN, LEGACY];
const DEADLINE: Duration = Duration::from_secs(60);
/// A time-out that tests skip to. It comes before their deadline.
pub(crate) const BRIEF: Duration = Duration::from_secs(20);

/// Each era of client, with each era of server.
pub(crate) fn pairs() -> impl Iterator<Item = (&'static str, Script)> {
    ERAS.into_iter().flat_map(|client| ERAS.map(|server| (client, Script::speaking([server]))))
}

/// A rule that answers `method` with this result, in either era.
pub(crate) fn answers(method: &str, mut result: Value) -> Rule {
    result["resultType"] = "complete".into();
    Rule::on(method).then(Action::result(result))
}

/// A server whose first list waits for `latch`, is stale at once, and is never followed by another.
pub(crate) fn ever_slower(latch: &Latch) -> Script {
    let script = Script::modern().only_tools(["echo"]).ttl_ms(0);
    let lists = Rule::on("tools/list");
    script.rule(lists.clone().nth(1).then(latch.wait())).rule(lists.after(1).then(Action::Hang))
}

pub(crate) fn impatient() -> Limits {
    limits(|it| [it.list_timeout, it.startup_timeout] = [BRIEF; 2])
}

/// The tools of a gateway with [`impatient`] limits, while `server` holds back its `nth` list.
pub(crate) async fn tools_without(client: &Client, server: &TestServer, nth: usize) -> Vec<String> {
    let asked = server.wait_for(|record| record.messages("tools/list").len() == nth);
    skip_when(client.tools(), asked, BRIEF).await
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(DEADLINE, future).await.expect("an end within the deadline")
}

pub(crate) fn config<const N: usize>(servers: [(&str, Value); N]) -> Config {
    let entries = servers.map(|(name, entry)| format!("{}: {entry}", json!(name)));
    Config::parse(&format!(r#"{{"mcpServers": {{{}}}}}"#, entries.join(","))).unwrap()
}

/// Lists wait long, so that a loaded machine makes no server late.
pub(crate) fn limits(change: impl FnOnce(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    (limits.list_timeout, limits.startup_timeout) = (DEADLINE, DEADLINE);
    change(&mut limits);
    limits
}

pub(crate) fn builder<const N: usize>(servers: [(&str, Value); N]) -> GatewayBuilder {
    let scope = Scope::new().variables([("PATH", std::env::var("PATH").unwrap())]);
    Gateway::builder(Host::builder(config(servers)).scope(scope)).limits(limits(|_| {}))
}

/// Agents with the switch on, whose tokens are `ID-token`.
pub(crate) fn agents<const N: usize>(ids: [&str; N]) -> Access {
    let agent = |id| (Agent::new(id).unwrap().passthrough(true), format!("{id}-token"));
    Access::agents(ids.map(agent)).unwrap()
}

pub(crate) struct Served {
    pub(crate) gateway: Gateway,
    pub(crate) address: SocketAddr,
    pub(crate) shutdown: CancellationToken,
    pub(crate) task: JoinHandle<()>,
}

impl Served {
    pub(crate) async fn open(builder: GatewayBuilder) -> Self {
        Self::to(Access::open(Agent::anonymous().passthrough(true)), builder).await
    }

    pub(crate) async fn to(access: Access, builder: GatewayBuilder) -> Self {
        let (gateway, shutdown) = (builder.build().unwrap(), CancellationToken::new());
        gateway.grant(access).unwrap();
        let listener = gateway.bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
        let address = listener.address();
        let serving = listener.serve(shutdown.clone().cancelled_owned());
        let task = tokio::spawn(async { serving.await.unwrap() });
        Self { gateway, address, shutdown, task }
    }

    pub(crate) fn client(&self, revision: &'static str) -> Client {
        let (path, headers) = ("/mcp".into(), HeaderMap::new());
        Client { address: self.address, path, revision, headers, capabilities: json!({}) }
    }

    pub(crate) fn agent(&self, id: &str, revision: &'static str) -> Client {
        let client = self.client(revision).at(&format!("/agents/{id}/mcp"));
        client.with("authorization", &format!("Bearer {id}-token"))
    }

    pub(crate) async fn metrics(&self) -> String {
        self.client(MODERN).at("/metrics").http("GET", "").await.text().await
    }

    pub(crate) async fn wait_for_metric(&self, line: &str) {
        let line = format!("\nmcp_host_gateway_{line}\n");
        soon(async {
            while !self.metrics().await.contains(&line) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    address: SocketAddr,
    path: String,
    pub(crate) revision: &'static str,
    pub(crate) headers: HeaderMap,
    capabilities: Value,
}

impl Client {
    /// A modern client of a URL on loopback.
    pub(crate) fn of(url: &str) -> Self {
        let url = url::Url::parse(url).unwrap();
        let address = url.socket_addrs(|| None).unwrap()[0];
        let (path, headers) = (url[url::Position::BeforePath..].into(), HeaderMap::new());
        Self { address, path, revision: MODERN, headers, capabilities: json!({}) }
    }

    pub(crate) fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    /// With this header in place of the usual one. An empty value leaves it out.
    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(HeaderName::try_from(name).unwrap(), value.try_into().unwrap());
        client
    }

    pub(crate) fn answering(self) -> Self {
        self.declaring(json!({"elicitation": {}, "sampling": {}, "roots": {}}))
    }

    pub(crate) fn declaring(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Opens a session, if the revision has them.
    pub(crate) async fn start(self) -> Self {
        if self.revision == MODERN {
            return self;
        }
        let params = json!({"protocolVersion": self.revision, "capabilities": self.capabilities});
        let response = self.send("initialize", params).await;
        let client =
            self.with("mcp-session-id", response.headers["mcp-session-id"].to_str().unwrap());
        client.tell(json!({"method": "notifications/initialized"})).await;
        client
    }

    fn unless_set(&self, name: &str, value: &str) -> Self {
        if self.headers.contains_key(name) { self.clone() } else { self.with(name, value) }
    }

    pub(crate) async fn http(&self, method: &str, body: &str) -> Response {
        let client = (self.unless_set("host", &self.address.to_string()))
            .unless_set("content-type", "application/json")
            .unless_set("accept", "application/json, text/event-stream")
            .unless_set("mcp-protocol-version", self.revision);
        let mut request = http::Request::builder().method(method).uri(&self.path);
        for (name, value) in client.headers.iter().filter(|(_, value)| !value.is_empty()) {
            request = request.header(name, value);
        }
        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        let response = soon(sender.send_request(request.body(body.to_owned()).unwrap())).await;
        let (http::response::Parts { status, headers, .. }, body) = response.unwrap().into_parts();
        Response { status, headers, body, unread: String::new() }
    }

    /// Sends a notification or a response.
    pub(crate) async fn tell(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        assert_eq!(self.http("POST", &message.to_string()).await.status, 202);
    }

    /// Sends a request with the id 1.
    pub(crate) async fn send(&self, method: &str, mut params: Value) -> Response {
        let mut client = self.clone();
        if self.revision == MODERN {
            add_modern_meta(&mut params, &self.capabilities);
            let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
            let name = name.unwrap_or_default();
            client = client.unless_set("mcp-method", method).unless_set("mcp-name", name);
        }
        client.http("POST", &request(1, method, params).to_string()).await
    }

    pub(crate) async fn result(&self, method: &str, params: Value) -> Value {
        self.send(method, params).await.result().await
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Response {
        self.send("tools/call", json!({"name": tool, "arguments": arguments})).await
    }

    /// What a tool that echoes has seen.
    pub(crate) async fn echo(&self, tool: &str) -> Value {
        self.call(tool, json!({})).await.result().await["structuredContent"].take()
    }

    pub(crate) async fn tools(&self) -> Vec<String> {
        column(&self.result("tools/list", json!({})).await["tools"], "name")
    }

    /// Opens the stream of changes to the tools and to these resources.
    pub(crate) async fn listen(&self, uris: &[&str]) -> Response {
        if self.revision != MODERN {
            for uri in uris {
                self.result("resources/subscribe", json!({"uri": uri})).await;
            }
            return self.http("GET", "").await;
        }
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
        let mut stream = self.send("subscriptions/listen", json!({"notifications": filter})).await;
        assert_eq!(stream.message().await["method"], "notifications/subscriptions/acknowledged");
        stream
    }
}

pub(crate) fn add_modern_meta(params: &mut Value, capabilities: &Value) {
    let meta = &mut params["_meta"];
    if meta["io.modelcontextprotocol/protocolVersion"].is_null() {
        meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    }
    meta["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
}

pub(crate) fn request(id: u32, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub(crate) fn column(list: &Value, key: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Incoming,
    unread: String,
}

impl Response {
    async fn read(&mut self) -> Option<()> {
        let frame = soon(std::future::poll_fn(|cx| Pin::new(&mut self.body).poll_frame(cx))).await;
        self.unread += str::from_utf8(frame?.ok()?.data_ref()?).unwrap();
        Some(())
    }

    pub(crate) async fn text(mut self) -> String {
        while self.read().await.is_some() {}
        self.unread
    }

    /// The next event of a stream, or the whole of a JSON body.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.find("\n\n") {
                let event: String = self.unread.drain(..end + 2).collect();
                match event.lines().find_map(|line| line.strip_prefix("data: ")) {
                    Some(data) => return Some(serde_json::from_str(data).unwrap()),
                    None => continue,
                }
            }
            if self.read().await.is_none() {
                return serde_json::from_str(&std::mem::take(&mut self.unread)).ok();
            }
        }
    }

    pub(crate) async fn message(&mut self) -> Value {
        self.next().await.expect("another message")
    }

    /// Passes over messages up to the notification with this method.
    pub(crate) async fn hear(&mut self, method: &str) -> Value {
        loop {
            let mut message = self.message().await;
            if message["method"] == method {
                return message["params"].take();
            }
        }
    }

    pub(crate) async fn result(mut self) -> Value {
        let mut response = self.message().await;
        assert!(response["result"].is_object(), "{}: {response}", self.status);
        response["result"].take()
    }

    /// The error, which must have this HTTP status and this code.
    pub(crate) async fn error(mut self, status: u16, code: i64) -> Value {
        let mut response = self.message().await;
        let actual = (self.status.as_u16(), response["error"]["code"].as_i64());
        assert_eq!(actual, (status, Some(code)), "{response}");
        response["error"].take()
    }
}

#[track_caller]
pub(crate) fn mentions(error: &Value, text: &str) {
    assert!(error["message"].as_str().unwrap().contains(text), "no `{text}` in {error}");
}

/// The parameters of a call that reports every 50 ms, so that its stream shows it to be in flight.
pub(crate) fn reporting(steps: u32) -> Value {
    let arguments = json!({"steps": steps, "ms": 50});
    json!({"name": "s__progress", "arguments": arguments, "_meta": {"progressToken": 1}})
}
