//! Elicitation, sampling and roots, in both eras.

use std::future::ready;
use std::sync::Arc;

use mcp_host::{ErrorKind, Handlers, Question, RpcError, Step};
use mcp_host_testkit::{Action, Rule, TestServer};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::Kind::*;
use crate::support::*;

/// Who a question is for, as `agent/server/user`.
fn addressee(question: &Question) -> String {
    let user = question.identity().headers().get("x-user-id");
    let user = user.map_or("nobody", |user| user.to_str().unwrap());
    format!("{}/{}/{user}", question.agent_id().unwrap(), question.server_id())
}

fn form() -> Handlers {
    Handlers::new()
        .form(|q| ready(Ok(json!({"action": "accept", "content": {"name": addressee(&q)}}))))
}

fn all() -> Handlers {
    form()
        .sampling(|q| {
            ready(Ok(json!({"model": addressee(&q), "role": "assistant", "content": {}})))
        })
        .roots(|q| ready(Ok(json!({"roots": [{"uri": "file:///", "name": addressee(&q)}]}))))
}

fn handled(peer: TestServer, handlers: Handlers) -> Rig {
    Rig::with_host(peer, |host| host.handlers(handlers))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_reaches_its_handler_with_the_agent_and_the_caller() {
    each(ALL, async |kind| {
        let rig = handled(kind.plain(), all());
        let ask =
            async |user, tool| echoed(rig.as_user(user).call(tool, json!({"rounds": 2}))).await;
        assert_eq!(
            ask("a", "elicit").await["content"],
            json!({"name": "bot/s/a", "colour": "green"})
        );
        assert_eq!(ask("b", "sample").await["model"], "bot/s/b");
        assert_eq!(ask("c", "roots").await["roots"][0]["name"], "bot/s/c");
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_is_handled_is_declared() {
    let cases = [
        (Handlers::new(), json!({})),
        (form(), json!({"elicitation": {"form": {}}})),
        (all(), json!({"elicitation": {"form": {}}, "sampling": {}, "roots": {}})),
    ];
    each(pairs(&STREAMABLE, &cases), async |(kind, (handlers, expected))| {
        let rig = handled(kind.plain(), handlers);
        rig.echo().await.unwrap();
        let record = rig.record();
        let declared = match kind.is_modern() {
            true => &record.runs("echo")[0].params()["_meta"]["io.modelcontextprotocol/clientCapabilities"],
            false => &record.messages("initialize")[0].params()["capabilities"],
        };
        assert_eq!(*declared, expected);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn defaults_go_only_into_the_gaps_of_an_accepted_form() {
    let cases = [
        (json!({"action": "accept"}), json!({"colour": "green"})),
        (json!({"action": "accept", "content": {"colour": ""}}), json!({"colour": ""})),
        (json!({"action": "decline"}), Value::Null),
    ];
    each(pairs(&STREAMABLE, &cases), async |(kind, (answer, content))| {
        let rig = handled(kind.plain(), Handlers::new().form(move |_| ready(Ok(answer.clone()))));
        assert_eq!(echoed(rig.call("elicit", json!({}))).await["content"], content);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_server_gets_an_answer_to_whatever_it_asks() {
    each(pairs(&LEGACY, &[false, true]), async |(kind, has_roots)| {
        let refuse = |_| ready(Err::<(), _>(RpcError::new(-1, "refused")));
        let rig = handled(
            kind.plain(),
            if has_roots { Handlers::new().roots(refuse) } else { Handlers::new() },
        );
        let ask = async |method| echoed(rig.call("ask", json!({"method": method}))).await;
        assert_eq!(ask("ping").await, json!({}));
        assert_eq!(ask("elicitation/create").await, json!({"action": "decline"}));
        assert_eq!(ask("unheard/of").await["error"]["code"], -32601);
        assert_eq!(ask("roots/list").await["error"]["code"], if has_roots { -1 } else { -32601 });
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_that_cannot_be_tied_to_one_caller_is_declined() {
    each(pairs(&ALL, &["in flight", "abandoned"]), async |(kind, other)| {
        // Without passthrough the two callers share a session on HTTP too.
        let entry = json!({"passthrough": (!kind.is_stdio()).then_some(false)});
        let rig = Rig::build(kind.plain(), entry, |host| host.handlers(form()), bot());
        let sleep =
            tokio::spawn(rig.as_user("a").call("sleep", json!({"ms": 600_000})).into_future());
        rig.peer.wait_for(|record| !record.runs("sleep").is_empty()).await;
        if other == "abandoned" {
            sleep.abort();
            sleep.await.unwrap_err();
        }
        let answer = echoed(rig.as_user("b").call("elicit", ())).await;
        match kind {
            LegacyStdio | Sse => assert_eq!(answer, json!({"action": "decline"})),
            _ => assert_eq!(answer["content"]["name"], "bot/s/b"),
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn roots_that_are_asked_for_outside_any_call_are_the_agents() {
    let asking = Action::Send(json!({"jsonrpc": "2.0", "id": "r", "method": "roots/list"}));
    let rig =
        handled(LegacyStdio.with_rule(Rule::on("notifications/initialized").then(asking)), all());
    rig.as_user("a").connect().await.unwrap();
    let record = rig.peer.wait_for(|record| record.received().iter().any(|r| r.id() == "r")).await;
    assert_eq!(
        record.received().last().unwrap().message["result"]["roots"][0]["name"],
        "bot/s/nobody"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_requests_own_handlers_take_the_place_of_the_hosts() {
    each(pairs(&ALL, &[Handlers::new(), all()]), async |(kind, hosts)| {
        let rig = handled(kind.plain(), hosts);
        let own = Handlers::new().form(|_| ready(Ok(json!({"action": "cancel"}))));
        let call = rig.call("ask", json!({"method": "elicitation/create"})).handlers(own);
        assert_eq!(echoed(call).await["action"], "cancel");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn input_can_be_handed_to_the_user_and_resumed_on_another_host() {
    each(MODERN, async |kind| {
        let rig = Rig::new(kind.plain());
        let request = |agent: &mcp_host::Caller| {
            agent.call("s__elicit", ()).capabilities(json!({"elicitation": {}}))
        };
        let Step::InputRequired(input) = request(&rig.agent).step().await.unwrap() else {
            panic!("it asked nothing")
        };
        assert_eq!(parsed(input.requests().unwrap())["answer"]["method"], "elicitation/create");
        rig.finish().await;
        let answer = json!({"action": "accept", "content": {"name": "Ann"}});
        let later = request(&agent_on(json!({"s": rig.peer.entry()})));
        let later = later.resume(input.request_state().as_deref(), json!({"answer": answer}));
        assert_eq!(echoed(later).await, answer);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rounds_of_input_are_limited() {
    each(MODERN, async |kind| {
        let rig = handled(kind.plain(), form());
        rig.call("elicit", json!({"rounds": 32})).await.unwrap();
        fails(
            rig.call("elicit", json!({"rounds": 33})).await,
            ErrorKind::Protocol,
            &["`input_rounds`"],
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_round_hands_back_only_the_latest_state() {
    each(
        pairs(&MODERN, &["tools/call", "resources/read", "prompts/get"]),
        async |(kind, method)| {
            let round = |nth, result| Rule::on(method).nth(nth).then(Action::result(result));
            let roots = json!({"r": {"method": "roots/list"}});
            let peer = kind.serve(|script| {
                script
                    .rule(round(
                        1,
                        json!({"resultType": "input_required", "requestState": "\"1\""}),
                    ))
                    .rule(round(2, json!({"resultType": "input_required", "inputRequests": roots})))
            });
            let rig = handled(peer, all());
            match method {
                "tools/call" => drop(rig.echo().await.unwrap()),
                "resources/read" => drop(rig.server.read_resource("test://text").await.unwrap()),
                _ => drop(rig.server.get_prompt("plain", ()).await.unwrap()),
            }
            let record = rig.finish().await;
            let rounds = record.messages(method).into_iter().map(|round| round.params());
            let rounds: Value = rounds
                .map(|p| json!([p["requestState"], p["inputResponses"]["r"].is_object()]))
                .collect();
            assert_eq!(rounds, json!([[null, false], ["\"1\"", false], [null, true]]));
        },
    )
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_count_as_one_only_with_the_same_conversation_and_headers() {
    let cases = [("1", "a", "accept"), ("2", "a", "decline"), ("1", "b", "decline")];
    each(cases, async |(conversation, user, action)| {
        let rig = handled(LegacyStdio.plain(), form());
        let caller = |conversation, user, request| {
            rig.caller(json!({"X-User-Id": user, "X-Request-Id": request}))
                .with_conversation(conversation)
        };
        let _sleep = tokio::spawn(
            caller("1", "a", "1").call("s__sleep", json!({"ms": 600_000})).into_future(),
        );
        rig.peer.wait_for(|record| !record.runs("sleep").is_empty()).await;
        assert_eq!(
            echoed(caller(conversation, user, "2").call("s__elicit", ())).await["action"],
            action
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handlers_failure_is_not_blamed_on_the_server() {
    let refuse = |_| ready(Err::<(), _>(RpcError::new(-1, "nobody is there")));
    let rig = handled(ModernHttp.plain(), Handlers::new().form(refuse));
    let error = fails(rig.call("elicit", json!({})).await, ErrorKind::Unanswered, &["nobody is"]);
    assert_eq!(error.http_status(), 500);
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_with_one_identity_or_conversation_count_as_one() {
    each([true, false], async |has_identity| {
        let rig = handled(LegacyStdio.plain(), form());
        let admit = || rig.agent.caller(&json!({})).unwrap();
        let caller = || match has_identity {
            true => admit().with_identity("u"),
            false => admit().with_conversation("c"),
        };
        let call = |tool, arguments| caller().call(tool, arguments);
        let _sleep = tokio::spawn(call("s__sleep", json!({"ms": 600_000})).into_future());
        rig.peer.wait_for(|record| !record.runs("sleep").is_empty()).await;
        assert_eq!(echoed(call("s__elicit", json!({}))).await["action"], "accept");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_with_questions_finishes_on_its_server_through_a_reload_or_closing() {
    each(pairs(&ALL, &["reload", "close"]), async |(kind, change)| {
        let (asked, gate) = (Heard::new(), Arc::new(Semaphore::new(0)));
        let (tell, permits) = (asked.sink(), Arc::clone(&gate));
        let handlers = Handlers::new().form(move |_| {
            tell(());
            let permit = Arc::clone(&permits).acquire_owned();
            async { Ok(permit.await.map(|_| json!({"action": "cancel"})).unwrap()) }
        });
        let (rig, other) = (handled(kind.plain(), handlers), kind.plain());
        let call = tokio::spawn(echoed(rig.call("elicit", json!({"rounds": 2}))));
        until(|| !asked.all().is_empty()).await;
        let changing = async {
            match change {
                "reload" => rig.host.reload(config(json!({"s": other.entry()}))),
                _ => rig.agent.close().await.unwrap(),
            }
        };
        tokio::join!(biased; changing, async { gate.add_permits(1) });
        assert_eq!(call.await.unwrap(), json!({"action": "cancel"}));
        assert!(asked.all().len() == 2 && other.record().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn answers_never_go_to_the_server_that_has_replaced_the_one_that_asked() {
    let (rig, other) = (Rig::new(ModernHttp.plain()), ModernHttp.plain());
    let (host, replaced) = (rig.host.clone(), config(json!({"s": other.entry()})));
    let (call, peer) = (rig.call("elicit", json!({})), rig.peer);
    let handlers = Handlers::new().form(move |_| {
        peer.add_rule(Rule::any().then(Action::error(RpcError::UNSUPPORTED_VERSION, "gone")));
        host.reload(replaced.clone());
        ready(Ok(json!({"action": "cancel"})))
    });
    fails(call.handlers(handlers).await, ErrorKind::Connect, &["entry changed"]);
    assert!(other.record().is_empty());
}
