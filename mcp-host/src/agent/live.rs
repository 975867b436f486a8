//! An agent on a host: its current table, and how one table gives way to the next.

use std::sync::Arc;

use mcp_config::{Config, Scope};
use parking_lot::{Mutex, RwLock};

use super::{Agent, Slot, Table};
use crate::shared::{Shared, Tenant};
use crate::{CleanupError, Error, ErrorKind};

pub(crate) struct LiveAgent {
    pub(crate) tenant: Arc<Tenant>,
    host_scope: Scope,
    /// The host's config, or `None` once the agent is closed. Its lock orders changes to the
    /// table, so that readers never wait while entries are resolved.
    base: Mutex<Option<Config>>,
    table: RwLock<Arc<Table>>,
}

impl LiveAgent {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        base: &Config,
        scope: &Scope,
        agent: Agent,
    ) -> Arc<Self> {
        let live = Arc::new_cyclic(|live| Self {
            tenant: Tenant::new(Arc::clone(shared), live.clone(), agent.id().map(str::to_owned)),
            host_scope: scope.clone(),
            base: Mutex::new(Some(base.clone())),
            table: RwLock::new(Arc::new(Table::new(agent, Vec::new()))),
        });
        // This fails only on a host that has been shut down, which takes no agent.
        let _ = live.rebuild(|_, _| {});
        live
    }

    pub(crate) fn table(&self) -> Arc<Table> {
        Arc::clone(&self.table.read())
    }

    pub(crate) fn require_open(&self) -> Result<(), Error> {
        if self.tenant.tasks.is_closed() {
            return Err(closed());
        }
        if self.tenant.shared.stop.is_cancelled() {
            return Err(Error::shut_down());
        }
        Ok(())
    }

    /// Changes the host's config or the agent's description, and resolves every entry again.
    pub(crate) fn rebuild(
        &self,
        change: impl FnOnce(&mut Config, &mut Agent),
    ) -> Result<(), Error> {
        let mut base = self.base.lock();
        self.require_open()?;
        let base = base.as_mut().ok_or_else(closed)?;
        let old = self.table();
        let mut agent = old.agent.clone();
        change(base, &mut agent);
        let scope = agent.scope(&self.host_scope);
        let slots = Table::specs(base, &agent).into_iter().map(|spec| {
            let previous = old.get(spec.id());
            Arc::new(Slot::resolve(&self.tenant, spec, &scope, previous))
        });
        let slots = slots.collect();
        self.replace(&old, Table::new(agent, slots));
        Ok(())
    }

    /// Resolves one entry again, before it is reconnected.
    pub(crate) fn refresh_server(&self, id: &str) {
        let _ordered = self.base.lock();
        let old = self.table();
        let Some(previous) = old.get(id) else { return };
        let scope = old.agent.scope(&self.host_scope);
        let slot = Slot::resolve(&self.tenant, previous.spec.clone(), &scope, Some(previous));
        if !slot.is_same_as(previous) {
            let slot = Arc::new(slot);
            let slots = old.slots.iter().map(|s| if Arc::ptr_eq(s, previous) { &slot } else { s });
            self.replace(&old, Table::new(old.agent.clone(), slots.cloned().collect()));
        }
    }

    pub(crate) fn close(&self) {
        let mut base = self.base.lock();
        *base = None;
        self.tenant.tasks.close();
        self.tenant.watchers.close();
        let old = self.table();
        self.replace(&old, Table::new(old.agent.clone(), Vec::new()));
    }

    pub(crate) fn take_cleanup(&self) -> CleanupError {
        std::mem::replace(&mut self.tenant.cleanup.lock(), CleanupError::empty())
    }

    fn replace(&self, old: &Table, new: Table) {
        let new = Arc::new(new);
        *self.table.write() = Arc::clone(&new);
        for gone in differing(old, &new) {
            gone.target.iter().for_each(|target| target.retire());
        }
        for slot in differing(old, &new).chain(differing(&new, old)) {
            self.tenant.watchers.announce_server(slot.spec.id());
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the agent has been closed")
}

/// The ready entries of `table` that `other` lacks, or has with other values.
fn differing<'a>(table: &'a Table, other: &'a Table) -> impl Iterator<Item = &'a Arc<Slot>> {
    let ready = table.slots.iter().filter(|slot| slot.target.is_some());
    ready.filter(|slot| other.get(slot.spec.id()).is_none_or(|kept| !kept.is_same_as(slot)))
}
