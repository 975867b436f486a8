//! Logging an agent in to a server, and out again.

use std::sync::Arc;

use mcp_host_core::{Credentials, TransportError};

use super::Target;
use super::negotiate::Negotiation;
use super::supervise::within_connect_timeout;
use crate::caller::Pass;
use crate::{Error, ErrorKind, Server};

impl Server {
    /// Authorizes this agent afresh, through the host's authorizer.
    pub async fn login(&self) -> Result<(), Error> {
        let (target, credentials) = self.credentials()?;
        let pass = self.caller.pass(&target)?.without_oauth();
        let refusal = challenge(&target, &pass).await?;
        let login = credentials.login(refusal.as_ref()).await;
        login.map_err(|failure| target.auth_error(&failure, &pass.caller))?;
        target.forgive();
        Ok(())
    }

    /// Forgets this agent's tokens for the server, and says whether there were any.
    pub async fn logout(&self) -> Result<bool, Error> {
        let (target, credentials) = self.credentials()?;
        let logout = credentials.logout().await;
        logout.map_err(|failure| target.auth_error(&failure, self.caller.values()))
    }

    fn credentials(&self) -> Result<(Arc<Target>, Arc<dyn Credentials>), Error> {
        let target = self.caller.target(&self.slot)?;
        self.caller.check_oauth(&target).map_err(|why| {
            target.error(ErrorKind::Usage, format!("OAuth is not used for it, since {why}"))
        })?;
        let credentials = target.credentials().expect("OAuth is used only with an authorizer");
        Ok((Arc::clone(&target), Arc::clone(credentials)))
    }
}

/// How the server refuses a client without a token, if it does. That tells where to log in.
async fn challenge(target: &Arc<Target>, pass: &Pass) -> Result<Option<TransportError>, Error> {
    let mut negotiation = Negotiation::new(target, pass, pass);
    match within_connect_timeout(target, negotiation.run()).await {
        Ok((link, _)) => {
            negotiation.close_later(link);
            Ok(None)
        }
        Err(fault) if fault.error.kind() == ErrorKind::Auth => Ok(fault.transport),
        Err(fault) => Err(fault.error),
    }
}
