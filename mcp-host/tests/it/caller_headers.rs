//! Which of a caller's headers are admitted, and where they go.

use http::HeaderMap;
use mcp_host::{Caller, ErrorKind, metadata};
use mcp_host_testkit::{Action, Rule, TestServer};
use serde_json::{Map, Value, json};

use crate::support::Kind::*;
use crate::support::*;

/// The headers of a call that are not the protocol's own. None may be there twice.
async fn sent(rig: &Rig, caller: &Caller) -> Value {
    caller.call("s__echo", ()).await.unwrap();
    let record = rig.record();
    let mut headers = Map::new();
    for (name, value) in &record.runs("echo").last().unwrap().headers {
        if name.starts_with("x-") || ["authorization", "cookie"].contains(&name.as_str()) {
            assert_eq!(headers.insert(name.clone(), json!(value)), None, "{name} came twice");
        }
    }
    headers.into()
}

#[test]
fn admission_refuses_with_its_code_whether_the_switch_is_on_or_off() {
    let peer = ModernHttp.plain();
    let global = |headers| json!({"_mcp_headers": headers});
    let by_server = |blocks| json!({"_mcp_headers_by_server": blocks});
    let full = "v".repeat(4096);
    let four = json!({"Authorization": full, "Cookie": full, "X-User-Id": full, "X-Team": full});
    let mut cases = vec![
        (global(json!({"X-Unknown": "v"})), Some("010109")),
        (global(json!({"bad name": "v"})), Some("010109")),
        (global(json!({"X-User-Id": "a\r\nX-Evil: 1"})), Some("010109")),
        (global(json!({"X-User-Id": "a\n"})), Some("010109")),
        (global(json!({"X-User-Id": "a\u{0}"})), Some("010109")),
        (global(json!({"X-User-Id": 5})), Some("010109")),
        (global(json!({"X-User-Id": "a", "x-user-id": "b"})), Some("010109")),
        (global(json!(["X-User-Id"])), Some("010109")),
        (by_server(json!("s")), Some("010109")),
        (by_server(json!({"s": "v"})), Some("010109")),
        (by_server(json!({"s": {"Host": "v"}})), Some("010109")),
        (global(json!({"X-User-Id": full.clone() + "v"})), Some("010110")),
        (global(json!({"X-User-Id": "é".repeat(2049)})), Some("010110")),
        (
            json!({"_mcp_headers": four, "_mcp_headers_by_server": {"s": {"Cookie": "v"}}}),
            Some("010110"),
        ),
        (by_server(json!({"other": {}})), Some("010111")),
        (by_server(json!({"child": {}})), Some("010111")),
        (by_server(json!({peer.url() + "/": {}})), Some("010111")),
        (global(four), None),
        (by_server(json!({"s": {}, peer.url(): {"x-team": "v"}})), None),
        (json!({"topic": "billing"}), None),
        (Value::Null, None),
    ];
    let reserved = "Host Content-Length Connection Keep-Alive Transfer-Encoding TE Trailer Upgrade \
        Proxy-Connection Proxy-Authorization Proxy-Authenticate Last-Event-ID Mcp-Session-Id \
        MCP-Protocol-Version Mcp-Method Mcp-Name Mcp-Param-Region Accept Content-Type";
    cases.extend(reserved.split(' ').map(|name| (global(json!({name: "v"})), Some("010109"))));
    let servers = json!({"s": peer.entry_with(json!({"passthrough": ["X-Team"]})), "child": {"command": "c"}});
    for (switch, (metadata, code)) in pairs(&[true, false], &cases) {
        let agent = builder(servers.clone()).build().agent(bot().passthrough(switch)).unwrap();
        let refusal = agent.caller(&metadata).err();
        let found =
            refusal.map(|error| (error.kind(), error.refusal_code(), error.http_status().as_u16()));
        assert_eq!(found, code.map(|code| (ErrorKind::Refused, Some(code), 400)), "{metadata:.80}");
    }
    assert!(peer.record().is_empty());
}

