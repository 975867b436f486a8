//! Finds the files that other hosts keep, and layers them.

use crate::ambiguity::refuse_if_ambiguous;
use crate::dialect::{Base, strip_pattern};
use crate::read::FileContents;
use crate::variables::{HOME, folder};
use crate::{Config, ConfigError, Diagnostic, Dialect, Loader, ServerSpec};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

impl Loader {
    /// Reads the user-level files of every known host.
    ///
    /// A file that can't be used is passed over, and its errors are among the config's
    /// [`file_diagnostics`](Config::file_diagnostics). A name that two hosts' files define
    /// differently is invalid.
    ///
    /// # Errors
    ///
    /// The files hold more servers in all than the limit.
    pub fn discover(&self) -> Result<Config, ConfigError> {
        self.user_files_under(Vec::new())
    }

    /// As [`discover`](Self::discover), with the files of the current directory laid over them.
    /// A project's files can come from a stranger, and can run commands.
    ///
    /// # Errors
    ///
    /// A project's file can't be used, since its names would otherwise mean the user's servers. Or
    /// the files hold more servers in all than the limit.
    pub fn discover_with_project(&self) -> Result<Config, ConfigError> {
        self.user_files_under(self.project_candidates())
    }

    fn user_files_under(&self, project_files: Vec<PathBuf>) -> Result<Config, ConfigError> {
        let (mut config, mut overrides, mut excluded) =
            (Config::default(), Config::default(), HashSet::new());
        for path in self.user_files() {
            let FileContents { layer, diagnostics, project_overrides, project_excluded } =
                self.found(&path);
            let (special, general): (Vec<_>, _) =
                layer.servers().iter().cloned().partition(|it| project_overrides.contains(it.id()));
            overrides = overrides.layer(Config::from_iter(special));
            config = config.layer(layer.with_only(general).with_diagnostics(diagnostics));
            excluded.extend(project_excluded);
        }
        config = config.with_only(config.servers().iter().map(refuse_if_ambiguous));
        for path in project_files {
            let FileContents { layer, diagnostics, .. } = self.contents(self.document(&path)?)?;
            let is_excluded =
                |spec: &ServerSpec| path.ends_with(".mcp.json") && excluded.contains(spec.id());
            let servers = layer
                .servers()
                .iter()
                .cloned()
                .map(|spec| if is_excluded(&spec) { spec.switched_off() } else { spec });
            config = config.layer(layer.with_only(servers).with_diagnostics(diagnostics));
        }
        self.within_limit(config.layer(overrides))
    }

    fn found(&self, path: &Path) -> FileContents {
        let contents = self.document(path).and_then(|document| self.contents(document));
        contents.unwrap_or_else(|error| FileContents {
            diagnostics: error.diagnostics().to_vec(),
            ..FileContents::default()
        })
    }

    /// The user-level files that exist, in rising order of precedence.
    pub fn user_files(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let is_new = |path: &PathBuf| {
            path.canonicalize().is_ok_and(|real| real.is_file() && seen.insert(real))
        };
        self.user_paths().filter(is_new).collect()
    }

    /// The current directory's files that [`Self::discover_with_project`] would take servers from,
    /// or report errors in, in rising order of precedence. The paths are relative.
    pub fn project_files(&self) -> Vec<PathBuf> {
        let matters = |contents: FileContents| {
            !contents.layer.servers().is_empty()
                || contents.diagnostics.iter().any(Diagnostic::is_error)
        };
        self.project_candidates().into_iter().filter(|path| matters(self.found(path))).collect()
    }

    fn project_candidates(&self) -> Vec<PathBuf> {
        let user: Vec<_> = self.user_paths().collect();
        let patterns = Dialect::all().flat_map(|dialect| dialect.0.project);
        let paths = patterns.flat_map(|pattern| self.matching(pattern));
        paths
            .filter(|path| self.locate(path).is_file() && !user.contains(&self.absolute(path)))
            .collect()
    }

    fn matching(&self, pattern: &str) -> Vec<PathBuf> {
        let Some((dir, _)) = pattern.split_once('*') else {
            return vec![pattern.into()];
        };
        let files =
            std::fs::read_dir(self.absolute(Path::new(dir))).into_iter().flatten().flatten();
        let mut paths: Vec<_> = files.map(|file| Path::new(dir).join(file.file_name())).collect();
        paths.retain(|path| strip_pattern(path, pattern).is_some());
        paths.sort();
        paths
    }

    pub(crate) fn user_paths(&self) -> impl Iterator<Item = PathBuf> {
        let places = Dialect::all().flat_map(|dialect| dialect.0.user);
        places.filter_map(|(base, path)| Some(self.base(*base)?.join(path)))
    }

    fn base(&self, base: Base) -> Option<PathBuf> {
        let variable = |name| folder(&*self.environment, name).filter(|path| path.is_absolute());
        let in_home = |path| Some(variable(HOME)?.join(path));
        match base {
            Base::Home => variable(HOME),
            Base::App if cfg!(windows) => variable("APPDATA"),
            Base::App if cfg!(target_os = "macos") => in_home("Library/Application Support"),
            Base::Xdg | Base::App => variable("XDG_CONFIG_HOME").or_else(|| in_home(".config")),
        }
    }
}
