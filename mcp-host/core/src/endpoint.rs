use std::fmt;
use std::path::{Path, PathBuf};

use smol_str::SmolStr;

use crate::Secret;
use crate::address::AddressGuard;

/// How a server is reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TransportKind {
    /// A child process.
    Stdio,
    /// Streamable HTTP.
    StreamableHttp,
    /// The older HTTP+SSE.
    Sse,
    /// A connector that the application registered under this type name.
    Custom(String),
}

impl TransportKind {
    /// The name in reports: `stdio`, `streamable_http`, `sse`, or a custom type's own.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Stdio => "stdio",
            Self::StreamableHttp => "streamable_http",
            Self::Sse => "sse",
            Self::Custom(name) => name,
        }
    }
}

impl fmt::Display for TransportKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A program to start, without a shell. The environment given here is all that it gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    program: Secret,
    args: Vec<Secret>,
    env: Vec<(SmolStr, Secret)>,
    cwd: Option<Secret>,
}

impl Command {
    /// A program by path, or by a name to look up in the command's own `PATH`.
    pub fn new(program: impl Into<Secret>) -> Self {
        Self { program: program.into(), args: Vec::new(), env: Vec::new(), cwd: None }
    }

    /// Adds an argument.
    #[must_use]
    pub fn with_arg(mut self, arg: impl Into<Secret>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Sets a variable, in place of an earlier one of that name.
    #[must_use]
    pub fn with_env(mut self, name: impl AsRef<str>, value: impl Into<Secret>) -> Self {
        let name = SmolStr::new(name);
        match self.find(&name) {
            Ok(place) => self.env[place] = (name, value.into()),
            Err(place) => self.env.insert(place, (name, value.into())),
        }
        self
    }

    /// Sets the working directory.
    #[must_use]
    pub fn with_cwd(mut self, cwd: impl Into<Secret>) -> Self {
        self.cwd = Some(cwd.into());
        self
    }

    /// The program as given.
    pub fn program(&self) -> &Secret {
        &self.program
    }

    /// The program without its directory, which is all that messages show of a command.
    pub fn program_name(&self) -> &str {
        self.program.expose().rsplit(['/', '\\']).next().unwrap_or_default()
    }

    /// The arguments.
    pub fn args(&self) -> &[Secret] {
        &self.args
    }

    /// The whole environment, by name.
    pub fn env(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.env.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// One variable of the environment.
    pub fn variable(&self, name: &str) -> Option<&Secret> {
        self.find(name).ok().map(|place| &self.env[place].1)
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        let fold = |byte: u8| if cfg!(windows) { byte.to_ascii_uppercase() } else { byte };
        self.env.binary_search_by(|(known, _)| known.bytes().map(fold).cmp(name.bytes().map(fold)))
    }

    /// The working directory, if it is not the host's own.
    pub fn cwd(&self) -> Option<&Secret> {
        self.cwd.as_ref()
    }
}

/// Where a server is, with no placeholder left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    kind: TransportKind,
    command: Option<Command>,
    url: Option<Secret>,
    ca_file: Option<Secret>,
    client_cert: Option<Secret>,
    client_key: Option<Secret>,
    guard: AddressGuard,
}

impl Endpoint {
    /// An endpoint that has neither command nor URL yet.
    pub fn new(kind: TransportKind) -> Self {
        Self {
            kind,
            command: None,
            url: None,
            ca_file: None,
            client_cert: None,
            client_key: None,
            guard: AddressGuard::default(),
        }
    }

    /// A child process.
    pub fn stdio(command: Command) -> Self {
        Self::new(TransportKind::Stdio).with_command(command)
    }

    /// A Streamable HTTP server.
    pub fn http(url: impl Into<Secret>) -> Self {
        Self::new(TransportKind::StreamableHttp).with_url(url)
    }

    /// The same place, reached another way.
    #[must_use]
    pub fn with_kind(self, kind: TransportKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the command.
    #[must_use]
    pub fn with_command(self, command: Command) -> Self {
        Self { command: Some(command), ..self }
    }

    /// Sets the URL.
    #[must_use]
    pub fn with_url(self, url: impl Into<Secret>) -> Self {
        Self { url: Some(url.into()), ..self }
    }

    /// Trusts the authorities in this PEM file, beside the system's.
    #[must_use]
    pub fn with_ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(secret_path(&path.into())), ..self }
    }

    /// Presents the certificate chain in this PEM file, for mutual TLS.
    #[must_use]
    pub fn with_client_cert(self, path: impl Into<PathBuf>) -> Self {
        Self { client_cert: Some(secret_path(&path.into())), ..self }
    }

    /// Takes the client certificate's private key from this PEM file.
    #[must_use]
    pub fn with_client_key(self, path: impl Into<PathBuf>) -> Self {
        Self { client_key: Some(secret_path(&path.into())), ..self }
    }

    /// Narrows the addresses that may be dialled for this server. Earlier guards still hold.
    #[must_use]
    pub fn with_guard(self, guard: AddressGuard) -> Self {
        Self { guard: self.guard.and(guard), ..self }
    }

    /// The addresses that may be dialled for this server.
    pub fn guard(&self) -> &AddressGuard {
        &self.guard
    }

    /// How the server is reached.
    pub fn kind(&self) -> &TransportKind {
        &self.kind
    }

    /// The command, for a child process.
    pub fn command(&self) -> Option<&Command> {
        self.command.as_ref()
    }

    /// The URL, for a remote server.
    pub fn url(&self) -> Option<&Secret> {
        self.url.as_ref()
    }

    /// The PEM file of extra authorities to trust.
    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_ref().map(|path| Path::new(path.expose()))
    }

    /// The PEM file of the certificate chain to present.
    pub fn client_cert(&self) -> Option<&Path> {
        self.client_cert.as_ref().map(|path| Path::new(path.expose()))
    }

    /// The PEM file of that certificate's key. Without one, the key is in the certificate's file.
    pub fn client_key(&self) -> Option<&Path> {
        self.client_key.as_ref().map(|path| Path::new(path.expose()))
    }
}

fn secret_path(path: &Path) -> Secret {
    path.to_string_lossy().as_ref().into()
}
