//! When the host's own tokens are used, and how refusals of them are repaired.

use mcp_host::{Agent, ErrorKind};
use mcp_host_testkit::{Action, Rule, Script, TestServer};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::tokens::Tokens;
use crate::support::*;

fn authorized(peer: TestServer, entry: Value, agent: Agent) -> Rig {
    Rig::build(peer, entry, |host| host.authorizer(Tokens("token")), agent)
}

fn tokens_of_calls(rig: &Rig) -> Vec<String> {
    let record = rig.record();
    record.calls("echo").iter().map(|call| call.header("authorization").unwrap().into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn oauth_never_stands_in_for_a_caller() {
    let (own, theirs) = (Some("Bearer token-bot-0"), Some("Bearer theirs"));
    let reading = json!({"Authorization": "${header:Authorization}"});
    // The switch, the entry, what the caller brings, and what the server must get.
    let cases = [
        (false, json!({}), theirs, own),
        (true, json!({}), theirs, theirs),
        (true, json!({}), None, None),
        (true, json!({"passthrough": ["Authorization"]}), None, None),
        (true, json!({"passthrough": ["X-User-Id"]}), theirs, own),
        (true, json!({"oauth": {}}), theirs, own),
        (false, json!({"oauth": false}), None, None),
        (false, json!({"headers": {"Authorization": "fixed"}}), None, Some("fixed")),
        (false, json!({"headers": reading}), theirs, None),
        (true, json!({"headers": reading, "passthrough": false, "oauth": {}}), None, None),
    ];
    each(pairs(&REMOTE, &cases), async |(kind, (switch, entry, brought, expected))| {
        let peer = kind.with_rule(Rule::tool("add").then(Action::status(401)));
        let rig = authorized(peer, entry, bot().passthrough(switch));
        let caller = rig.caller(brought.map_or(json!({}), |token| json!({"Authorization": token})));
        caller.call("s__echo", ()).await.unwrap();
        for request in rig.record().received() {
            assert_eq!(request.header_values("authorization"), Vec::from_iter(expected));
        }
        fails(caller.call("s__add", ()).await, ErrorKind::Auth, &["401"]);
        assert_eq!(rig.record().calls("add").len(), if expected == own { 2 } else { 1 });
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_without_a_caller_gets_no_token_where_a_caller_could_bring_one() {
    let rig = authorized(ModernHttp.plain(), json!({}), bot());
    assert_eq!(echoed(rig.echo()).await["headers"].get("authorization"), None);
    fails(rig.server.login().await, ErrorKind::Usage, &["`oauth`"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_agent_has_its_own_token_on_every_request_of_its_session() {
    let rig = authorized(
        LegacyHttp.plain(),
        json!({"oauth": {}, "headers": {"X-A": "{agent_id}"}}),
        bot(),
    );
    rig.echo().await.unwrap();
    rig.host.agent(Agent::new("other").unwrap()).unwrap().call("s__echo", ()).await.unwrap();
    rig.peer.wait_for(|record| record.listening().len() == 2).await;
    let record = rig.finish().await;
    assert_eq!(record.http("DELETE").len(), 2);
    for request in record.received() {
        let token = format!("Bearer token-{}-0", request.header("x-a").unwrap());
        assert_eq!(request.header("authorization"), Some(&*token));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_call_is_repaired_once_for_each_cause() {
    let scope =
        Action::http(403, &[("www-authenticate", r#"Bearer error="insufficient_scope""#)], "");
    let cases = [
        (vec![Action::status(401)], 2, true),
        (vec![scope.clone()], 2, true),
        (vec![Action::status(401), scope.clone()], 3, true),
        (vec![Action::status(401); 2], 2, false),
        (vec![scope; 2], 2, false),
        (vec![Action::status(403)], 1, false),
    ];
    each(pairs(&REMOTE, &cases), async |(kind, (refusals, attempts, succeeds))| {
        let rig = authorized(kind.plain(), json!({"oauth": {}}), bot());
        for (nth, refusal) in (1..).zip(refusals) {
            rig.peer.add_rule(Rule::tool("echo").nth(nth).then(refusal));
        }
        assert_eq!(
            rig.echo().await.err().map(|e| e.kind()),
            (!succeeds).then_some(ErrorKind::Auth)
        );
        let expected: Vec<_> = (0..attempts).map(|n| format!("Bearer token-bot-{n}")).collect();
        assert_eq!(tokens_of_calls(&rig), expected);
        assert_eq!(rig.record().runs("echo").len(), usize::from(succeeds));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_while_connecting_is_repaired_and_a_logout_is_noticed() {
    each(REMOTE, async |kind| {
        let check = Rule::any().unless_header("authorization", "Bearer token-bot-1");
        let rig = authorized(
            kind.with_rule(check.then(Action::status(401))),
            json!({"oauth": {}}),
            bot(),
        );
        rig.echo().await.unwrap();
        assert!(rig.server.logout().await.unwrap());
        assert!(fails(rig.echo().await, ErrorKind::Auth, &["log in"]).needs_login());
        rig.server.login().await.unwrap();
        rig.echo().await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_whose_token_has_been_revoked_is_reopened_with_a_new_one() {
    each(STREAMABLE, async |kind| {
        let rig = authorized(kind.plain(), json!({"oauth": {}}), bot());
        let _watch = rig.agent.watch();
        rig.tool_names().await;
        rig.peer.wait_for(|record| record.listening().len() == 1).await;
        let revoked = Rule::any().header("authorization", "Bearer token-bot-0");
        rig.peer.add_rule(revoked.then(Action::status(401)));
        rig.peer.end_streams();
        let is_refused = |record: &mcp_host_testkit::Record| {
            record.http("GET").len() + record.messages("subscriptions/listen").len() > 1
        };
        rig.peer.wait_for(is_refused).await;
        rig.echo().await.unwrap();
        rig.peer.wait_for(|record| record.listening().len() == 2).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_or_logout_ends_the_session_and_the_lists_of_the_earlier_account() {
    each(REMOTE, async |kind| {
        let peer = kind.serve(|script| {
            let owned = |script: Script, n| {
                script.tool_for(
                    "authorization",
                    &format!("Bearer token-bot-{n}"),
                    format!("of_{n}"),
                )
            };
            (0..2).fold(script.only_tools(["echo"]).ttl_ms(600_000), owned)
        });
        let rig = authorized(peer, json!({"oauth": {}}), bot());
        assert_eq!(rig.tool_names().await, ["echo", "of_0"]);
        let first = echoed(rig.echo()).await;
        rig.server.login().await.unwrap();
        assert_eq!(rig.tool_names().await, ["echo", "of_1"]);
        assert!(kind.is_modern() || echoed(rig.echo()).await["session"] != first["session"]);
        rig.server.logout().await.unwrap();
        assert_eq!(rig.tool_names().await, ["echo"]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_logout_ends_a_connection_that_is_still_being_opened() {
    let peer =
        LegacyHttp.with_rule(Rule::on("notifications/initialized").nth(1).then(Action::Hang));
    let rig = authorized(peer, json!({"oauth": {}}), bot());
    let connecting = tokio::spawn(rig.echo().into_future());
    rig.peer.wait_for(|record| !record.messages("notifications/initialized").is_empty()).await;
    assert!(rig.server.logout().await.unwrap());
    let echo = parsed(soon(connecting).await.unwrap().unwrap().structured_content().unwrap());
    assert_eq!((echo["headers"].get("authorization"), rig.count("initialize")), (None, 2));
    rig.peer.wait_for(|record| !record.http("DELETE").is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_authorization_server_at_a_denied_address_is_a_denial() {
    let inner = ModernHttp.plain();
    let metadata = inner.url().replace("127.0.0.1", "127.0.0.2");
    let challenge = format!("Bearer resource_metadata=\"{metadata}\"");
    let peer = ModernHttp.with_rule(Rule::any().then(Action::http(
        401,
        &[("www-authenticate", &challenge)],
        "",
    )));
    let policy = mcp_host::config::Policy::new().deny_private(["127.0.0.1".parse().unwrap()]);
    let entry = json!({"oauth": {"grant": "client_credentials", "client_id": "c", "client_secret": "s3cret-key"}});
    let rig = Rig::build(peer, entry, |host| host, bot().policy(policy));
    assert_eq!(fails(rig.echo().await, ErrorKind::Denied, &[]).rule(), Some("address"));
}
