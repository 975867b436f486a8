use std::sync::Arc;

use futures_util::FutureExt;
use mcp_host_core::{AuthError, BoxFuture, Grantee, Secret};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, Scope};
use url::Url;

use crate::callback::{Callback, Redirect};
use crate::client::{Client, Registration};
use crate::discovery::{Discovery, lists};
use crate::oauth::OAuthBuilder;
use crate::record::Tokens;
use crate::remote::{Remote, secure_url};
use crate::scopes::Scopes;
use crate::token::{self, Proof};

pub(crate) const OFFLINE_ACCESS: &str = "offline_access";

pub(crate) type LoginHandler =
    Arc<dyn Fn(LoginPrompt) -> BoxFuture<'static, Result<LoginAnswer, AuthError>> + Send + Sync>;

/// A login that waits for a person. See [`OAuthBuilder::on_login`].
#[derive(Clone, Debug)]
pub struct LoginPrompt {
    address: Secret,
    server_id: String,
    agent_id: Option<String>,
    state: Secret,
}

impl LoginPrompt {
    /// The address to open in a browser. It is HTTPS, or HTTP on loopback.
    pub fn address(&self) -> &Secret {
        &self.address
    }

    /// The server's name in the config.
    pub fn server_id(&self) -> &str {
        &self.server_id
    }

    /// The agent that the tokens will belong to.
    pub fn agent_id(&self) -> Option<&str> {
        self.agent_id.as_deref()
    }

    /// Whether `pasted` is this login's callback URL, so that a handler can ask again after a slip.
    pub fn accepts(&self, pasted: &str) -> bool {
        Callback::parse(pasted, &self.state).is_some()
    }
}

/// How a login goes on, once its [`LoginPrompt`] has been shown.
#[derive(Clone, Debug)]
pub struct LoginAnswer {
    pasted: Option<Secret>,
}

impl LoginAnswer {
    /// Waits for the browser to reach the callback on loopback.
    pub fn wait() -> Self {
        Self { pasted: None }
    }

    /// Completes the login with the callback URL that the browser ended on.
    pub fn pasted(url: impl Into<Secret>) -> Self {
        Self { pasted: Some(url.into()) }
    }
}

/// One run of the authorization code grant.
pub(crate) struct Login<'a> {
    pub(crate) options: &'a OAuthBuilder,
    pub(crate) handler: &'a LoginHandler,
    pub(crate) grantee: &'a Grantee,
    pub(crate) discovery: &'a Discovery,
    pub(crate) scopes: &'a Scopes,
}

impl Login<'_> {
    pub(crate) async fn run(&self, remote: &mut Remote) -> Result<(Client, Tokens), AuthError> {
        let (settings, metadata) = (&self.grantee.settings, &self.discovery.metadata);
        let endpoint = self.authorization_endpoint()?;
        let redirect = Redirect::open(settings).await?;
        let redirect_uri = redirect.uri.as_str();
        let registration =
            Registration { name: &self.options.client_name, redirect_uri, scopes: self.scopes };
        let mut client = Client::for_login(remote, settings, metadata, registration).await?;

        let (prompt, verifier) = self.prompt(endpoint, &client, redirect_uri);
        let limit = self.options.login_timeout;
        let callback =
            tokio::time::timeout(limit, self.ask(prompt, &redirect)).await.map_err(|_| {
                AuthError::login_required(format!("nobody completed the login in {limit:?}"))
            })??;
        let code = self.code_in(&callback, remote)?;
        let proof = Proof::Code { code, verifier: &verifier, redirect_uri };
        let tokens = token::obtain(remote, settings, self.discovery, &mut client, proof).await?;
        Ok((client, tokens))
    }

    fn authorization_endpoint(&self) -> Result<Url, AuthError> {
        let metadata = &self.discovery.metadata;
        let endpoint = metadata.authorization_endpoint.as_ref().ok_or_else(|| {
            AuthError::new(
                "the authorization server has no login page; set oauth.grant to client_credentials",
            )
        })?;
        if !lists(&metadata.code_challenge_methods_supported, "S256") {
            return Err(AuthError::new(
                "the authorization server does not declare PKCE with S256, which MCP requires",
            ));
        }
        secure_url("the authorization endpoint", endpoint)
    }

    /// What the person is shown, and the PKCE verifier that goes with it.
    fn prompt(&self, endpoint: Url, client: &Client, redirect_uri: &str) -> (LoginPrompt, Secret) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let oauth = BasicClient::new(ClientId::new(client.id.0.expose().to_owned()))
            .set_auth_uri(AuthUrl::from_url(endpoint));
        let mut request = oauth
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(self.scopes.parameter().map(Scope::new))
            .add_extra_param("redirect_uri", redirect_uri)
            .add_extra_param("resource", &self.discovery.authority.resource);
        // OpenID providers ignore the scope without this.
        if self.scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
            request = request.add_extra_param("prompt", "consent");
        }
        let (address, state) = request.url();
        let prompt = LoginPrompt {
            address: address.as_str().into(),
            server_id: self.grantee.server_id.clone(),
            agent_id: self.grantee.agent_id.clone(),
            state: state.into_secret().into(),
        };
        (prompt, verifier.into_secret().into())
    }

    /// The answer from the browser or the one that was pasted, whichever comes first.
    async fn ask(&self, prompt: LoginPrompt, redirect: &Redirect) -> Result<Callback, AuthError> {
        let state = prompt.state.clone();
        let pasted = async {
            let Some(pasted) = (self.handler)(prompt).await?.pasted else {
                return Ok(None);
            };
            Callback::parse(pasted.expose(), &state).map(Some).ok_or_else(|| {
                AuthError::login_required(
                    "the pasted text is not this login's callback URL; copy the whole address \
                     that the browser ends on",
                )
            })
        };
        let Some(listener) = &redirect.listener else {
            return pasted.await?.ok_or_else(|| {
                AuthError::login_required(
                    "oauth.redirect_uri is not on this machine, so the address that the browser \
                     ends on has to be pasted",
                )
            });
        };
        tokio::select! {
            callback = listener.wait(&state) => callback,
            Some(callback) = pasted.map(Result::transpose) => callback,
        }
    }

    /// The issuer is checked first: not even the error of another issuer may be shown.
    fn code_in<'c>(
        &self,
        callback: &'c Callback,
        remote: &mut Remote,
    ) -> Result<&'c Secret, AuthError> {
        let Discovery { authority, metadata, .. } = self.discovery;
        let is_promised = metadata.authorization_response_iss_parameter_supported == Some(true);
        match callback.get("iss") {
            Some(issuer) if issuer.expose() != authority.issuer => {
                return Err(AuthError::new("the login was answered by another issuer (`iss`)"));
            }
            None if is_promised => {
                return Err(AuthError::new(
                    "the login's answer lacks the `iss` that the authorization server promises",
                ));
            }
            _ => {}
        }
        remote.conceal("code", callback.get("code"));
        callback.get("code").filter(|_| callback.get("error").is_none()).ok_or_else(|| {
            let said = ["error", "error_description"].map(|name| callback.get(name));
            let said: Vec<_> = said.into_iter().flatten().map(Secret::expose).collect();
            AuthError::new(format!("the login was refused ({})", remote.quote(&said.join(": "))))
        })
    }
}
