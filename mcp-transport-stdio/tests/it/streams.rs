use std::io;

use futures_util::FutureExt;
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

/// On one thread, where the writer's task runs only when the test waits.
#[tokio::test]
async fn lines_gather_only_until_they_are_half_of_what_is_in_flight() {
    let (transport, mut server) = pair();
    tokio::task::yield_now().await;
    let (mut in_flight, mut lines) = (Vec::new(), [0; 8]);
    for (id, written) in [(1, "1\n"), (2, "2\n"), (3, ""), (4, "3\n4\n"), (5, "")] {
        in_flight.push(transport.send(Outgoing::request(id, id.to_string())));
        let length = server.read(&mut lines).now_or_never().map_or(0, Result::unwrap);
        assert_eq!(&lines[..length], written.as_bytes(), "{id}");
    }
    assert_eq!(server.read(&mut lines).await.unwrap(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_that_meet_a_full_stream_follow_whole_and_in_order() {
    let (transport, mut server) = pair();
    let lines: Vec<_> = (0..200).map(|number| format!("{number:0100}")).collect();
    let mut received = vec![0; 200 * 101];
    let sending = async {
        for line in &lines {
            drop(transport.send(Outgoing::one_way(line.clone())));
            tokio::task::yield_now().await;
        }
    };
    tokio::join!(sending, server.read_exact(&mut received)).1.unwrap();
    assert_eq!(String::from_utf8(received).unwrap(), lines.join("\n") + "\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn lines_of_many_threads_arrive_whole_and_each_thread_keeps_its_order() {
    let (transport, mut server) = pair();
    let sending = tokio::task::spawn_blocking(move || {
        std::thread::scope(|threads| {
            for thread in 0..4 {
                let lines = (0..500).map(move |number| format!("{thread} {number:03}"));
                threads.spawn(|| lines.for_each(|it| drop(transport.send(Outgoing::one_way(it)))));
            }
        });
        transport
    });
    let mut received = vec![0; 4 * 500 * 6];
    server.read_exact(&mut received).await.unwrap();
    drop(sending.await.unwrap());
    let received = String::from_utf8(received).unwrap();
    for thread in ["0 ", "1 ", "2 ", "3 "] {
        let numbers = received.lines().filter_map(|line| line.strip_prefix(thread));
        assert!(numbers.map(|number| number.parse::<u32>().unwrap()).eq(0..500), "{received}");
    }
}
