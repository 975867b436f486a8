//! Interceptors: what they see, and what they can do to a request.

use std::sync::Arc;
use std::time::Duration;

use mcp_host::{
    BoxFuture, Error, ErrorKind, Interceptor, Invocation, ListEntry, Outcome, Reload, ToolResult,
    User,
};
use mcp_host_testkit::{Action, Rule, TestServer};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::Kind::*;
use crate::support::*;

type Handling<'a> = BoxFuture<'a, Result<Outcome, Error>>;

struct With<F>(F);

impl<F: for<'a> Fn(Invocation<'a>) -> Handling<'a> + Send + Sync + 'static> Interceptor
    for With<F>
{
    fn intercept<'a>(&'a self, invocation: Invocation<'a>) -> Handling<'a> {
        self.0(invocation)
    }
}

fn with(
    handle: impl for<'a> Fn(Invocation<'a>) -> Handling<'a> + Send + Sync + 'static,
) -> impl Interceptor {
    With(handle)
}

fn intercepted(peer: TestServer, interceptor: impl Interceptor) -> Rig {
    Rig::with_host(peer, |host| host.interceptor(interceptor))
}

/// Reports each call as it arrives, and holds it until the gate gives a permit.
fn gated(reads_tool: bool) -> (impl Interceptor, Arc<Semaphore>, Heard<()>) {
    let (gate, arrived) = (Arc::new(Semaphore::new(0)), Heard::new());
    let (permits, report) = (Arc::clone(&gate), Arc::new(arrived.sink()));
    let interceptor = with(move |mut call| {
        let (permits, report) = (Arc::clone(&permits), Arc::clone(&report));
        Box::pin(async move {
            if call.name() == Some("echo") {
                if reads_tool {
                    call.tool().await?;
                }
                report(());
                permits.acquire().await.unwrap().forget();
            }
            call.proceed().await
        })
    });
    (interceptor, gate, arrived)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_request_is_seen_and_a_refusal_contacts_nobody() {
    let heard = Heard::new();
    let hear = heard.sink();
    let rig = intercepted(
        ModernStdio.plain(),
        with(move |call| {
            let (who, name) = (call.identity(), call.name().unwrap_or("-"));
            assert_eq!(
                (who.agent_id(), who.user().unwrap().id(), call.server_id()),
                (Some("bot"), "u", "s")
            );
            hear(format!("{} {name}", call.method()));
            Box::pin(async { Err(Error::denied("all", "not today")) })
        }),
    );
    let caller = rig.agent.with_user(User::new("u"));
    let server = caller.server("s").unwrap();
    let completion = json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {}});
    let errors = [
        caller.call("s__t", ()).await.unwrap_err(),
        server.request("tools/call", json!({"name": "raw"})).await.unwrap_err(),
        server.call("resumed", ()).resume(Some("state"), ()).step().await.unwrap_err(),
        server.read_resource("a://b").await.unwrap_err(),
        server.get_prompt("p", ()).await.unwrap_err(),
        server.complete(completion).await.unwrap_err(),
        server.subscribe("a://b").await.unwrap_err(),
        server.tools().await.unwrap_err(),
        server.tool("t").await.unwrap_err(),
        server.ping().await.unwrap_err(),
        server.connect().await.unwrap_err(),
    ];
    assert!(errors.iter().all(
        |e| (e.kind(), e.rule(), e.server_id()) == (ErrorKind::Denied, Some("all"), Some("s"))
    ));
    let seen = "tools/call t, tools/call raw, tools/call resumed, resources/read a://b, prompts/get p, \
                completion/complete p, resources/subscribe a://b, tools/list -, tools/list t, ping -, \
                server/discover -";
    assert_eq!(heard.all().join(", "), seen);
    assert!(rig.record().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn they_run_in_order_once_outside_retries_and_may_change_or_answer_a_call() {
    let heard = Heard::new();
    let logging = |label: &'static str| {
        let hear = Arc::new(heard.sink());
        with(move |mut call| {
            let hear = Arc::clone(&hear);
            Box::pin(async move {
                if call.name() == Some("cached") {
                    return Outcome::new(ToolResult::from_text("from the cache"));
                }
                hear(format!("{label} {}", call.arguments().unwrap()));
                call.set_arguments(json!({"text": label}))?;
                call.proceed()
                    .await
                    .inspect(|outcome| hear(format!("{label} {}", outcome.is_error())))
            })
        })
    };
    let peer = LegacyHttp.with_rule(Rule::tool("echo").nth(1).then(Action::ForgetSessions));
    let rig = Rig::with_host(peer, |host| host.interceptor(logging("a")).interceptor(logging("b")));
    assert_eq!(rig.call("cached", json!({})).await.unwrap().text(), "from the cache");
    assert!(rig.record().is_empty());
    assert_eq!(rig.echo().await.unwrap().text(), "b");
    assert_eq!(heard.all(), ["a {}", r#"b {"text":"a"}"#, "b false", "a false"]);
    assert_eq!((rig.record().calls("echo").len(), rig.record().runs("echo").len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn waiting_in_one_takes_none_of_the_time_out() {
    let slow = with(|call| {
        Box::pin(async {
            tokio::time::sleep(Duration::from_secs(3600)).await;
            call.proceed().await
        })
    });
    let host = on_memory(Memory::legacy(), json!({})).interceptor(slow).build();
    host.agent(bot()).unwrap().call("s__work", ()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn those_who_wait_have_a_bound_of_their_own() {
    let (interceptor, gate, arrived) = gated(false);
    let limits =
        limited(|limits| (limits.intercepted_requests, limits.requests_in_flight) = (2, 1));
    let rig = Rig::with_host(ModernHttp.plain(), |host| limits(host).interceptor(interceptor));
    let first = tokio::spawn(rig.echo().into_future());
    until(|| arrived.all().len() == 1).await;
    rig.call("add", json!({"a": 1, "b": 2})).await.unwrap();
    let second = tokio::spawn(rig.echo().into_future());
    until(|| arrived.all().len() == 2).await;
    fails(rig.echo().await, ErrorKind::Overloaded, &["`intercepted_requests`"]);
    second.abort();
    second.await.unwrap_err();
    gate.add_permits(1);
    first.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_not_sent_if_the_definition_that_was_read_has_changed() {
    let (interceptor, gate, arrived) = gated(true);
    let rig = intercepted(ModernHttp.serve(|script| script.ttl_ms(0)), interceptor);
    let call = tokio::spawn(rig.echo().into_future());
    until(|| arrived.all().len() == 1).await;
    rig.peer.update(|script| {
        script.only_tools(["add"]).tool(json!({"name": "echo", "description": "new"}))
    });
    assert_eq!(rig.tool_names().await, ["add", "echo"]);
    gate.add_permits(1);
    fails(call.await.unwrap(), ErrorKind::Protocol, &["definition changed"]);
    assert_eq!(rig.count("tools/call"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_whose_server_is_replaced_is_judged_again_under_the_new_snapshot() {
    let (interceptor, gate, arrived) = gated(false);
    let (rig, successor) = (intercepted(ModernHttp.plain(), interceptor), ModernHttp.plain());
    let call = tokio::spawn(rig.echo().into_future());
    until(|| arrived.all().len() == 1).await;
    let deny = with(|_| Box::pin(async { Err(Error::denied("new", "no longer")) }));
    let reload = Reload::new().config(config(json!({"s": successor.entry()})));
    rig.host.prepare(reload.interceptors(vec![Arc::new(deny)])).unwrap().commit();
    gate.add_permits(3);
    fails(call.await.unwrap(), ErrorKind::Denied, &["no longer"]);
    assert!(rig.record().is_empty() && successor.record().is_empty());

    rig.host.prepare(Reload::new().interceptors(Vec::new())).unwrap().commit();
    rig.echo().await.unwrap();
    assert_eq!((arrived.all().len(), successor.record().runs("echo").len()), (3, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_filter_hides_is_in_no_list_lookup_or_suggestion() {
    struct HidesEcho;
    impl Interceptor for HidesEcho {
        fn intercept<'a>(&'a self, invocation: Invocation<'a>) -> Handling<'a> {
            invocation.proceed()
        }

        fn shows(&self, entry: &ListEntry<'_>) -> bool {
            entry.identity().user().is_some() || !matches!(entry.name(), "echo" | "test://text")
        }
    }
    let rig = intercepted(LegacyHttp.serve(|script| script.only_tools(["add", "echo"])), HidesEcho);
    assert_eq!(rig.tool_names().await, ["add"]);
    assert!(rig.server.resources().await.unwrap().iter().all(|it| it.uri() != "test://text"));
    assert!(!rig.server.request("tools/list", ()).await.unwrap().raw().get().contains("echo"));
    fails(rig.server.tool("echo").await, ErrorKind::NotFound, &[]);
    assert!(
        !fails(rig.call("ehco", json!({})).await, ErrorKind::NotFound, &[])
            .reason()
            .contains("echo")
    );
    assert_eq!(names(rig.agent.with_user(User::new("u")).tools().await.items()), ["add", "echo"]);
}
