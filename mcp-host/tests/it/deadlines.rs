//! Everything that depends on time, under a paused clock.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::try_join_all;
use mcp_host::{
    Agent, AgentHandle, ErrorKind, Handlers, HostBuilder, LogLevel, LogMessage, ServerState,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::support::*;

const SECOND: u64 = 1000;

fn agent(host: HostBuilder) -> AgentHandle {
    host.build().agent(bot()).unwrap()
}

fn is_call(message: &Value) -> bool {
    message["method"] == "tools/call"
}

fn thinking(seconds: Option<u64>) -> Handlers {
    Handlers::new().form(move |_| async move {
        match seconds {
            Some(seconds) => pause(seconds * SECOND).await,
            None => pending().await,
        }
        Ok(json!({"action": "cancel"}))
    })
}

/// A call with `ask` gets a question after a second, and its result once that is answered.
fn asking(server: Memory) -> Memory {
    server.with(|message, peer| {
        let (params, form) = (&message["params"], "elicitation/create");
        if message["result"]["action"].is_string() {
            let call: u64 = message["id"].as_str().unwrap().parse().unwrap();
            peer.reply(&json!({"id": call}), json!({"structuredContent": message["result"]}));
        } else if params["arguments"]["ask"].is_null() || params["inputResponses"].is_object() {
            return false;
        } else if params["_meta"]["io.modelcontextprotocol/protocolVersion"].is_string() {
            peer.reply(
                message,
                json!({"resultType": "input_required", "inputRequests": {"q": {"method": form}}}),
            );
        } else {
            peer.send_after(SECOND, [json!({"id": message["id"].to_string(), "method": form})]);
        }
        true
    })
}

#[tokio::test(start_paused = true)]
async fn progress_restarts_the_clock_up_to_the_overall_limit() {
    let server = Memory::legacy().with(|message, peer| {
        for step in (1..10).filter(|_| is_call(message)) {
            let params = json!({"progressToken": message["id"], "progress": step});
            peer.send_after(
                step * 50 * SECOND,
                [json!({"method": "notifications/progress", "params": params})],
            );
        }
        false
    });
    let agent = agent(on_memory(server, json!({"timeout": "1m", "max_timeout": "5m"})));
    agent.call("s__work", json!({"ms": 290 * SECOND})).await.unwrap();
    let began = Instant::now();
    let endless = agent.call("s__work", json!({"ms": 400 * SECOND})).await;
    assert!(fails(endless, ErrorKind::Timeout, &["`max_timeout`", "unknown"]).may_have_run());
    assert_eq!(began.elapsed().as_secs(), 300);
}

#[tokio::test(start_paused = true)]
async fn only_the_overall_limit_runs_while_a_person_thinks() {
    for server in [Memory::legacy(), Memory::modern()] {
        let host = |thinks| on_memory(asking(server.clone()), json!({})).handlers(thinking(thinks));
        agent(host(Some(500))).call("s__work", json!({"ask": true})).await.unwrap();
        let unanswered = agent(host(None)).call("s__work", json!({"ask": true})).await;
        fails(unanswered, ErrorKind::Timeout, &["`max_timeout`"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_outlives_a_later_call_of_its_caller_and_stops_the_clock_of_both() {
    // The later call is handed the question, and ends before or after the person has answered.
    for later_lasts in [30, 130] {
        let agent =
            agent(on_memory(asking(Memory::legacy()), json!({})).handlers(thinking(Some(100))));
        let (answer, later) = tokio::join!(
            biased;
            echoed(agent.call("s__work", json!({"ask": true}))),
            agent.call("s__work", json!({"ms": later_lasts * SECOND})).into_future(),
        );
        later.unwrap();
        assert_eq!(answer, json!({"action": "cancel"}));
    }
}

#[tokio::test(start_paused = true)]
async fn a_person_at_a_url_has_the_whole_timeout() {
    for (takes, is_in_time) in [(55, true), (70, false)] {
        let done_at = Instant::now() + Duration::from_secs(takes);
        let server = Memory::modern().with(move |message, peer| {
            let is_waiting = is_call(message) && Instant::now() < done_at;
            if is_waiting {
                peer.reply(message, json!({"resultType": "input_required", "requestState": "s"}));
            }
            is_waiting
        });
        let outcome = agent(on_memory(server, json!({}))).call("s__work", ()).await;
        match is_in_time {
            true => drop(outcome.unwrap()),
            false => drop(fails(outcome, ErrorKind::Timeout, &["`timeout`"])),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn connections_queue_to_be_opened_and_their_clocks_start_later() {
    let server = Memory::modern().with(|message, peer| {
        let result = json!({"supportedVersions": ["2026-07-28"]});
        let is_probe = message["method"] == "server/discover";
        peer.send_after(SECOND, is_probe.then(|| json!({"id": message["id"], "result": result})));
        is_probe
    });
    let one_at_a_time = limited(|limits| limits.opening_connections = 1);
    let host = one_at_a_time(on_memory(server, json!({"connect_timeout": "1500ms"}))).build();
    let agents = (0..8).map(|n| host.agent(Agent::new(n.to_string()).unwrap()).unwrap());
    let began = Instant::now();
    try_join_all(agents.map(|agent| agent.call("s__work", ()).into_future())).await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_list_is_kept_for_as_long_as_its_hint_allows() {
    for (ttl, waits, lists) in
        [(Some(60), 59, 1), (Some(60), 61, 2), (Some(0), 0, 2), (None, 9, 1), (None, 11, 2)]
    {
        let heard = Heard::new();
        let server = Memory::modern().on_message(heard.sink()).with(move |message, peer| {
            let is_list = message["method"] == "tools/list";
            if is_list {
                peer.reply(
                    message,
                    json!({"tools": [], "ttlMs": ttl.map(|seconds| seconds * SECOND)}),
                );
            }
            is_list
        });
        let server = agent(on_memory(server, json!({}))).server("s").unwrap();
        server.tools().await.unwrap();
        pause(waits * SECOND).await;
        server.tools().await.unwrap();
        assert_eq!(count(&heard, "tools/list"), lists, "{ttl:?} {waits}");
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_back_off_while_calls_fail_fast_until_a_retry_is_asked_for() {
    let (heard, is_down) = (Heard::new(), Arc::new(AtomicBool::new(true)));
    let refuses = Arc::clone(&is_down);
    let server = Memory::legacy().on_message(heard.sink()).with(move |message, peer| {
        let is_refused = message["method"] == "initialize" && refuses.load(Relaxed);
        if is_refused {
            peer.refuse(message, json!({"code": -32603, "message": "not today"}));
        }
        is_refused
    });
    let (agent, mut waits) = (agent(on_memory(server, json!({}))), vec![Duration::ZERO]);
    for attempt in 1..=5 {
        tokio::time::sleep(waits[attempt - 1]).await;
        fails(agent.call("s__work", ()).await, ErrorKind::Connect, &["not today"]);
        let held =
            fails(agent.call("s__work", ()).await, ErrorKind::Connect, &["not trying again"]);
        assert_eq!(count(&heard, "open"), attempt);
        waits.push(held.retry_after().unwrap());
    }
    assert!(
        waits.is_sorted() && waits[1] < Duration::from_secs(1) && waits[5] > Duration::from_secs(5)
    );
    is_down.store(false, Relaxed);
    assert!(agent.retry_failed().await.is_empty());
    assert!(matches!(agent.server("s").unwrap().state(), ServerState::Connected(_)));
}

/// Its first process stops answering at the first call.
fn hanging(heard: &Heard<Value>) -> Memory {
    let (opened, is_hung) = (AtomicUsize::new(0), AtomicBool::new(false));
    Memory::legacy().on_message(heard.sink()).with(move |message, _| {
        let is_first = opened.fetch_add(usize::from(message["method"] == "open"), Relaxed) == 1;
        is_first && (is_hung.fetch_or(is_call(message), Relaxed) || is_call(message))
    })
}

#[tokio::test(start_paused = true)]
async fn a_silent_child_is_replaced_but_not_under_a_call_that_is_within_its_time() {
    let heard = Heard::new();
    let agent = agent(on_memory(hanging(&heard), json!({})));
    let patient =
        tokio::spawn(agent.call("s__work", ()).timeout(Duration::from_secs(1000)).into_future());
    fails(agent.call("s__work", ()).await, ErrorKind::Timeout, &[]);
    pause(900 * SECOND).await;
    assert!(count(&heard, "close") == 0 && !patient.is_finished());
    assert!(matches!(agent.server("s").unwrap().state(), ServerState::Connected(_)));
    fails(patient.await.unwrap(), ErrorKind::Timeout, &[]);
    pause(61 * SECOND).await;
    agent.call("s__work", ()).await.unwrap();
    assert_eq!(["open", "close", "tools/call"].map(|method| count(&heard, method)), [2, 1, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_answers_a_ping_is_kept_after_a_time_out() {
    let heard = Heard::new();
    let agent = agent(on_memory(Memory::legacy().on_message(heard.sink()), json!({})));
    fails(agent.call("s__work", json!({"ms": 9999 * SECOND})).await, ErrorKind::Timeout, &[]);
    pause(999 * SECOND).await;
    assert_eq!(["ping", "close"].map(|method| count(&heard, method)), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_modern_child_that_is_replaced_by_a_silent_legacy_one_is_followed() {
    let opened = AtomicUsize::new(0);
    let server = Memory::legacy().with(move |message, peer| {
        let is_first = opened.fetch_add(usize::from(message["method"] == "open"), Relaxed) == 1;
        match message["method"].as_str() {
            Some("server/discover") if is_first => {
                peer.reply(message, json!({"supportedVersions": ["2026-07-28"]}))
            }
            Some("server/discover") => {}
            _ => return false,
        }
        true
    });
    let server = agent(on_memory(server, json!({"idle_timeout": "1m"}))).server("s").unwrap();
    assert_eq!(server.connect().await.unwrap().protocol_version().as_str(), "2026-07-28");
    pause(61 * SECOND).await;
    fails(server.connect().await, ErrorKind::Timeout, &["connect_timeout"]);
    pause(SECOND).await;
    assert_eq!(server.connect().await.unwrap().protocol_version().as_str(), "2025-11-25");
}

#[tokio::test(start_paused = true)]
async fn a_catalogue_can_leave_out_a_slow_server_which_goes_on_connecting() {
    let (heard, pinned) = (Heard::new(), json!({"protocol": "2025-11-25"}));
    let server = Memory::legacy().on_message(heard.sink()).with(|message, peer| {
        let is_greeting = message["method"] == "initialize";
        let answer = json!({"id": message["id"], "result": {"protocolVersion": "2025-11-25"}});
        peer.send_after(20 * SECOND, is_greeting.then_some(answer));
        is_greeting
    });
    let agent = agent(on_memory(server, pinned));
    let early = agent.tools_within(Duration::from_secs(15)).await;
    assert!(early.items().is_empty() && early.unavailable()[0].kind() == ErrorKind::Timeout);
    assert_eq!(agent.tools_within(Duration::from_secs(15)).await.items().len(), 1);
    assert_eq!(count(&heard, "open"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_shared_childs_log_reaches_a_caller_only_if_it_can_be_nobody_elses() {
    let agent = agent(on_memory(Memory::legacy(), json!({})));
    let [alice, bob] = [(); 2].map(|()| Heard::<LogMessage>::new());
    let call = |who: &str, heard: &Heard<_>, arguments: Value| {
        agent
            .with_identity(who)
            .call("s__work", arguments)
            .on_log(LogLevel::Info, heard.sink())
            .into_future()
    };
    call("alice", &alice, json!({"log": "alone"})).await.unwrap();
    let waiting = tokio::spawn(call("bob", &bob, json!({"ms": 30 * SECOND, "log": "later"})));
    for _ in 0..20 {
        call("alice", &alice, json!({"ms": 10, "log": "beside bob"})).await.unwrap();
    }
    waiting.await.unwrap().unwrap();
    let texts = |heard: &Heard<LogMessage>| {
        heard.all().iter().map(|it| parsed(it.data())).collect::<Vec<_>>()
    };
    assert_eq!((texts(&alice), texts(&bob)), (vec![json!("alone")], vec![json!("later")]));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_its_server_cancels_is_made_again() {
    let heard = Heard::new();
    let server = Memory::modern().on_message(heard.sink()).with(|message, peer| {
        if message["method"] != "subscriptions/listen" {
            return false;
        }
        let mut params = message["params"].clone();
        params["_meta"] = json!({"io.modelcontextprotocol/subscriptionId": message["id"]});
        peer.send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        let cancel =
            json!({"method": "notifications/cancelled", "params": {"requestId": message["id"]}});
        peer.send_after(100 * SECOND, [cancel]);
        true
    });
    let mut updates =
        agent(on_memory(server, json!({}))).server("s").unwrap().subscribe("a://b").await.unwrap();
    assert_eq!(updates.updated().await.unwrap().uri(), "a://b");
    assert_eq!(
        ["subscriptions/listen", "notifications/cancelled"].map(|it| count(&heard, it)),
        [2, 0]
    );
}
