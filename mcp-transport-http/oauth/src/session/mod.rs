//! One grantee's credentials: what to do about a missing, old or refused token.

mod authorize;
mod renew;

use std::sync::Arc;

use mcp_host_core::{AuthError, BoxFuture, Credentials, Grant, Grantee, Secret, TransportError};

use self::renew::Renewal;
use crate::OAuth;
use crate::challenge::Challenge;
use crate::discovery::discover;
use crate::flights::Flights;
use crate::record::Record;
use crate::remote::Remote;
use crate::vault::{Cached, Vault};

pub(crate) struct Session {
    holder: Arc<Holder>,
    lookups: Flights<(), Option<Secret>>,
    repairs: Flights<Need, ()>,
}

/// The part of a session that its shared and detached work keeps alive.
struct Holder {
    oauth: OAuth,
    grantee: Grantee,
    vault: Arc<Vault>,
}

/// What a refused request is waiting for.
#[derive(Clone, PartialEq)]
struct Need {
    challenge: Challenge,
    rejected: Option<Secret>,
}

impl Need {
    fn is_met_by(&self, record: &Record) -> bool {
        record.tokens.supersede(self.rejected.as_ref())
            && record.scopes.covers(&self.challenge.demanded_scopes())
    }
}

impl Session {
    pub(crate) fn new(oauth: OAuth, grantee: Grantee, vault: Arc<Vault>) -> Self {
        let holder = Arc::new(Holder { oauth, grantee, vault });
        Self { holder, lookups: Flights::new(), repairs: Flights::new() }
    }
}

impl Credentials for Session {
    fn token(&self) -> BoxFuture<'_, Result<Option<Secret>, AuthError>> {
        match self.holder.vault.cached() {
            Cached::Ready(token) => Box::pin(std::future::ready(Ok(token))),
            _ => Box::pin(self.lookups.join((), self.holder.clone().look_up())),
        }
    }

    fn recover<'a>(
        &'a self,
        refusal: &'a TransportError,
        rejected: Option<&'a Secret>,
    ) -> BoxFuture<'a, Result<(), AuthError>> {
        let need = Need { challenge: Challenge::of(refusal), rejected: rejected.cloned() };
        Box::pin(self.repairs.join(need.clone(), self.holder.clone().repair(need)))
    }

    fn login<'a>(
        &'a self,
        refusal: Option<&'a TransportError>,
    ) -> BoxFuture<'a, Result<(), AuthError>> {
        Box::pin(async move {
            let rejected = self.holder.vault.load().await?.map(|record| record.tokens.access.0);
            let need = Need { challenge: refusal.map(Challenge::of).unwrap_or_default(), rejected };
            self.holder.authorize(&need, None, "no login handler is set").await
        })
    }

    fn logout(&self) -> BoxFuture<'_, Result<bool, AuthError>> {
        Box::pin(async move {
            let had_tokens = self.holder.vault.load().await?.is_some();
            if had_tokens {
                self.holder.update(|_| None).await?;
            }
            Ok(had_tokens)
        })
    }
}

impl Holder {
    /// The token for a request, when memory alone does not have one that is good.
    async fn look_up(self: Arc<Self>) -> Result<Option<Secret>, AuthError> {
        let server = &self.grantee.server_id;
        // The server may want no token. If it does, the repair reports the store's fault.
        if matches!(self.vault.cached(), Cached::Unknown)
            && let Err(error) = self.vault.load().await
        {
            tracing::warn!(server, "{error}");
            self.vault.pause_retries();
        }
        if let Cached::Due(old) = self.vault.cached() {
            match self.renew(Some(old.access.0.clone())).await {
                Ok(Renewal::Done) => {}
                // The server decides: if it refuses the old token, the repair asks for a login.
                Ok(Renewal::Impossible(_)) => self.vault.pause_retries(),
                Err(error) if old.have_expired() => return Err(error),
                Err(error) => {
                    tracing::warn!(server, "can't renew the token yet: {error}");
                    self.vault.pause_retries();
                }
            }
        }
        Ok(self.vault.token())
    }

    /// Tries the store, then a renewal, and only then a new authorization.
    async fn repair(self: Arc<Self>, need: Need) -> Result<(), AuthError> {
        let Some(record) = self.vault.load().await? else {
            return self.authorize(&need, None, "the server wants a login").await;
        };
        if need.is_met_by(&record) {
            return Ok(());
        }
        if need.challenge.is_step_up {
            return self.step_up(&need, &record).await;
        }
        // The old issuer would go on renewing tokens that the server no longer takes.
        let issuer = record.authority.issuer.as_str();
        let mut remote = self.remote(Some(&record));
        let discovery =
            discover(&mut remote, &self.grantee.settings, &need.challenge, Some(issuer)).await.ok();
        let reason = if discovery.as_ref().is_some_and(|found| found.authority.issuer != issuer) {
            "the server has moved to another authorization server".to_owned()
        } else {
            match self.renew(need.rejected.clone()).await? {
                Renewal::Done => return Ok(()),
                Renewal::Impossible(reason) => reason,
            }
        };
        self.authorize(&need, discovery, &reason).await
    }

    async fn step_up(self: &Arc<Self>, need: &Need, record: &Record) -> Result<(), AuthError> {
        let demanded = need.challenge.demanded_scopes();
        let named = demanded.parameter().ok_or_else(|| {
            AuthError::new(
                "the token lacks a scope that the server does not name; set oauth.scopes",
            )
        })?;
        let named = self.remote(Some(record)).quote(&named);
        if record.scopes.covers(&demanded) {
            return Err(AuthError::new(format!(
                "the server wants the scope `{named}`, which was asked for and not granted"
            )));
        }
        // The login may come later and from another process, which never sees this refusal.
        if self.oauth.options().on_login.is_none() && !self.is_unattended() {
            self.update(move |record| {
                record
                    .map(|it| Record { demanded_scopes: it.demanded_scopes.union(&demanded), ..it })
            })
            .await?;
        }
        self.authorize(need, None, &format!("the server wants the further scope `{named}`")).await
    }

    /// Changes the stored record, under its lock.
    async fn update(
        self: &Arc<Self>,
        change: impl FnOnce(Option<Record>) -> Option<Record> + Send + 'static,
    ) -> Result<(), AuthError> {
        let this = self.clone();
        let work = async move {
            let locked = this.vault.lock().await?;
            let record = change(this.vault.load().await?);
            locked.put(record.as_ref()).await
        };
        self.oauth.detach(work).await
    }

    fn is_unattended(&self) -> bool {
        self.grantee.settings.grant == Grant::ClientCredentials
    }

    fn remote(&self, record: Option<&Record>) -> Remote {
        let mut remote = Remote::new(&self.oauth, &self.grantee);
        if let Some(Record { tokens, client, .. }) = record {
            remote.conceal("access_token", [&tokens.access.0]);
            remote.conceal("refresh_token", tokens.refresh.as_ref().map(|token| &token.0));
            remote.conceal("client_secret", client.secret.as_ref().map(|secret| &secret.0));
        }
        remote
    }
}
