use futures_util::{FutureExt, StreamExt};
use mcp_host_core::{Cause, Delivery, Message, Replies, Router, TransportError};
use serde_json::{Value, json};

fn deliver(router: &Router, mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    router.deliver(Message::parse(message.to_string().as_bytes()).unwrap());
}

/// What has arrived so far: each message's method, `response`, or the delivery of an error.
fn arrived(replies: &mut Replies) -> Vec<String> {
    let name = |item: Result<Message, TransportError>| match item {
        Ok(Message::Request { method, .. } | Message::Notification { method, .. }) => method,
        Ok(Message::Response { .. }) => "response".to_owned(),
        Err(error) => format!("{:?}", error.delivery()),
    };
    std::iter::from_fn(|| replies.next().now_or_never().flatten()).map(name).collect()
}

#[test]
fn each_message_reaches_the_request_that_it_names() {
    let router = Router::new();
    let (mut first, mut second) = (router.expect(1).unwrap(), router.expect(2).unwrap());
    let subscribed = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": 2}});
    deliver(&router, json!({"method": "notifications/progress", "params": {"progressToken": 1}}));
    deliver(&router, json!({"method": "changed", "params": subscribed}));
    deliver(&router, json!({"id": 1, "method": "ping"}));
    deliver(&router, json!({"id": "1", "result": {}}));
    assert_eq!(arrived(&mut first), ["notifications/progress", "response"]);
    assert_eq!(arrived(&mut second), ["changed"]);
    assert_eq!(arrived(&mut router.unsolicited()), ["ping"]);
}

#[test]
fn an_abandoned_request_is_forgotten() {
    let router = Router::new();
    drop(router.expect(1).unwrap());
    deliver(&router, json!({"id": 1, "result": {}}));
    assert_eq!(arrived(&mut router.unsolicited()), ["response"]);
    assert_eq!(format!("{router:?}"), "Router { waiting: 0 }");
}

#[test]
fn closing_tells_what_became_of_each_request() {
    let router = Router::new();
    let (mut answered, mut waiting) = (router.expect(1).unwrap(), router.expect(2).unwrap());
    deliver(&router, json!({"id": 1, "result": {}}));
    router.close(TransportError::new(Delivery::NotSent, Cause::Closed, "it exited"));
    assert_eq!(arrived(&mut answered), ["response"]);
    assert_eq!(arrived(&mut waiting), ["Unknown"]);
    assert_eq!(router.expect(3).err().unwrap().delivery(), Delivery::NotSent);
}

#[test]
fn a_flood_of_logs_is_bounded_and_displaces_nothing_else() {
    let router = Router::new();
    deliver(&router, json!({"method": "notifications/tools/list_changed"}));
    (0..5000).for_each(|_| deliver(&router, json!({"method": "notifications/message"})));
    let arrived = arrived(&mut router.unsolicited());
    assert_eq!((arrived.len(), arrived[0].as_str()), (1024, "notifications/tools/list_changed"));
}

#[test]
fn every_part_of_a_message_counts_towards_the_bound() {
    let long = "x".repeat(4 << 20);
    for message in [
        json!({"method": long}),
        json!({"id": long, "method": "ping"}),
        json!({"id": 1, "error": {"code": 1, "message": long}}),
        json!({"id": 1, "error": {"code": 1, "message": "", "data": long}}),
    ] {
        let router = Router::new();
        (0..5).for_each(|_| deliver(&router, message.clone()));
        assert_eq!(arrived(&mut router.unsolicited()).len(), 4);
    }
}
