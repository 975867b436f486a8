//! Logs in, as a person with a browser or as the client itself.

mod code_grant;
mod redirect;
mod registration;

use futures_util::FutureExt;
use mcp_host_core::AuthError;
use tokio::time::timeout;

use self::code_grant::PendingLogin;
pub(crate) use self::code_grant::random_text;
use self::redirect::Redirect;
use self::registration::configured_client;
use crate::callback::Callback;
use crate::discovery::Discovery;
use crate::fetch::HttpClient;
use crate::options::LoginHandler;
use crate::prompt::LoginPrompt;
use crate::scopes::Scopes;
use crate::token::{self, ErrorKind, Issued, TokenError, TokenGrant};

/// The authorization code grant. If `offline_access` is refused, it runs again without that.
pub(crate) async fn as_person(
    http: &mut HttpClient,
    discovery: &Discovery,
    handler: &LoginHandler,
    mut scopes: Scopes,
) -> Result<Issued, TokenError> {
    let redirect = Redirect::open(http.settings()).await?;
    loop {
        let (login, address) =
            PendingLogin::begin(http, discovery, &redirect.uri, &mut scopes).await?;
        let prompt = LoginPrompt {
            address,
            server_id: http.grantee.server_id.clone(),
            agent_id: http.grantee.agent_id.clone(),
            state: login.state.clone(),
        };
        let limit = http.options.login_timeout;
        let callback = timeout(limit, ask(handler, prompt, &redirect)).await.map_err(|_| {
            AuthError::login_required(format!("nobody completed the login in {limit:?}"))
        })??;
        match login.finish(http, discovery, &callback).await {
            Err(TokenError { kind: ErrorKind::InvalidScope, error })
                if scopes.drop_offline_access(http.settings()) =>
            {
                tracing::warn!("{error}; trying again without `offline_access`");
            }
            outcome => return outcome,
        }
    }
}

/// The client credentials grant.
pub(crate) async fn as_client(
    http: &HttpClient,
    discovery: &Discovery,
    scopes: Scopes,
) -> Result<Issued, TokenError> {
    let settings = http.settings();
    let (Some(mut client), Some(_)) =
        (configured_client(settings, &discovery.metadata), &settings.client_secret)
    else {
        let message = "client_credentials needs oauth.client_id and oauth.client_secret";
        return Err(AuthError::new(message).into());
    };
    let grant = TokenGrant::ClientCredentials { scopes: &scopes };
    let response = token::request_first(http, discovery, &mut client, grant).await?;
    Ok(Issued { client, requested_scopes: scopes, response })
}

/// The answer from the browser or the one that was pasted, whichever comes first.
async fn ask(
    handler: &LoginHandler,
    prompt: LoginPrompt,
    redirect: &Redirect,
) -> Result<Callback, AuthError> {
    let state = prompt.state.clone();
    let pasted = async {
        let Some(pasted) = handler(prompt).await?.pasted else {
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
