use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_result_does_not_hand_the_operators_key_to_a_client() {
    let server = Script::legacy().http();
    let entry = server.entry_with(json!({"headers": {"X-Api-Key": "key-of-the-operator"}}));
    let served = Served::open(builder([("s", entry)])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        let result = client
            .call("s__fail", json!({"message": "401 for key-of-the-operator"}))
            .await
            .result()
            .await;
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(result["isError"] == true && text.starts_with("401 for [redacted"), "{result}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_childs_stderr_reaches_no_client_over_http() {
    let server = Script::legacy().stdio();
    let served = Served::open(builder([("s", server.entry())])).await;
    let crashed =
        served.client(MODERN).call("s__crash", json!({"code": 3, "stderr": "MARKED"})).await;
    let error = crashed.error(200, -32603).await;
    assert!(
        error["data"]["may_have_run"] == true && !error.to_string().contains("MARKED"),
        "{error}"
    );
}
