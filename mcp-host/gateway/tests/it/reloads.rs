use std::sync::Mutex;
use std::sync::mpsc;

use mcp_host::config::Variables;
use mcp_host::{Agent, ServerSpec};
use mcp_host_gateway::Access;
use mcp_host_testkit::Script;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

fn only(agent: Agent, token: &str) -> Access {
    Access::agents([(agent, token)]).unwrap()
}

/// Holds up whoever reads a variable, until its sender is dropped.
struct Gate(tokio::sync::mpsc::UnboundedSender<()>, Mutex<mpsc::Receiver<()>>);

impl Variables for Gate {
    fn value(&self, _: &str) -> Option<String> {
        let _ = self.0.send(());
        let _ = self.1.lock().unwrap().recv();
        Some("value".into())
    }
}

// On one thread, so that a reload which blocked the runtime would stop the test.
#[tokio::test]
async fn requests_go_on_under_the_old_config_and_access_until_both_are_replaced() {
    let (secret, public) = (Script::modern().http(), Script::modern().http());
    let agent = || Agent::new("a").unwrap();
    let servers = [("secret", secret.entry()), ("public", public.entry())];
    let served = Served::to(only(agent().servers(["public"]), "a-token"), builder(servers)).await;
    let client = served.agent("a", MODERN);

    let ((reading, mut is_reading), (open, gate)) =
        (tokio::sync::mpsc::unbounded_channel(), mpsc::channel());
    let wide = only(agent().variables(Gate(reading, Mutex::new(gate))), "a-token");
    let next = config([("added", public.entry_with(json!({"headers": {"X-Key": "${KEY}"}})))]);
    let (reloaded, ()) = tokio::join!(served.gateway.reload(next, wide), async {
        is_reading.recv().await;
        client.echo("public__echo").await;
        for tool in ["secret__echo", "added__echo"] {
            client.call(tool, json!({})).await.error(200, -32602).await;
        }
        drop(open);
    });
    reloaded.unwrap();
    client.echo("added__echo").await;
    client.call("secret__echo", json!({})).await.error(200, -32602).await;
    assert!(secret.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_whose_token_is_replaced_while_its_body_arrives_is_refused() {
    let agent = || Agent::new("a").unwrap();
    let served = Served::to(only(agent(), "old"), builder([])).await;
    let body = request(1, "initialize", json!({"protocolVersion": LEGACY})).to_string();
    let head = format!(
        "POST /agents/a/mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer old\r\n\
         Content-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = tokio::net::TcpStream::connect(served.address).await.unwrap();
    let (mut go_on, mut status) = (*b"HTTP/1.1 100 Continue\r\n\r\n", *b"HTTP/1.1 000");
    stream.write_all(head.as_bytes()).await.unwrap();
    soon(stream.read_exact(&mut go_on)).await.unwrap();
    served.gateway.reload(config([]), only(agent(), "new")).await.unwrap();
    stream.write_all(body.as_bytes()).await.unwrap();
    soon(stream.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 401");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_grant_or_reload_keeps_the_servers_that_were_added_to_an_agent() {
    let (server, served) = (Script::legacy().stdio(), Served::to(agents(["a"]), builder([])).await);
    let agent = served.gateway.host().find_agent("a").unwrap();
    agent.add_server(ServerSpec::from_json("own", &server.entry())).unwrap();
    let client = served.agent("a", MODERN);
    let pid = client.echo("own__echo").await["pid"].take();
    served.gateway.grant(agents(["a", "b"])).unwrap();
    served.gateway.reload(config([]), agents(["a"])).await.unwrap();
    assert_eq!(client.echo("own__echo").await["pid"], pid);
}
