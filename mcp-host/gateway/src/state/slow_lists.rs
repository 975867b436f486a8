//! The lists that missed their deadline. Each is waited for once, however often it is asked for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcp_host::config::ResolvedServer;
use mcp_host::{Caller, Change, Permit, Server};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};

use super::bound::Bound;
use super::caller_key::CallerKey;
use super::list::List;
use crate::protocol::ListKind;

/// How long a list that came late stands in for a server that is still slow.
const KEPT_FOR: Duration = Duration::from_secs(10 * 60);
const SLOW_LISTS: usize = 10_000;
/// A stream that falls further behind than this takes every list to have changed.
const UNHEARD_ARRIVALS: usize = 1024;

/// One of a server's lists, and all that decides what it shows to a caller.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct SlowKey {
    caller: CallerKey,
    /// They are no part of `caller`, since a renewed token must keep its calls and streams.
    claims: Option<String>,
    interceptors: u64,
    server_id: String,
    kind: ListKind,
}

impl SlowKey {
    /// Make it before the list is asked for, so that the list is never older than its key.
    pub(crate) fn new(caller: &Caller, server: &Server, kind: ListKind) -> Self {
        let user = caller.identity().user();
        Self {
            caller: CallerKey::of(caller),
            claims: user.map(|user| serde_json::json!(user.claims()).to_string()),
            interceptors: caller.interceptors_version(),
            server_id: server.id().to_owned(),
            kind,
        }
    }
}

#[derive(Clone)]
pub(crate) struct SlowLists {
    all: Arc<Mutex<HashMap<SlowKey, SlowList>>>,
    bound: Bound,
    /// Tells the clients' streams of each list that arrived and differs from what was served.
    arrivals: broadcast::Sender<(CallerKey, Change)>,
}

struct SlowList {
    /// A reload may have put another server, perhaps a quick one, under the same name.
    server: Option<ResolvedServer>,
    /// What arrived last time. Without it, a server that is always slow would never be listed.
    list: Option<List>,
    /// `None` while a task is waiting for the server.
    arrived: Option<Instant>,
    _permit: Permit,
}

impl SlowList {
    fn is_of(&self, server: &Server) -> bool {
        self.server.as_ref() == server.resolution().server()
    }
}

impl SlowLists {
    pub(crate) fn new() -> Self {
        Self {
            all: Arc::default(),
            bound: Bound::new("slow_lists", SLOW_LISTS),
            arrivals: broadcast::Sender::new(UNHEARD_ARRIVALS),
        }
    }

    /// If the list is being waited for already, what stands in for it.
    pub(crate) fn awaited(&self, key: &SlowKey, server: &Server) -> Option<Option<List>> {
        let all = self.all.lock();
        let slow = all.get(key).filter(|slow| slow.arrived.is_none() && slow.is_of(server))?;
        Some(slow.list.clone())
    }

    pub(crate) fn forget(&self, key: &SlowKey) {
        self.all.lock().remove(key);
    }

    /// Goes on waiting for `fetch` in a task, and returns what to serve meanwhile.
    pub(crate) fn wait_for(
        &self,
        key: SlowKey,
        server: &Server,
        fetch: impl Future<Output = Option<List>> + Send + 'static,
    ) -> Option<List> {
        let (agent, id) = (key.caller.agent.as_deref(), server.id());
        let mut all = self.all.lock();
        let served = match all.get(&key).filter(|slow| slow.is_of(server)) {
            Some(slow) if slow.arrived.is_none() => return slow.list.clone(),
            Some(slow) => slow.list.clone(),
            None => None,
        };
        let Ok(_permit) = self.bound.acquire(agent, 1) else {
            tracing::warn!(agent, "left out of a list: server `{id}` is one of too many slow ones");
            return served;
        };
        tracing::warn!(
            agent,
            "server `{id}` is slow, so its {} will be announced later",
            key.kind.member()
        );
        let (resolved, list) = (server.resolution().server().cloned(), served.clone());
        all.insert(key.clone(), SlowList { server: resolved, list, arrived: None, _permit });
        tokio::spawn(self.clone().keep(key, server.clone(), fetch));
        served
    }

    /// It ends `KEPT_FOR` after the server has answered, failed or run out of its own time.
    async fn keep(self, key: SlowKey, server: Server, fetch: impl Future<Output = Option<List>>) {
        let list = fetch.await;
        let arrived = Some(Instant::now());
        if let Some(slow) = self.all.lock().get_mut(&key).filter(|slow| slow.is_of(&server)) {
            if slow.list.as_ref().map(List::version) != list.as_ref().map(List::version) {
                let _ = self.arrivals.send((key.caller.clone(), key.kind.change()));
            }
            (slow.list, slow.arrived) = (list, arrived);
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