#[test]
fn an_unknown_key_only_warns_while_a_url_is_unresolved() {
    let log = Log::start();
    let agent = agent_on(json!({"later": {"url": "${UNSET}"}}));
    agent.caller(&json!({"_mcp_headers_by_server": {"https://crm.example/mcp": {}}})).unwrap();
    mentions(&log.text(), &["WARN", "later"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_gets_what_its_entry_allows_and_configured_headers_win() {
    let six = json!({
        "authorization": "Bearer a", "cookie": "c=1", "x-tenant-id": "t", "x-user-id": "東京",
        "x-request-id": "r", "x-trace-id": "z",
    });
    let mut configured = six.clone();
    configured["authorization"] = json!("Bearer own");
    let off = |headers| json!({"passthrough": false, "headers": headers});
    let cases = [
        (json!({}), six.clone()),
        (json!({"passthrough": true}), six.clone()),
        (json!({"passthrough": false}), json!({})),
        (json!({"passthrough": ["X-TEAM", "cookie"]}), json!({"x-team": "red", "cookie": "c=1"})),
        (json!({"headers": {"AUTHORIZATION": "Bearer own"}}), configured),
        (off(json!({"X-A": "<${header:x-team}>"})), json!({"x-a": "<red>"})),
        (off(json!({"X-A": "${X-Tenant-Id}/${authorization}"})), json!({"x-a": "t/Bearer a"})),
        (off(json!({"X-A": "${header:X-No:-none}"})), json!({"x-a": "none"})),
        (off(json!({"X-A": "${Cookie}${header:X-No}", "X-B": "b"})), json!({"x-b": "b"})),
        (
            json!({"passthrough": ["X-Team"], "headers": {"X-A": "${x-team}"}}),
            json!({"x-a": "red", "x-team": "red"}),
        ),
        (json!({"passthrough": ["Cookie"], "headers": {"Cookie": "${header:X-No}"}}), json!({})),
    ];
    each(pairs(&REMOTE, &cases), async |(kind, (entry, expected))| {
        let rig = Rig::with_entry(kind.plain(), entry);
        let naming = json!({"url": rig.peer.url(), "passthrough": ["X-Team"]});
        rig.agent.add_server(mcp_host::ServerSpec::from_json("naming", &naming)).unwrap();
        let mut headers = six.clone();
        headers["X-Team"] = json!("red");
        assert_eq!(sent(&rig, &rig.caller(headers)).await, expected);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_value_goes_anywhere_while_the_switch_is_off_or_to_a_child() {
    each(ALL, async |kind| {
        let entry = match kind.is_stdio() {
            true => json!({}),
            false => json!({"passthrough": true, "headers": {"X-A": "${X-User-Id}"}}),
        };
        let agent = if kind.is_stdio() { bot() } else { mcp_host::Agent::new("bot").unwrap() };
        let rig = Rig::build(kind.plain(), entry, |host| host, agent);
        let caller = rig.caller(json!({"X-User-Id": "mark", "Authorization": "mark"}));
        assert_eq!(sent(&rig, &caller).await, json!({}));
        assert!(!format!("{:?}", rig.finish().await).contains("mark"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_block_by_name_or_url_is_laid_over_the_global_one_for_that_server_alone() {
    let peer = ModernHttp.plain();
    let at = |path| json!({"url": peer.origin() + path});
    let agent = agent_on(json!({"named": at("/1"), "located": at("/2?k=v"), "other": at("/2")}));
    let metadata = json!({
        "_mcp_headers": {"Authorization": "all", "X-User-Id": "u"},
        "_mcp_headers_by_server": {
            "named": {"authorization": "one"},
            peer.origin() + "/2?k=v": {"AUTHORIZATION": "two"},
        },
    });
    for (server, token) in [("named", "one"), ("located", "two"), ("other", "all")] {
        let echo =
            echoed(agent.caller(&metadata).unwrap().call(&format!("{server}__echo"), ())).await;
        assert_eq!(
            [&echo["headers"]["authorization"], &echo["headers"]["x-user-id"]],
            [token, "u"]
        );
    }
}

#[tokio::test]
async fn a_missing_value_drops_its_header_or_refuses_the_call() {
    let log = Log::start();
    let with = |value| Rig::with_entry(LegacyHttp.plain(), json!({"headers": {"X-Key": value}}));
    let optional = with("k-${header:X-Team}");
    assert_eq!(sent(&optional, &optional.caller(json!({}))).await, json!({}));
    mentions(&log.text(), &["WARN", "`s`", "x-key"]);

    let required = with("${header:X-Team:?}");
    fails(required.as_user("u").call("echo", ()).await, ErrorKind::Refused, &["`s`"]);
    fails(required.server.tools().await, ErrorKind::Refused, &["`s`"]);
    assert!(required.record().is_empty());
    let member = required.caller(json!({"X-Team": "red"}));
    assert_eq!(sent(&required, &member).await, json!({"x-key": "red"}));

    let variable = with("${AUTHORIZATION}");
    let call = variable.caller(json!({"Authorization": "a"})).call("s__echo", ());
    fails(call.await, ErrorKind::Skipped, &["AUTHORIZATION"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_headers_of_an_incoming_request_go_only_where_an_entry_asks() {
    let incoming = [("authorization", "ours"), ("x-user-id", "u"), ("x-other", "o"), ("host", "h")];
    let incoming: HeaderMap =
        incoming.into_iter().map(|(n, v)| (n.parse().unwrap(), v.parse().unwrap())).collect();
    let cases = [(json!({}), json!({})), (json!({"passthrough": true}), json!({"x-user-id": "u"}))];
    each(cases, async |(entry, expected)| {
        let rig = Rig::with_entry(ModernHttp.plain(), entry);
        assert_eq!(sent(&rig, &rig.agent.caller_from_headers(&incoming).unwrap()).await, expected);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_several_origins_a_credential_goes_only_where_it_is_asked_for() {
    let (quiet, asking, reading) = (ModernHttp.plain(), LegacyHttp.plain(), ModernHttp.plain());
    let agent = agent_on(json!({
        "quiet": quiet.entry(),
        "asking": asking.entry_with(json!({"passthrough": true})),
        "reading": reading.entry_with(json!({"headers": {"X-Key": "${header:Authorization}"}})),
    }));
    let headers = json!({"Authorization": "token-of-u", "Cookie": "cookie-of-u", "X-User-Id": "u"});
    let caller = agent.caller(&json!({"_mcp_headers": headers})).unwrap();
    assert!(caller.tools().await.unavailable().is_empty());
    let got = |peer: &TestServer, name| {
        peer.record().received().last().unwrap().header(name).map(str::to_owned)
    };
    assert_eq!(got(&quiet, "x-user-id").unwrap(), "u");
    assert!(!format!("{:?}", quiet.record().received()).contains("-of-u"));
    assert_eq!(got(&asking, "cookie").unwrap(), "cookie-of-u");
    assert_eq!(
        (got(&reading, "x-key").unwrap(), got(&reading, "cookie")),
        ("token-of-u".into(), None)
    );

    quiet.add_rule(Rule::tool("echo").then(Action::status(401)));
    fails(
        caller.call("quiet__echo", ()).await,
        ErrorKind::Auth,
        &["was not sent", "`passthrough`"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_cannot_be_used_still_counts_as_another_origin() {
    let peer = ModernHttp.plain();
    let others = [
        (json!({"url": format!("{}/other", peer.origin())}), true),
        (json!({"command": "unused"}), true),
        (json!({"url": "https://crm.example/", "disabled": true}), false),
        (json!({"url": "https://crm.example/", "headers": {"X-Key": "${UNSET}"}}), false),
        (json!({"url": "${UNSET}"}), false),
    ];
    for (other, is_sent) in others {
        let agent = agent_on(json!({"s": peer.entry(), "other": other}));
        let caller = agent.caller(&json!({"_mcp_headers": {"Authorization": "t"}})).unwrap();
        let echo = echoed(caller.call("s__echo", ())).await;
        assert_eq!(echo["headers"].get("authorization").is_some(), is_sent, "{other}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callers_credential_never_goes_over_plain_http_to_a_public_name() {
    let heard = Heard::new();
    for (allowed, header, is_sent) in
        [(false, "Cookie", false), (false, "X-User-Id", true), (true, "Cookie", true)]
    {
        let entry =
            json!({"url": "http://crm.example/", "type": "http", "allow_insecure_http": allowed});
        let server = Memory::legacy().on_message(heard.sink());
        let agent =
            builder(json!({"s": entry})).connector("http", server).build().agent(bot()).unwrap();
        let call = agent
            .caller(&json!({"_mcp_headers": {header: "v"}}))
            .unwrap()
            .call("s__work", ())
            .await;
        if is_sent {
            call.unwrap();
        } else {
            fails(call, ErrorKind::Refused, &["`cookie`", "`allow_insecure_http`"]);
            assert!(heard.all().is_empty());
        }
    }
}

#[test]
fn an_unknown_addressee_is_let_through_only_while_some_url_is_unresolved() {
    let metadata = json!({"_mcp_headers_by_server": {"https://typo.example/": {}}});
    let lacks_key = json!({"url": "https://crm.example/", "headers": {"X-Key": "${UNSET}"}});
    for other in [lacks_key, json!({"url": "${UNSET}", "disabled": true})] {
        let refusal = agent_on(json!({"other": other})).caller(&metadata).unwrap_err();
        assert_eq!(refusal.refusal_code(), Some("010111"));
    }
    agent_on(json!({"other": {"url": "${UNSET}"}})).caller(&metadata).unwrap();
}

#[test]
fn private_keys_are_removed_at_the_top_for_storage_and_everywhere_for_a_prompt() {
    let given = json!({"_mcp_headers": {}, "a_": "_", "b": [{"_c": 1, "d": {"_e": 2}}]});
    assert_eq!(metadata::for_storage(&given), json!({"a_": "_", "b": given["b"]}));
    assert_eq!(metadata::for_prompt(&given), json!({"a_": "_", "b": [{"d": {}}]}));
}

#[tokio::test(flavor = "multi_thread")]
async fn removing_a_server_shows_nobody_the_credential_that_was_withheld() {
    let (kept, removed) = (LegacyHttp.plain(), LegacyHttp.plain());
    let agent = agent_on(json!({"kept": kept.entry(), "removed": removed.entry()}));
    let caller = agent.caller(&json!({"_mcp_headers": {"Authorization": "token-of-u"}})).unwrap();
    assert!(caller.tools().await.unavailable().is_empty());
    agent.remove_server("removed").unwrap();
    caller.call("kept__echo", ()).await.unwrap();
    agent.close().await.unwrap();
    for record in [kept.record(), removed.record()] {
        assert_eq!(record.http("DELETE").len(), 1);
        assert!(record.received().iter().all(|it| it.header("authorization").is_none()));
    }
}
