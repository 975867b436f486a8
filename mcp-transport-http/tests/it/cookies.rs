use mcp_host_core::{ConnectOptions, Connector};
use mcp_host_testkit::{Action, Rule, Script, TestServer};
use mcp_transport_http::HttpConnector;
use serde_json::json;

use crate::support::*;

/// A server whose first call sets these cookies.
fn setting(cookies: &[&str]) -> TestServer {
    let headers: Vec<_> = cookies.iter().map(|cookie| ("set-cookie", *cookie)).collect();
    Script::modern().rule(Rule::tool("echo").nth(1).then(Action::http(200, &headers, DONE))).http()
}

fn cookies_of_last_call(server: &TestServer) -> Vec<String> {
    let record = server.record();
    let line = record.calls("echo").last().unwrap().header("cookie").unwrap_or_default();
    let mut cookies: Vec<_> = line.split_terminator("; ").map(str::to_owned).collect();
    cookies.sort();
    cookies
}

#[tokio::test(flavor = "multi_thread")]
async fn cookies_return_on_their_own_transport_alone() {
    let first = ["replica=a; Path=/; HttpOnly", "own=theirs", "other=1; Path=/other"];
    let server = setting(&first);
    let connector = HttpConnector::new();
    let [mut ann, mut bob] = [Peer::modern(&server).await, Peer::modern(&server).await];
    for peer in [&mut ann, &mut bob] {
        peer.transport =
            connector.connect(&endpoint(&server), ConnectOptions::new()).await.unwrap();
    }
    result(ann.echo(1)).await;
    bob.assert_works(1).await;
    assert_eq!(cookies_of_last_call(&server), [""; 0]);
    result(ann.call_with(2, "echo", json!({}), headers(&[("cookie", "own=mine")]))).await;
    assert_eq!(cookies_of_last_call(&server), ["own=mine", "replica=a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn cookies_are_bounded() {
    let mut many: Vec<_> = (0..60).map(|number| format!("c{number}=1")).collect();
    many.push(format!("long={}", "x".repeat(5000)));
    let server = setting(&many.iter().map(String::as_str).collect::<Vec<_>>());
    let peer = Peer::modern(&server).await;
    result(peer.echo(1)).await;
    peer.assert_works(2).await;
    let cookies = cookies_of_last_call(&server);
    assert!(cookies.len() == 50 && cookies.iter().all(|cookie| cookie.starts_with('c')));
}
