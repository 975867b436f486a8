//! A subscription to one resource, for as long as one connection lasts: `resources/subscribe` in a
//! legacy session, and a `subscriptions/listen` stream on a modern server.

use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::RawObject;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::changes::ACKNOWLEDGED;
use super::connection::ConnectionState;
use super::{Connection, Sender};
use crate::client::{Failure, PendingRequest, Request, Timeouts};
use crate::limiter::Permit;
use crate::model::json::{member, to_raw};
use crate::model::{Error, ErrorKind, Mailbox};
use crate::pool::Pooled;

const UNSUBSCRIBE: Timeouts =
    Timeouts { timeout: Duration::from_secs(5), max_timeout: Duration::from_secs(5) };

/// The URIs that were reported as updated, and are still unread.
pub(crate) type Updates = Arc<Mailbox<String>>;

pub(crate) struct Subscribed {
    connection: Pooled<Connection>,
    _permit: Permit,
    sender: Arc<Sender>,
    uri: String,
    updates: Updates,
    source: Source,
}

enum Source {
    Stream(Box<PendingRequest>),
    Session(Registration),
}

/// The subscriptions of one legacy session, whose updates all come on one stream.
#[derive(Default)]
pub(super) struct Subscribers {
    all: Mutex<Vec<(String, Updates)>>,
    /// Read while unsubscribing. On HTTP that could overtake a later subscription to the same URI.
    unsubscribing: tokio::sync::RwLock<()>,
}

struct Registration(Arc<ConnectionState>, Updates);

impl Subscribed {
    pub(crate) async fn open(
        connection: &Pooled<Connection>,
        sender: &Sender,
        uri: &str,
        updates: &Updates,
    ) -> Result<Self, Failure> {
        let sender = Sender::lasting(&sender.upstream, &sender.caller);
        let (upstream, mut params) = (&sender.upstream, RawObject::default());
        let timeouts = upstream.own_timeouts();
        let permit = upstream.host().subscriptions.try_acquire(upstream.holder);
        let _permit = permit.ok_or_else(|| Error::overloaded("subscriptions"))?;
        let source = if connection.client.revision().has_session {
            connection.state.subscribers.all.lock().push((uri.to_owned(), Arc::clone(updates)));
            let registration = Registration(Arc::clone(&connection.state), Arc::clone(updates));
            drop(connection.state.subscribers.unsubscribing.write().await);
            params.set("uri", to_raw(uri));
            connection
                .client
                .request(&Request::new("resources/subscribe", &params), sender.clone(), timeouts)
                .await?;
            Source::Session(registration)
        } else {
            params.set("notifications", to_raw(&json!({"resourceSubscriptions": [uri]})));
            let mut stream = connection
                .client
                .start(&Request::new("subscriptions/listen", &params), sender.clone())
                .await?;
            let silent =
                |_| upstream.error(ErrorKind::Timeout, "it did not acknowledge the subscription");
            if !timeout(timeouts.timeout, is_honoured(&mut stream)).await.map_err(silent)?? {
                return Err(upstream
                    .error(ErrorKind::Usage, "it offers no such subscription")
                    .into());
            }
            Source::Stream(Box::new(stream))
        };
        Ok(Self {
            connection: connection.clone(),
            _permit,
            sender,
            uri: uri.to_owned(),
            updates: Arc::clone(updates),
            source,
        })
    }

    /// Passes updates on until the server or the connection ends it, or it is `dropped`.
    pub(crate) async fn hold(self, dropped: &CancellationToken) {
        let Self { connection, _permit, sender, uri, updates, source } = self;
        // A shared connection stays open when one agent's entry goes.
        let unwanted = sender.upstream.retired.run_until_cancelled(dropped.cancelled());
        let ended = connection.closing().run_until_cancelled(unwanted);
        match source {
            Source::Stream(mut stream) => {
                let relay = async {
                    while let Some((method, params)) = stream.notification().await? {
                        if method == "notifications/resources/updated" {
                            updates.post(member(&params, "uri").unwrap_or_else(|| uri.clone()));
                        }
                    }
                    Ok(())
                };
                tokio::select! {
                    _ = ended => {}
                    outcome = relay => if let Err(failure) = outcome {
                        sender.upstream.note_failure(&connection, &sender, &failure);
                    },
                }
            }
            Source::Session(registration) => {
                ended.await;
                let is_open = !connection.closing().is_cancelled();
                drop(registration);
                let _unsubscribing = connection.state.subscribers.unsubscribing.read().await;
                let has_others =
                    connection.state.subscribers.all.lock().iter().any(|(other, _)| *other == uri);
                if is_open && !has_others {
                    let mut params = RawObject::default();
                    params.set("uri", to_raw(&uri));
                    let request = Request::new("resources/unsubscribe", &params);
                    let _ = connection.client.request(&request, sender, UNSUBSCRIBE).await;
                }
            }
        }
    }
}

async fn is_honoured(stream: &mut PendingRequest) -> Result<bool, Failure> {
    while let Some((method, params)) = stream.notification().await? {
        if method == ACKNOWLEDGED {
            let uris =
                member(&params, "notifications").and_then(|it| member(it, "resourceSubscriptions"));
            return Ok(uris.is_some_and(|uris: Vec<&RawValue>| !uris.is_empty()));
        }
    }
    Ok(false)
}

impl Subscribers {
    /// An update may name a part of the resource that was subscribed to.
    pub(super) fn updated(&self, uri: &str) {
        let covers = |subscribed: &str| {
            uri.strip_prefix(subscribed).is_some_and(|rest| {
                rest.is_empty() || subscribed.ends_with('/') || rest.starts_with(['/', '#', '?'])
            })
        };
        for (_, updates) in self.all.lock().iter().filter(|(own, _)| covers(own)) {
            updates.post(uri.to_owned());
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.subscribers.all.lock().retain(|(_, other)| !Arc::ptr_eq(other, &self.1));
    }
}
