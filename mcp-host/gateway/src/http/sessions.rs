//! The sessions of legacy clients. Each belongs to the agent and token that opened it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode};
use mcp_host::protocol::headers::SESSION_ID;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::dispatch::{Failure, Request, Session, unguessable};
use crate::endpoints::Endpoint;

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<HeaderValue, Entry>>);

struct Entry {
    session: Arc<Session>,
    owner: Arc<Endpoint>,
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
    pub(super) fn insert(
        &self,
        session: Arc<Session>,
        owner: Arc<Endpoint>,
        limit: usize,
    ) -> Result<HeaderValue, Failure> {
        let id =
            HeaderValue::try_from(unguessable()?).expect("hexadecimal digits are a header value");
        let mut all = self.0.lock();
        if all.len() >= limit {
            evict(&mut all);
        }
        if all.len() >= limit {
            return Err(Failure::at_limit("sessions", limit));
        }
        all.insert(id.clone(), Entry { session, owner, used: Instant::now() });
        Ok(id)
    }

    /// The session that a request names. Another agent's looks like one that never was.
    pub(super) fn find(
        &self,
        headers: &HeaderMap,
        owner: &Arc<Endpoint>,
    ) -> Result<Arc<Session>, Failure> {
        let id = headers.get(SESSION_ID).ok_or_else(Request::outside_session)?;
        let mut all = self.0.lock();
        let entry = all.get_mut(id).filter(|entry| Arc::ptr_eq(&entry.owner, owner));
        let unknown = || {
            Failure::refusal(
                StatusCode::NOT_FOUND,
                "Session not found; start a new one with `initialize`",
            )
        };
        let entry = entry.ok_or_else(unknown)?;
        entry.used = Instant::now();
        Ok(Arc::clone(&entry.session))
    }

    pub(super) fn end(&self, headers: &HeaderMap, owner: &Arc<Endpoint>) -> Result<(), Failure> {
        self.find(headers, owner)?.end();
        self.0.lock().remove(&headers[SESSION_ID]);
        Ok(())
    }

    /// Forgets the sessions that have gone unused for `limit`, or that nobody can reach any more.
    pub(super) fn sweep(&self, limit: Duration) {
        self.0.lock().retain(|_, entry| {
            if !entry.is_idle() {
                entry.used = Instant::now();
            }
            !entry.owner.revoked.is_cancelled() && entry.used.elapsed() < limit
        });
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }
}

/// Drops the tenth of the idle sessions that were used longest ago, so that this is seldom needed.
fn evict(all: &mut HashMap<HeaderValue, Entry>) {
    let mut times: Vec<_> =
        all.values().filter(|entry| entry.is_idle()).map(|entry| entry.used).collect();
    if !times.is_empty() {
        let tenth = times.len() / 10;
        let latest = *times.select_nth_unstable(tenth).1;
        all.retain(|_, entry| !entry.is_idle() || entry.used > latest);
    }
}
