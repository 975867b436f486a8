//! A change to a private field could take away `Send` or `Sync`, and break users. It fails to
//! compile here first.

use mcp_host::*;
use serde_json::json;

use crate::support::Kind::ModernHttp;
use crate::support::Rig;

macro_rules! assert_shareable {
    ($($type:ty),*) => {
        const _: () = {
            const fn is_shareable<T: Send + Sync + Unpin + 'static>() {}
            $(is_shareable::<$type>();)*
        };
    };
}

assert_shareable!(Host, HostBuilder, Limits, Agent, AgentHandle, Caller, Server, Handlers);
assert_shareable!(Request<ToolResult>, Step<ToolResult>, InputRequired, Question);
assert_shareable!(Catalogue<Tool>, Listing<Prompt>, Resource, ResourceTemplate);
assert_shareable!(ResourceResult, PromptResult, PromptMessage<'static>, Completion);
assert_shareable!(Watch, ListChange, Subscription, ResourceUpdate, Progress, LogMessage);
assert_shareable!(Error, CleanupError, RpcError, ServerInfo, ServerState);
assert_shareable!(Trace, TraceEvent, WireRecord, RawObject<'static>, Content<'static>);
assert_shareable!(Identity, User, Notifications, Notification, ListVersion, Reload, Limiter, Part);

/// Compiling is the check.
#[expect(dead_code)]
fn every_future_can_be_spawned(host: Host, agent: AgentHandle, server: Server) {
    fn send(_: impl Send) {}
    send((host.shutdown(), agent.close(), agent.retry_failed(), agent.watch().changed()));
    send((agent.tools(), agent.prompts(), agent.resources(), agent.resource_templates()));
    send((server.tools(), server.prompts(), server.resources(), server.resource_templates()));
    send((agent.tool(""), agent.prompt(""), server.tool(""), server.prompt("")));
    send((server.connect(), server.ping(), server.login(), server.logout()));
    send((server.call("", ()).into_future(), server.complete(json!({})).step()));
    send(async { server.subscribe("").await.unwrap().updated().await });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_does_nothing_until_it_is_polled() {
    let rig = Rig::new(ModernHttp.plain());
    let unpolled = rig.call("echo", json!({"text": "never"})).into_future();
    rig.call("echo", json!({"text": "sent"})).await.unwrap();
    drop(unpolled);
    let record = rig.finish().await;
    let texts: Vec<_> = record.calls("echo").iter().map(|call| &call.arguments()["text"]).collect();
    assert_eq!(texts, ["sent"]);
}
