//! From an entry to what its server receives.

use std::collections::{BTreeMap, BTreeSet};

use mcp_host::config::{Policy, Scope};
use mcp_host::{Agent, Config, ErrorKind, Host, ServerSpec, ServerState};
use mcp_host_testkit::{Action, Rule, TestServer};
use proptest::prelude::*;
use serde_json::{Map, Value, json};

use crate::support::Kind::*;
use crate::support::*;

/// An entry that sends `template` in a header, or in both an argument and a variable.
fn carrying(kind: Kind, peer: &TestServer, template: &str) -> Value {
    peer.entry_with(match kind.is_stdio() {
        true => json!({"args": [template], "env": {"VALUE": template}}),
        false => json!({"headers": {"X-Value": template}}),
    })
}

/// Every value that arrived by [`carrying`], with `(none)` for a request that lacked it.
fn carried(peer: &TestServer) -> BTreeSet<String> {
    let record = peer.record();
    let starts = record.starts().into_iter();
    let mut values: BTreeSet<_> =
        starts.flat_map(|start| [start.args[0].clone(), start.env["VALUE"].clone()]).collect();
    let requests = record.received().into_iter().filter(|request| request.http_method.is_some());
    values.extend(requests.map(|request| request.header("x-value").unwrap_or("(none)").to_owned()));
    values
}

fn only(value: &str) -> BTreeSet<String> {
    [value.to_owned()].into()
}

