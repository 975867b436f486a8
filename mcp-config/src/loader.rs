use crate::diagnostic::{ConfigError, Diagnostic};
use crate::dialect::{Base, PLUGIN_MANIFEST};
use crate::document::{Document, too_many_servers};
use crate::origin::Folders;
use crate::paths::tidy;
use crate::read::{FileContents, read_file};
use crate::settings::{Settings, SettingsReader};
use crate::variables::HOME;
use crate::{Config, Dialect, EnvFile, Limits, ProcessEnvironment, Variables, dialect};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Reads configs with options, and finds those that other hosts keep.
///
/// ```no_run
/// use mcp_config::Loader;
///
/// let named = Loader::new().dialect("cline".parse()?).load("servers.json")?;
/// let found = Loader::new().discover()?;
/// let config = found.layer(named);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Loader {
    dialect: Option<Dialect>,
    pub(crate) limits: Limits,
    pub(crate) environment: Arc<dyn Variables>,
    current_dir: Option<PathBuf>,
}

/// How a file came to be read.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    Named,
    /// By discovery without a project, so that nothing in the current directory may have a say.
    FoundAlone,
    /// By discovery in the project with these folders.
    FoundIn(&'a [PathBuf]),
}

impl Loader {
    /// Default limits, this process's environment and directory, and dialects told from each file.
    pub fn new() -> Self {
        Self {
            dialect: None,
            limits: Limits::default(),
            environment: Arc::new(ProcessEnvironment),
            current_dir: None,
        }
    }

