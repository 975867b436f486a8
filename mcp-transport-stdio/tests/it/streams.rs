use std::io;

use mcp_host_core::{
    Cause, ConnectOptions, Connector, Delivery, Endpoint, Outgoing, Transport, TransportKind,
};
use mcp_transport_stdio::{StreamConnector, StreamTransport};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter, DuplexStream, Empty, Sink};

use crate::support::*;

/// A transport whose writer must be flushed, and the server's end of it.
fn pair() -> (StreamTransport, DuplexStream) {
    let (ours, theirs) = tokio::io::duplex(64);
    let (reader, writer) = tokio::io::split(ours);
    (StreamTransport::new(reader, BufWriter::new(writer), ConnectOptions::new()), theirs)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_end_of_the_stream_fails_only_what_is_unanswered() {
    let (transport, mut server) = pair();
    let [first, second] = [1, 2].map(|id| transport.send(Outgoing::request(id, id.to_string())));
    let mut lines = [0; 4];
    server.read_exact(&mut lines).await.unwrap();
    assert_eq!(&lines, b"1\n2\n");
    server.write_all(b"{\"id\":2,\"result\":\"two\"}\n").await.unwrap();
    drop(server);

    assert_eq!(result(second).await, "two");
    let error = failure(first).await;
    assert_eq!((error.delivery(), error.cause()), (Delivery::Unknown, Cause::Closed));
    let late = failure(transport.send(Outgoing::request(3, "3".into()))).await;
    assert_eq!(late.delivery(), Delivery::NotSent);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_writes_what_is_queued_and_then_ends_the_stream() {
    let (transport, mut server) = pair();
    let _unread = transport.send(Outgoing::one_way("bye".into()));
    transport.close(http::HeaderMap::new()).await.unwrap();
    let mut received = String::new();
    server.read_to_string(&mut received).await.unwrap();
    assert_eq!(received, "bye\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_does_not_open_was_not_sent_to() {
    let connector = StreamConnector::new(|endpoint| async move {
        Err::<(Empty, Sink), _>(io::Error::other(format!("no {}", endpoint.kind())))
    });
    let endpoint = Endpoint::new(TransportKind::Custom("socket".into()));
    let error = connector.connect(&endpoint, ConnectOptions::new()).await.err().unwrap();
    assert_eq!(error.delivery(), Delivery::NotSent);
    assert_eq!(error.detail().unwrap().expose(), "no socket");
}