#[derive(Clone, Copy, Debug)]
enum Route {
    FirstConnect,
    Retry,
    AddedInCode,
    OwnConfig,
    Reload,
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_placeholders_reach_every_transport_by_every_route() {
    use Route::*;
    let routes = [FirstConnect, Retry, AddedInCode, OwnConfig, Reload];
    each(pairs(&ALL, &routes), async |(kind, route)| {
        let (peer, vault) = (kind.plain(), Vault::default());
        let template = "{agent_id}|{agent_address}|{agent_dir}|${KEY}|{{agent_id}}|$${KEY}";
        let entry = carrying(kind, &peer, template);
        let servers = json!({"s": entry});
        let mut agent = Agent::anonymous().dir("/srv/billing").unwrap().variables(vault.clone());
        if !matches!(route, Retry) {
            vault.set("KEY", "${k}");
        }
        if matches!(route, OwnConfig) {
            agent = agent.config(config(servers.clone()));
        }
        let is_listed = matches!(route, FirstConnect | Retry);
        let host = builder(if is_listed { servers.clone() } else { json!({}) }).build();
        let agent = host.agent(agent).unwrap();
        match route {
            Retry => {
                assert_eq!(agent.retry_failed().await[0].missing(), ["KEY"]);
                vault.set("KEY", "${k}");
                assert!(agent.retry_failed().await.is_empty());
            }
            AddedInCode => agent.add_server(ServerSpec::from_json("s", &entry)).unwrap(),
            Reload => host.reload(config(servers)),
            FirstConnect | OwnConfig => {}
        }
        agent.call("s__echo", ()).await.unwrap();
        host.shutdown().await.unwrap();
        assert_eq!(carried(&peer), only("billing|billing|/srv/billing|${k}|{agent_id}|${KEY}"));
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_values_alone_are_percent_encoded_in_a_url() {
    each(STREAMABLE, async |kind| {
        let peer = kind.plain();
        let agent = Agent::new("a b&c").unwrap().variables([("BASE", peer.origin() + "/v1")]);
        let entry = json!({"url": "${BASE}/{agent_id}?who={agent_id}"});
        let rig = Rig::build(peer, entry, |host| host, agent);
        rig.echo().await.unwrap();
        for request in rig.finish().await.received() {
            assert_eq!((&*request.path, &*request.query), ("/v1/a%20b%26c", "who=a%20b%26c"));
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_with_quotes_survives_a_field_that_is_a_json_string() {
    const SECRET: &str = r#"a"b\c", "X-Injected": "1"#;
    each(ALL, async |kind| {
        let peer = kind.plain();
        let mut entry = carrying(kind, &peer, "${SECRET}");
        for field in entry.as_object_mut().unwrap().values_mut().filter(|v| !v.is_string()) {
            *field = field.to_string().into();
        }
        let host = builder(json!({"s": entry}).to_string().into()).build();
        let agent = host.agent(bot().variables([("SECRET", SECRET)])).unwrap();
        let echo = echoed(agent.call("s__echo", ())).await;
        assert_eq!(carried(&peer), only(SECRET));
        assert_eq!(echo["headers"].get("x-injected"), None);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skipped_or_disabled_server_gets_nothing_at_all() {
    each(ALL, async |kind| {
        let peer = kind.plain();
        let host = builder(json!({
            "unset": carrying(kind, &peer, "${B} ${A} ${B}"),
            "nameless": carrying(kind, &peer, "{agent_id}"),
            "off": peer.entry_with(json!({"disabled": true})),
        }))
        .build();
        let agent = host.agent(Agent::anonymous()).unwrap();
        let catalogue = agent.tools().await;
        let unavailable: Vec<_> =
            catalogue.unavailable().iter().flat_map(|e| e.server_id()).collect();
        assert_eq!((catalogue.items().len(), unavailable), (0, vec!["nameless", "unset"]));
        let error = fails(agent.call("unset__echo", ()).await, ErrorKind::Skipped, &["unset"]);
        assert_eq!(error.missing(), ["B", "A"]);
        fails(agent.call("off__echo", ()).await, ErrorKind::Skipped, &["off", "disabled"]);
        assert!(matches!(agent.server("off").unwrap().state(), ServerState::Disabled));
        assert_eq!(agent.retry_failed().await.len(), 2);
        host.shutdown().await.unwrap();
        assert!(peer.record().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_reaches_the_target_of_a_redirect() {
    each(pairs(&REMOTE, &[301, 302, 307, 308]), async |(kind, status)| {
        let target = kind.plain();
        let redirect = Action::http(status, &[("location", &target.url())], "");
        let at_once = Rig::new(kind.with_rule(Rule::any().then(redirect.clone())));
        let later = Rig::new(kind.with_rule(Rule::tool("echo").then(redirect)));
        for rig in [&at_once, &later] {
            let error = fails(rig.echo().await, ErrorKind::Connect, &["`s`", "redirect"]);
            assert!(!error.reason().contains("slash"), "{error}");
        }
        assert_eq!(at_once.record().received().len(), 1);
        assert!(target.record().is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_that_only_adds_a_slash_is_explained() {
    let redirect = Action::http(307, &[("location", "/mcp/")], "");
    let rig = Rig::new(ModernHttp.with_rule(Rule::any().then(redirect)));
    fails(rig.echo().await, ErrorKind::Connect, &["redirect", "slash"]);
    assert!(rig.record().received().iter().all(|request| request.path == "/mcp"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_sse_endpoint_on_another_origin_gets_nothing() {
    let other = Sse.plain();
    let rig = Rig::new(Sse.serve(|script| script.endpoint(&(other.url() + "?s={session}"))));
    mentions(&rig.echo().await.unwrap_err(), &["origin"]);
    assert!(other.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_entry_is_explained_and_spoils_no_other() {
    use ErrorKind::{Config, Connect};
    let (good, spare, down) = (LegacyStdio.plain(), ModernHttp.plain(), ModernHttp.plain());
    down.stop();
    let with_header = |name: &str, value| spare.entry_with(json!({"headers": {name: value}}));
    let cases = [
        (json!({"url": spare.url().replace("http", "ftp")}), Config, ["url", "http"]),
        (json!({"url": spare.url().replace("//", "//me:pw@")}), Config, ["url", "password"]),
        (json!({"url": spare.url() + "#top"}), Config, ["url", "fragment"]),
        (with_header("X-Key", "a\nb"), Config, ["X-Key", "control"]),
        (with_header("Mcp-Session-Id", "1"), Config, ["Mcp-Session-Id", "reserved"]),
        (with_header("X-Key", "${open"), Config, ["X-Key", "placeholder"]),
        (good.entry_with(json!({"env": {"PORTS": [1]}})), Config, ["env", "PORTS"]),
        (json!({"args": ["x"]}), Config, ["command", "url"]),
        (json!({"command": "no-such-program"}), Connect, ["no-such-program", "found"]),
        (good.entry_with(json!({"cwd": "/no/such/folder"})), Connect, ["directory", "exist"]),
        (down.entry(), Connect, ["connect", "refused"]),
    ];
    each(cases, async |(entry, kind, words)| {
        let agent = agent_on(json!({"bad": entry, "good": good.entry()}));
        let catalogue = agent.tools().await;
        assert_eq!(catalogue.unavailable().len(), 1);
        assert!(catalogue.items().iter().any(|tool| tool.catalogue_name() == "good__echo"));
        mentions(&fails(agent.call("bad__echo", ()).await, kind, &words), &["`bad`"]);
        agent.call("good__echo", ()).await.unwrap();
    })
    .await;
    assert!(spare.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_gets_its_own_env_over_a_small_base() {
    let environment = [("PATH", "/bin"), ("HOME", "/home/u"), ("KEY", "k"), ("OTHER", "o")];
    let cases = [
        (json!(false), vec!["HOME", "OWN", "PATH"]),
        (json!(["OTHER"]), vec!["HOME", "OTHER", "OWN", "PATH"]),
        (json!(true), vec!["HOME", "KEY", "OTHER", "OWN", "PATH"]),
    ];
    each(cases, async |(inherit, expected)| {
        let entry = json!({"env": {"OWN": "${KEY}"}, "inherit_env": inherit});
        let scope = Scope::new().environment(environment);
        let rig = Rig::build(ModernStdio.plain(), entry, |host| host.scope(scope), bot());
        rig.echo().await.unwrap();
        assert_eq!(rig.record().starts()[0].env.keys().collect::<Vec<_>>(), expected);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_agent_has_its_own_servers_variables_policy_and_children() {
    let (shared, own) = (LegacyStdio.plain(), ModernHttp.serve(|script| script.name("own")));
    let host = builder(json!({"s": carrying(LegacyStdio, &shared, "{agent_id}:${KEY}")})).build();
    let add = |id, change: &dyn Fn(Agent) -> Agent| {
        host.agent(change(Agent::new(id).unwrap().variables([("KEY", id)]))).unwrap()
    };
    let (a, b) = (add("a", &|agent| agent), add("b", &|agent| agent));
    let replacing = add("c", &|agent| agent.config(config(json!({"s": own.entry()}))));
    let confined = add("d", &|agent| agent.policy(Policy::new().stdio(false)));
    let without = add("e", &|agent| agent.servers([""; 0]));
    assert_eq!((host.connection_count(), shared.record().starts().len()), (0, 0));

    let pid =
        async |caller: &mcp_host::Caller| echoed(caller.call("s__echo", ())).await["pid"].take();
    let user = a.caller(&json!({"_mcp_headers": {"X-User-Id": "u"}})).unwrap().with_identity("u");
    assert_eq!(pid(&a).await, pid(&user).await);
    assert_ne!(pid(&a).await, pid(&b).await);
    assert_eq!(echoed(replacing.call("s__echo", ())).await["server"], "own");
    fails(confined.call("s__echo", ()).await, ErrorKind::Config, &["policy"]);
    fails(without.call("s__echo", ()).await, ErrorKind::NotFound, &["no server"]);
    assert_eq!(carried(&shared), ["a:a".to_owned(), "b:b".to_owned()].into());
}

#[test]
fn an_agent_id_that_is_unsafe_or_taken_is_refused() {
    for id in ["", ".", "..", "a/b", "a\\b", "a\nb"] {
        fails(Agent::new(id), ErrorKind::Usage, &["agent id"]);
    }
    let host = Host::builder(Config::default()).build();
    let add = |dir| host.agent(Agent::anonymous().dir(dir).unwrap());
    assert_eq!(add("/a/bot").unwrap().agent_id(), Some("bot"));
    fails(add("/a/bot"), ErrorKind::Usage, &["bot"]);
    fails(add("/b/bot"), ErrorKind::Usage, &["bot"]);
}

const VARIABLES: [&str; 4] = ["A", "B", "C", "D"];

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_server_is_skipped_exactly_when_a_variable_that_it_needs_is_unset(
        values in prop::collection::vec(prop::option::weighted(0.7, r#"[a${}<>:"\\]{0,6}"#), 4),
        uses in prop::collection::vec(prop::collection::vec((0..4usize, any::<bool>()), 0..4), 5),
    ) {
        let named = VARIABLES.iter().zip(&values);
        let variables: BTreeMap<String, String> =
            named.filter_map(|(name, value)| Some((name.to_string(), value.clone()?))).collect();
        let peers = ALL.map(Kind::plain);
        let mut servers = Map::new();
        let mut expectations = Vec::new();
        for (index, uses) in uses.iter().enumerate() {
            let (mut template, mut text, mut missing) = ("v".to_owned(), "v".to_owned(), Vec::new());
            for &(variable, has_default) in uses {
                let name = VARIABLES[variable];
                template += &if has_default { format!("$<{name}:-d>") } else { format!("${{{name}}}") };
                match values[variable].as_deref() {
                    None | Some("") if has_default => text += "d",
                    Some(value) => text += value,
                    None if missing.contains(&name) => {}
                    None => missing.push(name),
                }
            }
            servers.insert(format!("s{index}"), carrying(ALL[index], &peers[index], &template));
            expectations.push((text, missing));
        }
        block_on(async {
            let host = builder(servers.into()).build();
            let agent = host.agent(bot().variables(variables)).unwrap();
            for (index, (text, missing)) in expectations.iter().enumerate() {
                let outcome = agent.call(&format!("s{index}__echo"), ()).await;
                if missing.is_empty() {
                    outcome.unwrap();
                    assert_eq!(carried(&peers[index]), only(text));
                } else {
                    assert_eq!(fails(outcome, ErrorKind::Skipped, missing).missing(), missing);
                    assert!(peers[index].record().is_empty());
                }
            }
            host.shutdown().await.unwrap();
        });
    }
}

#[test]
fn a_skipped_server_is_logged_once_with_all_that_it_lacks() {
    let log = Log::start();
    let agent = agent_on(json!({"s": {"command": "${FIRST}", "args": ["${SECOND}"]}}));
    agent.refresh().unwrap();
    mentions(&log.text(), &["WARN", "`s`", "FIRST", "SECOND", "bot"]);
    assert_eq!(log.text().lines().count(), 1);
}

#[test]
fn a_second_policy_only_narrows_the_first() {
    let policy = mcp_host::config::Policy::new;
    let agent = bot().policy(policy().stdio(false)).policy(policy().urls(|_| false));
    let servers = json!({"child": {"command": "sh"}, "remote": {"url": "http://127.0.0.1:1/"}});
    let servers = builder(servers).build().agent(agent).unwrap().servers();
    assert!(
        servers.iter().all(|server| matches!(server.state(), mcp_host::ServerState::Invalid(_)))
    );
}
