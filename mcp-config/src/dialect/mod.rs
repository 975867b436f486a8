//! What differs between hosts, as data for the one reader.

pub(crate) mod keys;
mod table;

pub(crate) use table::PLUGIN_MANIFEST;

use crate::document::{Document, Format, Node};
use crate::settings::Naming;
use crate::suggest::fold;
use keys::{Keys, Role, Unit};
use mcp_interp::Syntax;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

/// One host's way of writing a config. Parse a name such as `vscode` to get one.
#[derive(Clone, Copy)]
pub struct Dialect(pub(crate) &'static Rules);

pub(crate) struct Rules {
    name: &'static str,
    /// Where a project keeps such files. A `*` may stand in the last part.
    pub(crate) project: &'static [&'static str],
    pub(crate) user: &'static [(Base, &'static str)],
    /// The variable that moves the host's files out of the home, and the folder that it stands for.
    pub(crate) moved_by: Option<(&'static str, &'static str)>,
    /// More endings of paths that tell the dialect, but are not searched for.
    also: &'static [&'static str],
    /// Dotted paths to the servers.
    pub(crate) roots: &'static [&'static str],
    /// Whether a table of servers under one of `roots` tells the dialect.
    shape: fn(&str, Node, Format) -> bool,
    /// Keys of the file or of an entry that tell the dialect.
    marks: &'static [&'static str],
    /// Keys that have this meaning in this dialect alone.
    keys: Keys,
    pub(crate) timeout_unit: Option<Unit>,
    pub(crate) syntax: Syntax,
    /// The syntax in `env`, `headers` and `command`, where it differs.
    pub(crate) env_syntax: Option<Syntax>,
    pub(crate) header_syntax: Option<Syntax>,
    pub(crate) command_syntax: Option<Syntax>,
    /// Variables that the host itself defines.
    pub(crate) builtins: &'static [(&'static str, Builtin)],
    /// Variables whose names start with this are inputs.
    pub(crate) input_prefix: Option<&'static str>,
    /// URL schemes that the host supports and we don't.
    pub(crate) schemes: &'static [&'static str],
    pub(crate) settings: SettingKeys,
    /// Files whose settings also hold for the host's servers. A `*` may stand in the last part.
    pub(crate) side_files: &'static [(Base, &'static str, SettingKeys)],
    quirks: &'static [Quirk],
}

/// Dotted paths with their meanings. The empty one is the whole file.
pub(crate) type SettingKeys = &'static [(&'static str, Setting)];

/// A folder in which a host keeps files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Home,
    /// `$XDG_CONFIG_HOME`, or `~/.config`.
    Xdg,
    /// The platform's folder for applications' settings.
    App,
    Project,
    /// None: the path is an administrator's, and absolute.
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Workspace,
    WorkspaceName,
    CurrentDir,
    Home,
    Separator,
}

/// The meaning of a key outside the entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    /// The only servers that are on.
    Allowed,
    /// Servers that are off.
    Excluded,
    /// Servers of a `.mcp.json` that are off.
    ExcludedFromMcpJson,
    /// A map from a server to a map with `enabled`.
    Enablement,
    /// Whether any server may be used.
    Access,
    /// The host and its children run in a sandbox.
    Sandbox,
    /// Servers by name, command line or URL.
    AllowedTargets,
    DeniedTargets,
    /// The only hosts that a URL may have.
    AllowedDomains,
    DeniedTools(Naming),
    /// A map from a glob over `SERVER_TOOL` to a boolean or an action.
    ToolSwitches,
    /// Gemini's rules.
    PolicyRules,
    /// Kiro's rules.
    PermissionRules,
    /// Zed's permissions and profiles.
    AgentTools,
    /// The `timeout` of entries without one.
    Timeout,
    /// The inputs that a plugin declares.
    UserConfig,
    /// The variables that an extension declares.
    Variables,
    /// A map from a project's path to servers and settings of its own.
    Projects,
    /// Other hosts whose files are to be read.
    Imports,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quirk {
    /// `type: http` allows the fallback to HTTP+SSE.
    HttpFallsBack,
    LiteralArgs,
    /// `command` is a command line even beside `args`.
    SplitsCommand,
    StartsInWorkspace,
    /// A remote entry's `env` defines variables for its headers.
    EnvFeedsHeaders,
    /// An `auth` string other than `oauth` is a bearer token.
    AuthIsToken,
    /// An entry with neither command nor URL belongs to an extension.
    HasExtensions,
    /// `oauth` holds the host's saved state, and no settings.
    OAuthIsState,
    /// An entry is merged with the one of its name in the host's earlier files.
    MergesEntries,
}

