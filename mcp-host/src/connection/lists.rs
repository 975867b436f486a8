//! Keeps a session's lists while they are fresh, and lets concurrent requests share one fetch.

use std::sync::{Arc, Weak};
use std::time::Duration;

use mcp_host_core::RpcError;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::backoff::after;
use super::fault::Attempted;
use super::pages::Pages;
use super::{Fault, Session};
use crate::caller::Pass;
use crate::catalogue::Listed;
use crate::quota::Share;
use crate::{Change, Prompt, Resource, ResourceTemplate, Tool, trace};

/// How long a list without `ttlMs` is fresh, from a server that announces changes, and from one
/// that does not.
const ANNOUNCED_TTL: Duration = Duration::from_secs(300);
const UNANNOUNCED_TTL: Duration = Duration::from_secs(10);

pub(crate) struct List<T> {
    pub(crate) items: Vec<T>,
    pub(crate) is_complete: bool,
    pub(super) by_key: foldhash::HashMap<String, usize>,
}

impl<T> List<T> {
    pub(crate) fn get(&self, key: &str) -> Option<&T> {
        self.by_key.get(key).map(|&index| &self.items[index])
    }
}

/// How old a cached list may be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Any age, as long as no change was announced. Enough to find a known tool.
    Any,
    WithinTtl,
    Now,
}

#[derive(Default)]
pub(crate) struct Lists {
    pub(crate) tools: Cache<Tool>,
    pub(crate) prompts: Cache<Prompt>,
    pub(crate) resources: Cache<Resource>,
    pub(crate) templates: Cache<ResourceTemplate>,
}

impl Lists {
    pub(super) fn forget(&self, change: Change) {
        match change {
            Change::Tools => self.tools.forget(),
            Change::Prompts => self.prompts.forget(),
            Change::Resources => {
                self.resources.forget();
                self.templates.forget();
            }
        }
    }

    /// Makes lists stale, though still good enough for [`Freshness::Any`].
    pub(super) fn expire(&self, change: Change) {
        match change {
            Change::Tools => self.tools.expire(),
            other => self.forget(other),
        }
    }

    /// Drops every cached list, and says whether there was one.
    pub(super) fn clear(&self) -> bool {
        self.tools.clear() | self.prompts.clear() | self.resources.clear() | self.templates.clear()
    }
}

type Outcome<T> = Option<Result<Arc<List<T>>, Fault>>;

pub(crate) struct Cache<T>(Mutex<CacheState<T>>);

struct CacheState<T> {
    cached: Option<(Arc<List<T>>, Instant, Share)>,
    /// A fetch under way, which others join. It is dropped when a change is announced, since its
    /// result may be from before the change.
    fetching: Option<watch::Receiver<Outcome<T>>>,
}

enum Role<T> {
    Served(Arc<List<T>>),
    Follower(watch::Receiver<Outcome<T>>),
    Leader(watch::Sender<Outcome<T>>),
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(CacheState { cached: None, fetching: None }))
    }
}

impl<T> Cache<T> {
    /// An item of the cached list, at any age.
    pub(crate) fn peek(&self, key: &str) -> Option<T>
    where
        T: Clone,
    {
        self.0.lock().cached.as_ref()?.0.get(key).cloned()
    }

    pub(super) fn forget(&self) {
        *self.0.lock() = CacheState { cached: None, fetching: None };
    }

    fn expire(&self) {
        self.0.lock().cached.iter_mut().for_each(|(_, until, _)| *until = Instant::now());
    }

    fn clear(&self) -> bool {
        self.0.lock().cached.take().is_some()
    }

    fn role(&self, freshness: Freshness) -> Role<T> {
        let mut state = self.0.lock();
        match (&state.cached, freshness) {
            (Some((list, ..)), Freshness::Any) => return Role::Served(Arc::clone(list)),
            (Some((list, until, _)), Freshness::WithinTtl) if Instant::now() < *until => {
                return Role::Served(Arc::clone(list));
            }
            _ => {}
        }
        if let Some(fetch) = state.fetching.as_ref().filter(|fetch| fetch.has_changed().is_ok()) {
            return Role::Follower(fetch.clone());
        }
        let (leader, fetch) = watch::channel(None);
        state.fetching = Some(fetch);
        Role::Leader(leader)
    }
}

/// The tool list that a target's callers got last. Most get the same one, and share its memory.
#[derive(Default)]
pub(super) struct Recent(Mutex<Option<Weak<dyn std::any::Any + Send + Sync>>>);

