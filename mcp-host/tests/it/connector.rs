//! A transport of the application's own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream;
use http::HeaderMap;
use mcp_host::Handlers;
use mcp_host::protocol::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Replies,
    Router, Transport, TransportError,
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

#[tokio::test(flavor = "multi_thread")]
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

#[tokio::test(flavor = "multi_thread")]
async fn a_connector_chosen_at_run_time_replaces_a_built_in_one_in_any_spelling() {
    let heard = Heard::new();
    let chosen: Box<dyn Connector> = Box::new(InMemory(Arc::new(heard.sink())));
    let servers = json!({"m": {"command": "no-such-command", "args": ["first"]}});
    let host = builder(servers).connector("Std-IO", Arc::new(chosen)).build();
    assert_eq!(host.agent(bot()).unwrap().call("m__hello", ()).await.unwrap().text(), "hello");
    assert_eq!(heard.all()[0], "first");
}

/// Leaves a call without arguments unanswered. On any other it asks a question, and its `send`
/// returns only when that has been answered, as if the sender's thread had been descheduled.
#[derive(Clone)]
struct Hasty(Router, Arc<Heard<Value>>);

impl Connector for Hasty {
    fn connect<'a>(
        &'a self,
        _: &'a Endpoint,
        _: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Transport>) })
    }
}

impl Transport for Hasty {
    fn send(&self, message: Outgoing) -> Replies {
        let Self(router, heard) = self;
        let sent: Value = serde_json::from_str(message.json()).unwrap();
        heard.sink()(sent.clone());
        match (sent["method"].as_str(), sent["params"]["arguments"].get("asks")) {
            (None, _) => return Box::pin(stream::empty()),
            (Some("tools/call"), None) => return Box::pin(stream::pending()),
            (Some("tools/call"), Some(_)) => {
                let question = br#"{"jsonrpc":"2.0","id":"q","method":"elicitation/create"}"#;
                router.deliver(Message::parse(question).unwrap());
                let since = Instant::now();
                while heard.all().iter().all(|sent| sent["id"] != "q") && since.elapsed() < PATIENCE
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
            _ => {}
        }
        InMemory(Arc::new(drop)).send(message)
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        self.0.unsolicited()
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        Box::pin(async { Ok(()) })
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_question_that_overtakes_its_sender_does_not_reach_another_caller() {
    let heard = Arc::new(Heard::<Value>::new());
    let host = builder(json!({"m": {"type": "memory", "command": "m"}}))
        .connector("memory", Hasty(Router::new(), Arc::clone(&heard)))
        .handlers(Handlers::new().form(|_| async { Ok(json!({"action": "accept"})) }));
    let agent = host.build().agent(bot()).unwrap();
    let _waiting = tokio::spawn(agent.with_identity("a").call("m__hello", ()).into_future());
    until(|| heard.all().iter().any(|sent| sent["method"] == "tools/call")).await;
    agent.with_identity("b").call("m__hello", json!({"asks": true})).await.unwrap();
    assert_eq!(heard.all().last().unwrap()["result"], json!({"action": "decline"}));
}
