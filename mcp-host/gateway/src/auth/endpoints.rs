//! The access that is in force.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;
use mcp_host::{AgentHandle, Host};
use parking_lot::{Mutex, RwLock};

use super::access::{Access, Grant, Place, Token};
use crate::state::Owner;

/// An agent behind one token. A new token makes a new endpoint, so that the sessions and streams
/// that the old one opened end with it.
pub(crate) struct Endpoint {
    pub(crate) agent: AgentHandle,
    pub(crate) owner: Arc<Owner>,
    token: Option<Token>,
}

#[derive(Default)]
pub(crate) struct Endpoints {
    current: RwLock<HashMap<Place, Arc<Endpoint>>>,
    /// Orders replacements, so that requests never wait while agents are resolved.
    replacing: Mutex<()>,
}

impl Endpoints {
    /// The endpoint that `bearer` opens. An unknown agent and a wrong token look the same.
    pub(crate) fn open(
        &self,
        place: &Place,
        bearer: Option<&[u8]>,
        is_loopback: bool,
    ) -> Option<Arc<Endpoint>> {
        let presented = bearer.map(Token::of);
        let endpoint = self.current.read().get(place).cloned()?;
        let is_open =
            if endpoint.token.is_some() { endpoint.token == presented } else { is_loopback };
        is_open.then_some(endpoint)
    }

    pub(crate) fn has_root(&self) -> bool {
        self.current.read().contains_key(&None)
    }

    pub(crate) fn are_guarded(&self) -> bool {
        self.current.read().values().all(|endpoint| endpoint.token.is_some())
    }

    pub(crate) fn len(&self) -> usize {
        self.current.read().len()
    }

    pub(crate) fn replace(
        &self,
        host: &Host,
        Access(grants): Access,
    ) -> Result<(), mcp_host::Error> {
        let _ordered = self.replacing.lock();
        let ids = grants.iter().filter_map(|grant| grant.agent.id());
        let newcomers: Vec<_> =
            ids.filter(|id| host.find_agent(id).is_none()).map(str::to_owned).collect();
        // Left on the host, they would keep their ids from the next attempt.
        let take_back = || newcomers.iter().filter_map(|id| host.find_agent(id)).for_each(close);
        self.install(host, grants).inspect_err(|_| take_back())
    }

    fn install(&self, host: &Host, grants: Vec<Grant>) -> Result<(), mcp_host::Error> {
        let old = self.current.read().clone();
        let mut known: HashMap<_, _> =
            old.values().map(|e| (e.agent.agent_id(), &e.agent)).collect();
        let (mut new, mut updates) = (HashMap::new(), Vec::new());
        for Grant { place, agent, token } in grants {
            let id = agent.id().map(str::to_owned);
            let agent = match known.get(&id.as_deref()).copied() {
                Some(handle) => {
                    updates.push((handle, agent));
                    handle.clone()
                }
                None => host.agent(agent)?,
            };
            let is_same =
                |e: &&Arc<Endpoint>| e.token == token && e.agent.agent_id() == id.as_deref();
            let kept = old.get(&place).filter(is_same).cloned();
            let fresh = || Arc::new(Endpoint { agent, owner: Arc::default(), token });
            new.insert(place, kept.unwrap_or_else(fresh));
        }
        // Last, so that an agent which the host refuses leaves the others as they were.
        for (handle, agent) in updates {
            known.remove(&handle.agent_id());
            handle.update(agent)?;
        }
        *self.current.write() = new.clone();
        for (place, endpoint) in &old {
            if new.get(place).is_none_or(|kept| !Arc::ptr_eq(kept, endpoint)) {
                endpoint.owner.revoked.cancel();
            }
        }
        known.into_values().cloned().for_each(close);
        Ok(())
    }
}

/// Frees the agent's id at once. A task then waits until its calls have ended.
fn close(agent: AgentHandle) {
    // The host logs what it fails to clean up.
    let mut closing = Box::pin(async move { drop(agent.close().await) });
    if (&mut closing).now_or_never().is_none()
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        runtime.spawn(closing);
    }
}
