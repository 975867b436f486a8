//! All the lanes of a host, so that they can be counted and the idlest can make room.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::lane::{Phase, Standing, State};
use super::{Lane, Target, supervise};
use crate::caller::Pass;
use crate::shared::runtime;
use crate::{Error, ErrorKind};

/// Finding the idlest means looking at every lane, so each search evicts this share of them.
const EVICTED_SHARE: usize = 128;

/// Locks are taken in this order: the registry, a target's lanes, a lane's state.
#[derive(Default)]
pub(crate) struct Registry(Mutex<Lanes>);

type Lanes = HashMap<usize, Arc<Lane>>;

fn address(lane: &Arc<Lane>) -> usize {
    Arc::as_ptr(lane).addr()
}

impl Registry {
    pub(crate) fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// Enters the lane for `pass`, after making it and starting its task if there is none.
    pub(super) fn enter(&self, target: &Arc<Target>, pass: &Pass) -> Result<Standing, Error> {
        let runtime = runtime()?;
        let mut all = self.0.lock();
        match target.lane(&pass.key).map(|lane| lane.enter(pass, true)) {
            None | Some(Standing::Gone) => {}
            Some(standing) => return Ok(standing),
        }
        let limit = target.shared().limits.connections;
        if all.len() >= limit {
            evict(&mut all);
        }
        if all.len() >= limit {
            let message =
                format!("the host is at its limit of {limit} busy connections (`connections`)");
            return Err(target.error(ErrorKind::Overloaded, message));
        }
        let lane = Lane::new(target, pass);
        let standing = lane.enter(pass, true);
        all.insert(address(&lane), Arc::clone(&lane));
        target.lanes.lock().insert(pass.key.clone(), Arc::clone(&lane));
        // A runtime that is shutting down drops the task at once, and that takes the lock.
        drop(all);
        target.tenant.spawn(&runtime, supervise::run(Registered(lane)));
        Ok(standing)
    }

    /// Drops the cached lists of the connections that were used least recently.
    pub(super) fn evict_lists(&self) {
        let all = self.0.lock();
        let sessions =
            idlest(&all, |_, _| true).into_iter().filter_map(|lane| match &lane.lock().phase {
                Phase::Up(session) => Some(Arc::clone(session)),
                _ => None,
            });
        sessions
            .filter(|session| session.lists.clear())
            .take(all.len().div_ceil(EVICTED_SHARE))
            .count();
    }
}

fn evict(all: &mut Lanes) {
    // A child, which never closes for idleness, may hold state that a new one would lack.
    let is_evictable = |lane: &Lane, state: &State| {
        let is_kept =
            matches!(state.phase, Phase::Up(_)) && lane.target.server.idle_timeout().is_none();
        state.users == 0 && !is_kept
    };
    for lane in idlest(all, is_evictable).into_iter().take(all.len().div_ceil(EVICTED_SHARE)) {
        let mut state = lane.lock();
        if is_evictable(&lane, &state) {
            state.phase = Phase::Gone;
            lane.wake.notify_one();
            all.remove(&address(&lane));
        }
    }
}

fn idlest(all: &Lanes, counts: impl Fn(&Lane, &State) -> bool) -> Vec<Arc<Lane>> {
    let dated = all.values().filter_map(|lane| {
        let state = lane.lock();
        counts(lane, &state).then(|| (state.last_used, Arc::clone(lane)))
    });
    let mut dated: Vec<_> = dated.collect();
    dated.sort_unstable_by_key(|(last_used, _)| *last_used);
    dated.into_iter().map(|(_, lane)| lane).collect()
}

/// Held by a lane's task. However that ends, even with its runtime, the lane is taken off the books.
pub(super) struct Registered(pub(super) Arc<Lane>);

impl Drop for Registered {
    fn drop(&mut self) {
        let Self(lane) = self;
        let mut all = lane.target.shared().lanes.0.lock();
        all.remove(&address(lane));
        let mut lanes = lane.target.lanes.lock();
        if lanes.get(&lane.key).is_some_and(|listed| Arc::ptr_eq(listed, lane)) {
            lanes.remove(&lane.key);
        }
        lane.lock().phase = Phase::Gone;
    }
}
