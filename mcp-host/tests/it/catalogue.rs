//! The names of tools, and which tools are offered.

use std::collections::BTreeMap;

use mcp_host::{ErrorKind, Host, ServerSpec};
use proptest::prelude::*;
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

/// The catalogue name of each server and tool, after checking that a call by it gets there.
async fn routed(servers: &[String], tools: &[String]) -> BTreeMap<(String, String), String> {
    let peer = ModernHttp.serve(|script| script.only_tools(tools.iter().cloned()));
    let spec = |id: &String| ServerSpec::http(id, peer.url()).with_header("X-Server", hex(id));
    let agent = Host::builder(servers.iter().map(spec).collect()).build().agent(bot()).unwrap();
    let mut names = BTreeMap::new();
    for tool in agent.tools().await {
        let echo = echoed(agent.call(tool.catalogue_name(), ())).await;
        assert_eq!(echo["headers"]["x-server"], hex(tool.server_id()));
        assert_eq!(echo["tool"], tool.name());
        names.insert((tool.server_id().into(), tool.name().into()), tool.catalogue_name().into());
    }
    names
}

fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

fn awkward_names() -> impl Strategy<Value = Vec<String>> {
    let name = prop_oneof![3 => "[a_]{1,4}", 3 => "[a_.é/-][a_. é/-]{0,2}", 1 => "x{62}[ab]"];
    prop::collection::btree_set(name, 1..5).prop_map(Vec::from_iter)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn names_are_valid_distinct_and_independent_of_order(
        mut servers in awkward_names(),
        mut tools in awkward_names(),
    ) {
        let names = block_on(routed(&servers, &tools));
        let distinct: std::collections::BTreeSet<_> = names.values().collect();
        prop_assert_eq!(distinct.len(), servers.len() * tools.len());
        for name in distinct {
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            prop_assert!(name.len() <= 64 && name.bytes().all(is_allowed), "{}", name);
        }
        servers.reverse();
        tools.reverse();
        prop_assert_eq!(block_on(routed(&servers, &tools)), names);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn names_never_change() {
    let long = "t".repeat(70);
    let cases = [
        ("team-a", "get_item", "team-a__get_item"),
        ("team_a", "get_item", "team_a__get_item"),
        ("crm", "get.item", "crm__get_item__672430f9507c5e"),
        ("a__b", "c", "a__b__c__601dbd4912b48d"),
        ("a", "b__c", "a__b__c__82b19d9c004c35"),
        ("my files", "東京", "my_files______010af4512c8774"),
        (
            "io.example/a-rather-long-server",
            &long,
            "io_example_a-rather-__tttttttttttttttttttttttttt__9d26037b263710",
        ),
    ];
    each(cases, async |(server, tool, name)| {
        let names = routed(&[server.into()], &[tool.into()]).await;
        assert_eq!(names.into_values().collect::<Vec<_>>(), [name]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_starts_only_its_own_server() {
    let (wanted, other) = (ModernStdio.serve(|script| script.tool("a.b")), ModernStdio.plain());
    let servers = json!({"x y": wanted.entry(), "x.y": other.entry()});
    let name = agent_on(servers.clone()).server("x y").unwrap().tool("a.b").await.unwrap();
    agent_on(servers).call(name.catalogue_name(), ()).await.unwrap();
    assert!(other.record().is_empty());
}

#[tokio::test]
async fn a_malformed_tool_is_left_out_with_a_warning_and_a_missing_type_is_filled_in() {
    let log = Log::start();
    let tools = [
        json!({"name": "untyped", "inputSchema": {"properties": {}}, "title": null, "x-own": 1}),
        json!({"name": "bare"}),
        json!({"name": "bare", "description": "A second of that name."}),
        json!({"name": "listy", "inputSchema": {"type": "array"}}),
        json!({"name": "wordy", "inputSchema": "object"}),
        json!({"name": "numbered", "description": 5, "inputSchema": {"type": "object"}}),
        json!({"inputSchema": {"type": "object"}}),
        json!(7),
    ];
    let rig = Rig::new(LegacyHttp.serve(|script| script.only_tools(tools)));
    let tools = rig.server.tools().await.unwrap();
    assert_eq!(names(&tools), ["untyped", "bare"]);
    let mended =
        json!({"name": "n", "inputSchema": {"type": "object", "properties": {}}, "x-own": 1});
    assert_eq!(parsed(&tools[0].definition_as("n")), mended);
    assert_eq!(parsed(&tools[1].input_schema()), json!({"type": "object"}));
    mentions(&log.text(), &["WARN", "`s`", "listy", "wordy", "numbered"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_filtered_tool_is_neither_listed_nor_callable() {
    let filters = [
        json!({"include_tools": ["get_*", "/^l.st$/"]}),
        json!({"exclude_tools": ["drop.all"]}),
        json!({"disabledTools": ["drop.all"]}),
    ];
    let hidden = routed(&["s".into()], &["drop.all".into()]).await.into_values().next().unwrap();
    each(filters, async |filter| {
        let peer = ModernHttp.serve(|script| script.only_tools(["get_a", "list", "drop.all"]));
        let rig = Rig::with_entry(peer, filter);
        assert_eq!(rig.tool_names().await, ["get_a", "list"]);
        fails(rig.call("drop.all", json!({})).await, ErrorKind::NotFound, &["filtered"]);
        fails(rig.agent.call(&hidden, ()).await, ErrorKind::NotFound, &[]);
        assert_eq!(rig.count("tools/call"), 0);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unlisted_tool_is_refused_after_one_fresh_look() {
    each(REMOTE, async |kind| {
        let rig = Rig::new(kind.plain());
        rig.echo().await.unwrap();
        fails(rig.call("ecko", json!({})).await, ErrorKind::NotFound, &["`ecko`", "`echo`"]);
        assert_eq!((rig.count("tools/list"), rig.count("tools/call")), (2, 1));
        rig.peer.update(|script| script.tool("ecko"));
        rig.call("ecko", json!({})).await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistaken_name_or_argument_is_refused_before_anything_starts() {
    let peer = ModernStdio.plain();
    let agent = agent_on(json!({"files": peer.entry()}));
    fails(agent.call("file__echo", ()).await, ErrorKind::NotFound, &["`file`", "`files`"]);
    fails(agent.call("echo", ()).await, ErrorKind::NotFound, &["echo", "__"]);
    fails(agent.call("files__echo", [1]).await, ErrorKind::Usage, &["arguments", "object"]);
    assert!(peer.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_names_cause_few_lists() {
    let rig = Rig::new(ModernHttp.plain());
    let began = std::time::Instant::now();
    for n in 0..50 {
        fails(rig.call(&format!("missing{n}"), json!({})).await, ErrorKind::NotFound, &[]);
        rig.echo().await.unwrap();
    }
    assert!(rig.count("tools/list") as u64 <= 2 + began.elapsed().as_secs() / 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exclusion_that_nearly_spells_a_tool_withholds_it_and_says_why() {
    let rig = Rig::with_entry(ModernHttp.plain(), json!({"exclude_tools": ["ehco"]}));
    fails(rig.echo().await, ErrorKind::NotFound, &["ehco", "echo"]);
    assert!(!rig.tool_names().await.contains(&"echo".to_owned()));
    assert_eq!(rig.count("tools/call"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_with_equal_lists_share_them() {
    let rig = Rig::new(ModernHttp.plain());
    let other = rig.host.agent(mcp_host::Agent::new("other").unwrap()).unwrap();
    let (own, theirs) =
        (rig.server.tools().await.unwrap(), other.server("s").unwrap().tools().await.unwrap());
    assert_eq!((own.version(), rig.count("tools/list")), (theirs.version(), 2));

    rig.host.reload(config(json!({"s": rig.peer.entry_with(json!({"exclude_tools": ["add"]}))})));
    let filtered = rig.server.tools().await.unwrap();
    assert_ne!(filtered.version(), own.version());
    let echo = |tools: &[mcp_host::Tool]| {
        tools.iter().find(|it| it.name() == "echo").unwrap().raw().get().as_ptr()
    };
    assert_eq!(echo(&filtered), echo(&own));
}
