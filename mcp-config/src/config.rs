use crate::positions::Positions;
use crate::read::merged;
use crate::{ConfigError, Diagnostic, Input, Loader, ServerSpec};
use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

/// Servers by name, in the order in which they were written. Clones are cheap.
#[derive(Clone, Default)]
pub struct Config(Arc<Contents>);

#[derive(Clone, Default)]
struct Contents {
    servers: Vec<ServerSpec>,
    positions: Positions,
    /// Those that belong to a file, and to none of its entries.
    diagnostics: Vec<Diagnostic>,
    is_blank: bool,
}

impl Config {
    /// Reads a file in any dialect. [`Loader`] has the options, and finds files.
    ///
    /// # Errors
    ///
    /// The file can't be read or parsed, or is past a limit. A wrong entry is not an error.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Loader::new().load(path)
    }

    /// Reads JSON, YAML or TOML text in any dialect.
    ///
    /// # Errors
    ///
    /// The text can't be parsed, or is past a limit. A wrong entry is not an error.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        Loader::new().parse(text)
    }

    /// Every entry, whatever its state.
    pub fn servers(&self) -> &[ServerSpec] {
        &self.0.servers
    }

    /// The entry called `name`.
    pub fn server(&self, name: &str) -> Option<&ServerSpec> {
        let Contents { servers, positions, .. } = &*self.0;
        positions.get(name, |at| servers[at].id()).map(|at| &servers[at])
    }

    /// Lays `over` on top. Each of its entries replaces the whole entry of the same name, takes its
    /// place in the order, and remembers what it [hides](ServerSpec::hides). Codex's and opencode's
    /// entries are merged with their own host's.
    #[must_use]
    pub fn layer(mut self, over: Self) -> Self {
        if self.0.servers.is_empty() && self.0.diagnostics.is_empty() && !self.is_blank() {
            return over;
        }
        let over = Arc::unwrap_or_clone(over.0);
        for mut spec in over.servers {
            if let Some(below) = self.server(spec.id()) {
                if let Some(entry) = merged(&spec.entry, below) {
                    spec.entry = Arc::new(entry);
                }
                spec.hidden.extend([&below.entry].into_iter().chain(&below.hidden).cloned());
            }
            self = self.with_server(spec);
        }
        self.with_diagnostics(over.diagnostics).with_blank(over.is_blank)
    }

    /// Adds `server`, in place of any of the same name.
    #[must_use]
    pub fn with_server(mut self, server: ServerSpec) -> Self {
        self.put(server);
        self
    }

    /// Leaves out the entry called `name`, if there is one.
    #[must_use]
    pub fn without_server(self, name: &str) -> Self {
        self.with_only(self.servers().iter().filter(|spec| spec.id() != name).cloned())
    }

    /// Whether a file that this config was read from held nothing but white space. Many editors
    /// empty a file before they write it, so a program that reloads should keep what it has.
    pub fn is_blank(&self) -> bool {
        self.0.is_blank
    }

    pub(crate) fn with_blank(mut self, is_blank: bool) -> Self {
        Arc::make_mut(&mut self.0).is_blank |= is_blank;
        self
    }

    /// The same files, with other servers.
    pub(crate) fn with_only(&self, servers: impl IntoIterator<Item = ServerSpec>) -> Self {
        Self::from_iter(servers)
            .with_diagnostics(self.0.diagnostics.iter().cloned())
            .with_blank(self.is_blank())
    }

    pub(crate) fn with_capacity(count: usize) -> Self {
        Self(Arc::new(Contents {
            servers: Vec::with_capacity(count),
            positions: Positions::with_capacity(count),
            ..Contents::default()
        }))
    }

    pub(crate) fn put(&mut self, server: ServerSpec) {
        let Contents { servers, positions, .. } = Arc::make_mut(&mut self.0);
        let position = positions.place(server.id(), |at| servers[at].id());
        match servers.get_mut(position) {
            Some(earlier) => *earlier = server,
            None => servers.push(server),
        }
    }

    pub(crate) fn with_diagnostics(
        mut self,
        diagnostics: impl IntoIterator<Item = Diagnostic>,
    ) -> Self {
        Arc::make_mut(&mut self.0).diagnostics.extend(diagnostics);
        self
    }

    /// The variables that enabled entries may read, once each, those with defaults too. An
    /// application can fetch them from a vault before it resolves.
    pub fn variables(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        self.servers()
            .iter()
            .flat_map(ServerSpec::variables)
            .filter(|name| seen.insert(*name))
            .collect()
    }

    /// The inputs that enabled entries use, once each.
    pub fn inputs(&self) -> Vec<Input> {
        let mut seen = HashSet::new();
        self.servers()
            .iter()
            .flat_map(ServerSpec::inputs)
            .filter(|input| seen.insert(input.id().to_owned()))
            .collect()
    }

    /// The problems that belong to a file as a whole, and to none of its entries.
    pub fn file_diagnostics(&self) -> &[Diagnostic] {
        &self.0.diagnostics
    }

    /// What is wrong with the files and their entries in any scope. [`check`](Self::check) adds the rest.
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.diagnostics.iter().chain(self.servers().iter().flat_map(ServerSpec::diagnostics))
    }
}

impl FromIterator<ServerSpec> for Config {
    fn from_iter<I: IntoIterator<Item = ServerSpec>>(servers: I) -> Self {
        let servers = servers.into_iter();
        let empty = Self::with_capacity(servers.size_hint().0);
        servers.fold(empty, Self::with_server)
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::parse(text)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("servers", &self.servers()).finish_non_exhaustive()
    }
}
