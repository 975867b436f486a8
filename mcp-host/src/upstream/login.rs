//! Logs an agent in to a server, and out again.

use std::sync::Arc;

use mcp_host_core::{Credentials, TransportError};

use super::connection::ConnectionState;
use super::headers::check_oauth;
use super::{Observer, RequestHeaders, Sender, Upstream};
use crate::identity::Identity;
use crate::model::{Error, ErrorKind};

impl Upstream {
    pub(crate) async fn login(self: &Arc<Self>, caller: &Identity) -> Result<(), Error> {
        let oauth = self.oauth_of(caller)?;
        let refusal = self.challenge(caller).await?;
        oauth.login(refusal.as_ref()).await.map_err(|failure| self.auth_error(&failure, caller))?;
        self.end_login();
        self.end_pauses();
        Ok(())
    }

    pub(crate) async fn logout(&self, caller: &Identity) -> Result<bool, Error> {
        let logout = self.oauth_of(caller)?.logout().await;
        self.end_login();
        logout.map_err(|failure| self.auth_error(&failure, caller))
    }

    fn oauth_of(&self, caller: &Identity) -> Result<&Arc<dyn Credentials>, Error> {
        check_oauth(self, &caller.details().headers).map_err(|why| {
            self.error(ErrorKind::Usage, format!("OAuth is not used for it, since {why}"))
        })?;
        Ok(self.oauth().expect("OAuth is used only with an authorizer"))
    }

    /// How the server refuses a client without a token, if it does. That tells where to log in.
    async fn challenge(
        self: &Arc<Self>,
        caller: &Identity,
    ) -> Result<Option<TransportError>, Error> {
        let mut headers = RequestHeaders::new(self, caller)?;
        headers.key.uses_oauth = false;
        let (upstream, caller) = (Arc::clone(self), caller.clone());
        let sender = Arc::new(Sender { upstream, caller, headers, observer: Observer::default() });
        let state = ConnectionState::new(&sender, self.retired.clone());
        match self.connect(&state, &sender).await {
            Ok((client, _)) => {
                state.close_later(client);
                Ok(None)
            }
            Err(failure) if failure.error.kind() == ErrorKind::Auth => Ok(failure.transport),
            Err(failure) => Err(failure.error),
        }
    }
}
