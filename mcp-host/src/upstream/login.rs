//! Logs an agent or a user in to a server, and out again.

use std::sync::Arc;

use mcp_host_core::{AuthError, Grant, PendingLogin, Secret, TransportError};

use super::accounts::Account;
use super::connection::ConnectionState;
use super::headers::check_oauth;
use super::{Observer, RequestHeaders, Sender, Upstream};
use crate::identity::Identity;
use crate::model::{Error, ErrorKind, LoginKind};

impl Upstream {
    pub(crate) async fn login(self: &Arc<Self>, caller: &Identity) -> Result<(), Error> {
        let account = self.own_account(caller)?;
        let refusal = self.challenge(caller).await?;
        let login = account.oauth.login(refusal.as_ref()).await;
        self.logged_in(login, &account, caller)
    }

    pub(crate) async fn begin_login(
        self: &Arc<Self>,
        caller: &Identity,
        redirect_uri: &str,
    ) -> Result<(Secret, PendingLogin), Error> {
        let account = self.own_account(caller)?;
        let refusal = self.challenge(caller).await?;
        let begun = account.oauth.begin_login(refusal.as_ref(), redirect_uri).await;
        begun.map_err(|failure| self.auth_error(&failure, caller))
    }

    pub(crate) async fn finish_login(
        &self,
        caller: &Identity,
        pending: PendingLogin,
        callback: &str,
    ) -> Result<(), Error> {
        let account = self.own_account(caller)?;
        let login = account.oauth.finish_login(pending, callback).await;
        self.logged_in(login, &account, caller)
    }

    pub(crate) async fn logout(&self, caller: &Identity) -> Result<bool, Error> {
        let account = self.own_account(caller)?;
        let logout = account.oauth.logout().await;
        self.end_login(&account);
        logout.map_err(|failure| self.auth_error(&failure, caller))
    }

    pub(crate) async fn is_logged_in(&self, caller: &Identity) -> Result<bool, Error> {
        let Ok(account) = self.own_account(caller) else { return Ok(false) };
        let found = account.oauth.is_logged_in().await;
        let found = found.map_err(|failure| self.auth_error(&failure, caller))?;
        if found {
            self.expect_token(&account);
        }
        Ok(found)
    }

    pub(crate) fn login_kind(&self, caller: &Identity) -> LoginKind {
        let lacks_user =
            caller.user().is_none() && self.oauth_settings().is_some_and(|it| it.requires_user());
        if self.check_own_login(caller).is_err() || !self.logs_in_person() || lacks_user {
            LoginKind::None
        } else if self.accounts.is_wanted() {
            LoginKind::Required
        } else {
            LoginKind::IfAsked
        }
    }

    pub(super) fn logs_in_person(&self) -> bool {
        self.oauth_settings().is_none_or(|settings| settings.grant == Grant::AuthorizationCode)
    }

    fn logged_in(
        &self,
        login: Result<(), AuthError>,
        account: &Account,
        caller: &Identity,
    ) -> Result<(), Error> {
        login.map_err(|failure| self.auth_error(&failure, caller))?;
        self.expect_token(account);
        self.end_login(account);
        Ok(())
    }

    fn expect_token(&self, account: &Account) {
        account.expect_token();
        // Users who share a session have to be parted before one of them can send a token.
        if account.user.is_some() && !self.server.instances().separates_users() {
            self.accounts.want();
        }
    }

    fn own_account(&self, caller: &Identity) -> Result<Arc<Account>, Error> {
        self.check_own_login(caller).map(|()| self.account(caller))
    }

    fn check_own_login(&self, caller: &Identity) -> Result<(), Error> {
        check_oauth(self, &caller.details().headers).map_err(|why| {
            self.error(ErrorKind::Usage, format!("OAuth is not used for it, since {why}"))
        })?;
        if caller.user().is_some() && self.account_holder(caller).is_none() {
            let message = "its login is the agent's, which a user can neither replace nor end";
            return Err(self.error(ErrorKind::Usage, message));
        }
        Ok(())
    }

    /// How the server refuses a client without a token, if it does. That tells where to log in.
    async fn challenge(
        self: &Arc<Self>,
        caller: &Identity,
    ) -> Result<Option<TransportError>, Error> {
        let mut headers = RequestHeaders::new(self, caller)?;
        headers.key.uses_oauth = false;
        let sender = Sender::with_headers(self, caller, headers, Observer::default(), None);
        let state = ConnectionState::new(&sender, self.retired.clone());
        match self.connect(&state, &sender, false).await {
            Ok(opened) => {
                state.close_later(opened.client);
                Ok(None)
            }
            Err(failure) if failure.error.kind() == ErrorKind::Auth => {
                self.accounts.want();
                Ok(failure.transport)
            }
            Err(failure) => Err(failure.error),
        }
    }
}
