//! `headersHelper`: a command that gives a server's headers.
#![cfg(unix)]

use futures_util::future::try_join_all;
use mcp_host::ErrorKind;
use mcp_host_testkit::{Action, Rule, TestServer};
use serde_json::json;
use tempfile::TempDir;

use crate::support::Kind::*;
use crate::support::*;

/// Its nth run gives `Bearer helped-token-n`.
fn helped(peer: TestServer) -> (Rig, TempDir) {
    let folder = TempDir::new().unwrap();
    let runs = folder.path().join("runs").display().to_string();
    let print = r#"printf '{"Authorization": "Bearer helped-token-%s"}'"#;
    let helper = format!("echo >> '{runs}'; {print} $(wc -l < '{runs}')");
    (Rig::with_entry(peer, json!({"headersHelper": helper})), folder)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_runs_on_connecting_and_once_for_all_calls_that_a_401_refused() {
    let expired = Rule::tool("add")
        .header("authorization", "Bearer helped-token-1")
        .then(Action::status(401));
    let (rig, _folder) = helped(LegacyHttp.with_rule(expired));
    assert_eq!(echoed(rig.echo()).await["headers"]["authorization"], "Bearer helped-token-1");
    try_join_all((0..8).map(|_| rig.call("add", json!({"a": 1, "b": 2})).into_future()))
        .await
        .unwrap();
    assert_eq!(echoed(rig.echo()).await["headers"]["authorization"], "Bearer helped-token-2");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_is_refused_again_ends_the_call_and_stays_out_of_the_error() {
    let refusal = Action::http(401, &[("content-type", "text/plain")], "no: helped-token-2");
    let (rig, _folder) = helped(ModernHttp.with_rule(Rule::any().then(refusal)));
    let error = fails(rig.echo().await, ErrorKind::Auth, &["401", "redacted"]);
    assert!(!error.reason().contains("helped-token") && rig.record().received().len() == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_helper_that_fails_is_named_and_nothing_is_sent() {
    let cases = [
        ("echo hidden-word; exit 3", "3"),
        ("echo hidden-word", "JSON object"),
        (r#"echo '{"Host": "hidden-word"}'"#, "reserved"),
        ("yes hidden-word", "64 KiB"),
    ];
    each(cases, async |(helper, cause)| {
        let rig = Rig::with_entry(ModernHttp.plain(), json!({"headersHelper": helper}));
        let error = fails(rig.echo().await, ErrorKind::Auth, &["`headersHelper`", cause]);
        assert!(!error.reason().contains("hidden-word") && rig.record().is_empty());
    })
    .await;
}
