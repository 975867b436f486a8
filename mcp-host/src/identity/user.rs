use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

/// The person whom a caller stands for. Take it from your own authentication, since the host
/// believes it. Clones are cheap.
#[derive(Clone, PartialEq)]
#[must_use]
pub struct User {
    id: Arc<str>,
    claims: Arc<Map<String, Value>>,
}

impl User {
    /// A user with no claims.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self { id: id.as_ref().into(), claims: Arc::default() }
    }

    /// Sets what is known of the user, such as `groups`.
    pub fn with_claims(self, claims: Map<String, Value>) -> Self {
        Self { claims: Arc::new(claims), ..self }
    }

    /// The user's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What is known of the user.
    pub fn claims(&self) -> &Map<String, Value> {
        &self.claims
    }
}

/// It leaves out the claims.
impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("id", &self.id).finish_non_exhaustive()
    }
}
