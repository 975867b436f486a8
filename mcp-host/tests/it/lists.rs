//! Paging and caching.

use mcp_host::ErrorKind;
use mcp_host_testkit::{Action, Rule};
use serde_json::json;

use crate::support::Kind::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn every_page_of_every_list_is_read() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.serve(|script| script.only_tools(["a", "b", "c"]).page_size(1)));
        rig.call("c", json!({})).await.unwrap();
        assert_eq!(rig.tool_names().await, ["a", "b", "c"]);
        assert_eq!(rig.agent.prompts().await.items().len(), 2);
        assert_eq!(rig.agent.resources().await.items()[2].uri(), "test://headers");
        assert_eq!(
            rig.agent.resource_templates().await.items()[0].uri_template(),
            "test://items/{id}"
        );
        rig.finish().await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_pages_and_cursors_are_followed() {
    let page = |cursor: &str, result| {
        Rule::on("tools/list").param("/cursor", cursor).then(Action::result(result))
    };
    let first = json!({"tools": [{"name": "a"}], "nextCursor": ""});
    let rig = Rig::new(LegacyStdio.serve(|script| {
        script
            .rule(page("", json!({"tools": [], "nextCursor": "\"é\" +/="})))
            .rule(page("\"é\" +/=", json!({"tools": null, "nextCursor": "last"})))
            .rule(page("last", json!({"tools": [{"name": "b"}], "nextCursor": null})))
            .rule(Rule::on("tools/list").then(Action::result(first)))
    }));
    assert_eq!(rig.tool_names().await, ["a", "b"]);
}

#[tokio::test]
async fn an_empty_cursor_that_repeats_a_page_or_is_refused_ends_a_complete_list() {
    let page =
        |name, cursor| Action::result(json!({"tools": [{"name": name}], "nextCursor": cursor}));
    let at = |cursor| Rule::on("tools/list").param("/cursor", cursor);
    for behind in [
        page("a", "second"),
        page("b", ""),
        Action::error(-32602, "bad cursor"),
        Action::status(400),
    ] {
        let log = Log::start();
        let rig = Rig::new(LegacyHttp.serve(|script| {
            let script = script.rule(at("").then(behind)).rule(at("second").then(page("b", "")));
            script.rule(Rule::on("tools/list").then(page("a", "second")))
        }));
        let tools = rig.server.tools().await.unwrap();
        assert_eq!((names(&tools), tools.is_complete()), (vec!["a".into(), "b".into()], true));
        assert_eq!((rig.count("tools/list"), log.text()), (3, String::new()));
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_list_that_never_ends_is_cut_short_with_a_warning() {
    let stuck = |cursor| Action::result(json!({"tools": [{"name": "a"}], "nextCursor": cursor}));
    // The answer, the limit in bytes, the requests and tools to expect, and the warning.
    let cases = [
        (stuck("same"), 9999, (2, 1), "cursor"),
        (Action::EndlessPages, 9999, (5, 5), "`list_pages`"),
        (Action::EndlessPages, 150, (2, 2), "`list_bytes`"),
    ];
    for (answer, bytes, expected, cause) in cases {
        let log = Log::start();
        let limits = limited(|limits| (limits.list_pages, limits.list_bytes) = (5, bytes));
        let rig = Rig::with_host(ModernHttp.with_rule(Rule::on("tools/list").then(answer)), limits);
        let tools = rig.server.tools().await.unwrap();
        assert_eq!((rig.count("tools/list"), tools.len()), expected);
        assert!(!tools.is_complete() && !rig.agent.tools().await.is_complete());
        assert!(rig.agent.prompts().await.is_complete());
        mentions(&log.text(), &["WARN", "`s`", "incomplete", cause]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_lacks_a_capability_has_an_empty_list() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.serve(|script| script.capabilities(json!({}))));
        let (tools, prompts) = (rig.agent.tools().await, rig.agent.prompts().await);
        assert!(tools.items().is_empty() && tools.unavailable().is_empty());
        assert!(prompts.items().is_empty() && prompts.unavailable().is_empty());
        assert_eq!(rig.count("prompts/list"), 0);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_listing_is_reported_and_not_kept() {
    let cases = [
        (Action::error(-32603, "later"), ErrorKind::Rpc),
        (Action::result(json!({"tools": "none"})), ErrorKind::Protocol),
    ];
    each(pairs(&ALL, &cases), async |(kind, (answer, expected))| {
        let rig = Rig::new(kind.with_rule(Rule::on("tools/list").times(1).then(answer)));
        fails(rig.server.tools().await, expected, &["`s`", "tools/list"]);
        rig.echo().await.unwrap();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listing_that_is_dropped_does_not_strand_those_who_joined_it() {
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("tools/list").times(1).then(Action::Hang)));
    let first = tokio::spawn(rig.echo().into_future());
    rig.peer.wait_for(|record| record.messages("tools/list").len() == 1).await;
    let (second, ()) =
        soon(async { tokio::join!(biased; rig.echo(), async { first.abort() }) }).await;
    second.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn resources_whose_uris_differ_only_at_the_end_are_all_listed() {
    let uri = |n| format!("file:///home/alice/projects/billing-service/docs/page-{n}.md");
    let resources = Vec::from_iter((0..5000).map(|n| json!({"uri": uri(n), "name": "page"})));
    let listed = Action::result(json!({"resources": resources}));
    let rig = Rig::new(LegacyHttp.with_rule(Rule::on("resources/list").then(listed)));
    assert_eq!(rig.agent.resources().await.items().len(), 5000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_whose_later_page_fails_is_not_taken_for_complete() {
    let first = json!({"tools": [{"name": "a"}], "nextCursor": "next"});
    let rig = Rig::new(LegacyHttp.serve(|script| {
        let refusal =
            Rule::on("tools/list").param("/cursor", "next").then(Action::error(-32601, "no"));
        script.rule(refusal).rule(Rule::on("tools/list").then(Action::result(first)))
    }));
    fails(rig.server.tools().await, mcp_host::ErrorKind::Rpc, &["tools/list"]);
}
