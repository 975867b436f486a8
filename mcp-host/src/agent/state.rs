//! An agent on a host: its current table, and what that was built from.

use std::collections::HashSet;
use std::sync::{Arc, Weak};

use indexmap::IndexMap;
use mcp_config::{Config, Scope, ServerSpec, State};
use parking_lot::{ArcMutexGuard, Mutex, RawMutex, RwLock};

use super::{Agent, Slot, Table};
use crate::model::{Error, ErrorKind};
use crate::upstream::{AgentContext, HostContext};

pub(crate) struct AgentState {
    pub(crate) context: Arc<AgentContext>,
    /// Its lock orders changes to the table, so that readers never wait while entries are resolved.
    source: Arc<Mutex<Source>>,
    table: RwLock<Arc<Table>>,
}

#[derive(Clone)]
pub(crate) struct Source {
    /// The host's config and scope.
    pub(crate) config: Config,
    pub(crate) scope: Scope,
    pub(crate) agent: Agent,
    /// The servers that code has added, and `None` for those that it has removed.
    pub(crate) edits: IndexMap<String, Option<ServerSpec>>,
}

/// A new table that is not yet in force. Until it is dropped, nothing else changes the agent.
pub(crate) struct Rebuild {
    pub(crate) state: Arc<AgentState>,
    guard: ArcMutexGuard<RawMutex, Source>,
    source: Source,
    old: Arc<Table>,
    new: Arc<Table>,
}

impl AgentState {
    /// An agent with no servers, until it is [rebuilt](Self::rebuild).
    pub(crate) fn new(host: &Arc<HostContext>, scope: &Scope, agent: Agent) -> Arc<Self> {
        Arc::new_cyclic(|state: &Weak<Self>| {
            let state = state.clone();
            let refresh =
                move |id: &str| state.upgrade().iter().for_each(|it| it.refresh_server(id));
            Self {
                context: AgentContext::new(host, agent.id(), Box::new(refresh)),
                source: Arc::new(Mutex::new(Source {
                    config: Config::default(),
                    scope: scope.clone(),
                    agent,
                    edits: IndexMap::new(),
                })),
                table: RwLock::default(),
            }
        })
    }

    /// Its servers as they are now. A closed agent has none.
    pub(crate) fn table(&self) -> Arc<Table> {
        Arc::clone(&self.table.read())
    }

    pub(crate) fn open_table(&self) -> Result<Arc<Table>, Error> {
        let table = self.table();
        self.require_open().map(|()| table)
    }

    fn require_open(&self) -> Result<(), Error> {
        if !self.context.closed.is_cancelled() {
            Ok(())
        } else if self.context.tasks.is_closed() {
            Err(Error::new(ErrorKind::Closed, "the agent has been closed"))
        } else {
            Err(Error::shut_down())
        }
    }

