use std::collections::HashSet;

use mcp_host_core::{OAuthSettings, Secret};
use serde::{Deserialize, Serialize};

pub(crate) const OFFLINE_ACCESS: &str = "offline_access";

/// A set of scopes, in the order in which they were first named.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scopes(Vec<String>);

impl Scopes {
    /// The scopes in `lists`, each of which may hold several with spaces between them.
    pub(crate) fn from_lists<'a>(lists: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen = HashSet::new();
        let scopes = lists.into_iter().flat_map(str::split_whitespace);
        Self(scopes.filter(|scope| seen.insert(*scope)).map(str::to_owned).collect())
    }

    pub(crate) fn configured(settings: &OAuthSettings) -> Self {
        Self::from_lists(settings.scopes.iter().map(Secret::expose))
    }

    /// Takes `offline_access` out unless the config asks for it, and says whether it did.
    pub(crate) fn drop_offline_access(&mut self, settings: &OAuthSettings) -> bool {
        if !self.contains(OFFLINE_ACCESS) || Self::configured(settings).contains(OFFLINE_ACCESS) {
            return false;
        }
        self.0.retain(|scope| scope != OFFLINE_ACCESS);
        true
    }

    pub(crate) fn contains(&self, scope: &str) -> bool {
        self.iter().any(|own| own == scope)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        Self::from_lists(self.iter().chain(other.iter()))
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        let own: HashSet<_> = self.iter().collect();
        other.iter().all(|scope| own.contains(scope))
    }

    /// The value of a `scope` parameter, which is left out rather than sent empty.
    pub(crate) fn parameter(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.0.join(" "))
    }
}
