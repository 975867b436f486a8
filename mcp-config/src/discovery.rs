//! Finds the files that other hosts keep, and layers them.

use crate::ambiguity::refuse_if_ambiguous;
use crate::loader::Occasion;
use crate::read::FileContents;
use crate::{Config, ConfigError, Diagnostic, Dialect, Loader, ServerSpec};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

impl Loader {
    /// Reads the user-level files of every known host.
    ///
    /// A file that can't be used is passed over, and its errors are among the config's
    /// [`file_diagnostics`](Config::file_diagnostics). A name that two hosts' files define
    /// differently is invalid. Children start in the home, since the current directory may hold a
    /// stranger's code.
    ///
    /// # Errors
    ///
    /// The files hold more servers in all than the limit.
    pub fn discover(&self) -> Result<Config, ConfigError> {
        self.user_files_under(&[], Occasion::FoundAlone)
    }

    /// As [`discover`](Self::discover), with a project's files laid over them: those of the current
    /// directory, and of the folders above it up to the repository's root.
    /// A project's files can come from a stranger, and can run commands.
    ///
    /// # Errors
    ///
    /// A project's file can't be used, since its names would otherwise mean the user's servers. Or
    /// the files hold more servers in all than the limit.
    pub fn discover_with_project(&self) -> Result<Config, ConfigError> {
        self.user_files_under(
            &self.project_candidates(),
            Occasion::FoundIn(&self.project_folders()),
        )
    }

    fn user_files_under(
        &self,
        project_files: &[PathBuf],
        occasion: Occasion<'_>,
    ) -> Result<Config, ConfigError> {
        let (mut config, mut overrides) = (Config::default(), Config::default());
        for path in self.user_files() {
            let FileContents { layer, diagnostics, .. } = self.found(&path, occasion);
            let is_special =
                |spec: &ServerSpec| spec.entry.origin.project_entries.contains(spec.id());
            let (special, general): (Vec<_>, _) =
                layer.servers().iter().cloned().partition(is_special);
            overrides = overrides.layer(Config::from_iter(special));
            config = config.layer(layer.with_only(general).with_diagnostics(diagnostics));
        }
        config = config.with_only(config.servers().iter().map(refuse_if_ambiguous));
        for path in project_files {
            let FileContents { layer, diagnostics, .. } = self.discovered(path, occasion)?;
            config = config.layer(layer.with_diagnostics(diagnostics));
        }
        self.within_limit(config.layer(overrides))
    }

    /// A host that points at our gateway has an entry for it, which that gateway must not start.
    fn discovered(&self, path: &Path, occasion: Occasion<'_>) -> Result<FileContents, ConfigError> {
        let contents = self.contents(&self.document(path)?, occasion)?;
        let others = contents.layer.servers().iter().filter(|spec| !spec.runs_gateway());
        Ok(FileContents { layer: contents.layer.with_only(others.cloned()), ..contents })
    }

    fn found(&self, path: &Path, occasion: Occasion<'_>) -> FileContents {
        self.discovered(path, occasion).unwrap_or_else(|error| FileContents {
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
        self.user_paths().map(|(_, path)| path).filter(is_new).collect()
    }

    /// The project's files that [`Self::discover_with_project`] would take servers from,
    /// or report errors in, in rising order of precedence. The paths are relative.
    pub fn project_files(&self) -> Vec<PathBuf> {
        let matters = |contents: FileContents| {
            !contents.layer.servers().is_empty()
                || contents.diagnostics.iter().any(Diagnostic::is_error)
        };
        self.project_candidates()
            .into_iter()
            .filter(|path| matters(self.found(path, Occasion::Named)))
            .collect()
    }

    fn project_candidates(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for folder in self.project_folders() {
            let patterns = Dialect::all().flat_map(|dialect| dialect.0.project);
            paths.extend(patterns.flat_map(|pattern| self.matching(&folder.join(pattern))));
        }
        paths.retain(|path| self.user_dialect(&self.absolute(path)).is_none());
        paths
    }
}
