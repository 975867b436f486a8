//! The record of a run.

use std::sync::mpsc;

use mcp_host::{Agent, Trace, TraceEvent, WireRecord};
use mcp_host_testkit::{Action, Rule, TestServer, skip_when};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

/// The trace of `run`, from the host's start to its shutdown.
async fn traced(peer: TestServer, entry: Value, run: impl AsyncFnOnce(&Rig)) -> Value {
    let heard = Heard::new();
    let rig = Rig::build(peer, entry, |host| host.trace(heard.sink()), bot());
    run(&rig).await;
    rig.finish().await;
    let mut trace = Trace::new();
    heard.all().into_iter().for_each(|event| trace.push(event));
    serde_json::to_value(trace).unwrap()
}

fn events(trace: &Value) -> &[Value] {
    trace["mcp_events"].as_array().unwrap()
}

fn of_type<'a>(trace: &'a Value, kind: &str) -> Vec<&'a Value> {
    events(trace).iter().filter(|event| event["type"] == kind).collect()
}

fn without(record: &Value, keys: &[&str]) -> Value {
    let mut record = record.clone();
    record.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
    record
}

const LIFE: [&str; 4] = [
    "mcp_connection_initialized",
    "mcp_tools_discovered",
    "mcp_tool_result",
    "mcp_connection_closed",
];

