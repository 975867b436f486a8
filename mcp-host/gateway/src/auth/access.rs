//! Which agents are served over HTTP, and the tokens that open them.

use std::collections::HashSet;
use std::fmt;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use mcp_host::config::AgentsFile;
use mcp_host::{Agent, Secret};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::error::{Error, ErrorKind};

/// Who may use a gateway over HTTP. Put it into force with
/// [`Gateway::grant`](crate::Gateway::grant) or [`Gateway::reload`](crate::Gateway::reload).
#[derive(Clone, Debug)]
pub struct Access(pub(crate) Vec<Grant>);

#[derive(Clone, Debug)]
pub(crate) struct Grant {
    pub(crate) place: Place,
    pub(crate) agent: Agent,
    pub(crate) token: Option<Token>,
}

/// The id in `/agents/ID/mcp`, or `None` for `/mcp`.
pub(crate) type Place = Option<String>;

impl Access {
    /// One agent at `/mcp`, for any account on this machine. It is served on loopback only:
    /// granted while another address is bound, it gives no error, and each request there gets 401.
    pub fn open(agent: Agent) -> Self {
        Self(vec![Grant { place: None, agent, token: None }])
    }

    /// One agent at `/mcp`, for clients that present this bearer token.
    pub fn guarded(agent: Agent, token: impl Into<Secret>) -> Result<Self, Error> {
        let token = Token::new(&token.into(), "`/mcp`")?;
        Ok(Self(vec![Grant { place: None, agent, token: Some(token) }]))
    }

    /// Each agent at `/agents/ID/mcp`, for clients that present its bearer token.
    pub fn agents(
        agents: impl IntoIterator<Item = (Agent, impl Into<Secret>)>,
    ) -> Result<Self, Error> {
        let (mut grants, mut ids) = (Vec::new(), HashSet::new());
        for (agent, token) in agents {
            let id =
                agent.id().ok_or_else(|| Error::new(ErrorKind::Access, "an agent has no id"))?;
            if !ids.insert(id.to_owned()) {
                return Err(Error::new(
                    ErrorKind::Access,
                    format!("two agents have the id `{id}`"),
                ));
            }
            let token = Some(Token::new(&token.into(), &format!("agent `{id}`"))?);
            grants.push(Grant { place: Some(id.to_owned()), agent, token });
        }
        Ok(Self(grants))
    }

    /// The agents of a file, as [`agents`](Self::agents) serves them.
    pub fn from_agents_file(file: &AgentsFile) -> Result<Self, Error> {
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
pub(crate) struct Token([u8; 32]);

impl Token {
    fn new(token: &Secret, owner: &str) -> Result<Self, Error> {
        let text = token.expose().trim();
        if text.is_empty() || text.contains(char::is_control) {
            let message = format!("the token for {owner} is empty, or holds a control character");
            return Err(Error::new(ErrorKind::Access, message));
        }
        Ok(Self::of(text.as_bytes()))
    }

    pub(crate) fn of(bytes: &[u8]) -> Self {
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

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) =
        headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}
