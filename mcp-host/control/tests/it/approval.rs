use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing};
use mcp_host::{Caller, Handlers, User};
use mcp_host_control::Verdict;
use mcp_host_testkit::Script;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::{Audit, agent, answers, control, fate, interim};

/// A service that answers with the `status` and `body` in a call's arguments, and what it receives.
async fn service() -> (String, mpsc::UnboundedReceiver<(HeaderMap, Value)>) {
    let (sender, received) = mpsc::unbounded_channel();
    let answer = async move |headers: HeaderMap, Json(call): Json<Value>| {
        let status = StatusCode::from_u16(call["arguments"]["status"].as_u64().unwrap() as u16);
        let body = call["arguments"]["body"].to_string();
        sender.send((headers, call)).unwrap();
        (status.unwrap(), [("location", "/")], body)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/", routing::post(answer))).into_future(),
    );
    (url, received)
}

fn accepting() -> Handlers {
    Handlers::new().form(|_| ready(Ok(json!({"action": "accept"}))))
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_200_that_says_approved_approves() {
    let ((url, mut received), server, audit) =
        (service().await, Script::dual().http(), Audit::new());
    let rules = format!("default: ask\napproval: {{url: '{url}', headers: {{X-Key: k}}}}");
    let control = control(&rules).ask_callers().audit(audit.log());
    let caller = agent(server.entry(), control).with_user(User::new("u1"));
    let call = |status: u16, body: Value| {
        caller.call("s__echo", json!({"status": status, "body": body})).handlers(accepting())
    };

    let yes = json!({"approved": true, "by": "ann"});
    assert_eq!(fate(call(200, yes.clone()).await), "ok");
    let ((headers, body), decision) = (received.recv().await.unwrap(), &audit.records()[0]);
    assert_eq!(headers["x-key"], "k");
    assert_eq!(decision["approved_by"], "ann");
    let expected = json!({"call_id": decision["call_id"], "agent": "billing", "user": "u1", "server": "s",
        "method": "tools/call", "name": "echo", "arguments": {"status": 200, "body": yes}, "rule": "default"});
    assert_eq!(body, expected);

    let error = call(200, json!({"approved": false, "reason": "Not on a Friday."})).await;
    assert!(error.unwrap_err().to_string().ends_with("Not on a Friday."));
    for status in [201, 307, 500] {
        assert_eq!(fate(call(status, yes.clone()).await), "denied default", "{status}");
    }
    for body in [json!({"approved": "true"}), json!({}), json!([true, null, null]), json!(true)] {
        assert_eq!(fate(call(200, body).await), "denied default");
    }
    assert_eq!(server.record().messages("tools/call").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callers_form_decides_only_where_that_is_switched_on() {
    let server = Script::dual().http();
    let (control, (sender, mut forms)) = (control("default: ask"), mpsc::unbounded_channel());
    let unasked = agent(server.entry(), control.clone());
    assert_eq!(fate(unasked.call("s__echo", ()).handlers(accepting()).await), "denied default");

    let agent = agent(server.entry(), control.ask_callers());
    assert!(agent.call("s__echo", ()).await.unwrap_err().to_string().contains("nobody to ask"));
    let arguments = r#"{"text": "\u0064rop\n\u202eé", "n": [1e400, {"a": 1, "a": 2}]}"#;
    let arguments: &RawValue = serde_json::from_str(arguments).unwrap();
    let declining = Handlers::new().form(move |question| {
        sender.send(serde_json::from_str::<Value>(question.params().get()).unwrap()).unwrap();
        ready(Ok(json!({"action": "decline"})))
    });
    assert_eq!(fate(agent.call("s__echo", arguments).handlers(declining).await), "denied default");
    let message = r#"Call the tool "echo" on the server "s"?
  "text": "drop\n\u202eé"
  "n": [1e400,{"a":1,"a":2}]"#;
    let schema = json!({"type": "object", "properties": {}});
    assert_eq!(forms.recv().await.unwrap(), json!({"message": message, "requestedSchema": schema}));
    assert!(server.record().is_empty());
    assert_eq!(fate(agent.call("s__echo", ()).handlers(accepting()).await), "ok");
}

#[tokio::test(start_paused = true)]
async fn silence_denies_after_the_approvals_own_timeout() {
    let server = Script::dual().http();
    let control = control("default: ask").approver(|_| pending());
    let (agent, start) = (agent(server.entry(), control), tokio::time::Instant::now());
    let error = agent.call("s__echo", ()).timeout(Duration::from_secs(1)).await.unwrap_err();
    assert!(error.to_string().ends_with("no answer came within 5m"), "{error}");
    assert_eq!(start.elapsed().as_secs(), 300);
    assert!(server.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn waiting_holds_up_no_other_call_and_is_bounded() {
    let (server, audit) = (Script::dual().http(), Audit::new());
    let rules = "default: ask\nrules: [{effect: allow, tools: add}]\nlimits: [{concurrent: 1}]";
    let (sender, mut asked) = mpsc::unbounded_channel();
    let control = control(rules).audit(audit.log()).approver(move |_| {
        let (decide, verdict) = oneshot::channel();
        sender.send(decide).unwrap();
        async { verdict.await.unwrap() }
    });
    let agent = agent(server.entry(), control);
    let mut waiting = Vec::new();
    let excess = loop {
        let mut call = tokio::spawn(agent.call("s__echo", ()).into_future());
        tokio::select! {
            decide = asked.recv() => waiting.push((decide.unwrap(), call)),
            ended = &mut call => break ended.unwrap(),
        }
    };
    assert_eq!((fate(excess).as_str(), waiting.len()), ("overloaded -", 192));
    assert!(server.record().is_empty());
    assert_eq!(fate(agent.call("s__add", json!({"a": 1, "b": 2})).await), "ok");

    let (decide, call) = waiting.pop().unwrap();
    decide.send(Verdict::approve()).unwrap();
    assert_eq!(fate(call.await.unwrap()), "ok");
    let (decide, call) = waiting.pop().unwrap();
    call.abort();
    assert!(call.await.unwrap_err().is_cancelled() && decide.is_closed());
    assert_eq!(audit.brief(&["decision", "error"]).last().unwrap(), "denied cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_sealed_round_reuses_its_approval_and_budget() {
    let (server, asked) = (Script::modern().http(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&asked);
    let rules = "default: ask\nlimits: [{per: [user], calls: 1, every: 1h}]";
    let control = control(rules).approver(move |call| {
        counter.fetch_add(1, SeqCst);
        ready(if call.user.unwrap() == "ann" { Verdict::approve() } else { Verdict::refuse() })
    });
    let agent = agent(server.entry(), control);
    let [ann, bob] = ["ann", "bob"].map(|id| agent.with_user(User::new(id)));
    let call = |caller: &Caller, message| {
        let call = caller.call("s__elicit", json!({"rounds": 2, "message": message}));
        call.capabilities(json!({"elicitation": {}}))
    };
    let first = interim(call(&ann, "hi").step().await);
    let resume = |caller, message, state: &str| {
        call(caller, message).resume(Some(state), answers(&first)).step()
    };
    let state = first.request_state().unwrap();

    assert_eq!(fate(resume(&bob, "hi", &state).await), "denied default");
    assert_eq!(fate(resume(&ann, "other", &state).await), "rate_limited #1");
    assert_eq!(fate(resume(&ann, "hi", &format!("{state}0")).await), "rate_limited #1");
    assert_eq!(
        fate(resume(&ann, "hi", state.splitn(4, '.').last().unwrap()).await),
        "rate_limited #1"
    );
    let second = interim(resume(&ann, "hi", &state).await);
    assert_eq!(fate(resume(&ann, "hi", &state).await), "rate_limited #1");
    let last = call(&ann, "hi").resume(second.request_state().as_deref(), answers(&second));
    assert!(matches!(last.step().await.unwrap(), mcp_host::Step::Complete(_)));

    let record = server.record();
    assert_eq!((record.calls("elicit").len(), asked.load(SeqCst)), (3, 2));
    assert!(record.calls("elicit").iter().all(|call| !call.raw.contains("mcp-host-round")));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_grant_covers_only_so_many_rounds() {
    let server = Script::modern().http();
    let agent = agent(server.entry(), control("default: allow\nlimits: [{calls: 1, every: 1d}]"));
    let call =
        || agent.call("s__elicit", json!({"rounds": 99})).capabilities(json!({"elicitation": {}}));
    let resume = |input: &mcp_host::InputRequired| {
        call().resume(input.request_state().as_deref(), answers(input)).step()
    };
    let mut input = interim(call().step().await);
    for _ in 0..32 {
        input = interim(resume(&input).await);
    }
    assert_eq!(fate(resume(&input).await), "rate_limited #1");
    assert_eq!(server.record().calls("elicit").len(), 33);
}

#[tokio::test]
async fn a_further_round_does_not_renew_the_hour() {
    let server = Script::modern().http();
    let agent = agent(server.entry(), control("default: allow\nlimits: [{calls: 1, every: 1d}]"));
    let call =
        || agent.call("s__elicit", json!({"rounds": 9})).capabilities(json!({"elicitation": {}}));
    let resume_later = async |input: &mcp_host::InputRequired| {
        mcp_host_testkit::advance(Duration::from_secs(40 * 60)).await;
        call().resume(input.request_state().as_deref(), answers(input)).step().await
    };
    let first = interim(call().step().await);
    let second = interim(resume_later(&first).await);
    assert_eq!(fate(resume_later(&second).await), "rate_limited #1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_waited_through_a_reload_is_judged_by_the_new_rules() {
    use mcp_host::{Agent, Config, Host, Reload};

    let (server, (sender, mut asked)) = (Script::dual().http(), mpsc::unbounded_channel());
    let config = Config::parse(&json!({"mcpServers": {"s": server.entry()}}).to_string()).unwrap();
    let host = Host::builder(config).build();
    let install = |control: mcp_host_control::Control| {
        host.prepare(Reload::new().interceptors(vec![Arc::new(control)])).unwrap().commit()
    };
    install(control("default: ask").approver(move |_| {
        let (decide, verdict) = oneshot::channel();
        sender.send(decide).unwrap();
        async { verdict.await.unwrap() }
    }));
    let agent = host.agent(Agent::anonymous()).unwrap();
    let call = tokio::spawn(agent.call("s__echo", ()).into_future());
    let decide = asked.recv().await.unwrap();
    install(control("default: allow\nrules: [{id: new, effect: deny, tools: echo}]"));
    decide.send(Verdict::approve()).unwrap();
    assert_eq!(fate(call.await.unwrap()), "denied new");
    assert!(server.record().is_empty());
}
