use std::time::Duration;

use mcp_host_testkit::{Script, skip};
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn shutdown_ends_streams_and_finishes_calls() {
    for revision in ERAS {
        let server = Script::modern().http();
        let served = Served::open(
            builder([("s", server.entry())])
                .limits(limits(|l| l.drain_timeout = Duration::from_secs(3600))),
        )
        .await;
        let client = served.client(revision).start().await;
        let _silent = tokio::net::TcpStream::connect(served.address).await.unwrap();
        let (_stream, call) =
            (client.listen(&[]).await, client.send("tools/call", reporting(8)).await);
        served.shutdown.cancel();
        assert!(call.text().await.contains("structuredContent"));
        soon(served.task).await.unwrap();
    }
}

#[tokio::test]
async fn shutdown_cancels_what_outlasts_the_drain_timeout() {
    for revision in ERAS {
        let server = Script::modern().http();
        let served = Served::open(
            builder([("s", server.entry())]).limits(limits(|l| l.drain_timeout = BRIEF)),
        )
        .await;
        let _call =
            served.client(revision).start().await.send("tools/call", reporting(10_000)).await;
        served.shutdown.cancel();
        skip(BRIEF).await;
        soon(served.task).await.unwrap();
        server.wait_for(|record| record.cancelled().len() == 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_requests_under_labels_that_no_client_chooses() {
    let server = Script::modern().http();
    let served = Served::to(agents(["MARKED"]), builder([("s", server.entry())])).await;
    let (before, client) = (served.metrics().await, served.agent("MARKED", MODERN));
    client.echo("s__echo").await;
    client.call("s__MARKED", json!({})).await.error(200, -32602).await;
    client.send("MARKED/method", json!({})).await.error(404, -32601).await;
    served.agent("MARKED2", MODERN).http("POST", "").await.error(401, -32600).await;
    client.send("ping", json!({"name": 1})).await.error(400, -32602).await;
    served.agent("MARKED", LEGACY).send("ping", json!({})).await.error(400, -32602).await;
    assert_eq!(client.http("PUT", "").await.status, 405);
    let after = served.metrics().await;
    for line in [
        r#"requests_total{method="tools/call",outcome="ok"} 1"#,
        r#"requests_total{method="tools/call",outcome="error"} 1"#,
        r#"requests_total{method="other",outcome="error"} 1"#,
        r#"request_duration_seconds_bucket{le="+Inf",method="tools/call"} 2"#,
        r#"http_refusals_total{status="401"} 1"#,
        r#"requests_total{method="ping",outcome="error"} 2"#,
        r#"http_refusals_total{status="405"} 1"#,
        "agents 1",
    ] {
        assert!(after.contains(&format!("\nmcp_host_gateway_{line}\n")), "{line}\n{after}");
    }
    assert!(!after.contains("MARKED") && after.lines().count() == before.lines().count());
    assert_eq!(served.client(MODERN).at("/healthz").http("GET", "").await.text().await, "ok\n");
}
