//! Subscriptions to one resource: `resources/subscribe` in a legacy session, and a
//! `subscriptions/listen` stream on a modern server.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use mcp_host_core::Message;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::caller::Pass;
use crate::connection::{Ask, Attempts, Backoff, Exchange, Fault, Lease, Reply};
use crate::json::{member, to_raw};
use crate::mailbox::Mailbox;
use crate::shared::runtime;
use crate::{Error, ErrorKind, Server};

const UNSUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Repeats are merged, so only a server that invents endless URIs can reach this.
const UNREAD_UPDATES: usize = 4096;

/// News that a resource may have changed.
#[derive(Clone)]
pub struct ResourceUpdate {
    uri: String,
}

impl ResourceUpdate {
    /// The resource that was subscribed to, or a part of it.
    pub fn uri(&self) -> &str {
        &self.uri
    }
}

/// It leaves out the URI, which may repeat a secret.
impl fmt::Debug for ResourceUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceUpdate").finish_non_exhaustive()
    }
}

/// The updates of a resource. Get one from [`Server::subscribe`].
///
/// It is renewed after a reconnection, and then reports an update, since one may have been missed.
/// Updates that are not read in time are merged. It ends when the server is no longer the agent's.
/// It is also a [`Stream`].
#[must_use = "dropping it unsubscribes"]
pub struct Subscription {
    updates: Arc<Mailbox<String>>,
    _unsubscribe: DropGuard,
}

impl Subscription {
    pub(crate) async fn open(server: Server, uri: String) -> Result<Self, Error> {
        let (updates, dropped) = (Arc::new(Mailbox::new(UNREAD_UPDATES)), CancellationToken::new());
        let subscription =
            Self { updates: Arc::clone(&updates), _unsubscribe: dropped.clone().drop_guard() };
        let (opened, is_open) = oneshot::channel();
        let tenant = Arc::clone(&server.caller.live().tenant);
        let keeper = Keeper { server, uri, updates, dropped, opened: Some(opened) };
        tenant.spawn(&runtime()?, keeper.run());
        let stopped = |_| Err(Error::shut_down());
        is_open.await.unwrap_or_else(stopped).map(|()| subscription)
    }

    /// Waits for the next update.
    pub async fn updated(&mut self) -> Option<ResourceUpdate> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl Stream for Subscription {
    type Item = ResourceUpdate;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.updates.poll_next(cx).map(|uri| uri.map(|uri| ResourceUpdate { uri }))
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}

/// The task behind a subscription. It ends when that is dropped, or the server is gone for good.
struct Keeper {
    server: Server,
    uri: String,
    updates: Arc<Mailbox<String>>,
    dropped: CancellationToken,
    opened: Option<oneshot::Sender<Result<(), Error>>>,
}

impl Keeper {
    async fn run(mut self) {
        let stop = self.server.caller.live().tenant.shared.stop.clone();
        stop.run_until_cancelled(self.keep()).await;
        self.updates.close();
    }

    async fn keep(&mut self) {
        let mut backoff = Backoff::default();
        loop {
            let began = Instant::now();
            let error = self.subscribe().await.err();
            if let Some(opened) = self.opened.take() {
                let ended = || {
                    Error::of_server(ErrorKind::Connect, self.server.id(), "the connection ended")
                };
                return drop(opened.send(Err(error.unwrap_or_else(ended))));
            }
            let Ok(target) = self.server.caller.target(&self.server.slot) else { return };
            backoff.reset_if_lasted(began);
            let wait = sleep(backoff.next(error.and_then(|error| error.retry_after())));
            let wait = target.retired.run_until_cancelled(wait);
            if self.dropped.run_until_cancelled(wait).await.is_none() {
                return;
            }
        }
    }

