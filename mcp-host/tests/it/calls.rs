//! Calls, reads and prompts, and what goes on while they run.

use futures_util::future::try_join_all;
use mcp_host::{ErrorKind, LogLevel, LogMessage, Progress};
use mcp_host_testkit::{Action, Latch, Rule, Script, skip_when};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn arguments_and_results_pass_through_as_written() {
    const ODD: &str = r#"{"z":123456789012345678901234567890,"a":1.10,"content":[{"type":"hologram"},{"type":"resource_link","uri":"x:y","own":1},{"type":"text","text":"hi"}],"in":{"isError":true,"resultType":"input_required"}}"#;
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let result = rig.call("raw", json!({"json": ODD})).await.unwrap();
        assert_eq!((result.raw().get(), &*result.text(), result.is_error()), (ODD, "hi", false));
        assert_eq!(result.content()[1].uri().unwrap(), "x:y");
        let spread: &RawValue =
            serde_json::from_str("{\r\n\"z\":1e2,\n\"a\":18446744073709551616}").unwrap();
        rig.server.call("echo", spread).meta(json!({"traceparent": "t"})).await.unwrap();
        let record = rig.finish().await;
        mentions(&record.runs("echo")[0].raw, &[r#""z":1e2,"#, r#""a":18446744073709551616}"#]);
        assert_eq!(record.runs("echo")[0].params()["_meta"]["traceparent"], "t");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_that_is_no_result_is_a_protocol_error() {
    each(pairs(&ALL, &["null", "[1]", r#"{"resultType":"later"}"#]), async |(kind, result)| {
        let rig = Rig::new(kind.plain());
        fails(
            soon(rig.call("raw", json!({"json": result}))).await,
            ErrorKind::Protocol,
            &["result"],
        );
        rig.echo().await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sloppy_framing_and_stray_messages_are_tolerated() {
    let strays = [
        json!({"level": "info", "msg": "a log line"}),
        json!({"jsonrpc": "2.0", "id": 999, "result": {}}),
        json!({"jsonrpc": "2.0", "method": "notifications/unheard_of"}),
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": "x"}}),
        json!({"jsonrpc": "2.0", "method": "notifications/message"}),
    ];
    each(ALL, async |kind| {
        let noise = strays.iter().cloned().map(Action::Send).fold(Rule::tool("echo"), Rule::then);
        let rig = Rig::new(kind.serve(|script| {
            let banner = Rule::start().then(Action::Text("npm warn\n\nReady {\n".into()));
            let types = script.content_types(
                "Application/JSON; charset=utf-8",
                "text/event-stream;charset=UTF-8",
            );
            types.line_end("\r\n").chunk_bytes(61).multiline_data().rule(banner).rule(noise)
        }));
        assert_eq!(rig.call("echo", json!({"text": "東京"})).await.unwrap().text(), "東京");
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_server_may_refuse_every_optional_step() {
    let steps = [Rule::http("GET"), Rule::on("logging/setLevel")];
    each(pairs(&steps, &[400, 404, 405]), async |(step, status)| {
        let is_stream = format!("{step:?}").contains("GET");
        let refusal = if is_stream { Action::status(status) } else { Action::error(-32601, "no") };
        let no_delete = Rule::http("DELETE").then(Action::status(405));
        let peer = Script::legacy().rule(step.then(refusal)).rule(no_delete).http();
        let rig = Rig::with_host(peer, |host| host.server_log_level(LogLevel::Info));
        rig.echo().await.unwrap();
        rig.peer.wait_for(|record| !record.http("GET").is_empty()).await;
        rig.echo().await.unwrap();
        let record = rig.finish().await;
        assert_eq!((record.http("GET").len(), record.messages("initialize").len()), (1, 1));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_overlap_and_each_gets_its_own_result() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let _stuck = tokio::spawn(rig.call("sleep", json!({"ms": 600_000})).into_future());
        rig.peer.wait_for(|record| record.runs("sleep").len() == 1).await;
        let call =
            |n: u64| rig.call("sleep", json!({"ms": 40 - n, "text": n.to_string()})).into_future();
        let results = soon(try_join_all((0..20).map(call))).await.unwrap();
        assert!(results.iter().zip(0..).all(|(result, n)| result.text() == n.to_string()));
        assert_eq!(rig.count("tools/list"), 1);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn resources_prompts_and_completion_work_in_both_eras() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let server = &rig.server;
        assert_eq!(server.read_resource("test://items/é 7").await.unwrap().text(), "Item é 7");
        let image = server.read_resource("test://image").await.unwrap();
        assert!(image.contents()[0].base64().unwrap().starts_with("iVBOR"));
        fails(server.read_resource("test://none").await, ErrorKind::Rpc, &["not found"]);
        let prompt = server.get_prompt("greet", json!({"name": "Ann"})).await.unwrap();
        let message = &prompt.messages()[0];
        assert_eq!((message.role(), &*message.content().text().unwrap()), ("user", "Hello, Ann!"));
        assert_eq!(parsed(message.raw())["role"], "user");
        assert_eq!(rig.agent.prompt("s__plain").await.unwrap().name(), "plain");
        let typed = json!({"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "name", "value": "al"}});
        assert_eq!(server.complete(typed).await.unwrap().values(), ["alice", "alan"]);
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_is_reported_in_order() {
    each(ALL, async |kind| {
        let (rig, heard) = (Rig::new(kind.plain()), Heard::<Progress>::new());
        rig.call("progress", json!({"steps": 17, "ms": 1}))
            .on_progress(heard.sink())
            .await
            .unwrap();
        let steps: Vec<_> = heard.all().iter().map(|step| (step.done(), step.total())).collect();
        assert_eq!(steps, (1..=17).map(|n| (f64::from(n), Some(17.0))).collect::<Vec<_>>());
    })
    .await;
}

#[tokio::test]
async fn an_abandoned_call_is_cancelled_and_its_late_reply_harms_nothing() {
    for (kind, how) in pairs(&ALL, &["timed out", "dropped"]) {
        let latch = Latch::closed();
        let held = Rule::tool("sleep").then(latch.wait());
        let rig = Rig::new(kind.serve(|script| script.ignore_cancellation().rule(held)));
        let user = rig.as_user("u");
        let call = |text| user.call("sleep", json!({"ms": 0, "text": text}));
        let received = |count| rig.peer.wait_for(move |it| it.calls("sleep").len() == count);
        if how == "dropped" {
            tokio::select! { _ = call("late") => panic!("it ended"), _ = received(1) => {} }
        } else {
            let ended = skip_when(call("late").timeout(BRIEF), received(1), BRIEF).await;
            assert!(
                fails(ended, ErrorKind::Timeout, &["20s", "`timeout`", "unknown"]).may_have_run()
            );
        }
        let next = tokio::spawn(call("own").into_future());
        received(2).await;
        rig.peer.wait_for(|record| !record.cancelled().is_empty()).await;
        latch.open();
        assert_eq!(next.await.unwrap().unwrap().text(), "own");
        let record = rig.finish().await;
        assert_eq!((record.cancelled().len(), record.calls("sleep").len()), (1, 2));
        assert_eq!(record.cancelled()[0].arguments()["text"], "late");
        assert_eq!(
            record.messages("notifications/cancelled").len(),
            usize::from(kind != ModernHttp)
        );
        assert!(record.starts().len() <= 1 && record.messages("initialize").len() <= 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_hears_its_log_messages_from_its_level_up() {
    each(ALL, async |kind| {
        let (rig, heard) = (Rig::new(kind.plain()), Heard::<LogMessage>::new());
        for level in ["debug", "error"] {
            let call = rig.call("log", json!({"level": level, "message": level}));
            call.on_log(LogLevel::Warning, heard.sink()).await.unwrap();
        }
        let messages: Vec<_> = heard.all().iter().map(|m| (m.level(), parsed(m.data()))).collect();
        assert_eq!(messages, [(LogLevel::Error, json!("error"))]);
    })
    .await;
}

#[tokio::test]
async fn the_hosts_log_level_is_told_to_legacy_servers_and_their_messages_are_logged() {
    let log = Log::start();
    each(LEGACY, async |kind| {
        let rig = Rig::with_host(kind.plain(), |host| host.server_log_level(LogLevel::Notice));
        for level in ["info", "alert"] {
            rig.call("log", json!({"level": level, "message": format!("{level}-{kind:?}")}))
                .await
                .unwrap();
        }
        until(|| log.text().contains(&format!("alert-{kind:?}"))).await;
        assert!(!log.text().contains("info-"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn annotated_parameters_are_mirrored_on_modern_http_alone() {
    let mirrored = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
    let tool = |name: &str, properties: Value| json!({"name": name, "inputSchema": {"type": "object", "properties": properties}});
    let nested = json!({"type": "object", "properties": {"on": mirrored("boolean", "On")}});
    let tools = [
        tool(
            "東京",
            json!({"s": mirrored("string", "S"), "n": mirrored("integer", "N"), "in": nested}),
        ),
        tool("float", json!({"a": mirrored("number", "A")})),
        tool("spaced", json!({"a": mirrored("string", "A B")})),
        tool("empty", json!({"a": mirrored("string", "")})),
        tool("twice", json!({"a": mirrored("string", "A"), "b": mirrored("string", "a")})),
        tool("listed", json!({"a": {"type": "array", "items": mirrored("string", "A")}})),
    ];
    let cases = [
        (json!({"s": "eu", "n": -7, "in": {"on": true}}), json!(["eu", "-7", "true"])),
        (json!({"s": " é\n", "n": null}), json!(["=?base64?IMOpCg==?=", null, null])),
        (json!({"s": "=?base64?x?="}), json!(["=?base64?PT9iYXNlNjQ/eD89?=", null, null])),
    ];
    each([ModernHttp, LegacyHttp, ModernStdio], async |kind| {
        let rig = Rig::new(kind.serve(|script| script.only_tools(tools.clone())));
        assert_eq!(rig.tool_names().await.len(), if kind == ModernHttp { 1 } else { tools.len() });
        for (arguments, expected) in &cases {
            let headers = &echoed(rig.call("東京", arguments.clone())).await["headers"];
            let found =
                json!([headers["mcp-param-s"], headers["mcp-param-n"], headers["mcp-param-on"]]);
            assert_eq!(
                found,
                if kind == ModernHttp { expected.clone() } else { json!([null, null, null]) }
            );
        }
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_is_slightly_wrong_is_understood() {
    let replies = [
        r#"{"jsonrpc":"2.0","id":"{id}","result":RESULT}"#,
        r#"{"jsonrpc":"2.0","id":{id}.0,"result":RESULT}"#,
        r#"{"jsonrpc":"2.0","id":{id},"result":RESULT,"error":null}"#,
        r#"{"id":{id},"result":RESULT}"#,
        r#"[{"jsonrpc":"2.0","id":{id},"result":RESULT}]"#,
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":RESULT}\r\n",
    ];
    each(pairs(&replies, &["application/json", "text/plain"]), async |(reply, media_type)| {
        let result =
            r#"{"content":[{"type":"text","text":"hi"}],"isError":null,"structuredContent":null}"#;
        let reply =
            Action::http(200, &[("content-type", media_type)], &reply.replace("RESULT", result));
        let result =
            Rig::new(LegacyHttp.with_rule(Rule::tool("echo").then(reply))).echo().await.unwrap();
        assert!(
            result.text() == "hi" && !result.is_error() && result.structured_content().is_none()
        );
    })
    .await;
}

#[tokio::test]
async fn a_requests_time_out_also_bounds_the_listing_before_it() {
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("tools/list").then(Action::Hang)));
    let hung = rig.peer.wait_for(|record| !record.messages("tools/list").is_empty());
    let call = skip_when(rig.echo().timeout(BRIEF), hung, BRIEF).await;
    assert!(!fails(call, ErrorKind::Timeout, &["tools/list", "20s"]).may_have_run());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_completion_takes_a_requests_options_and_tells_of_more_values() {
    each(ALL, async |kind| {
        let more = Action::result(json!({"completion": {"values": ["a"], "hasMore": true}}));
        let rig = Rig::new(kind.with_rule(Rule::on("completion/complete").nth(1).then(more)));
        let params = json!({
            "ref": {"type": "ref/prompt", "name": "greet"},
            "argument": {"name": "name", "value": "b"},
            "_meta": {"theirs": 1},
        });
        let traced = rig.server.complete(&params).meta(json!({"traceparent": "t"}));
        assert!(traced.await.unwrap().has_more());
        assert!(!rig.server.complete(&params).await.unwrap().has_more());
        let record = rig.finish().await;
        let meta = &record.messages("completion/complete")[0].params()["_meta"];
        assert_eq!((&meta["traceparent"], meta.get("theirs")), (&json!("t"), None));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_meta_adds_to_the_first() {
    let rig = Rig::new(LegacyHttp.plain());
    rig.echo()
        .meta(json!({"a": 1, "b": 1}))
        .meta(json!({"b": 2, "progressToken": "x"}))
        .await
        .unwrap();
    let record = rig.record();
    let meta = &record.calls("echo")[0].params()["_meta"];
    assert!(meta["a"] == 1 && meta["b"] == 2 && meta["progressToken"].is_number(), "{meta}");
}

#[tokio::test(flavor = "multi_thread")]
async fn any_request_can_be_sent_raw_and_is_filtered_like_the_others() {
    each(ALL, async |kind| {
        let own =
            Rule::on("acme/stats").then(Action::result(json!({"resultType": "acme", "n": 3})));
        let rig = Rig::with_entry(kind.with_rule(own), json!({"exclude_tools": ["add"]}));
        let request = |method, params: serde_json::Value| rig.server.request(method, params);
        assert_eq!(
            parsed(request("acme/stats", json!({"_meta": {"k": 1}})).await.unwrap().raw())["n"],
            3
        );
        assert_eq!(rig.record().messages("acme/stats")[0].params()["_meta"]["k"], 1);
        let echo =
            request("tools/call", json!({"name": "echo", "arguments": {"text": "hi"}})).await;
        assert_eq!(parsed(echo.unwrap().raw())["content"][0]["text"], "hi");

        let list = parsed(request("tools/list", json!({})).await.unwrap().raw());
        let is_listed =
            |name| list["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == name);
        assert!(is_listed("echo") && !is_listed("add"));
        fails(
            request("tools/call", json!({"name": "add"})).await,
            ErrorKind::NotFound,
            &["filtered"],
        );
        fails(
            request("tools/call", json!({"name": "echo", "Name": "add"})).await,
            ErrorKind::Usage,
            &["repeat"],
        );
        fails(request("initialize", json!({})).await, ErrorKind::Usage, &["itself"]);
        assert_eq!(rig.count("tools/call"), 1);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_that_we_do_not_know_is_never_sent_again() {
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("acme/pay").then(Action::Drop)));
    assert!(
        fails(rig.server.request("acme/pay", ()).await, ErrorKind::OutcomeUnknown, &[])
            .may_have_run()
    );
    assert_eq!(rig.count("acme/pay"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn of_a_repeated_parameter_only_the_last_is_sent() {
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("acme/pay").then(Action::result(json!({})))));
    let params: &RawValue =
        serde_json::from_str(r#"{"arguments":{"to":"ann"},"arguments":{"to":"bob"}}"#).unwrap();
    rig.server.request("acme/pay", params).await.unwrap();
    let sent = rig.record().messages("acme/pay")[0].raw.clone();
    assert!(sent.contains("bob") && !sent.contains("ann"), "{sent}");
}
