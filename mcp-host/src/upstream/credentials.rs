//! The credentials that are got while running: OAuth tokens, and the output of `headersHelper`.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::AUTHORIZATION;
use mcp_host_core::{AuthError, Scrubber, Secret, headers};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::helper::Helper;
use super::{RequestHeaders, Sender, Upstream};
use crate::client::{Failure, Signature, Signed};
use crate::identity::Identity;
use crate::model::{Error, ErrorKind};

/// A slow reply may still echo a token that was replaced a few refreshes ago.
const REMEMBERED_TOKENS: usize = 4;
const LOGIN_CHECK: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Credentials {
    oauth: OnceLock<Option<Arc<dyn mcp_host_core::Credentials>>>,
    tokens: Mutex<VecDeque<Secret>>,
    /// The login's generation, and the token that retires the connections made with it.
    login: Mutex<Option<(u64, CancellationToken)>>,
    /// Each repair of the token that is under way holds a clone.
    repairs: Arc<()>,
    pub(super) helper: Helper,
}

impl Credentials {
    pub(super) fn add_to(&self, scrubber: &mut Scrubber) {
        self.tokens
            .lock()
            .iter()
            .for_each(|token| scrubber.add_credential("access token", token.clone()));
        self.helper.add_to(scrubber);
    }
}

impl Upstream {
    pub(super) fn oauth(&self) -> Option<&Arc<dyn mcp_host_core::Credentials>> {
        let create = || {
            let mut grantee = self.server.grantee();
            grantee.agent_id = self.agent.id().map(str::to_owned);
            Some(self.host().settings.authorizer.as_ref()?.credentials(grantee))
        };
        self.credentials.oauth.get_or_init(create).as_ref()
    }

    /// Adds the credentials to a message's headers.
    pub(super) async fn sign(
        &self,
        request: &RequestHeaders,
        caller: &Identity,
    ) -> Result<Signed, Error> {
        let mut signed =
            Signed { headers: request.headers.clone(), signature: Signature::default() };
        if let Some((headers, helped_at)) = self.helper_headers(None).await? {
            signed.headers.extend(headers);
            signed.signature.helped_at = Some(helped_at);
        }
        if request.key.uses_oauth
            && let Some(token) = self.token(caller).await?
        {
            let unusable = || self.error(ErrorKind::Auth, "its token holds a control character");
            let value = headers::sensitive_value(&format!("Bearer {}", token.expose()));
            signed.headers.insert(AUTHORIZATION, value.ok_or_else(unusable)?);
            signed.signature.token = Some(token);
        }
        Ok(signed)
    }

    async fn token(&self, caller: &Identity) -> Result<Option<Secret>, Error> {
        let Some(oauth) = self.oauth() else { return Ok(None) };
        let token = oauth.token().await.map_err(|failure| self.auth_error(&failure, caller))?;
        let Some(token) = token else { return Ok(None) };
        if !self.server.allows_credentials() {
            let message = "its token would go over plain HTTP to a public address; use https, or set \
                           `allow_insecure_http` in its entry";
            return Err(self.error(ErrorKind::Auth, message));
        }
        let mut known = self.credentials.tokens.lock();
        if !known.contains(&token) {
            known.truncate(REMEMBERED_TOKENS - 1);
            known.push_front(token.clone());
        }
        Ok(Some(token))
    }

    /// The token that retires connections made with the current login. Another process may have
    /// logged in or out, and the sessions and lists of one account must not serve the next.
    pub(super) async fn current_login(
        &self,
        caller: &Identity,
    ) -> Result<CancellationToken, Error> {
        self.token(caller).await?;
        let generation = self.oauth().map_or(0, |oauth| oauth.generation());
        let mut login = self.credentials.login.lock();
        if let Some((_, earlier)) = login.take_if(|(known, _)| *known != generation) {
            earlier.cancel();
        }
        Ok(login.get_or_insert_with(|| (generation, self.retired.child_token())).1.clone())
    }

    /// Notices a logout or a new login while no request does, so that open streams end with it.
    pub(super) async fn keep_checking_login(&self) -> Infallible {
        while !self.credentials.tokens.lock().is_empty() {
            sleep(LOGIN_CHECK).await;
            let _ = Box::pin(self.current_login(&self.agent.identity)).await;
        }
        pending().await
    }

    /// Ends the connections that were made with OAuth, and those that are being opened.
    pub(super) fn end_login(&self) {
        if let Some((_, retired)) = self.credentials.login.lock().take() {
            retired.cancel();
        }
    }

    pub(crate) fn is_logging_in(&self) -> bool {
        Arc::strong_count(&self.credentials.repairs) > 1
    }

    /// Whether better credentials could be had for this sender.
    pub(super) fn can_authorize(&self, sender: &Sender) -> bool {
        sender.headers.key.uses_oauth || self.server.headers_helper().is_some()
    }

    /// Gets better credentials than those that `failure` refused. A login may wait for a person,
    /// so it goes on if the request is dropped.
    pub(crate) async fn authorize(
        self: &Arc<Self>,
        sender: &Sender,
        failure: &Failure,
    ) -> Result<(), Error> {
        if !self.can_authorize(sender) {
            return Err(failure.error.clone());
        }
        if let Some(refused) = failure.signature.helped_at {
            self.helper_headers(Some(refused)).await?;
        }
        let oauth = self.oauth().filter(|_| sender.headers.key.uses_oauth).cloned();
        let Some((oauth, refusal)) = oauth.zip(failure.transport.clone()) else { return Ok(()) };
        let (token, retired) = (failure.signature.token.clone(), self.retired.clone());
        let repair = Arc::clone(&self.credentials.repairs);
        let recover = async move {
            let _repair = repair;
            oauth.recover(&refusal, token.as_ref()).await
        };
        match self.agent.spawn(retired.run_until_cancelled_owned(recover))?.await {
            Ok(Some(Ok(()))) => Ok(()),
            Ok(Some(Err(cause))) if cause.is_denied() => {
                Err(self.auth_error(&cause, &sender.caller))
            }
            Ok(Some(Err(cause))) => {
                let cause = self.auth_error(&cause, &sender.caller);
                let error = failure.error.clone().and(cause.reason());
                Err(error.with(|details| details.needs_login = cause.needs_login()))
            }
            Ok(None) => Err(Error::replaced()),
            Err(_) => Err(failure.error.clone().and("authorizing broke off")),
        }
    }

    pub(super) fn auth_error(&self, failure: &AuthError, caller: &Identity) -> Error {
        let message = self.scrubber(caller).excerpt(&failure.to_string());
        if failure.is_denied() {
            return Error::denied_address(self.id(), message);
        }
        self.error(ErrorKind::Auth, message).with(|it| it.needs_login = failure.needs_login())
    }
}
