//! The two halves of the authorization code grant, before and after the browser.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcp_host_core::{AuthError, Secret};
use sha2::{Digest, Sha256};
use url::Url;

use super::registration::choose_client;
use crate::callback::Callback;
use crate::discovery::Discovery;
use crate::fetch::HttpClient;
use crate::issuer;
use crate::params::Params;
use crate::record::Client;
use crate::scopes::{OFFLINE_ACCESS, Scopes};
use crate::token::{self, ErrorKind, Issued, TokenError, TokenGrant};

/// What has to be kept while a person logs in.
pub(super) struct PendingLogin {
    pub(super) state: Secret,
    verifier: Secret,
    redirect_uri: String,
    client: Client,
    scopes: Scopes,
}

impl PendingLogin {
    /// Chooses a client, and gives the address for the browser.
    pub(super) async fn begin(
        http: &mut HttpClient,
        discovery: &Discovery,
        redirect_uri: &str,
        scopes: &mut Scopes,
    ) -> Result<(Self, Secret), AuthError> {
        let mut address = authorization_endpoint(http, discovery).await?;
        let login = Self {
            client: choose_client(http, discovery, redirect_uri, scopes).await?,
            state: random_text()?.into(),
            verifier: random_text()?.into(),
            redirect_uri: redirect_uri.to_owned(),
            scopes: scopes.clone(),
        };
        let query = login.params(discovery).encode(&http.settings().authorization_params)?;
        match address.query() {
            None | Some("") => address.set_query(Some(&query)),
            Some(own) => address.set_query(Some(&format!("{own}&{query}"))),
        }
        Ok((login, address.as_str().into()))
    }

    fn params(&self, discovery: &Discovery) -> Params {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(self.verifier.expose()));
        let mut params = Params::default();
        params.add("response_type", "code");
        params.add("client_id", self.client.id.0.expose());
        params.add("state", self.state.expose());
        params.add("code_challenge", &challenge);
        params.add("code_challenge_method", "S256");
        params.add("redirect_uri", &self.redirect_uri);
        params.add("resource", &discovery.authority.resource);
        params.add_scopes(&self.scopes);
        // OpenID providers ignore the scope without this.
        if self.scopes.contains(OFFLINE_ACCESS) {
            params.add("prompt", "consent");
        }
        params
    }

    /// Exchanges the code in `callback`, which has this login's state.
    pub(super) async fn finish(
        self,
        http: &mut HttpClient,
        discovery: &Discovery,
        callback: &Callback,
    ) -> Result<Issued, TokenError> {
        let Self { verifier, redirect_uri, mut client, scopes, .. } = self;
        // This comes first: not even the error of another issuer may be shown.
        check_issuer(discovery, callback)?;
        let code = code_in(http, callback)?;
        let grant = TokenGrant::Code { code, verifier: &verifier, redirect_uri: &redirect_uri };
        let response = token::request_first(http, discovery, &mut client, grant).await?;
        Ok(Issued { client, requested_scopes: scopes, response })
    }
}

/// 256 bits that nobody can guess, in characters that are safe in a URL.
pub(crate) fn random_text() -> Result<String, AuthError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| AuthError::new(format!("the system has no random numbers: {error}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

async fn authorization_endpoint(
    http: &HttpClient,
    discovery: &Discovery,
) -> Result<Url, AuthError> {
    let metadata = &discovery.metadata;
    let Some(endpoint) = &metadata.authorization_endpoint else {
        return Err(AuthError::new(
            "the authorization server has no login page; set oauth.grant to client_credentials",
        ));
    };
    match metadata.code_challenge_methods_supported.as_deref() {
        _ if metadata.offers_s256() => {}
        None | Some([]) if http.settings().assume_pkce => {}
        None | Some([]) => {
            return Err(AuthError::new(
                "the authorization server does not declare PKCE, which MCP requires; if it does \
                 support S256, as Entra does, set `oauth.assume_pkce: true`",
            ));
        }
        Some(_) => {
            return Err(AuthError::new(
                "the authorization server declares PKCE without S256, which MCP requires",
            ));
        }
    }
    discovery.endpoint(http, "the authorization endpoint", endpoint).await
}

/// RFC 9207.
fn check_issuer(discovery: &Discovery, callback: &Callback) -> Result<(), AuthError> {
    let Discovery { authority, metadata, .. } = discovery;
    match callback.get("iss") {
        Some(named) if !issuer::covers_exactly(&authority.issuer, named.expose()) => {
            Err(AuthError::new("the login was answered by another issuer (`iss`)"))
        }
        None if metadata.authorization_response_iss_parameter_supported == Some(true) => {
            Err(AuthError::new(
                "the login's answer lacks the `iss` that the authorization server promises",
            ))
        }
        _ => Ok(()),
    }
}

fn code_in<'c>(http: &mut HttpClient, callback: &'c Callback) -> Result<&'c Secret, TokenError> {
    http.conceal("code", callback.get("code"));
    let kind = match (callback.get("code"), callback.get("error").map(Secret::expose)) {
        (Some(code), None) => return Ok(code),
        (_, Some("invalid_scope")) => ErrorKind::InvalidScope,
        _ => ErrorKind::InvalidRequest,
    };
    let said = ["error", "error_description"].map(|name| callback.get(name));
    let said: Vec<_> = said.into_iter().flatten().map(Secret::expose).collect();
    let error = AuthError::new(format!("the login was refused ({})", http.quote(&said.join(": "))));
    Err(TokenError { error, kind })
}