    /// Holds the subscription for as long as one session lasts.
    async fn subscribe(&mut self) -> Result<(), Error> {
        let (server, dropped) = (self.server.clone(), self.dropped.clone());
        let mut attempts = Attempts::new(&server.caller, &server.slot)?;
        attempts.linger();
        loop {
            let lease = attempts.lease().await?;
            let pass =
                &Pass::for_session(&attempts.target, &attempts.pass.caller, &attempts.pass.key);
            let is_modern = lease.version().is_modern();
            let held = tokio::select! {
                held = self.hold_modern(&lease, pass), if is_modern => held,
                () = dropped.cancelled(), if is_modern => Ok(()),
                () = lease.ended.cancelled(), if is_modern => Ok(()),
                else => self.hold_legacy(&lease, pass).await,
            };
            match held {
                Ok(()) => return Ok(()),
                Err(fault) => attempts.repair(&lease, fault).await?,
            }
        }
    }

    fn confirm(&mut self) {
        match self.opened.take() {
            Some(opened) => drop(opened.send(Ok(()))),
            None => self.updates.post(self.uri.clone()),
        }
    }

    async fn hold_modern(&mut self, lease: &Lease, pass: &Pass) -> Result<(), Fault> {
        let target = &lease.link.target;
        let members =
            format!(r#""notifications":{{"resourceSubscriptions":[{}]}}"#, to_raw(&self.uri));
        let ask = Ask::new("subscriptions/listen", &members);
        let mut exchange = Exchange::start(&lease.link, lease.version(), &ask, pass).await?;
        let silent =
            |_| target.error(ErrorKind::Timeout, "it did not acknowledge the subscription");
        let mut reply = timeout(target.timeout(), exchange.reply()).await.map_err(silent)??;
        while let Reply::Other(message) = reply {
            if let Message::Notification { method, params: Some(params) } = message {
                match method.as_str() {
                    "notifications/subscriptions/acknowledged" if is_honoured(&params) => {
                        self.confirm()
                    }
                    "notifications/subscriptions/acknowledged" => {
                        return Err(target
                            .error(ErrorKind::Usage, "it offers no such subscription")
                            .into());
                    }
                    "notifications/resources/updated" => {
                        self.updates
                            .post(member(&params, "uri").unwrap_or_else(|| self.uri.clone()));
                    }
                    _ => {}
                }
            }
            reply = exchange.reply().await?;
        }
        Ok(())
    }

    async fn hold_legacy(&mut self, lease: &Lease, pass: &Pass) -> Result<(), Fault> {
        let members = format!(r#""uri":{}"#, to_raw(&self.uri));
        lease.subscribers.0.lock().push((self.uri.clone(), Arc::clone(&self.updates)));
        let subscribed =
            lease.request(&Ask::new("resources/subscribe", &members), pass, None).await;
        if subscribed.is_ok() {
            self.confirm();
            lease.ended.run_until_cancelled(self.dropped.cancelled()).await;
        }
        let is_last = lease.subscribers.remove(&self.uri, &self.updates);
        if subscribed.is_ok() && is_last && !lease.ended.is_cancelled() {
            let ask = Ask::new("resources/unsubscribe", &members);
            let _ = timeout(UNSUBSCRIBE_TIMEOUT, lease.request(&ask, pass, None)).await;
        }
        subscribed.map(drop)
    }
}

fn is_honoured(acknowledgement: &RawValue) -> bool {
    let uris =
        member(acknowledgement, "notifications").and_then(|n| member(n, "resourceSubscriptions"));
    uris.is_some_and(|uris: Vec<&RawValue>| !uris.is_empty())
}

/// The subscriptions of one legacy session, whose updates all come on one stream.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<(String, Arc<Mailbox<String>>)>>);

impl Subscribers {
    /// An update may name a part of the resource that was subscribed to.
    pub(crate) fn updated(&self, uri: &str) {
        let covers = |subscribed: &str| {
            uri.strip_prefix(subscribed).is_some_and(|rest| {
                rest.is_empty() || subscribed.ends_with('/') || rest.starts_with(['/', '#', '?'])
            })
        };
        let all = self.0.lock();
        all.iter()
            .filter(|(own, _)| covers(own))
            .for_each(|(_, updates)| updates.post(uri.to_owned()));
    }

    /// Returns whether nobody else is subscribed to `uri`.
    fn remove(&self, uri: &str, updates: &Arc<Mailbox<String>>) -> bool {
        let mut all = self.0.lock();
        all.retain(|(_, other)| !Arc::ptr_eq(other, updates));
        all.iter().all(|(other, _)| other != uri)
    }
}
