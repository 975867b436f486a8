//! Keeps a connection's lists while they are fresh, and lets concurrent requests share one fetch.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Connection, RequestHeaders, Sender, Upstream};
use crate::client::Failure;
use crate::identity::Identity;
use crate::limiter::Permit;
use crate::model::{Change, Item, ItemKind, List};

/// Once a list has been fetched in vain this often, wrong names don't fetch it again for a while.
const MISSES: u8 = 2;
const AFTER_MISSES: Duration = Duration::from_secs(2);
/// A modern server's lists may depend on the capabilities that a caller declares, and any list on
/// the filters of whoever asks. This bounds how many variants one connection keeps.
const SLOTS: usize = 32;

/// How old a cached list may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Any age, as long as no change was announced. Enough to find a known tool.
    Any,
    WithinTtl,
}

#[derive(Default)]
pub(super) struct Lists(Mutex<Vec<Slot>>);

type Fetch = watch::Receiver<Option<Result<Arc<List>, Failure>>>;

struct Slot {
    key: SlotKey,
    cached: Option<Cached>,
    /// A fetch under way, which others join. It is dropped when a change is announced, since its
    /// result may be from before the change.
    fetch: Option<Fetch>,
    /// How often it was fetched in vain since a fetch last found a name, and when that last was.
    misses: Option<(u8, Instant)>,
}

#[derive(Clone)]
struct SlotKey {
    kind: ItemKind,
    capabilities: Option<Arc<RawValue>>,
    /// The hash of the filters that have been applied.
    filters: u64,
}

struct Cached {
    list: Arc<List>,
    fresh_until: Instant,
    permit: Permit,
}

impl PartialEq for SlotKey {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.filters) == (other.kind, other.filters)
            && self.capabilities.as_deref().map(RawValue::get)
                == other.capabilities.as_deref().map(RawValue::get)
    }
}

impl Lists {
    pub(super) fn forget(&self, change: Change) {
        self.0.lock().retain(|slot| slot.key.kind.terms().change != change);
    }

    /// Makes lists stale, though still good enough for [`Freshness::Any`].
    pub(super) fn expire(&self, change: Change) {
        let mut slots = self.0.lock();
        let changed = slots.iter_mut().filter(|slot| slot.key.kind.terms().change == change);
        changed
            .filter_map(|slot| slot.cached.as_mut())
            .for_each(|it| it.fresh_until = Instant::now());
    }

    /// Drops every cached list, and says whether there was one.
    fn clear(&self) -> bool {
        self.0.lock().iter_mut().filter_map(|slot| slot.cached.take()).count() > 0
    }

    fn with<T>(&self, key: &SlotKey, look: impl FnOnce(&mut Slot) -> T) -> T {
        let mut slots = self.0.lock();
        let at = slots.iter().position(|slot| slot.key == *key).unwrap_or_else(|| {
            if slots.len() == SLOTS {
                slots.remove(0);
            }
            slots.reserve_exact(1);
            slots.push(Slot { key: key.clone(), cached: None, fetch: None, misses: None });
            slots.len() - 1
        });
        look(&mut slots[at])
    }
}

impl Slot {
    fn get(&self, freshness: Freshness) -> Option<&Arc<List>> {
        let is_fresh =
            |cached: &&Cached| freshness == Freshness::Any || Instant::now() < cached.fresh_until;
        self.cached.as_ref().filter(is_fresh).map(|cached| &cached.list)
    }
}

impl Upstream {
    /// Whether a list that this caller's connection has cached holds `name`.
    pub(crate) fn has_listed(&self, caller: &Identity, kind: ItemKind, name: &str) -> bool {
        let key = RequestHeaders::for_connection(self, caller).key;
        let entry = self.pool(&key).peek(&key);
        let Some(connection) = entry.as_ref().and_then(|entry| entry.value()) else { return false };
        let slots = connection.state.lists.0.lock();
        let of_kind = slots.iter().filter(|slot| slot.key.kind == kind);
        of_kind.filter_map(|slot| slot.cached.as_ref()).any(|it| it.list.get(name).is_some())
    }
}

