use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;
use h2::Reason;
use mcp_host_core::{Cause, ConnectOptions, Delivery, Endpoint};
use tokio::net::TcpListener;
use tokio::sync::Barrier;

use crate::support::*;
use crate::tls::{Authority, for_loopback, server_config};

enum Step {
    /// Answers, once the barrier lets it.
    Answer(Arc<Barrier>),
    Reset(Reason),
    /// Says GOAWAY, and names this request as the last that it took.
    GoAway(Reason),
}

/// A peer of a server that allows 100 streams and gives its nth request `script(n)`, and the count
/// of requests.
async fn serve(script: impl Fn(usize) -> Step + Send + Sync + 'static) -> (Peer, Arc<AtomicUsize>) {
    let authority = Authority::new("ours");
    let mut config = server_config(authority.issue(for_loopback()), None);
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = Endpoint::http(format!("https://{}/", listener.local_addr().unwrap()));
    let requests = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&requests);
    let script = Arc::new(move || script(count.fetch_add(1, SeqCst)));
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (handshake, script) = (acceptor.accept(socket), Arc::clone(&script));
            tokio::spawn(async move { connection(handshake.await.ok()?, &*script).await });
        }
    });
    let endpoint = endpoint.with_ca_file(authority.file());
    (Peer::open(&endpoint, ConnectOptions::new()).await.unwrap(), requests)
}

async fn connection(
    socket: tokio_rustls::server::TlsStream<tokio::net::TcpStream>,
    script: impl Fn() -> Step,
) -> Option<()> {
    let handshake = h2::server::Builder::new().max_concurrent_streams(100).handshake(socket);
    let mut connection = handshake.await.ok()?;
    loop {
        let (request, mut respond) = connection.accept().await?.ok()?;
        match script() {
            Step::Reset(reason) => respond.send_reset(reason),
            Step::GoAway(reason) => connection.abrupt_shutdown(reason),
            Step::Answer(barrier) => drop(tokio::spawn(async move {
                barrier.wait().await;
                let mut body = respond.send_response(http::Response::new(()), false).unwrap();
                let done = bytes::Bytes::from(r#"{"jsonrpc":"2.0","result":"done"}"#);
                body.send_data(done, true).unwrap();
                drop(request);
            })),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_stream_is_sent_again_and_at_last_counts_as_not_sent() {
    let (peer, requests) = serve(|nth| match nth {
        2 => Step::Answer(Arc::new(Barrier::new(1))),
        _ => Step::Reset(Reason::REFUSED_STREAM),
    })
    .await;
    assert_eq!(result(peer.echo(1)).await, "done");
    assert_eq!(requests.load(SeqCst), 3);
    assert_failure(&failure(peer.echo(2)).await, Delivery::NotSent, Cause::Io, "did not take");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_may_have_run_is_not_sent_again() {
    for reason in [Reason::NO_ERROR, Reason::INTERNAL_ERROR] {
        for step in [Step::Reset, Step::GoAway] {
            let (peer, requests) = serve(move |_| step(reason)).await;
            assert_eq!(failure(peer.echo(1)).await.delivery(), Delivery::Unknown);
            assert_eq!(requests.load(SeqCst), 1);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn more_requests_overlap_than_one_connection_allows() {
    let all_at_once = Arc::new(Barrier::new(150));
    let (peer, _) = serve(move |_| Step::Answer(Arc::clone(&all_at_once))).await;
    let results = join_all((0..150).map(|id| result(peer.echo(id)))).await;
    assert_eq!(results, ["done"; 150]);
}
