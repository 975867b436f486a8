//! Requests to the token endpoint.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use mcp_host_core::{AuthError, Secret};
use serde_json::Value;

use crate::discovery::Discovery;
use crate::fetch::{HttpClient, Response};
use crate::params::{Params, form_encode};
use crate::record::{AuthMethod, Authority, Client, Expiry, Stored, Tokens};
use crate::scopes::Scopes;

const WHAT: &str = "the token endpoint";

/// What is exchanged for tokens.
#[derive(Clone, Copy)]
pub(crate) enum TokenGrant<'a> {
    Code { code: &'a Secret, verifier: &'a Secret, redirect_uri: &'a str },
    Refresh { token: &'a Secret, scopes: &'a Scopes },
    ClientCredentials { scopes: &'a Scopes },
}

pub(crate) struct TokenResponse {
    pub(crate) tokens: Tokens,
    /// What was granted, if the server says.
    pub(crate) scopes: Option<Scopes>,
}

/// The outcome of a login.
pub(crate) struct Issued {
    pub(crate) client: Client,
    pub(crate) requested_scopes: Scopes,
    pub(crate) response: TokenResponse,
}

/// Why no tokens came.
pub(crate) struct TokenError {
    pub(crate) error: AuthError,
    pub(crate) kind: ErrorKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ErrorKind {
    /// The code or refresh token is dead.
    InvalidGrant,
    /// The client is unknown, or its secret is wrong.
    InvalidClient,
    InvalidScope,
    /// The request was turned down for some other reason.
    InvalidRequest,
    /// No token endpoint answers at that address.
    NotFound,
    /// The server is busy or broken, so the same request may work later.
    Unavailable {
        retry_after: Option<Duration>,
    },
}

impl From<AuthError> for TokenError {
    fn from(error: AuthError) -> Self {
        Self { error, kind: ErrorKind::Unavailable { retry_after: None } }
    }
}

/// The first tokens of `client`, whose way to send its secret is settled on the way.
pub(crate) async fn request_first(
    http: &HttpClient,
    Discovery { authority, metadata, .. }: &Discovery,
    client: &mut Client,
    grant: TokenGrant<'_>,
) -> Result<TokenResponse, TokenError> {
    match request(http, authority, client, grant).await {
        // A server that offers both ways may tie a client to one, and the config does not say which.
        Err(TokenError { kind: ErrorKind::InvalidClient, .. })
            if client.auth_method == AuthMethod::Basic && metadata.offers(AuthMethod::Post) =>
        {
            client.auth_method = AuthMethod::Post;
            request(http, authority, client, grant).await
        }
        outcome => outcome,
    }
}

pub(crate) async fn request(
    http: &HttpClient,
    authority: &Authority,
    client: &Client,
    grant: TokenGrant<'_>,
) -> Result<TokenResponse, TokenError> {
    let mut http = http.clone();
    let url = http.secure_url(WHAT, &authority.token_endpoint)?;
    let mut params = grant.params(&mut http);
    params.add("resource", &authority.resource);
    let authorization = authenticate(&mut http, client, &mut params);
    let form = params.encode(&http.settings().token_params)?;
    let response = http.post_form(WHAT, &url, form, authorization).await;
    let response = response.map_err(|error| TokenError { error, kind: ErrorKind::NotFound })?;
    // Slack puts a user's token one level down.
    match parse(&response.json).or_else(|| parse(&response.json["authed_user"])) {
        Some(tokens) if response.status.is_success() => Ok(tokens),
        _ => {
            let message = format!("{WHAT} gave no usable token ({})", http.explain(&response));
            Err(TokenError { error: AuthError::new(message), kind: classify(&response) })
        }
    }
}

impl TokenGrant<'_> {
    fn params(self, http: &mut HttpClient) -> Params {
        let mut params = Params::default();
        match self {
            Self::Code { code, verifier, redirect_uri } => {
                http.conceal("code", [code, verifier]);
                params.add("grant_type", "authorization_code");
                params.add("code", code.expose());
                params.add("code_verifier", verifier.expose());
                params.add("redirect_uri", redirect_uri);
            }
            Self::Refresh { token, scopes } => {
                http.conceal("refresh_token", [token]);
                params.add("grant_type", "refresh_token");
                params.add("refresh_token", token.expose());
                params.add_scopes(scopes);
            }
            Self::ClientCredentials { scopes } => {
                params.add("grant_type", "client_credentials");
                params.add_scopes(scopes);
            }
        }
        params
    }
}

/// Names the client in `params`, or else in the `Authorization` header that is returned.
fn authenticate(http: &mut HttpClient, client: &Client, params: &mut Params) -> Option<Secret> {
    let registered = client.secret.as_ref().map(|secret| &secret.0);
    http.conceal("client_secret", registered);
    match (client.auth_method, registered.or(http.settings().client_secret.as_ref())) {
        (AuthMethod::Basic, Some(secret)) => {
            let pair = format!("{}:{}", form_encode(&client.id.0), form_encode(secret));
            return Some(format!("Basic {}", BASE64_STANDARD.encode(pair)).into());
        }
        (AuthMethod::Post, Some(secret)) => params.add("client_secret", secret.expose()),
        _ => {}
    }
    params.add("client_id", client.id.0.expose());
    None
}

/// Servers leave out `token_type`, quote `expires_in`, and send empty text for no refresh token.
fn parse(json: &Value) -> Option<TokenResponse> {
    let text = |key| json[key].as_str().filter(|text| !text.is_empty());
    let fits_a_header = |token: &&str| token.bytes().all(|byte| byte.is_ascii_graphic());
    let seconds = json["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
    // Some servers write 0 for a token that does not expire.
    let lifetime = seconds.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0);
    let tokens = Tokens {
        access: Stored(text("access_token").filter(fits_a_header)?.into()),
        refresh: text("refresh_token").map(|token| Stored(token.into())),
        expiry: lifetime.map(Duration::from_secs).map(Expiry::after),
    };
    Some(TokenResponse { tokens, scopes: text("scope").map(|list| Scopes::from_lists([list])) })
}

fn classify(response: &Response) -> ErrorKind {
    let unavailable = ErrorKind::Unavailable { retry_after: response.retry_after() };
    match (response.json["error"].as_str(), response.status.as_u16()) {
        (_, 429 | 500..) => unavailable,
        (Some("invalid_grant"), _) => ErrorKind::InvalidGrant,
        (Some("invalid_client" | "unauthorized_client"), _) => ErrorKind::InvalidClient,
        // Keycloak says `not_allowed` to a user who may not have `offline_access`.
        (Some("invalid_scope" | "not_allowed"), _) => ErrorKind::InvalidScope,
        (_, 400 | 401) | (Some(_), 200 | 403) => ErrorKind::InvalidRequest,
        (_, 300..400 | 404 | 405 | 410) => ErrorKind::NotFound,
        _ => unavailable,
    }
}
