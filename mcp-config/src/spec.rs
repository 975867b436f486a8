use crate::diagnostic::{Diagnostic, Span};
use crate::entry::{Entry, Kind};
use crate::origin::{Folders, Need, Origin};
use crate::read::{Kept, written_in_file};
use crate::resolve::{Options, resolve};
use crate::{Dialect, Input, Resolution, Scope};
use http::HeaderName;
use mcp_host_core::TransportKind;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// One server's entry as written, with its placeholders. It never changes, and clones are cheap.
///
/// Making one never fails. An entry that is wrong resolves to [`State::Invalid`](crate::State).
///
/// ```
/// use mcp_config::{Scope, ServerSpec, State};
///
/// let spec = ServerSpec::http("crm", "https://crm.example.com/mcp")
///     .with_header("Authorization", "Bearer ${CRM_TOKEN}");
/// let scope = Scope::new().variables([("CRM_TOKEN", "s3cret")]);
/// assert_eq!(spec.resolve(&scope).state(), State::Ready);
/// ```
#[derive(Clone)]
pub struct ServerSpec {
    pub(crate) entry: Arc<Entry>,
    /// Entries of the same name in earlier layers, the latest first.
    pub(crate) hidden: Vec<Arc<Entry>>,
}

impl ServerSpec {
    pub(crate) fn new(entry: Entry) -> Self {
        Self { entry: Arc::new(entry), hidden: Vec::new() }
    }

    /// A child process. Like every value given here, `command` may hold placeholders.
    pub fn stdio(id: impl AsRef<str>, command: impl AsRef<str>) -> Self {
        Self::from_json(id, &json!({ "command": command.as_ref() }))
    }

    /// An HTTP server: Streamable HTTP, with the fallback to HTTP+SSE.
    pub fn http(id: impl AsRef<str>, url: impl AsRef<str>) -> Self {
        Self::from_json(id, &json!({ "url": url.as_ref() }))
    }

    /// An entry with any of the keys that a config file takes.
    pub fn from_json(id: impl AsRef<str>, entry: &serde_json::Value) -> Self {
        let origin = Arc::new(Origin { folders: Folders::here(), ..Origin::default() });
        let written = Kept::of_json(id.as_ref(), entry, Span::default(), origin.limits);
        Self::new(Kept::read(written, id.as_ref(), &origin))
    }

    /// Adds an argument.
    #[must_use]
    pub fn with_arg(self, arg: impl AsRef<str>) -> Self {
        self.with_args([arg])
    }

    /// Adds arguments.
    #[must_use]
    pub fn with_args(self, args: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with("args", args.into_iter().map(|arg| Value::from(arg.as_ref())).collect())
    }

    /// Sets a variable of the child's environment.
    #[must_use]
    pub fn with_env(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.with("env", json!({ name.as_ref(): value.as_ref() }))
    }

    /// Sets the child's working directory.
    #[must_use]
    pub fn with_cwd(self, path: impl AsRef<str>) -> Self {
        self.with("cwd", path.as_ref().into())
    }

    /// Adds a header. As in a file, a name may stand only once.
    #[must_use]
    pub fn with_header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.with("headers", json!({ name.as_ref(): value.as_ref() }))
    }

    /// Reads the entry again with one more key.
    fn with(self, key: &str, value: Value) -> Self {
        let Entry { id, origin, written, disabled, .. } = &*self.entry;
        let written = written.as_deref().or_else(|| written_in_file(origin, id));
        let Some(written) = written.and_then(|it| it.with(key, &value, origin.limits)) else {
            return self;
        };
        let mut entry = Kept::read(written, id, origin);
        entry.disabled |= disabled;
        Self { entry: Arc::new(entry), ..self }
    }

    /// The server's name.
    pub fn id(&self) -> &str {
        &self.entry.id
    }

    /// The file that it came from, as its path was given.
    pub fn file(&self) -> Option<&Path> {
        self.entry.origin.source.path()
    }

    /// The dialect that it was read in.
    pub fn dialect(&self) -> Dialect {
        self.entry.origin.dialect
    }

    /// The entries of the same name that this one replaced, the latest first.
    pub fn hides(&self) -> impl Iterator<Item = Self> {
        self.hidden.iter().map(|entry| Self { entry: Arc::clone(entry), hidden: Vec::new() })
    }

    /// The transport, unless the entry names none, or one that is not built in.
    pub fn transport(&self) -> Option<TransportKind> {
        match self.entry.kind {
            Kind::Stdio => Some(TransportKind::Stdio),
            Kind::Http { .. } => Some(TransportKind::StreamableHttp),
            Kind::Sse => Some(TransportKind::Sse),
            Kind::Unknown | Kind::Other { .. } => None,
        }
    }

    /// Whether the server is reached by URL, and so takes headers.
    pub fn has_url(&self) -> bool {
        matches!(self.entry.kind, Kind::Http { .. } | Kind::Sse)
            || self.entry.remote().url.is_some()
    }

    /// How long a request may go without progress.
    pub fn timeout(&self) -> Duration {
        self.entry.times.timeout()
    }

    /// The caller's headers that the entry lists in `passthrough`, or reads with a placeholder.
    pub fn caller_header_names(&self) -> impl Iterator<Item = &HeaderName> {
        self.entry.remote().caller_names.iter()
    }

    fn needs(&self) -> impl Iterator<Item = Need<'_>> {
        self.entry.keys().filter(|_| !self.entry.disabled).map(|key| self.entry.origin.need(key))
    }

    /// The variables that the entry may read, as often as it names them.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.needs()
            .filter_map(|need| if let Need::Variable(name) = need { Some(name) } else { None })
    }

    /// The inputs that the entry uses, once each, so that an application can ask for them.
    pub fn inputs(&self) -> Vec<Input> {
        let mut seen = HashSet::new();
        let ids = self
            .needs()
            .filter_map(|need| if let Need::Input(id) = need { Some(id) } else { None });
        let declared = |id| self.entry.origin.inputs.get(id).cloned();
        ids.filter(|id| seen.insert(*id))
            .map(|id| declared(id).unwrap_or_else(|| Input::undeclared(id)))
            .collect()
    }

    /// What is wrong with the entry in any scope.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.entry.diagnostics
    }

    /// Fills in the placeholders. This reads the files that the entry names, and starts nothing.
    pub fn resolve(&self, scope: &Scope) -> Resolution {
        resolve(self, scope, Options::default()).0
    }
}

impl fmt::Debug for ServerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerSpec")
            .field("id", &self.id())
            .field("transport", &self.transport())
            .field("file", &self.file())
            .field("dialect", &self.dialect())
            .finish_non_exhaustive()
    }
}
