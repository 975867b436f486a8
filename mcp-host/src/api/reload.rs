//! Changes a host's config, agents and interceptors in one step.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use mcp_config::{Config, Scope};
use parking_lot::MutexGuard;

use super::builder::with_custom_transports;
use super::{AgentHandle, Host};
use crate::agent::{Agent, AgentState, Rebuild, Source};
use crate::model::{Error, ErrorKind};
use crate::request::Interceptor;

/// What to change, for [`Host::prepare`]. No request sees a part of it without the rest.
#[derive(Default)]
#[must_use]
pub struct Reload {
    config: Option<Config>,
    scope: Option<Scope>,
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

    /// Replaces the host's [scope](crate::HostBuilder::scope), so that a new config is never read
    /// with old variables.
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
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

impl From<Config> for Reload {
    fn from(config: Config) -> Self {
        Self::new().config(config)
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
        reload.scope = reload.scope.map(|scope| with_custom_transports(scope, &self.0.context));
        let scope = reload.scope.clone().unwrap_or_else(|| self.0.scope.lock().clone());
        let config = reload.config.as_ref().unwrap_or(&current);
        let renew =
            |source: &mut Source| (source.config, source.scope) = (config.clone(), scope.clone());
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
            let state =
                known.unwrap_or_else(|| AgentState::new(&self.0.context, &scope, agent.clone()));
            rebuilds.push(state.rebuild(|source| {
                renew(source);
                source.agent = agent;
            })?);
        }
        let given = rebuilds.len();
        if reload.config.is_some() || reload.scope.is_some() {
            // An agent that has been closed meanwhile needs no config.
            rebuilds.extend(others.values().filter_map(|it| it.rebuild(renew).ok()));
        }
        Ok(PreparedReload { host: self, current, reload, rebuilds, given })
    }
}

impl PreparedReload<'_> {
    /// Puts it into force, and returns the agents that it was given, in order.
    pub fn commit(mut self) -> Vec<AgentHandle> {
        let (Reload { config, scope, removed, interceptors, .. }, host) =
            (self.reload, &self.host.0);
        let given: Vec<_> =
            self.rebuilds[..self.given].iter().map(|it| Arc::clone(&it.state)).collect();
        let has_new_interceptors = interceptors.is_some();
        host.interceptors.swap(interceptors, || {
            let mut agents = host.agents.lock();
            removed.iter().for_each(|state| agents.close(state));
            self.rebuilds.iter().for_each(Rebuild::swap);
            // One may have been closed since it was prepared.
            let open = given.iter().filter(|it| !it.context.tasks.is_closed());
            agents
                .by_id
                .extend(open.map(|it| (it.context.id().map(str::to_owned), Arc::clone(it))));
        });
        self.rebuilds.into_iter().for_each(Rebuild::finish);
        if let Some(config) = config {
            *self.current = config;
        }
        if let Some(scope) = scope {
            *host.scope.lock() = scope;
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
