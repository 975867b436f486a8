//! A transport of the application's own.

use std::sync::Arc;

use futures_util::stream;
use http::HeaderMap;
use mcp_host::protocol::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Replies,
    Transport, TransportError,
};
use serde_json::{Value, json};

use crate::support::*;

/// A legacy server in memory, which reports what happens to it and fails to close.
#[derive(Clone)]
struct InMemory(Arc<dyn Fn(String) + Send + Sync>);

impl Connector for InMemory {
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        _: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        self.0(endpoint.command().unwrap().args()[0].expose().to_owned());
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Transport>) })
    }
}

impl Transport for InMemory {
    fn send(&self, message: Outgoing) -> Replies {
        let request: Value = serde_json::from_str(message.json()).unwrap();
        let method = request["method"].as_str().unwrap();
        self.0(method.to_owned());
        let result = match method {
            "initialize" => json!({"protocolVersion": "2025-06-18", "capabilities": {}}),
            "tools/list" => json!({"tools": [{"name": "hello"}]}),
            "tools/call" => json!({"content": [{"type": "text", "text": "hello"}]}),
            _ => json!({}),
        };
        let reply = message.request_id().map(|id| {
            let reply = json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
            Ok(Message::parse(reply.as_bytes()).unwrap())
        });
        Box::pin(stream::iter(reply))
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        Box::pin(stream::empty())
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        self.0("close".to_owned());
        Box::pin(async { Err(TransportError::new(Delivery::Unknown, Cause::Io, "it is stuck")) })
    }
}

#[tokio::test]
async fn a_custom_connector_gets_resolved_values_and_the_whole_lifecycle() {
    let heard = Heard::new();
    let servers = json!({"m": {"type": "memory", "command": "m", "args": ["{agent_id}"]}});
    assert!(agent_on(servers.clone()).call("m__hello", ()).await.is_err());

    let host = builder(servers).connector("memory", InMemory(Arc::new(heard.sink()))).build();
    let agent = host.agent(bot()).unwrap();
    assert_eq!(agent.call("m__hello", ()).await.unwrap().text(), "hello");
    mentions(&host.shutdown().await.unwrap_err(), &["`m`", "it is stuck"]);
    let steps =
        "bot server/discover initialize notifications/initialized tools/list tools/call close";
    assert_eq!(heard.all().join(" "), steps);
}

#[tokio::test]
async fn a_connector_chosen_at_run_time_replaces_a_built_in_one_in_any_spelling() {
    let heard = Heard::new();
    let chosen: Box<dyn Connector> = Box::new(InMemory(Arc::new(heard.sink())));
    let servers = json!({"m": {"command": "no-such-command", "args": ["first"]}});
    let host = builder(servers).connector("Std-IO", Arc::new(chosen)).build();
    assert_eq!(host.agent(bot()).unwrap().call("m__hello", ()).await.unwrap().text(), "hello");
    assert_eq!(heard.all()[0], "first");
}