impl Connection {
    /// The list, from the cache while it is fresh.
    pub(crate) async fn list(&self, kind: ItemKind, sender: &Sender) -> Result<Arc<List>, Failure> {
        self.follow_changes().await;
        let key = self.slot_key(kind, sender);
        match self.state.lists.with(&key, |slot| slot.get(Freshness::WithinTtl).cloned()) {
            Some(list) => Ok(list),
            None => Box::pin(self.share_fetch(&key, sender)).await,
        }
    }

    /// The item that `find` picks, or else the list that lacks it. If the cached one does, the
    /// server is asked again.
    pub(crate) async fn look_up(
        &self,
        kind: ItemKind,
        freshness: Freshness,
        sender: &Sender,
        find: impl Fn(&List) -> Option<&Arc<Item>>,
    ) -> Result<Result<Arc<Item>, Arc<List>>, Failure> {
        if freshness == Freshness::WithinTtl {
            self.follow_changes().await;
        }
        let key = self.slot_key(kind, sender);
        let search = |list: &Arc<List>| find(list).cloned().ok_or_else(|| Arc::clone(list));
        let is_futile = |(count, at): (u8, Instant)| count >= MISSES && at.elapsed() < AFTER_MISSES;
        let cached = self.state.lists.with(&key, |slot| {
            let found = slot.get(freshness).map(search);
            found.filter(|found| found.is_ok() || slot.misses.is_some_and(is_futile))
        });
        if let Some(found) = cached {
            return Ok(found);
        }
        let found = search(&Box::pin(self.share_fetch(&key, sender)).await?);
        self.state.lists.with(&key, |slot| {
            let count = slot.misses.map_or(1, |(count, _)| count.saturating_add(1));
            slot.misses = found.is_err().then(|| (count, Instant::now()));
        });
        Ok(found)
    }

    pub(crate) fn forget_tools(&self) {
        self.state.lists.forget(Change::Tools);
    }

    fn slot_key(&self, kind: ItemKind, sender: &Sender) -> SlotKey {
        let is_modern = !self.client.revision().has_session;
        let capabilities =
            sender.caller.details().capabilities.as_ref().filter(|_| is_modern).cloned();
        SlotKey { kind, capabilities, filters: sender.upstream.settings.read().1 }
    }

    async fn share_fetch(&self, key: &SlotKey, sender: &Sender) -> Result<Arc<List>, Failure> {
        let (lists, leader) = (&self.state.lists, watch::Sender::new(None));
        // A reload may have changed the filters since the key was made.
        let (server, filters) = sender.upstream.settings.read().clone();
        let key = &SlotKey { filters, ..key.clone() };
        loop {
            let mut fetch = lists.with(key, |slot| {
                // If its leader was dropped, one of the followers takes over.
                slot.fetch.take_if(|fetch| fetch.has_changed().is_err());
                slot.fetch.get_or_insert_with(|| leader.subscribe()).clone()
            });
            if fetch.same_channel(&leader.subscribe()) {
                break;
            }
            if let Ok(outcome) = fetch.wait_for(Option::is_some).await
                && let Some(outcome) = &*outcome
            {
                return outcome.clone();
            }
        }
        let fetched = self.fetch(key.kind, key.capabilities.as_deref(), &server, sender).await;
        let cached = fetched.as_ref().ok().and_then(|(list, fresh_until)| {
            Some(Cached {
                list: Arc::clone(list),
                fresh_until: *fresh_until,
                permit: self.room_for(key)?,
            })
        });
        lists.with(key, |slot| {
            let is_current =
                slot.fetch.take_if(|fetch| fetch.same_channel(&leader.subscribe())).is_some();
            if is_current && cached.is_some() {
                slot.cached = cached;
            }
        });
        let outcome = fetched.map(|(list, _)| list);
        leader.send_replace(Some(outcome.clone()));
        outcome
    }

    fn room_for(&self, key: &SlotKey) -> Option<Permit> {
        let (host, holder) = (self.state.upstream.host(), self.state.upstream.holder);
        let replaced = self.state.lists.with(key, |slot| slot.cached.take());
        replaced
            .map(|cached| cached.permit)
            .or_else(|| host.cached_lists.try_acquire(holder))
            .or_else(|| {
                [&host.pool, &host.user_children].into_iter().find_map(|pool| {
                    pool.reclaim(&host.cached_lists, holder, |other| other.state.lists.clear())
                })
            })
    }
}
