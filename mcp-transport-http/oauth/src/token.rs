use std::fmt;
use std::time::Duration;

use http::StatusCode;
use mcp_host_core::{AuthError, BoxFuture, OAuthSettings, Secret};
use oauth2::basic::{BasicClient, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, HttpRequest,
    HttpResponse, PkceCodeVerifier, RefreshToken, RequestTokenError, Scope, TokenResponse,
    TokenUrl,
};
use serde_json::{Value, json};

use crate::client::{AuthMethod, Client};
use crate::discovery::Discovery;
use crate::record::{Authority, Expiry, Stored, Tokens};
use crate::remote::{Remote, secure_url};
use crate::scopes::Scopes;

const WHAT: &str = "the token endpoint";

/// What is exchanged for tokens.
#[derive(Clone, Copy)]
pub(crate) enum Proof<'a> {
    Code { code: &'a Secret, verifier: &'a Secret, redirect_uri: &'a str },
    Refresh(&'a Secret),
    ClientCredentials(&'a Scopes),
}

/// Why no tokens came.
#[derive(Debug)]
pub(crate) struct TokenError {
    pub(crate) error: AuthError,
    pub(crate) fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The code or refresh token is dead.
    Grant,
    /// The client is unknown, or its secret is wrong.
    Client,
    /// The request was turned down for some other reason.
    Request,
    /// The server is down, busy or broken, so the same request may work later.
    Passing,
}

impl fmt::Display for TokenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for TokenError {}

impl From<AuthError> for TokenError {
    fn from(error: AuthError) -> Self {
        Self { error, fault: Fault::Passing }
    }
}

/// The first tokens of `client`, whose way to send its secret is settled on the way.
pub(crate) async fn obtain(
    remote: &Remote,
    settings: &OAuthSettings,
    Discovery { authority, metadata, .. }: &Discovery,
    client: &mut Client,
    proof: Proof<'_>,
) -> Result<Tokens, AuthError> {
    let mut outcome = request(remote, settings, authority, client, proof).await;
    // A server that offers both ways may tie a client to one, and the config does not say which.
    if outcome.as_ref().is_err_and(|refusal| refusal.fault == Fault::Client)
        && client.auth_method == AuthMethod::Basic
        && AuthMethod::Post.is_offered(metadata)
    {
        client.auth_method = AuthMethod::Post;
        outcome = request(remote, settings, authority, client, proof).await;
    }
    outcome.map_err(|refusal| refusal.error)
}

/// One request to the token endpoint.
pub(crate) async fn request(
    remote: &Remote,
    settings: &OAuthSettings,
    authority: &Authority,
    client: &Client,
    proof: Proof<'_>,
) -> Result<Tokens, TokenError> {
    let owned = |secret: &Secret| secret.expose().to_owned();
    let registered = client.secret.as_ref().map(|secret| &secret.0);
    let mut endpoint = Endpoint(remote.clone());
    endpoint.0.conceal("client_secret", registered);

    let url = TokenUrl::from_url(secure_url(WHAT, &authority.token_endpoint)?);
    let mut oauth = BasicClient::new(ClientId::new(owned(&client.id.0))).set_token_uri(url);
    let secret = registered.or(settings.client_secret.as_ref());
    if let Some(secret) = secret.filter(|_| client.auth_method != AuthMethod::Public) {
        oauth = oauth.set_client_secret(ClientSecret::new(owned(secret)));
    }
    if client.auth_method == AuthMethod::Post {
        oauth = oauth.set_auth_type(AuthType::RequestBody);
    }
    let resource = authority.resource.as_str();
    let reply = match proof {
        Proof::Code { code, verifier, redirect_uri } => {
            endpoint.0.conceal("code", [code, verifier]);
            let request = oauth
                .exchange_code(AuthorizationCode::new(owned(code)))
                .set_pkce_verifier(PkceCodeVerifier::new(owned(verifier)))
                .add_extra_param("redirect_uri", redirect_uri);
            request.add_extra_param("resource", resource).request_async(&endpoint).await
        }
        Proof::Refresh(token) => {
            endpoint.0.conceal("refresh_token", [token]);
            let token = RefreshToken::new(owned(token));
            let request = oauth.exchange_refresh_token(&token);
            request.add_extra_param("resource", resource).request_async(&endpoint).await
        }
        Proof::ClientCredentials(scopes) => {
            let scope = scopes.parameter().map(Scope::new);
            let request = oauth.exchange_client_credentials().add_scopes(scope);
            request.add_extra_param("resource", resource).request_async(&endpoint).await
        }
    };
    reply.map(|reply| tokens_of(&reply)).map_err(|error| match error {
        RequestTokenError::Request(error) => error,
        // The other errors quote the answer, tokens and all.
        _ => AuthError::new(format!("the exchange with {WHAT} is malformed")).into(),
    })
}

fn tokens_of(reply: &BasicTokenResponse) -> Tokens {
    Tokens {
        access: Stored(reply.access_token().secret().as_str().into()),
        refresh: reply.refresh_token().map(|token| Stored(token.secret().as_str().into())),
        // Some servers write 0 for a token that does not expire.
        expiry: reply.expires_in().filter(|time| *time != Duration::ZERO).map(Expiry::after),
    }
}

/// Carries the requests of `oauth2`, and hands it only successes, in their standard form.
struct Endpoint(Remote);

impl<'c> AsyncHttpClient<'c> for Endpoint {
    type Error = TokenError;
    type Future = BoxFuture<'c, Result<HttpResponse, TokenError>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut remote = self.0.clone();
            let answer = remote.send(WHAT, Ok(request)).await?;
            if let Some(reply) = standardize(&answer.json).filter(|_| answer.status.is_success()) {
                return Ok(HttpResponse::new(reply.to_string().into_bytes()));
            }
            let fault = match (answer.json["error"].as_str(), answer.status) {
                (_, status) if status.is_server_error() => Fault::Passing,
                (Some("invalid_grant"), _) => Fault::Grant,
                (Some("invalid_client" | "unauthorized_client"), _) => Fault::Client,
                (_, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) => Fault::Request,
                (Some(_), StatusCode::OK | StatusCode::FORBIDDEN) => Fault::Request,
                _ => Fault::Passing,
            };
            let message = format!("{WHAT} gave no usable token ({})", remote.explain(&answer));
            Err(TokenError { error: AuthError::new(message), fault })
        })
    }
}

/// Servers leave out `token_type`, quote `expires_in`, and send empty text for no refresh token.
fn standardize(reply: &Value) -> Option<Value> {
    let text = |key| reply[key].as_str().filter(|text| !text.is_empty());
    let fits_a_header = |token: &&str| token.bytes().all(|byte| byte.is_ascii_graphic());
    let seconds = reply["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
    Some(json!({
        "access_token": text("access_token").filter(fits_a_header)?,
        "token_type": "bearer",
        "refresh_token": text("refresh_token"),
        "expires_in": seconds.map(|seconds| seconds as u64),
    }))
}
