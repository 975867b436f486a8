use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{AuthError, Secret};
use tokio::time::timeout;

use super::{Holder, Need};
use crate::challenge::Challenge;
use crate::client::Client;
use crate::discovery::{Discovery, discover, lists};
use crate::login::{Login, OFFLINE_ACCESS};
use crate::record::{Owner, Record, Tokens, UnknownMembers};
use crate::remote::Remote;
use crate::scopes::Scopes;
use crate::store::StoreLock;
use crate::token::{self, Proof};

/// A longer wait for another login is announced, or it would look like a hang.
const QUIET_WAIT: Duration = Duration::from_secs(1);

impl Holder {
    /// Obtains new tokens by the configured grant. `reason` is the error if nobody can be asked.
    pub(super) async fn authorize(
        self: &Arc<Self>,
        need: &Need,
        discovery: Option<Discovery>,
        reason: &str,
    ) -> Result<(), AuthError> {
        let options = self.oauth.options();
        let handler = options.on_login.as_ref().filter(|_| !self.is_unattended());
        if handler.is_none() && !self.is_unattended() {
            return Err(AuthError::login_required(reason));
        }
        let _turn = self.take_turn().await?;
        let earlier = self.vault.load().await?;
        if earlier.as_ref().is_some_and(|record| need.is_met_by(record)) {
            return Ok(());
        }
        let mut remote = self.remote(earlier.as_ref());
        let known_issuer = earlier.as_ref().map(|record| record.authority.issuer.as_str());
        let discovery = match discovery {
            Some(discovery) => discovery,
            None => {
                discover(&mut remote, &self.grantee.settings, &need.challenge, known_issuer).await?
            }
        };
        let earlier = self.of_same_issuer(earlier, &discovery, &remote)?;
        let (scopes, demanded_scopes) = self.select_scopes(&need.challenge, &discovery, earlier);
        let (client, tokens) = match handler {
            Some(handler) => {
                let (grantee, discovery, scopes) = (&self.grantee, &discovery, &scopes);
                Login { options, handler, grantee, discovery, scopes }.run(&mut remote).await?
            }
            None => self.log_in_as_client(&remote, &discovery, &scopes).await?,
        };
        let record = Record {
            owner: Owner::of(&self.grantee),
            authority: discovery.authority,
            client,
            scopes,
            demanded_scopes,
            tokens,
            unknown: UnknownMembers::new(),
        };
        self.update(|_| Some(record)).await?;
        tracing::debug!(server = self.grantee.server_id, "logged in");
        Ok(())
    }

    /// Waits until no other login for this record runs, in any process.
    async fn take_turn(&self) -> Result<StoreLock, AuthError> {
        let mut turn = std::pin::pin!(self.vault.lock_login());
        if let Ok(turn) = timeout(QUIET_WAIT, &mut turn).await {
            return turn;
        }
        tracing::warn!(server = self.grantee.server_id, "waiting for a login that is under way");
        let limit = self.oauth.options().login_timeout;
        timeout(limit, turn).await.map_err(|_| {
            AuthError::login_required(format!("another login did not finish in {limit:?}"))
        })?
    }

    /// Nothing carries over to another issuer, least of all a configured client's secret.
    fn of_same_issuer(
        &self,
        earlier: Option<Record>,
        discovery: &Discovery,
        remote: &Remote,
    ) -> Result<Option<Record>, AuthError> {
        let issuer = &discovery.authority.issuer;
        match earlier {
            Some(record) if record.authority.issuer == *issuer => Ok(Some(record)),
            Some(record) if self.grantee.settings.client_id.is_some() => {
                Err(AuthError::new(format!(
                    "oauth.client_id belongs to the issuer `{}`, but the server now names `{}`; \
                     set a client of the new issuer, or log out to use this one there",
                    remote.quote(&record.authority.issuer),
                    remote.quote(issuer)
                )))
            }
            _ => Ok(None),
        }
    }

    /// The scopes to ask for, and those among them that refusals have demanded.
    fn select_scopes(
        &self,
        challenge: &Challenge,
        discovery: &Discovery,
        earlier: Option<Record>,
    ) -> (Scopes, Scopes) {
        let (asked, demanded) =
            earlier.map(|it| (it.scopes, it.demanded_scopes)).unwrap_or_default();
        let demanded = demanded.union(&challenge.demanded_scopes());
        let configured =
            Scopes::from_lists(self.grantee.settings.scopes.iter().map(Secret::expose));
        if !configured.is_empty() {
            return (configured.union(&demanded), demanded);
        }
        let suggested =
            if challenge.scopes.is_empty() { &discovery.scopes } else { &challenge.scopes };
        let mut scopes = asked.union(suggested).union(&demanded);
        // Asked for alone, it would take the place of the server's default scopes.
        if !scopes.is_empty()
            && !self.is_unattended()
            && lists(&discovery.metadata.scopes_supported, OFFLINE_ACCESS)
        {
            scopes = scopes.union(&Scopes::from_lists([OFFLINE_ACCESS]));
        }
        (scopes, demanded)
    }

    async fn log_in_as_client(
        &self,
        remote: &Remote,
        discovery: &Discovery,
        scopes: &Scopes,
    ) -> Result<(Client, Tokens), AuthError> {
        let settings = &self.grantee.settings;
        let client = Client::configured(settings, &discovery.metadata);
        let mut client = client.filter(|_| settings.client_secret.is_some()).ok_or_else(|| {
            AuthError::new("client_credentials needs oauth.client_id and oauth.client_secret")
        })?;
        let proof = Proof::ClientCredentials(scopes);
        let tokens = token::obtain(remote, settings, discovery, &mut client, proof).await?;
        Ok((client, tokens))
    }
}
