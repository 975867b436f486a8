use crate::diagnostic::Diagnostics;
use crate::{Diagnostic, ResolvedServer, Secret, ServerSpec};
use std::fmt;

/// Whether an entry can be used. Disabled comes first, then invalid, then skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// It can be connected to.
    Ready,
    /// Something that it needs is missing here: a variable, a file, a feature.
    Skipped,
    /// The entry is wrong, or the policy forbids it.
    Invalid,
    /// The config switches it off.
    Disabled,
}

impl State {
    /// `ready`, `skipped`, `invalid` or `disabled`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Skipped => "skipped",
            Self::Invalid => "invalid",
            Self::Disabled => "disabled",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What became of a [`ServerSpec`] in one scope.
#[derive(Clone, Debug)]
pub struct Resolution {
    pub(crate) spec: ServerSpec,
    pub(crate) state: State,
    pub(crate) server: Option<ResolvedServer>,
    pub(crate) url: Option<Secret>,
    pub(crate) missing: Vec<String>,
    pub(crate) reason: Option<String>,
    pub(crate) diagnostics: Diagnostics,
}

impl Resolution {
    /// The entry that was resolved.
    pub fn spec(&self) -> &ServerSpec {
        &self.spec
    }

    /// Whether it can be used.
    pub fn state(&self) -> State {
        self.state
    }

    /// The server, if it is ready.
    pub fn server(&self) -> Option<&ResolvedServer> {
        self.server.as_ref()
    }

    /// The entry's URL, if that could be filled in, whatever the entry's state.
    pub fn url(&self) -> Option<&Secret> {
        self.url.as_ref()
    }

    /// What has no value, once each: variables by name, other sources as written, such as
    /// `input:key` and `agent_id`, and the fields whose file is not there, such as `envFile`.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// Why it is not ready: fields and causes, on one line.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The entry's own diagnostics and those of resolving it, in the order of the file.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}