    /// Resolves every entry again, after `change`. This reads files and calls the user's code.
    pub(crate) fn rebuild(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Source),
    ) -> Result<Rebuild, Error> {
        let guard = self.source.lock_arc();
        let (old, mut source) = (self.open_table()?, guard.clone());
        change(&mut source);
        let (scope, mut new) =
            (source.agent.scope(&source.scope), Table::new(source.agent.passthrough));
        for spec in source.specs().into_values() {
            new.insert(Slot::resolve(&self.context, spec, &scope, old.get(spec.id())));
        }
        Ok(Rebuild { state: Arc::clone(self), guard, source, old, new: Arc::new(new) })
    }

    /// Adds or removes one server, and leaves the others as they are.
    pub(crate) fn edit(&self, id: &str, spec: Option<&ServerSpec>) -> Result<(), Error> {
        let mut source = self.source.lock();
        self.require_open()?;
        match spec {
            Some(spec) => self.resolve_one(&source, spec),
            None => {
                self.table().require(id)?;
                let removed = self.change_table(|table| table.remove(id));
                self.replaced(removed.as_deref(), None);
            }
        }
        source.edits.insert(id.to_owned(), spec.cloned());
        Ok(())
    }

    /// Resolves one entry again, before it is reconnected.
    fn refresh_server(&self, id: &str) {
        let source = self.source.lock();
        let slot = self.open_table().ok().and_then(|table| table.get(id).cloned());
        if let Some(slot) = slot {
            self.resolve_one(&source, slot.spec());
        }
    }

    fn resolve_one(&self, source: &Source, spec: &ServerSpec) {
        let previous = self.table().get(spec.id()).cloned();
        let slot = Slot::resolve(
            &self.context,
            spec,
            &source.agent.scope(&source.scope),
            previous.as_ref(),
        );
        self.change_table(|table| table.insert(Arc::clone(&slot)));
        self.replaced(previous.as_deref(), Some(&slot));
    }

    /// The table is copied only if a request is using it.
    fn change_table<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.write();
        let outcome = change(Arc::make_mut(&mut table));
        *self.context.forwarding.write() = table.forwarding();
        outcome
    }

    /// Lets its calls finish, and then its connections close.
    pub(crate) fn close(&self) {
        self.context.tasks.close();
        self.context.closed.cancel();
        self.context.watchers.close();
        *self.table.write() = Arc::default();
    }

    /// Acts on one entry's change, once the new table is in force.
    fn replaced(&self, old: Option<&Slot>, new: Option<&Slot>) {
        if old.zip(new).is_some_and(|(old, new)| old.is_same_as(new)) {
            return;
        }
        let (was, is) =
            (old.and_then(|it| it.upstream.as_ref()), new.and_then(|it| it.ready().ok()));
        match (was, is) {
            (Some(was), Some((is, server))) if Arc::ptr_eq(was, is) => is.configure(server),
            (Some(was), _) => was.retired.cancel(),
            (None, _) => {}
        }
        if let Some(upstream) = was.or(is.map(|(upstream, _)| upstream)) {
            self.context.watchers.announce_server(upstream.id());
        }
        if let Some(slot) = new
            && let Err(why) = slot.ready()
            && slot.resolution.state() != State::Disabled
        {
            self.context.tracer.unavailable(&slot.resolution);
            tracing::warn!(target: "mcp_host::config", agent = self.context.id(), "{why}");
        }
    }
}

impl Source {
    /// The host's entries that the agent may use, under its own, under those of code.
    fn specs(&self) -> IndexMap<&str, &ServerSpec> {
        let allowed: Option<HashSet<&str>> =
            self.agent.servers.as_ref().map(|ids| ids.iter().map(String::as_str).collect());
        let hosts = self
            .config
            .servers()
            .iter()
            .filter(|spec| allowed.as_ref().is_none_or(|ids| ids.contains(spec.id())));
        let own = self.agent.config.iter().flat_map(Config::servers);
        let added = self.edits.values().flatten();
        let mut specs: IndexMap<_, _> =
            hosts.chain(own).chain(added).map(|spec| (spec.id(), spec)).collect();
        specs.retain(|id, _| self.edits.get(*id).is_none_or(Option::is_some));
        specs
    }
}

impl Rebuild {
    /// Puts the table into force. This is quick, so that many agents can be swapped in one step.
    pub(crate) fn swap(&self) {
        let mut table = self.state.table.write();
        if !self.state.context.tasks.is_closed() {
            *self.state.context.forwarding.write() = self.new.forwarding();
            *table = Arc::clone(&self.new);
        }
    }

    /// After the swap: retires what the table no longer has, and tells watchers.
    pub(crate) fn finish(mut self) {
        for slot in self.new.slots() {
            self.state.replaced(self.old.get(slot.id()).map(|it| &**it), Some(slot));
        }
        for slot in self.old.slots().filter(|slot| self.new.get(slot.id()).is_none()) {
            self.state.replaced(Some(slot), None);
        }
        *self.guard = self.source;
    }

    pub(crate) fn commit(self) {
        self.swap();
        self.finish();
    }
}
