//! The sessions of legacy clients. Each belongs to the agent and token that opened it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::protocol::{Failure, wire};

/// Whom sessions and streams belong to: one agent, for as long as it keeps its token.
#[derive(Default)]
pub(crate) struct Owner {
    pub(crate) revoked: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<String, Entry>>);

struct Entry {
    session: Arc<Session>,
    owner: Arc<Owner>,
    used: Instant,
}

impl Entry {
    /// Requests and streams hold their session.
    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.session) == 1
    }
}

impl Sessions {
    /// Keeps `session`, and returns its id.
    pub(crate) fn insert(
        &self,
        session: Arc<Session>,
        owner: Arc<Owner>,
        limit: usize,
    ) -> Result<String, Failure> {
        let id = wire::random_id();
        let mut all = self.0.lock();
        if all.len() >= limit {
            evict(&mut all, &owner);
        }
        if all.len() >= limit {
            return Err(Failure::at_limit("sessions", limit));
        }
        all.insert(id.clone(), Entry { session, owner, used: Instant::now() });
        Ok(id)
    }

    /// The session that a request names. Another agent's looks like one that never was.
    pub(crate) fn find(&self, id: &str, owner: &Arc<Owner>) -> Option<Arc<Session>> {
        let mut all = self.0.lock();
        let entry = all.get_mut(id).filter(|entry| Arc::ptr_eq(&entry.owner, owner))?;
        entry.used = Instant::now();
        Some(Arc::clone(&entry.session))
    }

    pub(crate) fn remove(&self, id: &str) {
        self.0.lock().remove(id);
    }

    /// Forgets the sessions that have gone unused for `limit`, or that nobody can reach any more.
    pub(crate) fn sweep(&self, limit: Duration) {
        self.0.lock().retain(|_, entry| {
            if !entry.is_idle() {
                entry.used = Instant::now();
            }
            !entry.owner.revoked.is_cancelled() && entry.used.elapsed() < limit
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().len()
    }
}

/// Ends idle sessions of the agent that has the most, unless `newcomer` has more itself. It takes
/// the tenth that were used longest ago, so that this is seldom needed.
fn evict(all: &mut HashMap<String, Entry>, newcomer: &Arc<Owner>) {
    // Each owner's number of sessions, and when its idle ones were used.
    let mut owners: HashMap<_, (usize, Vec<Instant>)> = HashMap::new();
    for entry in all.values() {
        let (count, idle) = owners.entry(Arc::as_ptr(&entry.owner)).or_default();
        *count += 1;
        if entry.is_idle() {
            idle.push(entry.used);
        }
    }
    let newcomer = Arc::as_ptr(newcomer);
    let own = owners.get(&newcomer).map_or(0, |(count, _)| *count);
    owners.retain(|owner, (count, idle)| !idle.is_empty() && (*count > own || *owner == newcomer));
    let Some((owner, (_, mut idle))) = owners.into_iter().max_by_key(|(_, (count, _))| *count)
    else {
        return;
    };
    let tenth = idle.len() / 10;
    let latest = *idle.select_nth_unstable(tenth).1;
    all.retain(|_, it| Arc::as_ptr(&it.owner) != owner || !it.is_idle() || it.used > latest);
}