impl Dialect {
    /// Every dialect. In discovery, the files of a later one win.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        table::ALL.iter().map(|rules| Self(rules))
    }

    /// Its name, such as `claude-code`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub(crate) fn has(self, quirk: Quirk) -> bool {
        self.0.quirks.contains(&quirk)
    }

    pub(crate) fn keys(self) -> impl Iterator<Item = (&'static str, Role)> + Clone {
        self.0.keys.iter().copied().chain(keys::all(keys::OWN, keys::BORROWED))
    }

    pub(crate) fn role(self, key: &str) -> Option<Role> {
        self.keys().find(|(known, _)| *known == key).map(|(_, role)| role)
    }

    pub(crate) fn has_setting(self, key: &str) -> bool {
        self.0.settings.iter().any(|(known, _)| *known == key)
    }

    /// The dialect with the longest pattern that `path` ends in.
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        let patterns = Self::all().flat_map(|dialect| {
            let Rules { project, user, also, .. } = dialect.0;
            let user = user.iter().map(|(_, pattern)| pattern);
            project.iter().chain(user).chain(*also).map(move |pattern| (dialect, pattern))
        });
        let matching = patterns.filter(|(_, pattern)| strip_pattern(path, pattern).is_some());
        matching.max_by_key(|(_, pattern)| pattern.len()).map(|(dialect, _)| dialect)
    }

    pub(crate) fn of_shape(document: &Document) -> Self {
        let tables = |dialect: Self| {
            dialect
                .0
                .roots
                .iter()
                .filter_map(|&root| Some((root, document.root().find(root)?.node)))
        };
        let by_root = |&dialect: &Self| {
            tables(dialect).any(|(root, table)| {
                (dialect.0.shape)(root, table, document.format) && holds_servers(table)
            })
        };
        let by_mark = |&dialect: &Self| {
            let parents = tables(dialect).map(|(_, table)| table).chain([document.root()]);
            let mut nodes = parents.flat_map(entries).chain([document.root()]);
            let is_marked = |node: Node| {
                dialect.0.marks.iter().filter_map(|key| node.get(key)).any(|it| !is_entry(it))
            };
            !dialect.0.marks.is_empty() && nodes.any(is_marked)
        };
        Self::all().find(by_root).or_else(|| Self::all().find(by_mark)).unwrap_or_default()
    }
}

/// Our own dialect, `mcp-host`, which also stands for a file whose host can't be told.
impl Default for Dialect {
    fn default() -> Self {
        Self(&table::OWN)
    }
}

impl PartialEq for Dialect {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Dialect {}

impl fmt::Debug for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dialect").field(&self.name()).finish()
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Dialect {
    type Err = UnknownDialect;

    fn from_str(name: &str) -> Result<Self, UnknownDialect> {
        // Some of these products have "CLI" in their names, and people write it or leave it out.
        let short = |name: &str| fold(&name.replace(' ', "")).trim_end_matches("cli").to_owned();
        Self::all().find(|dialect| short(dialect.name()) == short(name)).ok_or(UnknownDialect)
    }
}

/// The text names no [`Dialect`]. The message lists the names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UnknownDialect;

impl fmt::Display for UnknownDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<_> = Dialect::all().map(Dialect::name).collect();
        names.sort_unstable();
        write!(f, "not a known dialect ({})", names.join(", "))
    }
}

impl std::error::Error for UnknownDialect {}

/// Every dialect's paths to servers, with repeats.
pub(crate) fn roots() -> impl Iterator<Item = &'static str> {
    Dialect::all().flat_map(|dialect| dialect.0.roots.iter().copied())
}

pub(crate) fn is_root_key(key: &str) -> bool {
    roots().any(|root| root == key || root.rsplit('.').next() == Some(key))
}

fn entries(table: Node) -> impl Iterator<Item = Node> {
    table.members().map(|member| member.node).chain(table.items())
}

/// Whether `node` says how to reach a server.
pub(crate) fn is_entry(node: Node) -> bool {
    node.members().any(|member| match Dialect::default().role(&member.key) {
        Some(Role::Command | Role::Url | Role::HttpUrl | Role::Type) => {
            !member.node.is_map()
                || member.node.members().any(|inner| matches!(&*inner.key, "path" | "type"))
        }
        _ => false,
    })
}

/// Whether `node` can hardly be anything but a server's entry. Manifests and settings have many maps
/// with a `url`, a `command` or a `type`.
pub(crate) fn is_server(node: Node) -> bool {
    let text = |key| node.get(key).and_then(Node::text);
    let is_transport = |name| keys::TYPES.iter().any(|(known, _)| fold(known) == fold(name));
    let is_endpoint = |url: &str| {
        let path = url.split('?').next().unwrap_or_default().trim_end_matches('/');
        path.ends_with("/mcp") || path.ends_with("/sse")
    };
    match text("type") {
        Some(name) => {
            is_transport(name) && ["command", "url"].iter().any(|it| node.get(it).is_some())
        }
        None if text("command").is_some() => {
            ["args", "env"].iter().any(|key| node.get(key).is_some()) || node.members().len() == 1
        }
        None => text("url").is_some_and(|url| is_endpoint(url) || node.get("headers").is_some()),
    }
}

pub(crate) fn holds_servers(table: Node) -> bool {
    entries(table).any(is_entry)
}

/// What is left of `path` without the parts that `pattern` matches at its end.
pub(crate) fn strip_pattern<'p>(path: &'p Path, pattern: &str) -> Option<&'p Path> {
    pattern.rsplit('/').try_fold(path, |path, part| {
        let name = path.file_name()?.to_str()?.to_ascii_lowercase();
        let matches = match part.strip_prefix('*') {
            Some(ending) => name.ends_with(ending),
            None => name.eq_ignore_ascii_case(part),
        };
        path.parent().filter(|_| matches)
    })
}

/// The project that holds the file at `path`.
pub(crate) fn project_of(path: &Path) -> Option<&Path> {
    let in_dot_folder = |pattern: &&&str| pattern.starts_with('.');
    let patterns = Dialect::all()
        .flat_map(|it| it.0.project.iter().chain(it.0.also.iter().filter(in_dot_folder)));
    let projects = patterns.filter_map(|pattern| strip_pattern(path, pattern));
    projects.min_by_key(|project| project.as_os_str().len()).or(path.parent())
}
