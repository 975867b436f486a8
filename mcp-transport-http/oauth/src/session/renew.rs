use std::sync::Arc;

use mcp_host_core::{AuthError, Secret};

use super::Holder;
use crate::record::{Record, Tokens};
use crate::token::{self, Fault, Proof, TokenError};
use crate::vault::Locked;

pub(super) enum Renewal {
    /// The vault has a newer token, from this process or another.
    Done,
    /// Only a new authorization helps, for this reason.
    Impossible(String),
}

impl Holder {
    /// Replaces `old` with no person involved.
    ///
    /// This is detached, because the server may spend the refresh token the moment it arrives.
    pub(super) async fn renew(self: &Arc<Self>, old: Option<Secret>) -> Result<Renewal, AuthError> {
        let this = self.clone();
        self.oauth.detach(async move { this.renew_once(old.as_ref()).await }).await
    }

    async fn renew_once(&self, old: Option<&Secret>) -> Result<Renewal, AuthError> {
        let locked = self.vault.lock().await?;
        let Some(record) = self.vault.load().await? else {
            return Ok(Renewal::Impossible("the login has been removed".to_owned()));
        };
        if record.tokens.supersede(old) {
            return Ok(Renewal::Done);
        }
        let proof = match &record.tokens.refresh {
            _ if self.is_unattended() => Proof::ClientCredentials(&record.scopes),
            Some(refresh) => Proof::Refresh(&refresh.0),
            None => return Ok(Renewal::Impossible("the login is no longer valid".to_owned())),
        };
        let (remote, settings) = (self.remote(Some(&record)), &self.grantee.settings);
        match token::request(&remote, settings, &record.authority, &record.client, proof).await {
            Ok(mut tokens) => {
                tracing::debug!(server = self.grantee.server_id, "renewed the token");
                let spent = record.tokens.clone();
                tokens.refresh = tokens.refresh.or_else(|| spent.refresh.clone());
                locked.put_renewed(Record { tokens, ..record }, spent).await;
                self.oauth.keep_while_unsaved(&self.vault);
                Ok(Renewal::Done)
            }
            Err(TokenError { error, fault: Fault::Passing }) => Err(error),
            Err(refusal) => self.give_up(&locked, &record.tokens, &refusal).await,
        }
    }

    async fn give_up(
        &self,
        locked: &Locked<'_>,
        refused: &Tokens,
        refusal: &TokenError,
    ) -> Result<Renewal, AuthError> {
        // Read again: where locks fail, as on some network drives, another process may have won.
        match self.vault.load().await? {
            Some(record) if record.tokens != *refused => return Ok(Renewal::Done),
            Some(mut record) if refusal.fault == Fault::Grant => {
                record.tokens.refresh = None;
                locked.put(Some(&record)).await?;
            }
            _ => {}
        }
        Ok(Renewal::Impossible(format!("the login can't be renewed: {refusal}")))
    }
}
