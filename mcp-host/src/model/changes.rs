//! What watches and subscriptions report.

use std::fmt;

/// Which of a server's lists may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Its tools.
    Tools,
    /// Its prompts.
    Prompts,
    /// Its resources or resource templates.
    Resources,
}

impl Change {
    pub(crate) const ALL: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

    /// The capability that the list belongs to: `tools`, `prompts` or `resources`.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
        }
    }
}

/// One of a server's lists may have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ListChange {
    server_id: String,
    list: Change,
}

impl ListChange {
    pub(crate) fn new(server_id: &str, list: Change) -> Self {
        Self { server_id: server_id.to_owned(), list }
    }

    /// The server, which a reload may have removed.
    pub fn server_id(&self) -> &str {
        &self.server_id
    }

    /// The list.
    pub fn list(&self) -> Change {
        self.list
    }
}

/// A resource may have changed.
#[derive(Clone)]
pub struct ResourceUpdate {
    pub(crate) uri: String,
}

impl ResourceUpdate {
    /// The resource that was subscribed to, or a part of it.
    pub fn uri(&self) -> &str {
        &self.uri
    }
}

/// It leaves out the URI, which may repeat a secret.
impl fmt::Debug for ResourceUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResourceUpdate").finish_non_exhaustive()
    }
}
