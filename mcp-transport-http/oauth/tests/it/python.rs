use std::process::Stdio;
use std::time::Duration;

use mcp_host_core::{Endpoint, Grantee};
use mcp_transport_http::HttpConnector;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::mock::refusal;
use crate::user::{Machine, reject, token};

async fn list_tools(url: &str, token: Option<&str>) -> http::Response<Vec<u8>> {
    let mut request = http::Request::post(url)
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream");
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let request = request.body(br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#.to_vec());
    HttpConnector::new().exchange(request.unwrap(), &Endpoint::http(url), 1 << 20).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Python SDK; `cargo xtask interop` runs it"]
async fn the_python_sdk_accepts_a_login_and_two_refreshes() {
    let python = std::env::var_os("MCP_PEER_PYTHON")
        .expect("set MCP_PEER_PYTHON to a Python that has the package `mcp` 2.x");
    let mut server = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/authorization_server.py"))
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("MCP_PEER_PYTHON can't be run");
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = tokio::time::timeout(Duration::from_secs(120), lines.next_line()).await;
    let url = url.unwrap().unwrap().expect("the server did not start");

    let refused = list_tools(&url, None).await;
    assert_eq!(refused.status(), 401);
    let challenge = refusal(401, refused.headers()["www-authenticate"].to_str().unwrap());
    let (machine, grantee) = (Machine::new(), Grantee::new("notes", Endpoint::http(url.as_str())));
    let credentials = machine.attended(grantee.clone());
    credentials.recover(&challenge, None).await.unwrap();
    let first = token(&credentials).await;
    assert_eq!(list_tools(&url, Some(&first)).await.status(), 200);

    machine.expire();
    let restarted = machine.unattended(grantee);
    reject(&restarted).await.unwrap();
    assert_eq!(list_tools(&url, Some(&first)).await.status(), 401);
    let listed = list_tools(&url, Some(&token(&restarted).await)).await;
    assert!(String::from_utf8_lossy(listed.body()).contains(r#""tools":[]"#), "{listed:?}");
}
