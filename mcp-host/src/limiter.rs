//! The one bound on anything that agents and servers share.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock};

use foldhash::quality::RandomState;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A holder gets more only while it has less than this many times what is free. Alone, it can thus
/// take three quarters of the limit, and each further holder leaves a part of the rest.
const HOLDER_FACTOR: usize = 3;
/// The same for an agent over all its servers, and for a server over all agents: seven eighths.
const GROUP_FACTOR: usize = 7;

/// Bounds a count, and keeps a part of it free for those who hold little. Clones are one limiter.
///
/// One [`Holder`] can take three quarters of the limit. One agent with all its servers, or one
/// server with all its agents, can take seven eighths.
#[derive(Clone)]
pub struct Limiter(Arc<Mutex<State>>);

/// Whose share a [`Permit`] counts against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    // Hashes are enough, since a collision only makes two holders split one share.
    own: u64,
    agent: u64,
    server: Option<u64>,
}

/// A part of a [`Limiter`]'s count, given back when dropped.
#[derive(Debug)]
#[must_use = "dropping it gives the place back"]
pub struct Permit {
    limiter: Limiter,
    holder: Holder,
    amount: usize,
}

struct State {
    limit: usize,
    used: usize,
    held: foldhash::HashMap<u64, usize>,
    waiting: VecDeque<(Holder, oneshot::Sender<Permit>)>,
}

impl Holder {
    /// An agent, or without an id the anonymous one.
    pub fn agent(agent_id: Option<&str>) -> Self {
        Self { own: hash((0, agent_id)), agent: hash((1, agent_id)), server: None }
    }

    /// An agent's use of one server.
    pub(crate) fn server(agent_id: Option<&str>, server_id: &str) -> Self {
        let (own, server) = (hash((2, agent_id, server_id)), hash((3, server_id)));
        Self { own, server: Some(server), ..Self::agent(agent_id) }
    }

    fn counts(self) -> impl Iterator<Item = u64> {
        [self.own, self.agent].into_iter().chain(self.server)
    }
}

fn hash(name: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    HASHER.hash_one(name)
}

impl Limiter {
    /// A limiter that gives out at most `limit`.
    pub fn new(limit: usize) -> Self {
        let (held, waiting) = Default::default();
        Self(Arc::new(Mutex::new(State { limit, used: 0, held, waiting })))
    }

    /// One place, unless the limit or the holder's share is used up.
    pub fn try_acquire(&self, holder: Holder) -> Option<Permit> {
        self.try_acquire_many(holder, 1)
    }

    /// As [`try_acquire`](Self::try_acquire), for an amount such as a number of bytes.
    pub fn try_acquire_many(&self, holder: Holder, amount: usize) -> Option<Permit> {
        let mut state = self.0.lock();
        state.admits(holder, amount).then(|| self.grant(&mut state, holder, amount))
    }

    /// How much is given out.
    pub fn in_use(&self) -> usize {
        self.0.lock().used
    }

    /// Waits for one place. Those who wait are served in order, less any whose share is used up.
    pub(crate) async fn acquire(&self, holder: Holder) -> Permit {
        let granted = {
            let mut state = self.0.lock();
            if state.admits(holder, 1) {
                return self.grant(&mut state, holder, 1);
            }
            let (grant, granted) = oneshot::channel();
            state.waiting.push_back((holder, grant));
            granted
        };
        granted.await.expect("a waiter leaves the queue only with a permit")
    }

    /// Which holders may be made to give something up for `newcomer`: its own agent's, and those of
    /// an agent that has at least as much, and at least an equal share of what is in use.
    pub(crate) fn yielding_to(&self, newcomer: Holder, holders: &[Holder]) -> Vec<bool> {
        let state = self.0.lock();
        let agents: foldhash::HashSet<_> = holders.iter().map(|holder| holder.agent).collect();
        let enough = state.held(newcomer.agent).max(state.used / agents.len().max(1));
        let yields = |it: &Holder| it.agent == newcomer.agent || state.held(it.agent) >= enough;
        holders.iter().map(yields).collect()
    }

