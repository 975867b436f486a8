//! Changes a host's config, agents and interceptors in one step.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use mcp_config::Config;
use parking_lot::MutexGuard;

use super::{AgentHandle, Host};
use crate::agent::{Agent, AgentState, Rebuild};
use crate::model::{Error, ErrorKind};
use crate::request::Interceptor;

/// What to change, for [`Host::prepare`]. No request sees a part of it without the rest.
#[derive(Default)]
#[must_use]
pub struct Reload {
    config: Option<Config>,
    agents: Vec<Agent>,
    removed: Vec<Arc<AgentState>>,
    interceptors: Option<Vec<Arc<dyn Interceptor>>>,
}

/// A reload whose entries are resolved. Dropping it changes nothing. Until then, other changes to
/// the host wait, and requests go on.
#[must_use = "nothing changes until it is committed"]
pub struct PreparedReload<'a> {
    host: &'a Host,
    current: MutexGuard<'a, Config>,
    reload: Reload,
    /// First those of the given agents, in order.
    rebuilds: Vec<Rebuild>,
    given: usize,
}

impl Reload {
    /// A reload that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the host's config.
    pub fn config(self, config: Config) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Adds an agent, or [updates](AgentHandle::update) the one that has its id.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Takes an agent off the host. Its calls finish, and then its connections close.
    pub fn remove_agent(mut self, agent: &AgentHandle) -> Self {
        self.removed.push(Arc::clone(agent.state()));
        self
    }

    /// Replaces the interceptors of the last reload. They run after those of the
    /// [builder](crate::HostBuilder::interceptor), which stay.
    pub fn interceptors(self, interceptors: Vec<Arc<dyn Interceptor>>) -> Self {
        Self { interceptors: Some(interceptors), ..self }
    }
}

impl Host {
    /// Resolves every entry that `reload` affects. This reads files and calls your
    /// [`Variables`](mcp_config::Variables), so in a service run it on a thread that may block.
    pub fn prepare(&self, mut reload: Reload) -> Result<PreparedReload<'_>, Error> {
        let current = self.0.config.lock();
        if self.0.context.stop.is_cancelled() {
            return Err(Error::shut_down());
        }
        let config = reload.config.as_ref().unwrap_or(&current);
        let removed: HashSet<_> = reload.removed.iter().map(Arc::as_ptr).collect();
        let mut others: HashMap<_, _> = self.0.agents.lock().by_id.clone();
        others.retain(|_, state| !removed.contains(&Arc::as_ptr(state)));
        let (mut rebuilds, mut ids) = (Vec::new(), HashSet::new());
        for agent in reload.agents.drain(..) {
            let id = agent.id().map(str::to_owned);
            let known = others.remove(&id);
            if !ids.insert(id) {
                return Err(Error::new(ErrorKind::Usage, "a reload has two agents with one id"));
            }
            let state = known
                .unwrap_or_else(|| AgentState::new(&self.0.context, &self.0.scope, agent.clone()));
            rebuilds.push(
                state.rebuild(|source| (source.config, source.agent) = (config.clone(), agent))?,
            );
        }
        let given = rebuilds.len();
        if reload.config.is_some() {
            // An agent that has been closed meanwhile needs no config.
            rebuilds.extend(
                others
                    .values()
                    .filter_map(|it| it.rebuild(|source| source.config = config.clone()).ok()),
            );
        }
        Ok(PreparedReload { host: self, current, reload, rebuilds, given })
    }
}

impl PreparedReload<'_> {
    /// Puts it into force, and returns the agents that it was given, in order.
    pub fn commit(mut self) -> Vec<AgentHandle> {
        let (Reload { config, removed, interceptors, .. }, host) = (self.reload, &self.host.0);
        let given: Vec<_> =
            self.rebuilds[..self.given].iter().map(|it| Arc::clone(&it.state)).collect();
        let has_new_interceptors = interceptors.is_some();
        host.interceptors.swap(interceptors, || {
            let mut agents = host.agents.lock();
            for state in &removed {
                agents.remove(state);
                state.close();
            }
            self.rebuilds.iter().for_each(Rebuild::swap);
            agents.by_id.extend(
                given.iter().map(|it| (it.context.id().map(str::to_owned), Arc::clone(it))),
            );
        });
        self.rebuilds.into_iter().for_each(Rebuild::finish);
        if let Some(config) = config {
            *self.current = config;
        }
        if has_new_interceptors {
            // They may show other things than the last ones did.
            for state in host.agents.lock().by_id.values() {
                state
                    .table()
                    .upstreams()
                    .for_each(|it| state.context.watchers.announce_server(it.id()));
            }
        }
        given.into_iter().map(|state| AgentHandle::new(self.host, state)).collect()
    }
}

impl fmt::Debug for Reload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reload").field("agents", &self.agents).finish_non_exhaustive()
    }
}

impl fmt::Debug for PreparedReload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedReload").finish_non_exhaustive()
    }
}
