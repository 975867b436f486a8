use mcp_host_core::{
    Cause, ConnectOptions, Connector, Delivery, Endpoint, Outgoing, TransportKind,
};
use mcp_host_testkit::{Action, Rule, Script};
use mcp_transport_http::HttpConnector;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_unusable_endpoint_is_refused_before_any_request() {
    let server = Script::modern().http();
    let address = server.address();
    for (endpoint, words) in [
        (Endpoint::new(TransportKind::StreamableHttp), "no URL"),
        (Endpoint::http(format!("/{MARK}")), "not valid"),
        (Endpoint::http(format!("ws://{address}/{MARK}")), "http:// or https://"),
        (Endpoint::http(format!("http://{address}/\n{MARK}")), "control character"),
        (Endpoint::http(format!("http://ann:{MARK}@{address}/")), "user or password"),
        (endpoint(&server).with_kind(TransportKind::Stdio), "not an HTTP transport"),
    ] {
        let error = Peer::open(&endpoint, ConnectOptions::new()).await.err().unwrap();
        assert_failure(&error, Delivery::NotSent, Cause::Io, words);
    }
    assert!(server.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_connection_was_not_sent() {
    // Bound, so that the port stays ours, and not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = Endpoint::http(format!("http://{}/{MARK}", socket.local_addr().unwrap()));
    let peer = Peer::open(&endpoint, ConnectOptions::new()).await.unwrap();
    assert_failure(&failure(peer.echo(1)).await, Delivery::NotSent, Cause::Io, "cannot connect");

    let sse = Peer::open(&endpoint.with_kind(TransportKind::Sse), ConnectOptions::new()).await;
    assert_failure(&sse.err().unwrap(), Delivery::NotSent, Cause::Io, "cannot connect");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_on_a_reused_connection_that_drops_is_not_sent_again() {
    let drop_second = Rule::tool("echo").nth(2).then(Action::Run).then(Action::Drop);
    let server = Script::modern().rule(drop_second).http();
    let peer = Peer::modern(&server).await;
    peer.assert_works(1).await;
    assert_failure(&failure(peer.echo(2)).await, Delivery::Unknown, Cause::Io, "broke");
    peer.assert_works(3).await;
    let record = server.record();
    assert_eq!(record.calls("echo").iter().map(|call| call.id()).collect::<Vec<_>>(), [1, 2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_reused_after_json_and_after_an_event_stream() {
    for script in [Script::modern(), Script::modern().sse_replies()] {
        let server = script.http();
        let peer = Peer::modern(&server).await;
        for id in 0..40 {
            // As a host does, which reads no further than the response.
            futures_util::StreamExt::next(&mut peer.echo(id)).await.unwrap().unwrap();
        }
        let record = server.record();
        let used: std::collections::BTreeSet<_> =
            record.received().iter().map(|r| r.connection).collect();
        assert!(used.len() <= 10, "{} connections", used.len());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn transports_that_share_a_connector_share_no_header_or_session() {
    let (server, connector) = (Script::legacy().http(), HttpConnector::new());
    let options = ConnectOptions::new().with_headers(headers(&[("x-opening", "1")]));
    let mut peer = Peer::modern(&server).await;
    peer.transport = connector.connect(&endpoint(&server), options.clone()).await.unwrap();
    let peer = peer.initialize().await;
    let own = headers(&[("x-once", "1"), ("accept", "text/html"), ("user-agent", "mine")]);
    result(peer.call_with(1, "echo", serde_json::json!({}), own)).await;
    let other = connector.connect(&endpoint(&server), options).await.unwrap();
    all(other.send(Outgoing::one_way("{}".into()))).await;

    let record = server.record();
    let [.., call, bare] = record.received()[..] else { panic!("too few requests") };
    assert_eq!(call.header_values("accept"), ["application/json, text/event-stream"]);
    assert_eq!(call.header_values("user-agent"), ["mine"]);
    assert_eq!(call.query, format!("key={MARK}"));
    let mut names: Vec<_> = bare.headers.iter().map(|(name, _)| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(
        names,
        ["accept", "accept-encoding", "content-length", "content-type", "host", "user-agent"]
    );
    assert!(bare.header("user-agent").unwrap().starts_with("mcp-host/"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_exchange_gives_any_status_and_bounds_the_body() {
    let target = Script::modern().http();
    let server = Script::modern()
        .rule(Rule::http("POST").then(Action::http(307, &[("location", &target.url())], "moved")))
        .rule(Rule::http("GET").then(Action::http(200, &[], "seventeen bytes !")))
        .http();
    let request = http::Request::post(server.url()).header("x-own", "1").body(b"a=b".to_vec());
    let unrelated = endpoint(&target);
    let response = HttpConnector::new().exchange(request.unwrap(), &unrelated, 5).await.unwrap();
    assert_eq!((response.status().as_u16(), &response.body()[..]), (307, &b"moved"[..]));
    assert_eq!(response.headers()["location"], target.url());
    assert!(target.record().received().is_empty());
    let record = server.record();
    assert_eq!(
        (&*record.received()[0].raw, record.received()[0].header("x-own")),
        ("a=b", Some("1"))
    );

    let error = get(&server.url(), None).await.unwrap_err();
    assert_failure(&error, Delivery::Unknown, Cause::Protocol, "limit of 16 bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_is_not_kept_longer_than_the_server_announces() {
    for (announced, is_reused) in [("timeout=60", true), ("timeout=0, max=9", false)] {
        let reply = Action::http(200, &[JSON, ("keep-alive", announced)], DONE);
        let server = faulty(Script::modern(), [reply]).http();
        let peer = Peer::modern(&server).await;
        for id in 0..10 {
            result(peer.echo(id)).await;
        }
        let record = server.record();
        let used: std::collections::BTreeSet<_> =
            record.received().iter().map(|r| r.connection).collect();
        assert_eq!(used.len() < 10, is_reused, "{announced}");
    }
}