    fn grant(&self, state: &mut State, holder: Holder, amount: usize) -> Permit {
        state.used += amount;
        holder.counts().for_each(|count| *state.held.entry(count).or_default() += amount);
        Permit { limiter: self.clone(), holder, amount }
    }
}

impl State {
    fn held(&self, count: u64) -> usize {
        self.held.get(&count).copied().unwrap_or(0)
    }

    fn admits(&self, holder: Holder, amount: usize) -> bool {
        let free = self.limit - self.used;
        // Nobody holds more than all do, so most requests need no look at their shares.
        let is_within = |count, factor: usize| {
            self.used < free || self.held(count) < free.saturating_mul(factor)
        };
        // An agent whose other servers hang may still reach one that it is not waiting for.
        let is_first = || self.held(holder.own) == 0;
        amount <= free
            && is_within(holder.own, HOLDER_FACTOR)
            && holder.server.is_none_or(|server| is_within(server, GROUP_FACTOR))
            && (is_within(holder.agent, GROUP_FACTOR) || is_first())
    }

    fn release(&mut self, holder: Holder, amount: usize) {
        self.used -= amount;
        for count in holder.counts() {
            if let Entry::Occupied(mut held) = self.held.entry(count) {
                *held.get_mut() -= amount;
                if *held.get() == 0 {
                    held.remove();
                }
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.limiter.0.lock();
        state.release(self.holder, self.amount);
        while let Some(at) = state.waiting.iter().position(|(it, _)| state.admits(*it, 1)) {
            let (holder, grant) = state.waiting.remove(at).expect("it was just found");
            if !grant.is_closed() {
                let permit = self.limiter.grant(&mut state, holder, 1);
                // If the waiter leaves just now, its permit is dropped, which takes the lock.
                drop(state);
                return drop(grant.send(permit));
            }
        }
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limit, used) = {
            let state = self.0.lock();
            (state.limit, state.used)
        };
        f.debug_struct("Limiter").field("limit", &limit).field("used", &used).finish()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn fill(limiter: &Limiter, holder: Holder) -> Vec<Permit> {
        std::iter::from_fn(|| limiter.try_acquire(holder)).collect()
    }

    #[test]
    fn no_holder_agent_or_server_takes_everything() {
        let limiter = Limiter::new(64);
        let first = fill(&limiter, Holder::server(Some("a"), "hung"));
        let second = fill(&limiter, Holder::server(Some("a"), "also hung"));
        assert_eq!((first.len(), second.len()), (48, 8));
        assert_eq!(fill(&limiter, Holder::server(Some("a"), "healthy")).len(), 1);
        assert_eq!(fill(&limiter, Holder::server(Some("b"), "healthy")).len(), 6);
        drop((first, second));

        let agents = (0..70).map(|n| Holder::server(Some(&n.to_string()), "hung"));
        let all: Vec<_> = agents.filter_map(|holder| limiter.try_acquire(holder)).collect();
        assert_eq!(all.len(), 56);
        assert!(limiter.try_acquire(Holder::server(Some("0"), "healthy")).is_some());
    }

    #[test]
    fn a_freed_place_goes_to_the_first_who_still_waits() {
        let (limiter, holder) = (Limiter::new(1), Holder::agent(None));
        let held = limiter.try_acquire(holder).unwrap();
        let mut waiters = [(); 3].map(|()| Box::pin(limiter.acquire(holder)));
        assert!(waiters.iter_mut().all(|waiter| waiter.now_or_never().is_none()));
        let [gone, mut next, mut last] = waiters;
        drop((gone, held));
        let granted = (&mut next).now_or_never().unwrap();
        assert!((&mut last).now_or_never().is_none());
        drop(granted);
        assert!(last.now_or_never().is_some());
        assert!(limiter.0.lock().held.is_empty());
    }
}
