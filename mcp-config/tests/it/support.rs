use mcp_config::{
    Command, Config, Loader, Resolution, ResolvedServer, Scope, Secret, ServerSpec, State,
};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;

pub(crate) const HOME: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

/// A scope whose whole environment is `variables`.
pub(crate) fn scope(variables: &[(&str, &str)]) -> Scope {
    let pairs = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    Scope::new().environment(pairs.collect::<HashMap<_, _>>())
}

pub(crate) fn resolve(entry: Value, scope: &Scope) -> Resolution {
    ServerSpec::from_json("s", &entry).resolve(scope)
}

#[track_caller]
pub(crate) fn ready(resolution: Resolution) -> ResolvedServer {
    assert_eq!(resolution.state(), State::Ready, "{resolution:?}");
    resolution.server().unwrap().clone()
}

/// The server named `s`, which must be ready.
#[track_caller]
pub(crate) fn server(config: &Config, scope: &Scope) -> ResolvedServer {
    ready(config.server("s").unwrap().resolve(scope))
}

#[track_caller]
pub(crate) fn assert_state(resolution: &Resolution, state: State, reason: &str) {
    assert_eq!(resolution.state(), state, "{resolution:?}");
    assert!(resolution.reason().unwrap().contains(reason), "no `{reason}` in {resolution:?}");
    assert!(resolution.server().is_none());
}

pub(crate) fn states(config: &Config, scope: &Scope) -> Vec<String> {
    config
        .servers()
        .iter()
        .map(|spec| format!("{}:{}", spec.id(), spec.resolve(scope).state()))
        .collect()
}

pub(crate) fn messages(resolution: &Resolution) -> Vec<&str> {
    resolution.diagnostics().iter().map(|diagnostic| diagnostic.message()).collect()
}

pub(crate) fn command(server: &ResolvedServer) -> &Command {
    server.endpoint().command().unwrap()
}

pub(crate) fn argv(server: &ResolvedServer) -> Vec<&str> {
    let command = command(server);
    [command.program()].into_iter().chain(command.args()).map(Secret::expose).collect()
}

pub(crate) fn env(server: &ResolvedServer) -> Vec<String> {
    command(server).env().map(|(name, value)| format!("{name}={}", value.expose())).collect()
}

pub(crate) fn cwd(server: &ResolvedServer) -> Option<PathBuf> {
    command(server).cwd().map(|cwd| cwd.expose().into())
}

pub(crate) fn url(server: &ResolvedServer) -> &str {
    server.endpoint().url().unwrap().expose()
}

pub(crate) fn headers(server: &ResolvedServer) -> Vec<String> {
    let line = |header: &mcp_config::ConfiguredHeader| {
        let mcp_config::Rendered::Value(value) = header.render(|_| None) else {
            panic!("not fixed")
        };
        format!("{}: {}", header.name(), str::from_utf8(value.as_bytes()).unwrap())
    };
    server.headers().iter().map(line).collect()
}

/// A temporary folder, with a home in `home` and the current directory in `project`.
pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        path.split('/').fold(self.0.path().to_owned(), |path, part| path.join(part))
    }

    pub(crate) fn text(&self, path: &str) -> String {
        self.path(path).to_str().unwrap().to_owned()
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn loader(&self) -> Loader {
        Loader::new().environment([(HOME, self.text("home"))]).current_dir(self.path("project"))
    }

    #[track_caller]
    pub(crate) fn load(&self, path: &str, contents: impl AsRef<[u8]>) -> Config {
        self.loader().load(self.write(path, contents)).unwrap()
    }
}
