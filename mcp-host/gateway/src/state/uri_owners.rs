//! Remembers which server each URI and template came from, for each agent. The first server to
//! hand one out keeps its spelling, and any other's is written with its server's name.

use std::collections::HashMap;
use std::time::Duration;

use mcp_host::{Caller, Permit};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::bound::Bound;
use crate::protocol::uris;

/// Beyond this, new URIs are written with their server's name, which needs no memory.
const KEPT_BYTES: usize = 256 << 20;
const ENTRY_BYTES: usize = 160;
/// How long a URI is remembered after it was last handed out.
const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);
const SWEEP_PERIOD: Duration = Duration::from_secs(10 * 60);

pub(crate) struct UriOwners {
    /// By agent, with the time of the last sweep.
    tables: Mutex<(HashMap<Option<String>, Table>, Instant)>,
    bound: Bound,
}

#[derive(Default)]
struct Table {
    uris: HashMap<String, Entry>,
    templates: HashMap<String, Entry>,
}

struct Entry {
    server_id: String,
    used: Instant,
    _permit: Permit,
}

impl UriOwners {
    pub(crate) fn new() -> Self {
        let tables = Mutex::new((HashMap::new(), Instant::now()));
        Self { tables, bound: Bound::new("uris", KEPT_BYTES) }
    }

    /// Makes `uri` lead to this server, unless it could be taken for another's.
    pub(crate) fn claim(
        &self,
        caller: &Caller,
        server_id: &str,
        uri: &str,
        is_template: bool,
    ) -> bool {
        // Another gateway's names would be read as ours.
        if uris::unqualify(uri).is_some() {
            return false;
        }
        let ((tables, swept), used) = (&mut *self.tables.lock(), Instant::now());
        if used - *swept > SWEEP_PERIOD {
            tables.retain(|_, table| table.sweep());
            *swept = used;
        }
        let table = tables.entry(caller.agent_id().map(Into::into)).or_default();
        if let Some(own) = table.of(is_template).get_mut(uri).filter(|it| it.server_id == server_id)
        {
            own.used = used;
            return true;
        }
        let is_rival = |it: &Entry| it.server_id != server_id && it.is_served(caller);
        let collides = if is_template {
            table.templates.iter().any(|(other, it)| uris::overlap(uri, other) && is_rival(it))
                || table.uris.iter().any(|(other, it)| uris::fits(uri, other) && is_rival(it))
        } else {
            table.owner(uri, is_rival).is_some()
        };
        if collides {
            return false;
        }
        let Ok(_permit) = self.bound.acquire(caller.agent_id(), uri.len() + ENTRY_BYTES) else {
            return false;
        };
        table
            .of(is_template)
            .insert(uri.into(), Entry { server_id: server_id.into(), used, _permit });
        true
    }

    /// The server that handed out this URI, or a template for it.
    pub(crate) fn owner(&self, caller: &Caller, uri: &str) -> Option<String> {
        let tables = &self.tables.lock().0;
        let table = tables.get(&caller.agent_id().map(Into::into))?;
        Some(table.owner(uri, |it| it.is_served(caller))?.server_id.clone())
    }
}

impl Table {
    fn of(&mut self, is_template: bool) -> &mut HashMap<String, Entry> {
        if is_template { &mut self.templates } else { &mut self.uris }
    }

    fn owner(&self, uri: &str, counts: impl Fn(&Entry) -> bool) -> Option<&Entry> {
        let fitting = self.templates.iter().filter(|(it, _)| uris::fits(it, uri)).map(|(_, it)| it);
        let exact = [self.uris.get(uri), self.templates.get(uri)].into_iter().flatten();
        exact.chain(fitting).find(|entry| counts(entry))
    }

    /// Forgets what is old, and tells whether anything is left.
    fn sweep(&mut self) -> bool {
        self.uris.retain(|_, entry| entry.used.elapsed() < KEPT_FOR);
        self.templates.retain(|_, entry| entry.used.elapsed() < KEPT_FOR);
        !self.uris.is_empty() || !self.templates.is_empty()
    }
}

impl Entry {
    /// A reload may have removed its server, or switched it off.
    fn is_served(&self, caller: &Caller) -> bool {
        caller.server(&self.server_id).is_ok_and(|server| server.resolution().server().is_some())
    }
}