impl Recent {
    fn share<T: Listed>(&self, list: List<T>) -> Arc<List<T>> {
        if !T::IS_TOOL {
            return Arc::new(list);
        }
        let mut recent = self.0.lock();
        let known = recent.as_ref().and_then(Weak::upgrade);
        let known = known.and_then(|known| known.downcast::<List<T>>().ok()).filter(|known| {
            known.is_complete == list.is_complete && same_text(&known.items, &list.items)
        });
        let list = known.unwrap_or_else(|| Arc::new(list));
        *recent = Some(Arc::downgrade(&list) as Weak<_>);
        list
    }
}

fn same_text<T: Listed>(a: &[T], b: &[T]) -> bool {
    fn text<T: Listed>(item: &T) -> &str {
        item.entry().definition.get()
    }
    a.iter().map(text).eq(b.iter().map(text))
}

impl Session {
    /// The list, and whether it was fetched during this call.
    pub(crate) async fn list<T: Listed>(
        &self,
        freshness: Freshness,
        pass: &Pass,
    ) -> Result<(Arc<List<T>>, bool), Fault> {
        let cache = T::cache(&self.lists);
        let leader = loop {
            match cache.role(freshness) {
                Role::Served(list) => return Ok((list, false)),
                Role::Leader(leader) => break leader,
                // If the leader is dropped, one of its followers takes over.
                Role::Follower(mut fetch) => {
                    let outcome =
                        fetch.wait_for(Option::is_some).await.ok().and_then(|o| o.clone());
                    if let Some(outcome) = outcome {
                        return outcome.map(|list| (list, true));
                    }
                }
            }
        };
        let fetched = self.fetch::<T>(pass).await;
        let share = fetched.is_ok().then(|| self.room_for(cache)).flatten();
        let mut state = cache.0.lock();
        let is_current = state.fetching.take_if(|f| f.same_channel(&leader.subscribe())).is_some();
        if let (Ok((list, until)), Some(share), true) = (&fetched, share, is_current) {
            state.cached = Some((Arc::clone(list), *until, share));
        }
        drop(state);
        let outcome = fetched.map(|(list, _)| list);
        leader.send_replace(Some(outcome.clone()));
        outcome.map(|list| (list, true))
    }

    /// The list as it is now, for a request that may have a time-out of its own.
    pub(crate) async fn list_within<T: Listed>(
        &self,
        limit: Option<Duration>,
        pass: &Pass,
    ) -> Result<Arc<List<T>>, Fault> {
        let limit = limit.unwrap_or(Duration::MAX);
        let listed = tokio::time::timeout(limit, self.list(Freshness::Now, pass)).await;
        Ok(listed.map_err(|_| self.listing::<T>(pass).timed_out(limit, "timeout"))??.0)
    }

    fn listing<'a, T: Listed>(&'a self, pass: &'a Pass) -> Attempted<'a> {
        Attempted {
            target: &self.link.target,
            caller: &pass.caller,
            method: T::METHOD,
            token: None,
        }
    }

    fn room_for<T>(&self, cache: &Cache<T>) -> Option<Share> {
        let shared = self.link.target.shared();
        let replaced = cache.0.lock().cached.take().map(|(.., share)| share);
        replaced.or_else(|| shared.lists.take()).or_else(|| {
            shared.lanes.evict_lists();
            shared.lists.take()
        })
    }

    async fn fetch<T: Listed>(&self, pass: &Pass) -> Result<(Arc<List<T>>, Instant), Fault> {
        let target = &self.link.target;
        let mut pages = Pages::<T>::new(self, pass);
        let max = target.max_timeout(target.timeout());
        // Some servers have tools without declaring them, so those are always asked for.
        let is_declared = self.info.offers(T::CAPABILITY);
        if is_declared || T::IS_TOOL {
            let late = |_| Err(self.listing::<T>(pass).timed_out(max, "max_timeout"));
            let read = tokio::time::timeout(max, pages.read_all()).await.unwrap_or_else(late);
            let has_none = |fault: &Fault| {
                fault
                    .rpc_code()
                    .is_some_and(|code| code == RpcError::METHOD_NOT_FOUND || !is_declared)
            };
            read.or_else(|fault| if has_none(&fault) { Ok(()) } else { Err(fault) })?;
        }
        let unhinted = if self.hears_of(T::CAPABILITY) { ANNOUNCED_TTL } else { UNANNOUNCED_TTL };
        let until = after(Instant::now(), pages.ttl.unwrap_or(unhinted));
        let list = target.recent.share(pages.list);
        if T::IS_TOOL {
            trace::tools_discovered(target, &pass.caller, &list);
        }
        Ok((list, until))
    }
}
