use std::collections::{BTreeMap, BTreeSet};

use mcp_host_core::{Grant, Grantee, Secret};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::scopes::Scopes;

/// Names a record or a lock. It is a hash, so it shows neither the agent nor the server's URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreKey(String);

impl StoreKey {
    /// At most 80 lower-case letters, digits and hyphens.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key of `grantee`'s record, which is the same in every release.
    pub fn of(grantee: &Grantee) -> Self {
        Self::with_issuer(grantee, grantee.settings.issuer.as_ref())
    }

    pub(super) fn with_issuer(grantee: &Grantee, issuer: Option<&Secret>) -> Self {
        let Grantee { agent_id, endpoint, settings, .. } = grantee;
        let client_id = settings.client_id.as_ref().or(settings.client_metadata_url.as_ref());
        let [url, client_id, issuer] =
            [endpoint.url(), client_id, issuer].map(|part| json!(part.map(Secret::expose)));
        let mut owner = vec![json!(agent_id), url, client_id, issuer];
        if settings.grant == Grant::ClientCredentials {
            // With no person to log in again, only a new key makes other settings take effect.
            owner.push(json!(Scopes::configured(settings).iter().collect::<BTreeSet<_>>()));
            if !settings.token_params.is_empty() {
                let params = settings.token_params.iter();
                let params = params.map(|(name, value)| (name, value.as_ref().map(Secret::expose)));
                owner.push(json!(params.collect::<BTreeMap<_, _>>()));
            }
        } else {
            owner.push(json!(null));
        }
        Self(format!("{:x}", Sha256::digest(json!(owner).to_string())))
    }

    pub(super) fn with_suffix(&self, suffix: &str) -> Self {
        Self(format!("{}-{suffix}", self.0))
    }
}
