use std::time::Duration;

use mcp_host_testkit::{Script, skip};
use serde_json::{Value, json};

use crate::support::*;

fn accept() -> Value {
    json!({"action": "accept", "content": {"name": "Ada", "colour": "red"}})
}

/// The parameters of the round after `interim`, with `answer` under each of its keys.
fn next_round(params: &Value, interim: &Value, answer: &Value) -> Value {
    let mut params = params.clone();
    for key in interim["inputRequests"].as_object().unwrap().keys() {
        params["inputResponses"][key] = answer.clone();
    }
    params["requestState"] = interim["requestState"].clone();
    params
}

/// Calls a tool and gives `answer` to each question. Returns the questions' methods and the result.
async fn converse(client: &Client, params: Value, answer: &Value) -> (Vec<Value>, Value) {
    let (mut methods, mut response) = (Vec::new(), client.send("tools/call", params.clone()).await);
    loop {
        let mut message = response.message().await;
        let result = message["result"].take();
        if message["method"].is_string() {
            methods.push(message["method"].take());
            client.tell(json!({"id": message["id"], "result": answer})).await;
        } else if let Some(questions) = result["inputRequests"].as_object() {
            methods.extend(questions.values().map(|question| question["method"].clone()));
            response = client.send("tools/call", next_round(&params, &result, answer)).await;
        } else {
            assert!(result.is_object(), "{message}");
            return (methods, result["structuredContent"].clone());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_question_is_relayed_between_every_pair_of_eras() {
    let sampled =
        json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "hi"}});
    let kinds = [
        ("s__elicit", "elicitation/create", accept()),
        ("s__sample", "sampling/createMessage", sampled),
        ("s__roots", "roots/list", json!({"roots": [{"uri": "file:///work"}]})),
    ];
    for (revision, script) in pairs() {
        for server in [script.clone().stdio(), script.http()] {
            let served = Served::open(builder([("s", server.entry())])).await;
            let client = served.client(revision).answering().start().await;
            for (tool, method, answer) in &kinds {
                let params = json!({"name": tool, "arguments": {"rounds": 2}});
                assert_eq!(
                    converse(&client, params, answer).await,
                    (vec![json!(method); 2], answer.clone())
                );
            }
            assert_eq!(server.record().violations(), [""; 0]);
            served.wait_for_metric("parked_calls 0").await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_cannot_answer_is_never_asked() {
    let (old, new) = (Script::legacy().http(), Script::modern().http());
    let served = Served::open(builder([("old", old.entry()), ("new", new.entry())])).await;
    for revision in ERAS {
        let client = served.client(revision).start().await;
        assert_eq!(client.echo("old__elicit").await, json!({"action": "decline"}));
        assert_eq!(client.echo("old__roots").await, json!({"roots": []}));
        let (status, code) = if revision == MODERN { (400, -32021) } else { (200, -32603) };
        client.call("new__sample", json!({})).await.error(status, code).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_replica_can_finish_a_modern_servers_rounds() {
    let server = Script::modern().http();
    let first = Served::open(builder([("s", server.entry())])).await;
    let second = Served::open(builder([("s", server.entry())])).await;
    let params = json!({"name": "s__elicit"});
    let interim = first.client(MODERN).answering().result("tools/call", params.clone()).await;
    let params = next_round(&params, &interim, &accept());
    assert_eq!(
        second.client(MODERN).answering().result("tools/call", params).await["structuredContent"],
        accept()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_parked_call_is_resumed_once_and_only_by_its_own_agent_and_caller() {
    let server = Script::legacy().http();
    let served = Served::to(agents(["a", "b"]), builder([("s", server.entry())])).await;
    let user = |agent, user| served.agent(agent, MODERN).answering().with("x-user-id", user);
    let (owner, params) = (user("a", "u1"), json!({"name": "s__elicit"}));
    let interim = owner.result("tools/call", params.clone()).await;
    let answer = next_round(&params, &interim, &accept());

    let other_tool = next_round(&json!({"name": "s__echo"}), &interim, &accept());
    for (client, params) in
        [(user("b", "u1"), &answer), (user("a", "u2"), &answer), (owner.clone(), &other_tool)]
    {
        mentions(
            &client.send("tools/call", params.clone()).await.error(200, -32602).await,
            "requestState",
        );
    }
    let unanswered = json!({"name": "s__elicit", "requestState": interim["requestState"]});
    assert_eq!(owner.result("tools/call", unanswered).await, interim);

    let result = owner.with("x-request-id", "r2").result("tools/call", answer.clone()).await;
    assert_eq!(result["structuredContent"], accept());
    owner.send("tools/call", answer).await.error(200, -32602).await;
    assert_eq!(server.record().messages("tools/call").len(), 1);
}

#[tokio::test]
async fn parked_calls_are_bounded_in_number_and_in_time() {
    let server = Script::legacy().http();
    let serve = |limits| Served::open(builder([("s", server.entry())]).limits(limits));
    let params = json!({"name": "s__elicit"});

    let served = serve(limits(|limits| limits.answer_timeout = BRIEF)).await;
    let client = served.client(MODERN).answering();
    let interim = client.result("tools/call", params.clone()).await;
    skip(BRIEF).await;
    server.wait_for(|record| record.cancelled().len() + record.disconnected().len() > 0).await;
    client
        .send("tools/call", next_round(&params, &interim, &accept()))
        .await
        .error(200, -32602)
        .await;
    assert_eq!(server.record().runs("elicit").len(), 1);

    let served = serve(limits(|limits| limits.parked_calls = 1)).await;
    let client = served.client(MODERN).answering();
    client.result("tools/call", params.clone()).await;
    let error = client.send("tools/call", params).await.error(200, -32603).await;
    mentions(&error, "parked_calls");
    assert_eq!(error["data"], json!({"kind": "overloaded", "may_have_run": true}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shared_childs_question_goes_to_one_session_or_to_none() {
    let server = Script::legacy().stdio();
    let served = Served::open(builder([("s", server.entry())])).await;
    let client = served.client(LEGACY).answering().start().await;
    let busy = reporting(10_000);
    let _in_flight = client.with("x-request-id", "r1").send("tools/call", busy).await;

    let (same, params) = (client.with("x-request-id", "r2"), json!({"name": "s__elicit"}));
    assert_eq!(converse(&same, params.clone(), &accept()).await.1, accept());
    for other in [served.client(LEGACY).answering().start().await, client.with("x-user-id", "u2")] {
        assert_eq!(
            converse(&other, params.clone(), &accept()).await,
            (vec![], json!({"action": "decline"}))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_in_front_of_a_gateway_relays_calls_questions_and_changes() {
    for (revision, script) in pairs() {
        let server = script.http();
        let inner = Served::to(
            agents(["a"]),
            builder([("s", server.entry_with(json!({"passthrough": true})))]),
        )
        .await;
        let url = format!("http://{}/agents/a/mcp", inner.address);
        let entry = json!({"url": url, "headers": {"Authorization": "Bearer a-token"}, "passthrough": true});
        let outer = Served::open(builder([("inner", entry)])).await;
        let client = outer.client(revision).answering().with("x-user-id", "u1").start().await;

        let tools = client.tools().await;
        let named = |part: &str| {
            tools.iter().find(|name| name.starts_with(&format!("inner__s__{part}"))).unwrap()
        };
        let headers = &client.echo(named("echo")).await["headers"];
        assert_eq!(
            (&headers["x-user-id"], &headers["authorization"]),
            (&json!("u1"), &Value::Null)
        );
        let params = json!({"name": named("elicit"), "arguments": {"rounds": 2}});
        assert_eq!(converse(&client, params, &accept()).await.1, accept());

        let mut changes = client.listen(&[]).await;
        server.wait_for(|record| !record.listening().is_empty()).await;
        client.call(named("change_tools"), json!({"add": "fresh"})).await.result().await;
        changes.hear("notifications/tools/list_changed").await;
        assert!(client.tools().await.iter().any(|name| name.contains("fresh")));
    }
}

#[tokio::test]
async fn a_parked_call_runs_out_of_its_own_time() {
    let server = Script::legacy().stdio();
    let entry = server.entry_with(json!({"timeout": "40s", "max_timeout": "40s"}));
    let served = Served::open(builder([("s", entry)])).await;
    let (client, params) = (served.client(MODERN).answering(), json!({"name": "s__elicit"}));
    let interim = client.result("tools/call", params.clone()).await;
    skip(Duration::from_secs(41)).await;
    server.wait_for(|record| record.messages("notifications/cancelled").len() == 1).await;
    let late = client.send("tools/call", next_round(&params, &interim, &accept())).await;
    assert_eq!(late.error(200, -32603).await["data"]["kind"], "timeout");
}
