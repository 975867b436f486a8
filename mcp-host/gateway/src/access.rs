//! Which agents are served over HTTP, and the tokens that open them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use mcp_host::config::AgentsFile;
use mcp_host::{Agent, AgentHandle, Host, Secret};
use parking_lot::{Mutex, RwLock};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;

use crate::Error;

/// Who may use a gateway over HTTP. Put it into force with
/// [`Gateway::grant`](crate::Gateway::grant).
#[derive(Clone, Debug)]
pub struct Access(Vec<Grant>);

#[derive(Clone, Debug)]
struct Grant {
    place: Place,
    agent: Agent,
    token: Option<Token>,
}

/// The id in `/agents/ID/mcp`, or `None` for `/mcp`.
pub(crate) type Place = Option<String>;

impl Access {
    /// One agent at `/mcp`, for any program on this machine. It is served on loopback only.
    pub fn open(agent: Agent) -> Self {
        Self(vec![Grant { place: None, agent, token: None }])
    }

    /// One agent at `/mcp`, for clients that present this bearer token.
    pub fn guarded(agent: Agent, token: impl Into<Secret>) -> Result<Self, Error> {
        let token = Token::new(&token.into()).ok_or_else(|| Error::Token("`/mcp`".into()))?;
        Ok(Self(vec![Grant { place: None, agent, token: Some(token) }]))
    }

    /// Each agent at `/agents/ID/mcp`, for clients that present its bearer token.
    pub fn agents(
        agents: impl IntoIterator<Item = (Agent, impl Into<Secret>)>,
    ) -> Result<Self, Error> {
        let (mut grants, mut ids) = (Vec::new(), HashSet::new());
        for (agent, token) in agents {
            let id = agent.id().ok_or_else(|| Error::Agents("an agent has no id".into()))?;
            if !ids.insert(id.to_owned()) {
                return Err(Error::Agents(format!("two agents have the id `{id}`")));
            }
            let unusable = || Error::Token(format!("agent `{id}`"));
            let token = Some(Token::new(&token.into()).ok_or_else(unusable)?);
            grants.push(Grant { place: Some(id.to_owned()), agent, token });
        }
        Ok(Self(grants))
    }

    /// The agents of a file, as [`agents`](Self::agents) serves them.
    pub fn from_file(file: &AgentsFile) -> Result<Self, Error> {
        Self::agents(file.agents().iter().map(|entry| {
            let mut agent = Agent::from(entry.identity().clone()).passthrough(entry.passthrough());
            if let Some(servers) = entry.servers() {
                agent = agent.servers(servers);
            }
            (agent, entry.token().clone())
        }))
    }
}

/// A token's digest. Comparing digests takes the same time whatever the tokens' lengths.
#[derive(Clone)]
struct Token([u8; 32]);

impl Token {
    fn new(token: &Secret) -> Option<Self> {
        let text = token.expose().trim();
        (!text.is_empty() && !text.contains(char::is_control)).then(|| Self::of(text.as_bytes()))
    }

    fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

/// An agent behind one token. A new token makes a new endpoint, so that the sessions and streams
/// that the old one opened end with it.
pub(crate) struct Endpoint {
    pub(crate) agent: AgentHandle,
    pub(crate) revoked: Arc<CancellationToken>,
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

    pub(crate) fn replace(&self, host: &Host, Access(grants): Access) -> Result<(), Error> {
        let _ordered = self.replacing.lock();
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
            let fresh = || Arc::new(Endpoint { agent, revoked: Arc::default(), token });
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
                endpoint.revoked.cancel();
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
