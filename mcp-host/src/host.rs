use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use mcp_config::{Config, Scope};
use parking_lot::Mutex;

use crate::agent::LiveAgent;
use crate::shared::Shared;
use crate::{Agent, AgentHandle, CleanupError, Error, ErrorKind, HostBuilder};

/// Owns the agents and their connections. Clones are the same host.
///
/// End it with [`shutdown`](Self::shutdown). If the host and all its handles are dropped instead,
/// its children and sessions are closed in the background, and failures are only logged.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    scope: Scope,
    /// Its lock orders reloads and new agents. Resolving reads files and calls the user's code, so
    /// it holds this lock and never the roster's.
    config: Mutex<Config>,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    agents: HashMap<Option<String>, Arc<LiveAgent>>,
    /// Agents that are finishing their calls. Shutdown still reports on them.
    leaving: Vec<Arc<LiveAgent>>,
}

impl Host {
    /// Starts to set up a host whose agents all get the servers of `config`.
    pub fn builder(config: Config) -> HostBuilder {
        HostBuilder::new(config)
    }

    pub(crate) fn new(shared: Shared, config: Config, scope: Scope) -> Self {
        let (config, roster) = (Mutex::new(config), Mutex::default());
        Self(Arc::new(Inner { shared: Arc::new(shared), scope, config, roster }))
    }

    /// Adds an agent, and resolves the servers for it. Nothing is started yet.
    ///
    /// Asking again for the same agent gives the one that is there. A different agent with the same
    /// id is refused. Configs, variables and policies can't be compared, so an agent that has its
    /// own, also through [`add_server`](AgentHandle::add_server) or [`reload`](AgentHandle::reload),
    /// counts as different. Add it once, and then use [`find_agent`](Self::find_agent).
    pub fn agent(&self, agent: Agent) -> Result<AgentHandle, Error> {
        if let Some(known) = self.known(&agent)? {
            return Ok(known);
        }
        let config = self.0.config.lock();
        // Another thread may have added it while this one waited.
        if let Some(known) = self.known(&agent)? {
            return Ok(known);
        }
        let live = LiveAgent::new(&self.0.shared, &config, &self.0.scope, agent);
        let mut roster = self.0.roster.lock();
        live.require_open()?;
        roster.agents.insert(live.tenant.id.clone(), Arc::clone(&live));
        Ok(AgentHandle::new(self.clone(), live))
    }

    /// The agent that has been added with this description, or `None` if its id is free.
    fn known(&self, agent: &Agent) -> Result<Option<AgentHandle>, Error> {
        if self.0.shared.stop.is_cancelled() {
            return Err(Error::shut_down());
        }
        let id = agent.id().map(str::to_owned);
        let Some(live) = self.0.roster.lock().agents.get(&id).cloned() else { return Ok(None) };
        if live.table().agent.is_same_as(agent) {
            return Ok(Some(AgentHandle::new(self.clone(), live)));
        }
        let id = id.map_or("no id".into(), |id| format!("the id `{id}`"));
        let message = format!("the host already has a different agent with {id}");
        Err(Error::new(ErrorKind::Usage, message))
    }

    /// The agent with this id, unless it was never added or has been closed.
    pub fn find_agent(&self, id: &str) -> Option<AgentHandle> {
        let live = self.0.roster.lock().agents.get(&Some(id.to_owned())).cloned()?;
        Some(AgentHandle::new(self.clone(), live))
    }

    /// Replaces the config, and resolves it again for every agent. Connections whose values are
    /// unchanged stay. The others finish their calls and close.
    pub fn reload(&self, config: Config) {
        let mut current = self.0.config.lock();
        let agents: Vec<_> = self.0.roster.lock().agents.values().cloned().collect();
        for live in agents {
            // An agent that has been closed meanwhile needs no config.
            let _ = live.rebuild(|base, _| *base = config.clone());
        }
        *current = config;
    }

    /// The number of children and sessions that are open, opening or waiting to be tried again.
    pub fn connection_count(&self) -> usize {
        self.0.shared.lanes.len()
    }

    /// Ends every child and session, without waiting for calls in flight, and lets the trace and
    /// wire sinks catch up. The error lists whatever could not be closed, now or earlier.
    pub async fn shutdown(&self) -> Result<(), CleanupError> {
        let Shared { stop, tasks, trace, wire, .. } = &*self.0.shared;
        let agents: Vec<_> = {
            let roster = self.0.roster.lock();
            stop.cancel();
            roster.agents.values().chain(&roster.leaving).cloned().collect()
        };
        agents.iter().for_each(|live| live.tenant.watchers.close());
        tasks.close();
        tasks.wait().await;
        if let Some(trace) = trace {
            trace.flush().await;
        }
        if let Some(wire) = wire {
            wire.flush().await;
        }
        let mut report = CleanupError::empty();
        agents.iter().for_each(|live| report.merge(live.take_cleanup()));
        report.into_result()
    }

    /// Frees the agent's id, and waits until its calls have ended and its connections are closed.
    pub(crate) async fn remove(&self, live: &Arc<LiveAgent>) -> Result<(), CleanupError> {
        {
            let mut roster = self.0.roster.lock();
            let id = &live.tenant.id;
            if roster.agents.get(id).is_some_and(|listed| Arc::ptr_eq(listed, live)) {
                roster.agents.remove(id);
                roster.leaving.retain(|other| !other.tenant.tasks.is_empty());
                roster.leaving.push(Arc::clone(live));
            }
        }
        live.close();
        live.tenant.tasks.wait().await;
        self.0.roster.lock().leaving.retain(|other| !Arc::ptr_eq(other, live));
        live.take_cleanup().into_result()
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("connections", &self.connection_count())
            .finish_non_exhaustive()
    }
}
