use std::time::Duration;

use mcp_host::Agent;
use mcp_host_gateway::{Access, ErrorKind};
use mcp_host_testkit::{Script, skip, skip_when};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

async fn status(client: Client) -> u16 {
    client.send("server/discover", json!({})).await.status.as_u16()
}

/// Sends `text`, and returns all that arrives until the gateway closes the connection.
async fn exchange(served: &Served, text: &str) -> String {
    let (mut stream, mut answer) =
        (TcpStream::connect(served.address).await.unwrap(), String::new());
    stream.write_all(text.as_bytes()).await.unwrap();
    let _ = soon(stream.read_to_string(&mut answer)).await;
    answer
}

const POST: &str = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n";

#[tokio::test(flavor = "multi_thread")]
async fn only_the_agents_own_token_opens_it() {
    let served = Served::to(agents(["a", "b"]), builder([])).await;
    let client = served.agent("a", MODERN);
    for wrong in [
        "",
        "Bearer",
        "Bearer a-toke",
        "Bearer a-token2",
        "Bearer b-token",
        "Basic a-token",
        "a-token",
    ] {
        let response = client.with("authorization", wrong).send("tools/list", json!({})).await;
        assert_eq!(
            (response.status.as_u16(), &response.headers["www-authenticate"]),
            (401, &"Bearer".parse().unwrap()),
            "{wrong}"
        );
    }
    assert_eq!(status(client.with("authorization", "bearer  a-token")).await, 200);
    assert_eq!(status(client.at("/agents/unknown/mcp")).await, 401);
    mentions(&client.at("/mcp").http("POST", "").await.error(404, -32600).await, "/agents/ID/mcp");

    served.gateway.grant(Access::guarded(Agent::anonymous(), "a-token").unwrap()).unwrap();
    assert_eq!([status(client.at("/mcp")).await, status(served.client(MODERN)).await], [200, 401]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_foreign_origin_or_host_is_refused() {
    let served =
        Served::open(builder([]).allow_origin("https://app.example/").allow_host("proxy.example"))
            .await;
    let cases = [
        ("origin", 200, &["http://localhost:3000", "http://127.0.0.1", "https://app.example"][..]),
        (
            "origin",
            403,
            &[
                "null",
                "https://other.example",
                "http://localhost.other.example",
                "http://app.example",
            ],
        ),
        ("host", 200, &["localhost", "LOCALHOST:1", "[::1]:1", "proxy.example:443"]),
        ("host", 403, &["other.example", "127.0.0.1.other.example", "other.example@localhost"]),
    ];
    for (name, expected, values) in cases {
        for value in values {
            let client = served.client(MODERN).with(name, value);
            assert_eq!(client.at("/metrics").http("GET", "").await.status, expected, "{value}");
            assert_eq!(status(client).await, expected, "{value}");
        }
    }
    assert_eq!(status(served.client(MODERN).with("content-type", "text/plain")).await, 415);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_past_the_limit_is_refused_whether_announced_or_not() {
    let served =
        Served::open(builder([]).limits(limits(|limits| limits.message_bytes = 100))).await;
    let chunked =
        format!("Transfer-Encoding: chunked\r\n\r\n65\r\n{}\r\n0\r\n\r\n", " ".repeat(101));
    for rest in ["Content-Length: 101\r\n\r\n", &chunked] {
        let answer = exchange(&served, &format!("{POST}Connection: close\r\n{rest}")).await;
        assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("message_bytes"), "{answer}");
    }
}

#[tokio::test]
async fn a_request_that_does_not_arrive_loses_its_connection() {
    let ended = async |limits, text: &str| {
        let served = Served::open(builder([]).limits(limits)).await;
        skip_when(exchange(&served, text), served.metrics(), BRIEF).await
    };
    for text in ["", POST] {
        assert_eq!(ended(limits(|limits| limits.header_timeout = BRIEF), text).await, "");
    }
    let unfinished = format!("{POST}Content-Length: 9\r\n\r\n{{");
    let answer = ended(limits(|limits| limits.body_timeout = BRIEF), &unfinished).await;
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_connection() {
    let server = Script::modern().http();
    let limits = limits(|limits| (limits.write_timeout, limits.connections) = (BRIEF, 1));
    let served = Served::open(builder([("s", server.entry())]).limits(limits)).await;
    let bytes = 24 << 20;
    let unread = served.client(MODERN).call("s__large", json!({"bytes": bytes})).await;
    skip(BRIEF).await;
    // There is room for this only once the first connection has been closed.
    served.metrics().await;
    assert!(unread.text().await.len() < bytes);
}

#[tokio::test(flavor = "multi_thread")]
async fn overload_is_503_with_retry_after_and_nothing_is_sent() {
    let server = Script::modern().http();
    let limits = limits(|limits| (limits.requests_in_flight, limits.streams) = (1, 1));
    let served = Served::open(builder([("s", server.entry())]).limits(limits)).await;
    let (client, legacy) = (served.client(MODERN), served.client(LEGACY).start().await);
    let _listening = client.listen(&[]).await;
    let busy = reporting(10_000);
    let busy = client.send("tools/call", busy).await;
    for (response, limit) in [
        (client.call("s__echo", json!({})).await, "`requests_in_flight`"),
        (legacy.http("GET", "").await, "`streams`"),
    ] {
        assert_eq!(response.headers["retry-after"], "1");
        mentions(&response.error(503, -32603).await, limit);
    }
    assert!(server.record().calls("echo").is_empty());
    drop(busy);
    served.wait_for_metric("requests_in_flight 0").await;
    client.echo("s__echo").await;
}

#[tokio::test]
async fn idle_sessions_make_room_and_expire_but_those_in_use_stay() {
    let served = Served::open(builder([]).limits(limits(|limits| limits.sessions = 2))).await;
    let (listening, idle) =
        (served.client(LEGACY).start().await, served.client(LEGACY).start().await);
    let _stream = listening.listen(&[]).await;
    served.client(LEGACY).start().await;
    assert_eq!(idle.send("ping", json!({})).await.status, 404);
    listening.result("ping", json!({})).await;

    let served =
        Served::open(builder([]).limits(limits(|limits| limits.session_idle_timeout = BRIEF)))
            .await;
    let opened = served.client(LEGACY).send("initialize", json!({"protocolVersion": LEGACY})).await;
    assert!(opened.headers.contains_key("mcp-session-id"));
    skip(2 * BRIEF).await;
    served.wait_for_metric("sessions 0").await;
}

#[test]
fn an_origin_or_host_that_could_never_match_is_refused() {
    let origin = |text| builder([]).allow_origin(text).build().err().map(|error| error.kind());
    let host = |text| builder([]).allow_host(text).build().err().map(|error| error.kind());
    for text in ["https://App.example:8443", "http://[::1]:3000/", "vscode-webview://abc"] {
        assert_eq!(origin(text), None, "{text}");
    }
    for text in ["", "*", "null", "app.example", "://app.example", "https://", "https://*.example"]
    {
        assert_eq!(origin(text), Some(ErrorKind::Setting), "{text}");
    }
    for text in ["https://a.example/path", "https://a.example:443", "http://a:x", "http://u@a"] {
        assert_eq!(origin(text), Some(ErrorKind::Setting), "{text}");
    }
    assert_eq!(["proxy.example", "192.0.2.1", "[2001:db8::1]"].map(host), [None; 3]);
    for text in ["", "*", "*.example", "proxy:8443", "https://proxy", "u@proxy"] {
        assert_eq!(host(text), Some(ErrorKind::Setting), "{text}");
    }
}

#[tokio::test]
async fn a_connection_that_stays_idle_after_its_request_is_closed() {
    let limits = limits(|limits| limits.keep_alive_timeout = Duration::from_secs(45));
    let served = Served::open(builder([]).limits(limits)).await;
    let body = request(1, "initialize", json!({"protocolVersion": LEGACY})).to_string();
    let text = format!("{POST}Content-Length: {}\r\n\r\n{body}", body.len());
    let idling = async {
        served.wait_for_metric("sessions 1").await;
        skip(Duration::from_secs(46)).await;
    };
    let (answer, ()) = tokio::join!(exchange(&served, &text), idling);
    assert!(answer.starts_with("HTTP/1.1 200") && !answer.contains("close"), "{answer}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_past_the_room_for_all_is_503_and_gives_its_room_back() {
    let limits = limits(|limits| limits.receiving_bytes = 1000);
    let served = Served::open(builder([]).limits(limits)).await;
    let response = served.client(MODERN).http("POST", &" ".repeat(1001)).await;
    mentions(&response.error(503, -32603).await, "receiving_bytes");
    assert_eq!(status(served.client(MODERN)).await, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_longest_time_means_no_limit() {
    let server = Script::modern().http();
    let limits = limits(|l| {
        [l.answer_timeout, l.list_timeout, l.header_timeout, l.body_timeout] = [Duration::MAX; 4];
        [l.keep_alive_timeout, l.write_timeout, l.drain_timeout] = [Duration::MAX; 3];
        l.session_idle_timeout = Duration::MAX;
    });
    let served = Served::open(builder([("s", server.entry())]).limits(limits)).await;
    let (client, bytes) = (served.client(LEGACY).start().await, 8 << 20);
    assert!(client.call("s__large", json!({"bytes": bytes})).await.text().await.len() > bytes);
    served.shutdown.cancel();
    soon(served.task).await.unwrap();
}
