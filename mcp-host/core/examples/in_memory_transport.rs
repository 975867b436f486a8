//! A transport of your own, on this crate alone. Its "server" lives in the process and answers
//! every request with the name of its method.
//!
//! `HostBuilder::connector("mirror", Mirror)` would use it for entries of `"type": "mirror"`.

use futures_util::{FutureExt, StreamExt, stream};
use http::HeaderMap;
use mcp_host_core::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Replies,
    Router, Transport, TransportError, TransportKind,
};

struct Mirror;

impl Connector for Mirror {
    fn connect<'a>(
        &'a self,
        _: &'a Endpoint,
        _: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        Box::pin(async { Ok(Box::new(MirrorTransport(Router::new())) as Box<dyn Transport>) })
    }
}

/// All messages share one channel, so a `Router` sorts them among the waiting requests.
struct MirrorTransport(Router);

impl Transport for MirrorTransport {
    fn send(&self, message: Outgoing) -> Replies {
        let Some(id) = message.request_id() else { return Box::pin(stream::empty()) };
        let replies = match self.0.expect(id) {
            Ok(replies) => replies,
            Err(closed) => return Box::pin(stream::iter([Err(closed)])),
        };
        if let Ok(Message::Request { id, method, .. }) = Message::parse(message.json().as_bytes()) {
            let result = serde_json::value::to_raw_value(&serde_json::json!({"asked": method}));
            self.0.deliver(Message::Response { id: Some(id), outcome: Ok(result.expect("JSON")) });
        }
        replies
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        self.0.unsolicited()
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        self.0.close(TransportError::new(Delivery::Unknown, Cause::Closed, "it was closed"));
        Box::pin(async { Ok(()) })
    }
}

async fn ping() -> Result<(), TransportError> {
    let endpoint = Endpoint::new(TransportKind::Custom("mirror".into()));
    let transport = Mirror.connect(&endpoint, ConnectOptions::new()).await?;
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let mut replies = transport.send(Outgoing::request(1, request.into()));
    while let Some(message) = replies.next().await {
        println!("{}", message?.to_json());
    }
    transport.close(HeaderMap::new()).await
}

fn main() -> Result<(), TransportError> {
    ping().now_or_never().expect("nothing here waits, so no runtime is needed")
}
