//! Changes to lists, and updates of resources.

use futures_util::FutureExt;
use mcp_host::{Change, ErrorKind, Watch};
use mcp_host_testkit::{Action, Rule};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

const UPDATED: &str = "notifications/resources/updated";

async fn hears(watch: &mut Watch, change: Change) {
    while next_change(watch).await != ("s".to_owned(), change) {}
}

async fn notify(rig: &Rig, method: &str, params: Value) {
    rig.call("notify", json!({"method": method, "params": params})).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_announced_change_shows_in_the_next_listing() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.serve(|script| script.only_tools(["change_tools", "old"])));
        rig.tool_names().await;
        rig.call("change_tools", json!({"add": "new", "remove": "old"})).await.unwrap();
        eventually(async || (rig.tool_names().await == ["change_tools", "new"]).then_some(()))
            .await;
        assert_eq!(
            rig.finish().await.messages("subscriptions/listen").len(),
            usize::from(kind.is_modern())
        );
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_hears_of_each_kind_of_change_until_the_host_ends() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let mut watch = rig.agent.watch();
        rig.server.connect().await.unwrap();
        rig.peer.wait_for(|record| kind == LegacyStdio || !record.listening().is_empty()).await;
        for change in [Change::Tools, Change::Prompts, Change::Resources] {
            notify(&rig, &format!("notifications/{}/list_changed", change.capability()), json!({}))
                .await;
            assert_eq!(next_change(&mut watch).await, ("s".to_owned(), change));
        }
        rig.finish().await;
        assert_eq!(soon(watch.changed()).await, None);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_does_not_hear_of_another_callers_changes() {
    let rig = Rig::new(LegacyHttp.plain());
    let [mut own, mut other] =
        ["a", "b"].map(|user| rig.caller(json!({"X-User-Id": user})).watch());
    rig.as_user("a").call("change_tools", json!({"add": "new"})).await.unwrap();
    hears(&mut own, Change::Tools).await;
    assert_eq!(other.changed().now_or_never(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_that_changes_while_it_is_read_is_not_kept() {
    each([LegacyStdio, LegacyHttp, Sse], async |kind| {
        let changed =
            Action::Send(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
        let stale = Action::result(json!({"tools": [{"name": "stale"}]}));
        let rule = Rule::on("tools/list").times(1).then(changed).then(stale);
        let rig = Rig::new(kind.serve(|script| script.only_tools(["fresh"]).rule(rule)));
        eventually(async || (rig.tool_names().await == ["fresh"]).then_some(())).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_are_heard_again_after_a_stream_ends_or_the_server_restarts() {
    each(pairs(&REMOTE, &["stream ends", "restarts"]), async |(kind, what)| {
        let rig = Rig::new(kind.serve(|script| script.only_tools(["old"])));
        let mut watch = rig.agent.watch();
        rig.tool_names().await;
        rig.peer.wait_for(|record| record.listening().len() == 1).await;
        if what == "restarts" {
            rig.peer.restart()
        } else {
            rig.peer.end_streams()
        }
        rig.peer.update(|script| script.only_tools(["new"]));
        rig.peer.notify("notifications/tools/list_changed", json!({}));
        hears(&mut watch, Change::Tools).await;
        assert_eq!(rig.tool_names().await, ["new"]);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_hears_its_own_resource_until_it_is_dropped() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let subscribe = async |uri| rig.server.subscribe(uri).await.unwrap();
        let (mut text, twin, mut image) = (
            subscribe("test://text").await,
            subscribe("test://text").await,
            subscribe("test://image").await,
        );
        drop(twin);
        notify(&rig, UPDATED, json!({"uri": "test://text"})).await;
        assert_eq!(soon(text.updated()).await.unwrap().uri(), "test://text");
        assert!(image.updated().now_or_never().is_none());
        drop(text);
        match kind.is_modern() {
            true => rig.peer.wait_for(|record| record.cancelled().len() == 2).await,
            false => {
                rig.peer
                    .wait_for(|record| record.messages("resources/unsubscribe").len() == 1)
                    .await
            }
        };
        rig.finish().await;
        assert!(soon(image.updated()).await.is_none());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_is_renewed_after_a_crash_and_ends_with_its_agent() {
    each(ALL, async |kind| {
        let rig = Rig::new(kind.plain());
        let mut subscription = rig.server.subscribe("test://text").await.unwrap();
        rig.peer.wait_for(|record| kind == LegacyStdio || !record.listening().is_empty()).await;
        rig.call("crash", json!({})).await.unwrap_err();
        // The first update stands for those that may have been missed.
        soon(subscription.updated()).await.unwrap();
        notify(&rig, UPDATED, json!({"uri": "test://text"})).await;
        soon(subscription.updated()).await.unwrap();
        soon(rig.agent.close()).await.unwrap();
        assert!(soon(subscription.updated()).await.is_none());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_subscriptions_refuses_them_and_still_lists() {
    each(ALL, async |kind| {
        let method = if kind.is_modern() { "subscriptions/listen" } else { "resources/subscribe" };
        let rig = Rig::new(kind.with_rule(Rule::on(method).then(Action::error(-32601, "no"))));
        mentions(&rig.server.subscribe("test://text").await.unwrap_err(), &[method]);
        assert!(!rig.tool_names().await.is_empty());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_that_waits_to_be_renewed_does_not_hold_up_closing() {
    let rig = Rig::new(ModernHttp.plain());
    let _subscription = rig.server.subscribe("test://text").await.unwrap();
    let refusal = Action::http(429, &[("retry-after", "300")], "");
    rig.peer.add_rule(Rule::on("subscriptions/listen").then(refusal));
    rig.peer.end_streams();
    eventually(async || rig.echo().await.err()).await;
    soon(rig.agent.close()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_that_is_behind_hears_once_of_every_server_of_a_large_reload() {
    let rig = Rig::new(ModernHttp.plain());
    let mut watch = rig.agent.watch();
    let many = Value::from_iter((0..1500).map(|n| (format!("s{n}"), rig.peer.entry())));
    for servers in [many, json!({})] {
        rig.host.reload(config(servers));
    }
    let changes = std::iter::from_fn(|| watch.changed().now_or_never().flatten());
    assert_eq!(changes.count(), 3 * 1501);
}

#[test]
fn subscribing_off_a_runtime_is_an_error() {
    let rig = Rig::new(ModernHttp.plain());
    let outcome = rig.server.subscribe("test://text").now_or_never().unwrap();
    fails(outcome, ErrorKind::Usage, &["tokio runtime"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_notification_of_one_server_can_be_watched() {
    each(STDIO, async |kind| {
        let rig = Rig::new(kind.plain());
        let mut notifications = rig.server.notifications();
        rig.server.connect().await.unwrap();
        rig.tool_names().await;
        rig.call("change_tools", json!({"add": "new"})).await.unwrap();
        while soon(notifications.received()).await.unwrap().method()
            != "notifications/tools/list_changed"
        {}
        rig.finish().await;
        while soon(notifications.received()).await.is_some() {}
    })
    .await;
}
