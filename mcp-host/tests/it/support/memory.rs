//! A server in this process, on a shared channel as a child has. It does no I/O, so it works under
//! a paused clock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use http::HeaderMap;
use mcp_host::HostBuilder;
use mcp_host::protocol::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Replies,
    Router, Transport, TransportError,
};
use serde_json::{Value, json};

use super::Heard;

type Handler = Arc<dyn Fn(&Value, &Peer) -> bool + Send + Sync>;

/// It has one tool, `work`, which answers after `ms` milliseconds, and logs `log` just before.
#[derive(Clone)]
pub(crate) struct Memory {
    is_modern: bool,
    handlers: Vec<Handler>,
}

/// The server's end of one connection.
#[derive(Clone)]
pub(crate) struct Peer(Router);

struct Connection(Memory, Peer);

impl Memory {
    pub(crate) fn legacy() -> Self {
        Self { is_modern: false, handlers: Vec::new() }
    }

    pub(crate) fn modern() -> Self {
        Self { is_modern: true, handlers: Vec::new() }
    }

    /// Adds a handler, which returns true if it has dealt with the message. It also sees the methods
    /// `open` and `close`.
    pub(crate) fn with(
        mut self,
        handler: impl Fn(&Value, &Peer) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.handlers.push(Arc::new(handler));
        self
    }

    pub(crate) fn on_message(self, hear: impl Fn(Value) + Send + Sync + 'static) -> Self {
        self.with(move |message, _| {
            hear(message.clone());
            false
        })
    }

    fn handle(&self, message: &Value, peer: &Peer) {
        if self.handlers.iter().any(|handler| handler(message, peer)) || message["id"].is_null() {
            return;
        }
        let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
        let arguments = &message["params"]["arguments"];
        let result = match message["method"].as_str() {
            None => return,
            Some("server/discover") if self.is_modern => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities})
            }
            Some("initialize") if !self.is_modern => {
                json!({"protocolVersion": "2025-11-25", "capabilities": capabilities})
            }
            Some("tools/list") => json!({"tools": [{"name": "work"}]}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": "done"}]}),
            Some("ping") => json!({}),
            Some(_) => {
                return peer.refuse(message, json!({"code": -32601, "message": "no such method"}));
            }
        };
        let mut messages = vec![json!({"id": message["id"], "result": result})];
        if let Some(text) = arguments.get("log") {
            messages.insert(0, json!({"method": "notifications/message", "params": {"level": "error", "data": text}}));
        }
        peer.send_after(arguments["ms"].as_u64().unwrap_or(0), messages);
    }
}

impl Peer {
    pub(crate) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.deliver(Message::parse(message.to_string().as_bytes()).unwrap());
    }

    pub(crate) fn send_after(&self, millis: u64, messages: impl IntoIterator<Item = Value>) {
        let (peer, messages): (_, Vec<_>) = (self.clone(), messages.into_iter().collect());
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            messages.into_iter().for_each(|message| peer.send(message));
        });
    }

    pub(crate) fn reply(&self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    pub(crate) fn refuse(&self, request: &Value, error: Value) {
        self.send(json!({"id": request["id"], "error": error}));
    }
}

impl Connector for Memory {
    fn connect<'a>(
        &'a self,
        _: &'a Endpoint,
        _: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        let peer = Peer(Router::new());
        self.handle(&json!({"method": "open"}), &peer);
        Box::pin(async { Ok(Box::new(Connection(self.clone(), peer)) as Box<dyn Transport>) })
    }
}

impl Transport for Connection {
    fn send(&self, message: Outgoing) -> Replies {
        let Self(server, peer) = self;
        let replies = match message.request_id().map(|id| peer.0.expect(id)) {
            Some(Ok(replies)) => replies,
            Some(Err(closed)) => return Box::pin(stream::iter([Err(closed)])),
            None => Box::pin(stream::empty()),
        };
        server.handle(&serde_json::from_str(message.json()).unwrap(), peer);
        replies
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        self.1.0.unsolicited()
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        self.0.handle(&json!({"method": "close"}), &self.1);
        self.1.0.close(TransportError::new(Delivery::Unknown, Cause::Closed, "it was closed"));
        Box::pin(async { Ok(()) })
    }
}

/// A host whose server `s` is `server`, with `extra` in its entry.
pub(crate) fn on_memory(server: Memory, extra: Value) -> HostBuilder {
    let mut entry = json!({"type": "memory", "command": "unused"});
    entry.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    super::builder(json!({"s": entry})).connector("memory", server)
}

/// How many of the messages have this method.
pub(crate) fn count(heard: &Heard<Value>, method: &str) -> usize {
    heard.all().iter().filter(|message| message["method"] == method).count()
}
