//! Tasks, between clients and servers of either era.

use mcp_host_testkit::{Script, skip};
use serde_json::{Value, json};

use crate::support::*;

async fn with_tasks(client: Client) -> Client {
    let capabilities =
        json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}});
    client.declaring(capabilities).start().await
}

/// Returns the parameters that name the task.
async fn start(client: &Client, tool: &str, seconds: u32) -> Value {
    let call = json!({"name": tool, "arguments": {"seconds": seconds}, "task": {}});
    let created = client.result("tools/call", call).await;
    let task = if client.revision == MODERN { &created } else { &created["task"] };
    assert_eq!(task["status"], "working", "{created}");
    json!({"taskId": task["taskId"]})
}

async fn until(client: &Client, task: &Value, is_reached: impl Fn(&Value) -> bool) -> Value {
    soon(async {
        loop {
            let state = client.result("tasks/get", task.clone()).await;
            if is_reached(&state) {
                return state;
            }
            tokio::task::yield_now().await;
        }
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_without_tasks_gets_a_plain_result() {
    for (revision, script) in pairs() {
        let server = script.tasks().http();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = served.client(revision).start().await;
        assert!(
            !client.result("tools/list", json!({})).await.to_string().contains(r#":"required""#)
        );
        let result = client.call("s__report", json!({})).await.result().await;
        assert_eq!(result["content"][0]["text"], "report is done: {}");
        assert!(!result.to_string().contains("task"), "{result}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_asks_and_ends_in_the_clients_own_era() {
    let answer = json!({"action": "accept", "content": {"confirm": "yes"}});
    for (revision, script) in pairs() {
        let server = script.tasks().http();
        let served = Served::open(builder([("s", server.entry())])).await;
        let client = with_tasks(served.client(revision)).await;
        let task = start(&client, "s__confirm_delete", 0).await;
        let asking = until(&client, &task, |it| it["status"] == "input_required").await;
        let result = if revision == MODERN {
            let key = asking["inputRequests"].as_object().unwrap().keys().next().unwrap();
            let update = json!({"taskId": task["taskId"], "inputResponses": {key: answer}});
            client.result("tasks/update", update).await;
            until(&client, &task, |it| it["status"] == "completed").await["result"].take()
        } else {
            let mut stream = client.send("tasks/result", task.clone()).await;
            let question = stream.message().await;
            assert_eq!(question["params"]["_meta"]["io.modelcontextprotocol/related-task"], task);
            client.tell(json!({"id": question["id"], "result": answer})).await;
            stream.result().await
        };
        assert!(result["content"][0]["text"].as_str().unwrap().contains("yes"), "{result}");

        let task = start(&client, "s__protocol_error_job", 0).await;
        let mut failed = until(&client, &task, |it| it["status"] == "failed").await;
        if revision == LEGACY {
            failed["error"] = client.send("tasks/result", task).await.error(200, -32603).await;
        }
        mentions(&failed["error"], "the job broke");
        assert!(server.record().violations().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_belongs_to_its_agent_and_cancelling_reaches_the_server() {
    for (revision, script) in pairs() {
        let server = script.tasks().http();
        let served = Served::to(agents(["a", "b"]), builder([("s", server.entry())])).await;
        let task = start(&with_tasks(served.agent("a", revision)).await, "s__report", 600).await;
        server.wait_for(|it| !it.messages("tasks/get").is_empty()).await;
        let other = with_tasks(served.agent("b", revision)).await;
        for method in ["tasks/get", "tasks/cancel"] {
            mentions(
                &other.send(method, task.clone()).await.error(200, -32602).await,
                "no such task",
            );
        }
        let again = with_tasks(served.agent("a", revision)).await;
        assert_eq!(again.result("tasks/get", task.clone()).await["status"], "working");
        again.result("tasks/cancel", task.clone()).await;
        assert_eq!(again.result("tasks/get", task).await["status"], "cancelled");
        server.wait_for(|it| it.messages("tasks/cancel").len() == 1).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_belongs_to_its_caller_within_an_agent() {
    let server = Script::modern().tasks().http();
    let served = Served::to(agents(["a"]), builder([("s", server.entry())])).await;
    let client = with_tasks(served.agent("a", MODERN)).await;
    let [ada, bob] = ["ada", "bob"].map(|user| client.with("x-user-id", user));
    let task = start(&ada, "s__report", 0).await;
    bob.send("tasks/get", task.clone()).await.error(200, -32602).await;
    until(&ada, &task, |it| it["status"] == "completed").await;
}

#[tokio::test]
async fn tasks_are_bounded_in_number_size_and_time() {
    let server = Script::modern().tasks().http();
    let small = limits(|it| (it.tasks, it.task_bytes) = (4, 8));
    let served = Served::open(builder([("s", server.entry())]).limits(small)).await;
    let client = with_tasks(served.client(MODERN)).await;
    let task = start(&client, "s__report", 0).await;
    mentions(&until(&client, &task, |it| it["status"] == "failed").await["error"], "`task_bytes`");
    let mut last = Value::Null;
    for _ in 0..4 {
        last = client.call("s__report", json!({})).await.message().await;
    }
    mentions(&last["error"], "`tasks`");

    let server = Script::modern().tasks().http();
    let brief = limits(|it| it.task_lifetime = BRIEF);
    let served = Served::open(builder([("s", server.entry())]).limits(brief)).await;
    start(&with_tasks(served.client(MODERN)).await, "s__report", 600).await;
    skip(BRIEF).await;
    server.wait_for(|it| it.messages("tasks/cancel").len() == 1).await;
}
