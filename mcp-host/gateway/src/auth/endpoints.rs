//! The access that is in force.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use mcp_host::{AgentHandle, Host, Reload};
use parking_lot::{Mutex, RwLock};

use super::access::{Access, Grant, Place, Token};
use crate::state::Owner;

/// An agent behind one token. A new token makes a new owner, so that the sessions and streams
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

    /// Puts `access` into force together with the host's `reload`. Resolving the agents may block.
    pub(crate) fn replace(
        &self,
        host: &Host,
        mut reload: Reload,
        Access(grants): Access,
    ) -> Result<Vec<AgentHandle>, mcp_host::Error> {
        let _ordered = self.replacing.lock();
        let old = self.current.read().clone();
        let staying: HashSet<_> = grants.iter().map(|grant| grant.agent.id()).collect();
        for endpoint in old.values().filter(|it| !staying.contains(&it.agent.agent_id())) {
            reload = reload.remove_agent(&endpoint.agent);
        }
        for grant in &grants {
            reload = reload.agent(grant.agent.clone());
        }
        let prepared = host.prepare(reload)?;

        let is_same = |old: &Endpoint, new: &Grant| {
            old.token == new.token && old.agent.agent_id() == new.agent.id()
        };
        let kept: HashMap<_, _> = (grants.iter())
            .filter_map(|grant| {
                Some((&grant.place, old.get(&grant.place).filter(|it| is_same(it, grant))?))
            })
            .collect();
        // No request is authenticated between the host's change and ours.
        let mut current = self.current.write();
        for (_, endpoint) in old.iter().filter(|(place, _)| !kept.contains_key(place)) {
            endpoint.owner.revoked.cancel();
        }
        current.clear();
        let mut agents = prepared.commit();
        // Any before these were in `reload` already.
        let agents = agents.split_off(agents.len() - grants.len());
        for (Grant { place, token, .. }, agent) in grants.iter().zip(agents.clone()) {
            let owner = kept.get(place).map(|it| Arc::clone(&it.owner)).unwrap_or_default();
            current
                .insert(place.clone(), Arc::new(Endpoint { agent, owner, token: token.clone() }));
        }
        Ok(agents)
    }
}
