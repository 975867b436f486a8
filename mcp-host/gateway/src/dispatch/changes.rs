//! Tells clients of changed lists and updated resources, in either era.

use std::future::poll_fn;
use std::slice::from_ref;
use std::sync::Arc;

use futures_util::future::join_all;
use futures_util::stream::{self, select_all};
use futures_util::{FutureExt, Stream, StreamExt};
use mcp_host::protocol::RequestId;
use mcp_host::{Caller, Change, ListChange, ResourceUpdate, ServerState, Subscription, Watch};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::lists::Arrivals;
use super::{Client, Dispatcher, Failure, Request, Session, wire};

const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
const LISTS: [Change; 3] = [Change::Tools, Change::Prompts, Change::Resources];

#[derive(Deserialize)]
struct Listen {
    notifications: Filter,
}

#[derive(Deserialize)]
struct Filter {
    #[serde(rename = "resourceSubscriptions")]
    uris: Option<Vec<String>>,
    #[serde(flatten)]
    flags: Map<String, Value>,
}

/// What one stream tells its client.
struct Feed<'a, U> {
    client: &'a Client,
    only_server: Option<&'a str>,
    watch: Watch,
    late: Arrivals,
    lists: Vec<Change>,
    updates: U,
    /// The parameters that every notification has.
    params: Value,
}

impl Dispatcher {
    /// A modern client's stream. The result says that it ended in good order.
    pub(super) async fn listen(
        &self,
        id: &RequestId,
        request: &Request,
        client: &Client,
    ) -> Result<String, Failure> {
        let Filter { uris, flags } = request.params::<Listen>()?.notifications;
        let flag = |list: &Change| format!("{}ListChanged", list.capability());
        let lists: Vec<_> = LISTS
            .into_iter()
            .filter(|list| flags.get(&flag(list)) == Some(&Value::Bool(true)))
            .collect();
        let mut honoured: Map<_, _> = lists.iter().map(|list| (flag(list), true.into())).collect();
        let (caller, watch) = (&client.caller, client.caller.watch());
        let late = self.latecomers.arrivals(caller);
        let (subscribed, ()) =
            tokio::join!(self.subscribe_all(uris.unwrap_or_default(), caller), self.follow(caller));
        let (uris, subscriptions): (Vec<_>, Vec<_>) = subscribed?.into_iter().unzip();
        if !uris.is_empty() {
            honoured.insert("resourceSubscriptions".into(), uris.into());
        }
        let meta = json!({SUBSCRIPTION_ID: id});
        let acknowledgement = json!({"_meta": meta, "notifications": honoured});
        let acknowledgement =
            wire::notification("notifications/subscriptions/acknowledged", &acknowledgement);
        if client.outbox.send(acknowledgement).await.is_ok() {
            let (updates, params) = (select_all(subscriptions), json!({"_meta": meta}));
            let only_server = self.only_server.as_deref();
            Feed { client, only_server, watch, late, lists, updates, params }.run().await;
        }
        Ok(json!({"resultType": "complete", "_meta": meta}).to_string())
    }

    /// A legacy client's stream. It hears of what changes from this call on, and replaces the
    /// session's earlier stream.
    pub(crate) fn notify_session(
        self: &Arc<Self>,
        session: Arc<Session>,
        client: Client,
    ) -> impl Future<Output = Result<(), Failure>> + use<> {
        let (dispatcher, watch, replaced) =
            (Arc::clone(self), client.caller.watch(), session.replace_stream());
        let late = self.latecomers.arrivals(&client.caller);
        async move {
            let _place = dispatcher.streams.enter()?;
            let updates = stream::poll_fn(|cx| session.poll_update(cx).map(Some));
            let (only_server, lists) = (dispatcher.only_server.as_deref(), LISTS.into());
            let feed = Feed {
                client: &client,
                only_server,
                watch,
                late,
                lists,
                updates,
                params: json!({}),
            };
            replaced
                .run_until_cancelled(async {
                    tokio::join!(feed.run(), dispatcher.follow(&client.caller))
                })
                .await;
            Ok(())
        }
    }

    pub(super) async fn subscribe(
        &self,
        request: &Request,
        session: &Session,
        caller: &Caller,
    ) -> Result<String, Failure> {
        let uri = request.subject()?;
        session.keep_subscription(
            uri,
            self.subscription(uri, caller).await?,
            self.limits.subscriptions,
        )?;
        Ok("{}".into())
    }

    async fn subscription(&self, uri: &str, caller: &Caller) -> Result<Subscription, Failure> {
        Ok(self.locate_resource(uri, caller).await?.subscribe(uri).await?)
    }

    /// The subscriptions that could be made, each with its URI.
    async fn subscribe_all(
        &self,
        uris: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<(String, Subscription)>, Failure> {
        if uris.len() > self.limits.subscriptions {
            return Err(too_many_subscriptions(self.limits.subscriptions));
        }
        let made = join_all(uris.iter().map(|uri| self.subscription(uri, caller))).await;
        Ok(uris.into_iter().zip(made).filter_map(|(uri, made)| Some((uri, made.ok()?))).collect())
    }

    /// Has the connected servers report their changes. The others do once they are listed.
    async fn follow(&self, caller: &Caller) {
        let mut servers = self.servers(caller).unwrap_or_default();
        servers.retain(|server| matches!(server.state(), ServerState::Connected(_)));
        let _ =
            timeout(self.limits.list_timeout, join_all(servers.iter().map(|s| s.connect()))).await;
    }
}

pub(super) fn too_many_subscriptions(limit: usize) -> Failure {
    Failure::invalid_params(format!(
        "a client may subscribe to at most {limit} resources (`subscriptions`)"
    ))
}

impl<U: Stream<Item = ResourceUpdate> + Unpin> Feed<'_, U> {
    /// It ends with the client, its agent, its token or the gateway.
    async fn run(mut self) {
        let Client { outbox, lifetime, .. } = self.client;
        let feed = async {
            while let Some(messages) = self.next().await {
                for message in messages {
                    let _ = outbox.send(message).await;
                }
            }
        };
        tokio::select! {
            () = feed => {}
            () = outbox.closed() => {}
            () = lifetime.ended() => {}
        }
    }

    async fn next(&mut self) -> Option<Vec<String>> {
        tokio::select! {
            first = self.watch.changed() => Some(self.changed_lists(first?)),
            late = self.late.next() => Some(self.announce(late.as_ref().map_or(&LISTS, from_ref))),
            Some(update) = poll_fn(|cx| self.updates.poll_next_unpin(cx)) => {
                let mut params = self.params.clone();
                params["uri"] = update.uri().into();
                Some(vec![wire::notification("notifications/resources/updated", &params)])
            }
        }
    }

    /// A reload changes many servers at once, and the client needs to hear of each list once.
    fn changed_lists(&mut self, first: ListChange) -> Vec<String> {
        let waiting = std::iter::from_fn(|| self.watch.changed().now_or_never().flatten());
        let changes = std::iter::once(first).chain(waiting);
        let served =
            changes.filter(|change| self.only_server.is_none_or(|only| only == change.server_id()));
        let changed: Vec<_> = served.map(|change| change.list()).collect();
        self.announce(&changed)
    }

    fn announce(&self, changed: &[Change]) -> Vec<String> {
        let announce = |list: &Change| {
            wire::notification(
                &format!("notifications/{}/list_changed", list.capability()),
                &self.params,
            )
        };
        self.lists.iter().filter(|list| changed.contains(list)).map(announce).collect()
    }
}