    /// Reads every file in `dialect`, whatever its path and shape suggest.
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// Sets the limits. They also hold when the entries are resolved.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits: limits.clamped(), ..self }
    }

    /// Where to look up the user's folders: `HOME` and `XDG_CONFIG_HOME`, on Windows
    /// `USERPROFILE` and `APPDATA`, and hosts' own variables such as `CODEX_HOME`.
    pub fn environment(self, environment: impl Variables + 'static) -> Self {
        Self { environment: Arc::new(environment), ..self }
    }

    /// The directory that stands for the current one: the project, and the start of relative paths.
    pub fn current_dir(self, dir: impl AsRef<Path>) -> Self {
        Self { current_dir: Some(tidy(&Folders::here().current.join(dir))), ..self }
    }

    /// Reads one file.
    ///
    /// # Errors
    ///
    /// The file can't be read or parsed, or is past a limit.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        self.config(self.document(path.as_ref())?)
    }

    /// Reads files, each [layered](Config::layer) over those before it.
    ///
    /// # Errors
    ///
    /// Those of every file that can't be used.
    pub fn load_all(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Config, ConfigError> {
        let (mut config, mut problems) = (Config::default(), Vec::new());
        for path in paths {
            match self.load(path) {
                Ok(layer) => config = config.layer(layer),
                Err(error) => problems.extend_from_slice(error.diagnostics()),
            }
        }
        if problems.is_empty() {
            self.within_limit(config)
        } else {
            Err(ConfigError::new(problems))
        }
    }

    /// Reads JSON, YAML or TOML text.
    ///
    /// # Errors
    ///
    /// The text can't be parsed, or is past a limit.
    pub fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        self.config(Document::parse(text, self.limits)?)
    }

    /// Reads an env file within this loader's limits.
    ///
    /// # Errors
    ///
    /// As for [`EnvFile::load`].
    pub fn load_env_file(&self, path: impl AsRef<Path>) -> Result<EnvFile, ConfigError> {
        EnvFile::load_within(&self.locate(path.as_ref()), self.limits)
    }

    fn config(&self, document: Document) -> Result<Config, ConfigError> {
        let source = Arc::clone(&document.source);
        let FileContents { layer, diagnostics, .. } = self.contents(&document, Occasion::Named)?;
        let empty = layer.servers().is_empty().then(|| {
            let warning = Diagnostic::warning("no servers were found in this config");
            warning.with_help("servers stand under a key such as `mcpServers`").in_source(&source)
        });
        Ok(layer.with_diagnostics(diagnostics.into_iter().chain(empty)))
    }

    pub(crate) fn within_limit(&self, config: Config) -> Result<Config, ConfigError> {
        if config.servers().len() > self.limits.servers {
            Err(ConfigError::of(too_many_servers(self.limits)))
        } else {
            Ok(config)
        }
    }

    /// `path` as it can be opened. It stays as given unless the current directory was replaced.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        self.current_dir.as_ref().map_or_else(|| path.to_owned(), |dir| dir.join(path))
    }

    pub(crate) fn document(&self, path: &Path) -> Result<Document, ConfigError> {
        Document::load(&self.locate(path), self.limits)
    }

    /// Its dialect, and whether it lies where that host keeps its files.
    pub(crate) fn dialect_of(&self, document: &Document) -> (Dialect, bool) {
        let path = document.source.path().map(|path| self.absolute(path));
        let host =
            path.as_deref().and_then(|it| self.user_dialect(it).or_else(|| Dialect::of_path(it)));
        let dialect = self.dialect.or(host).unwrap_or_else(|| Dialect::of_shape(document));
        (dialect, host == Some(dialect))
    }

    pub(crate) fn contents(
        &self,
        document: &Document,
        occasion: Occasion<'_>,
    ) -> Result<FileContents, ConfigError> {
        let (dialect, is_in_place) = self.dialect_of(document);
        let mut folders = self.folders(document);
        if matches!(occasion, Occasion::FoundAlone) {
            folders.refuge = Some(self.folder(HOME).unwrap_or_else(|| folders.config.clone()));
        }
        let read = |document: &Document| {
            let settings = self.settings(document, dialect, is_in_place, &folders, occasion);
            read_file(document, dialect, self.limits, folders.clone(), settings)
        };
        let mut contents = read(document)?;
        for include in std::mem::take(&mut contents.includes) {
            let path =
                tidy(&folders.workspace.join(include.trim_start_matches("${CLAUDE_PLUGIN_ROOT}/")));
            if !path.starts_with(&folders.workspace) || !path.is_file() {
                let problem =
                    Diagnostic::error(format!("`{include}` is not a file within the plugin"));
                return Err(ConfigError::of(
                    problem.in_field("mcpServers").in_source(&document.source),
                ));
            }
            let FileContents { layer, diagnostics, .. } = read(&self.document(&path)?)?;
            contents.layer = self.within_limit(contents.layer.layer(layer))?;
            contents.diagnostics.extend(diagnostics);
        }
        Ok(contents)
    }

    /// The settings in `document` and, if it lies where its host keeps it, in the host's other files.
    fn settings(
        &self,
        document: &Document,
        dialect: Dialect,
        is_in_place: bool,
        folders: &Folders,
        occasion: Occasion<'_>,
    ) -> Settings {
        let own = document.source.path().map(|path| self.absolute(path));
        let mut reader = SettingsReader::new(own.as_deref(), &folders.current);
        let projects = match occasion {
            Occasion::Named => std::slice::from_ref(&folders.workspace),
            Occasion::FoundAlone => &[],
            Occasion::FoundIn(projects) => projects,
        };
        let sides = if is_in_place { dialect.0.side_files } else { &[] };
        let mut is_read = false;
        for &(base, pattern, keys) in sides {
            let (patterns, tier) = match base {
                Base::Project => (projects.iter().map(|it| it.join(pattern)).collect(), 0),
                _ => (
                    Vec::from_iter(self.place(dialect, base, pattern)),
                    1 + u32::from(base == Base::System),
                ),
            };
            for path in patterns.iter().flat_map(|pattern| self.matching(pattern)) {
                if own.as_ref() == Some(&self.absolute(&path)) {
                    reader.read(document, dialect.0.settings, tier);
                    is_read = true;
                    continue;
                }
                match self.document(&path) {
                    Ok(side) => reader.read(&side, keys, tier),
                    Err(error) => reader.unreadable(&error),
                }
            }
        }
        if !is_read {
            reader.read(document, dialect.0.settings, 0);
        }
        reader.finish()
    }

    pub(crate) fn current(&self) -> PathBuf {
        self.current_dir.clone().unwrap_or_else(|| Folders::here().current)
    }

    pub(crate) fn absolute(&self, path: &Path) -> PathBuf {
        tidy(&self.current().join(path))
    }

    pub(crate) fn folders(&self, document: &Document) -> Folders {
        let mut folders = Folders::all_at(self.current());
        // A pipe, as from a shell's `<(…)`, is in no project.
        let path = document.source.path().map(|path| self.absolute(path));
        if let Some(path) = path.filter(|path| path.is_file()) {
            folders.config = path.parent().unwrap_or(&path).to_owned();
            if self.user_dialect(&path).is_none() {
                folders.workspace = dialect::project_of(&path).unwrap_or(&path).to_owned();
                folders.is_plugin = folders.workspace.join(PLUGIN_MANIFEST).is_file();
            }
        }
        folders
    }
}

impl Default for Loader {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dialect, limits, environment: _, current_dir } = self;
        f.debug_struct("Loader")
            .field("dialect", dialect)
            .field("limits", limits)
            .field("current_dir", current_dir)
            .finish_non_exhaustive()
    }
}