fn types(trace: &Value) -> Vec<&str> {
    events(trace).iter().map(|event| event["type"].as_str().unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_trace_is_the_same_on_every_transport_and_revision() {
    each(ALL, async |kind| {
        let peer =
            kind.serve(|script| script.only_tools(["add"]).capabilities(json!({"tools": {}})));
        let add = async |rig: &Rig| drop(rig.call("add", json!({"a": 1, "b": 2})).await.unwrap());
        let trace = traced(peer, json!({}), add).await;
        assert_eq!(types(&trace), LIFE);
        for event in events(&trace) {
            assert_eq!([&event["server_id"], &event["agent_id"]], ["s", "bot"]);
            humantime::parse_rfc3339(event["time"].as_str().unwrap()).unwrap();
        }
        let common = ["type", "time", "server_id", "agent_id", "call_id"];
        let own: Vec<_> = events(&trace).iter().map(|event| without(event, &common)).collect();
        let mut server = json!({"id": "s", "transport": kind.transport()});
        if kind.is_stdio() {
            server["command"] = json!(mcp_host_testkit::binary().file_name().unwrap().to_str());
        }
        assert_eq!(own[3], server);
        server["protocol_version"] =
            json!(if kind.is_modern() { "2026-07-28" } else { "2025-11-25" });
        server["server_name"] = json!("testkit");
        server["server_title"] = json!("Test server");
        server["server_version"] = json!("1.2.3");
        server["capabilities"] = json!({"tools": {}});
        assert_eq!([&own[0], &without(&trace["mcp_servers"][0], &common)], [&server; 2]);
        assert_eq!(
            [&own[1]["tools"][0]["name"], &own[1]["tools_truncated"]],
            [&json!("add"), &json!(false)]
        );
        let result = json!({
            "name": "mcp/s/add", "tool_name": "add", "is_error": false,
            "content": [{"type": "text", "text": "3"}], "content_truncated": false,
        });
        assert_eq!(own[2], result);
        let call = &trace["mcp_tool_calls"][0];
        assert_eq!(
            [&call["name"], &call["server_id"], &call["tool_name"]],
            ["mcp/s/add", "s", "add"]
        );
        assert_eq!(call["arguments"], json!({"a": 1, "b": 2}));
        assert_eq!(call["call_id"].as_str().unwrap(), events(&trace)[2]["call_id"]);
    })
    .await;
}

#[tokio::test]
async fn the_order_holds_however_a_call_fails() {
    let endings = ["tool error", "rpc error", "crash", "time-out", "dropped", "shutdown"];
    in_turn(pairs(&ALL, &endings), async |(kind, ending)| {
        let trace = traced(kind.plain(), json!({}), async |rig| {
            rig.tool_names().await;
            let sleep = rig.call("sleep", json!({"ms": 600_000}));
            let running = rig.peer.wait_for(|record| !record.runs("sleep").is_empty());
            match ending {
                "tool error" => assert!(rig.call("fail", json!({})).await.unwrap().is_error()),
                "rpc error" => drop(rig.call("fail", json!({"code": 5})).await.unwrap_err()),
                "crash" => drop(rig.call("crash", json!({})).await.unwrap_err()),
                "time-out" => drop(skip_when(sleep.timeout(BRIEF), running, BRIEF).await),
                "dropped" => tokio::select! { _ = sleep => {}, _ = running => {} },
                _ => {
                    let shutdown = async { (running.await, rig.host.shutdown().await) };
                    assert!(tokio::join!(sleep, shutdown).0.unwrap_err().may_have_run());
                }
            }
        })
        .await;
        assert_eq!(types(&trace), LIFE);
        let result = &events(&trace)[2];
        assert_eq!(result["is_error"], true);
        assert_eq!(result["error"].is_string(), ending != "tool error");
        assert_eq!(result["content"].is_array(), ending == "tool error");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_over_4096_characters_is_cut_and_flagged() {
    let long = "é".repeat(5000);
    let wordy = json!({"name": "wordy", "inputSchema": {"type": "object", "description": long}});
    let trace = traced(ModernHttp.serve(|script| script.tool(wordy)), json!({}), async |rig| {
        assert_eq!(rig.call("echo", json!({"text": long})).await.unwrap().text(), long);
        rig.call("echo", json!({"text": "é".repeat(4096 - r#"{"text":""}"#.len())})).await.unwrap();
    })
    .await;
    let (calls, result) = (&trace["mcp_tool_calls"], of_type(&trace, "mcp_tool_result")[0]);
    let listing = of_type(&trace, "mcp_tools_discovered")[0];
    let tool = listing["tools"].as_array().unwrap().last().unwrap();
    let cut = [
        (&calls[0], "arguments"),
        (result, "content"),
        (result, "structured_content"),
        (tool, "input_schema"),
    ];
    for (record, key) in cut {
        assert_eq!(record[key]["truncated_json"].as_str().unwrap().chars().count(), 4096, "{key}");
        assert_eq!(record[format!("{key}_truncated")], true);
    }
    assert_eq!(listing["tools_truncated"], true);
    assert!(calls[1]["arguments"]["text"].is_string());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_is_skipped_or_fails_is_recorded_with_the_reason() {
    let call = async |rig: &Rig| drop(rig.echo().await.unwrap_err());
    let skipped = traced(ModernHttp.plain(), json!({"headers": {"K": "${A}${B}"}}), call).await;
    assert_eq!(types(&skipped), ["mcp_server_skipped", "mcp_call_refused"]);
    assert_eq!(events(&skipped)[0]["missing"], json!(["A", "B"]));
    let failed =
        traced(ModernHttp.with_rule(Rule::any().then(Action::status(503))), json!({}), call).await;
    assert_eq!(types(&failed), ["mcp_connection_failed", "mcp_call_refused"]);
    mentions(&events(&failed)[0]["reason"], &["503"]);
    assert_eq!([&failed["mcp_servers"], &failed["mcp_tool_calls"]], [&json!([]); 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_was_never_sent_is_recorded_as_refused() {
    let trace = traced(ModernHttp.plain(), json!({"exclude_tools": ["add"]}), async |rig| {
        rig.call("nothing", json!({})).await.unwrap_err();
        rig.call("add", json!({})).await.unwrap_err();
        rig.agent.caller(&json!({"_mcp_headers": {"Host": "h"}})).unwrap_err();
    })
    .await;
    let refusals = of_type(&trace, "mcp_call_refused").into_iter();
    let refusals: Value =
        refusals.map(|e| json!([e["name"], e["reason"].is_string(), e["code"]])).collect();
    let expected =
        json!([["mcp/s/nothing", true, null], ["mcp/s/add", true, null], [null, true, "010109"],]);
    assert_eq!((refusals, &trace["mcp_tool_calls"]), (expected, &json!([])));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_names_what_was_added_overridden_and_dropped() {
    let entry = json!({"headers": {"X-Tenant-Id": "fixed", "X-Team": "${header:X-Team}"}});
    let trace = traced(LegacyHttp.plain(), entry, async |rig| {
        rig.echo().await.unwrap();
        let caller = rig.caller(json!({"X-User-Id": "u", "X-Tenant-Id": "t"}));
        caller.call("s__echo", ()).await.unwrap();
    })
    .await;
    let [audit] = of_type(&trace, "mcp_headers_applied")[..] else { panic!("{trace:#}") };
    let names = json!([audit["added"], audit["overridden"], audit["dropped"]]);
    assert_eq!(names, json!([["x-user-id"], ["x-tenant-id"], ["x-team"]]));
    assert_eq!(audit["call_id"], trace["mcp_tool_calls"][1]["call_id"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stuck_sink_holds_up_no_call_and_what_it_misses_is_counted() {
    let ((release, released), heard) = (mpsc::channel::<()>(), Heard::<TraceEvent>::new());
    let keep = heard.sink();
    let stuck = move |event| {
        let _ = released.recv();
        keep(event);
    };
    // Every event holds the agent's id, so a long one soon fills the sink's queue.
    let agent = Agent::new("a".repeat(1 << 20)).unwrap();
    let rig = Rig::build(ModernStdio.plain(), json!({}), |host| host.trace(stuck), agent);
    for _ in 0..18 {
        soon(rig.echo()).await.unwrap();
    }
    drop(release);
    until(|| heard.all().last().is_some_and(|event| event.kind() == "mcp_events_dropped")).await;
    let events = heard.all();
    let missed = parsed(events.last().unwrap().raw())["count"].as_u64().unwrap();
    // Initialized and discovered, and then a call and a result each time.
    assert_eq!(events.len() as u64 - 1 + missed, 2 + 2 * 18);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_wire_log_has_every_message_and_what_a_child_writes_beside_them() {
    let noise =
        Rule::start().then(Action::Stderr("warning".into())).then(Action::Text("banner\n".into()));
    let heard = Heard::<WireRecord>::new();
    let rig = Rig::with_host(LegacyStdio.with_rule(noise), |host| host.wire(heard.sink()));
    rig.echo().await.unwrap();
    let record = rig.finish().await;
    let lines: Vec<_> = heard.all().iter().map(|line| parsed(line.raw())).collect();
    let of = |kind, key| {
        Vec::from_iter(lines.iter().filter(|line| line["type"] == kind).map(|line| &line[key]))
    };
    assert_eq!(of("sent", "message"), Vec::from_iter(record.received().iter().map(|r| &r.message)));
    assert_eq!(of("received", "message").len(), 4);
    assert_eq!([of("stderr", "text"), of("stray", "text")], [["warning"], ["banner"]]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_that_panics_misses_only_that_event() {
    let heard = Heard::<TraceEvent>::new();
    let keep = heard.sink();
    let fragile = move |event: TraceEvent| {
        assert_ne!(event.kind(), "mcp_tools_discovered", "this sink is meant to panic");
        keep(event);
    };
    let rig = Rig::with_host(ModernHttp.plain(), |host| host.trace(fragile));
    rig.echo().await.unwrap();
    rig.finish().await;
    let events = heard.all();
    assert_eq!(
        Vec::from_iter(events[1..].iter().map(TraceEvent::kind)),
        ["mcp_events_dropped", "mcp_tool_call", "mcp_tool_result", "mcp_connection_closed"]
    );
    assert_eq!(parsed(events[1].raw())["count"], 1);
}
