//! What the page needs of the gateway, and whether that is set up.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::request::Parts;
use mcp_host::config::AuthSettings;
use mcp_host::{Server, User};

use super::cookies::Cookies;
use super::problem::Problem;
use crate::auth::{Auth, Endpoints};
use crate::state::State;

const NO_CLIENT: &str = "users can't connect their accounts until the gateway's operator sets \
                         `auth.issuer` and `auth.client_id` in the agents file";
const NO_ADDRESS: &str = "users can't connect their accounts until the gateway's operator gives it \
                          an HTTPS address with `--public-url`";

/// The page of one listener or service.
pub(crate) struct Site {
    state: Arc<State>,
    endpoints: Arc<Endpoints>,
    /// `None` where cookies and codes would cross a network in the clear.
    home: Option<Arc<str>>,
}

/// One request of a browser, to a page that is set up.
pub(super) struct Visit {
    pub(super) state: Arc<State>,
    pub(super) endpoints: Arc<Endpoints>,
    pub(super) auth: Arc<Auth>,
    pub(super) client_id: String,
    /// The whole URL of `/connect`.
    pub(super) home: Arc<str>,
    pub(super) cookies: Cookies,
}

impl Site {
    pub(crate) fn new(
        state: &Arc<State>,
        endpoints: &Arc<Endpoints>,
        origin: Option<&str>,
    ) -> Arc<Self> {
        let origin = origin.filter(|origin| AuthSettings::is_secure_url(origin));
        let home = origin.map(|origin| format!("{origin}/connect").into());
        Arc::new(Self { state: Arc::clone(state), endpoints: Arc::clone(endpoints), home })
    }

    /// The URL of `/connect`, or else what the operator must set.
    pub(crate) fn address(&self) -> Result<Arc<str>, &'static str> {
        self.set_up().map(|(.., home)| home)
    }

    fn set_up(&self) -> Result<(Arc<Auth>, String, Arc<str>), &'static str> {
        let auth = self.endpoints.auth().ok_or(NO_CLIENT)?;
        let client_id = auth.settings.client_id.clone().ok_or(NO_CLIENT)?;
        Ok((auth, client_id, self.home.clone().ok_or(NO_ADDRESS)?))
    }
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, site: &Arc<Site>) -> Result<Self, Problem> {
        let (auth, client_id, home) = site.set_up().map_err(Problem::NotSetUp)?;
        let cookies = Cookies::new(&request.headers, home.starts_with("https:"));
        let (state, endpoints) = (Arc::clone(&site.state), Arc::clone(&site.endpoints));
        Ok(Self { state, endpoints, auth, client_id, home, cookies })
    }
}

impl Visit {
    /// A server of an agent, as `user` calls it. Whether the agent admits them is not asked here.
    pub(super) fn server(&self, agent_id: &str, id: &str, user: &User) -> Result<Server, Problem> {
        let agent = self.endpoints.agent(agent_id).ok_or(Problem::NoSuchServer)?;
        agent.with_user(user.clone()).server(id).map_err(|_| Problem::NoSuchServer)
    }
}
