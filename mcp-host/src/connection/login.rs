//! Logging an agent in to a server, and out again.

use std::sync::Arc;

use mcp_host_core::{Credentials, TransportError};

use super::Target;
use super::lane::Phase;
use super::negotiate::Negotiation;
use super::supervise::within_connect_timeout;
use crate::caller::Pass;
use crate::{Error, ErrorKind, Server};

impl Server {
    /// Authorizes this agent afresh, through the host's authorizer. The sessions and cached lists
    /// of the earlier login end, since it may have been another account's.
    pub async fn login(&self) -> Result<(), Error> {
        let (target, credentials) = self.credentials()?;
        let pass = self.caller.pass(&target)?.without_oauth();
        let refusal = challenge(&target, &pass).await?;
        let login = credentials.login(refusal.as_ref()).await;
        login.map_err(|failure| target.auth_error(&failure, &pass.caller))?;
        target.end_oauth_sessions();
        target.forgive();
        Ok(())
    }

    /// Forgets this agent's tokens for the server, and says whether there were any. The sessions
    /// and cached lists that were got with them end.
    pub async fn logout(&self) -> Result<bool, Error> {
        let (target, credentials) = self.credentials()?;
        let logout = credentials.logout().await;
        let had_any =
            logout.map_err(|failure| target.auth_error(&failure, self.caller.values()))?;
        target.end_oauth_sessions();
        Ok(had_any)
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

impl Target {
    fn end_oauth_sessions(&self) {
        for lane in self.lanes.lock().values().filter(|lane| lane.key.uses_oauth()) {
            let session = match &lane.lock().phase {
                Phase::Up(session) => Arc::clone(session),
                _ => continue,
            };
            // Without its token, the server may well refuse to delete the session.
            session.link.note_forgotten();
            lane.abandon(&session);
        }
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
