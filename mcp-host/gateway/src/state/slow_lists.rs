//! The lists that missed their deadline. Each is waited for once, however often it is asked for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcp_host::config::ResolvedServer;
use mcp_host::{Caller, Change, Server};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};

use super::caller_key::CallerKey;
use crate::protocol::ListKind;

/// How long a list that came late stands in for a server that is still slow.
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const SLOW_LISTS: usize = 10_000;
/// A stream that falls further behind than this takes every list to have changed.
const UNHEARD_ARRIVALS: usize = 1024;

/// The name or URI that clients know an item by, and its definition.
pub(crate) type Item = (String, String);
pub(crate) type Items = Arc<[Item]>;

/// A caller, a server's id and one of its lists.
type Key = (CallerKey, String, ListKind);

#[derive(Clone)]
pub(crate) struct SlowLists {
    all: Arc<Mutex<HashMap<Key, SlowList>>>,
    /// Tells the clients' streams of each list that arrived and differs from what was served.
    arrivals: broadcast::Sender<(CallerKey, Change)>,
}

struct SlowList {
    /// A reload may have put another server, perhaps a quick one, under the same name.
    server: Option<ResolvedServer>,
    /// What arrived last time. Without it, a server that is always slow would never be listed.
    items: Items,
    /// `None` while a task is waiting for the server.
    arrived: Option<Instant>,
}

impl SlowList {
    fn is_of(&self, server: &Server) -> bool {
        self.server.as_ref() == server.resolution().server()
    }
}

impl SlowLists {
    pub(crate) fn new() -> Self {
        Self { all: Arc::default(), arrivals: broadcast::Sender::new(UNHEARD_ARRIVALS) }
    }

    /// What to serve in place of a list that is already being waited for.
    pub(crate) fn awaited(&self, key: &Key, server: &Server) -> Option<Items> {
        let all = self.all.lock();
        let slow = all.get(key).filter(|slow| slow.arrived.is_none() && slow.is_of(server))?;
        Some(slow.items.clone())
    }

    pub(crate) fn forget(&self, key: &Key) {
        self.all.lock().remove(key);
    }

    /// Goes on waiting for `fetch` in a task, and returns what to serve meanwhile.
    pub(crate) fn wait_for(
        &self,
        key: Key,
        server: &Server,
        fetch: impl Future<Output = Items> + Send + 'static,
    ) -> Items {
        let (agent, id) = (key.0.agent.as_deref(), server.id());
        let mut all = self.all.lock();
        let served = match all.get(&key).filter(|slow| slow.is_of(server)) {
            Some(slow) if slow.arrived.is_none() => return slow.items.clone(),
            Some(slow) => slow.items.clone(),
            None if all.len() >= SLOW_LISTS => {
                tracing::warn!(
                    agent,
                    "left out of a list: server `{id}` is one of too many slow ones"
                );
                return Items::default();
            }
            None => Items::default(),
        };
        tracing::warn!(
            agent,
            "server `{id}` is slow, so its {} will be announced later",
            key.2.member()
        );
        let resolved = server.resolution().server().cloned();
        all.insert(
            key.clone(),
            SlowList { server: resolved, items: served.clone(), arrived: None },
        );
        tokio::spawn(self.clone().keep(key, server.clone(), fetch));
        served
    }

    /// It ends `KEPT_FOR` after the server has answered, failed or run out of its own time.
    async fn keep(self, key: Key, server: Server, fetch: impl Future<Output = Items>) {
        let items = fetch.await;
        let arrived = Some(Instant::now());
        if let Some(slow) = self.all.lock().get_mut(&key).filter(|slow| slow.is_of(&server)) {
            if slow.items != items {
                let _ = self.arrivals.send((key.0.clone(), key.2.change()));
            }
            (slow.items, slow.arrived) = (items, arrived);
        }
        // The handle would keep the host alive.
        drop(server);
        sleep(KEPT_FOR).await;
        let mut all = self.all.lock();
        if all.get(&key).is_some_and(|slow| slow.arrived == arrived) {
            all.remove(&key);
        }
    }

    pub(crate) fn arrivals(&self, caller: &Caller) -> Arrivals {
        Arrivals { caller: CallerKey::of(caller), all: self.arrivals.subscribe() }
    }
}

/// One caller's lists, as they arrive late.
pub(crate) struct Arrivals {
    caller: CallerKey,
    all: broadcast::Receiver<(CallerKey, Change)>,
}

impl Arrivals {
    /// Waits for the next, and gives `None` if some were missed.
    pub(crate) async fn next(&mut self) -> Option<Change> {
        loop {
            let (caller, list) = self.all.recv().await.ok()?;
            if caller == self.caller {
                return Some(list);
            }
        }
    }
}
