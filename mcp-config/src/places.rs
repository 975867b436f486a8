//! Where hosts keep their files.

use crate::dialect::{Base, strip_pattern};
use crate::variables::{HOME, folder};
use crate::{Dialect, Loader};
use std::path::{Path, PathBuf};

impl Loader {
    /// Every user-level file that a host may have, in rising order of precedence.
    pub(crate) fn user_paths(&self) -> impl Iterator<Item = (Dialect, PathBuf)> {
        Dialect::all().flat_map(move |dialect| {
            let places = dialect.0.user.iter();
            places
                .filter_map(move |&(base, path)| Some((dialect, self.place(dialect, base, path)?)))
        })
    }

    /// The host whose user-level file is at `path`.
    pub(crate) fn user_dialect(&self, path: &Path) -> Option<Dialect> {
        self.user_paths().find(|(_, known)| known == path).map(|(dialect, _)| dialect)
    }

    /// `path` within `base`, unless that folder is not known or is a project's.
    pub(crate) fn place(&self, dialect: Dialect, base: Base, path: &str) -> Option<PathBuf> {
        let in_home = |path| Some(self.folder(HOME)?.join(path));
        if let (Base::Home, Some((variable, usual))) = (base, dialect.0.moved_by)
            && let Some(moved) = self.folder(variable)
        {
            return Some(moved.join(path.strip_prefix(usual).unwrap_or(path)));
        }
        let folder = match base {
            Base::Project => None,
            Base::System => Some(PathBuf::new()),
            Base::Home => self.folder(HOME),
            Base::App if cfg!(windows) => self.folder("APPDATA"),
            Base::App if cfg!(target_os = "macos") => in_home("Library/Application Support"),
            Base::Xdg | Base::App => self.folder("XDG_CONFIG_HOME").or_else(|| in_home(".config")),
        };
        Some(folder?.join(path))
    }

    pub(crate) fn folder(&self, variable: &str) -> Option<PathBuf> {
        folder(&*self.environment, variable).filter(|path| path.is_absolute())
    }

    /// The folders from the repository's root down to the current directory, as relative paths.
    /// Outside a repository, that is the current directory alone.
    pub(crate) fn project_folders(&self) -> Vec<PathBuf> {
        let current = self.current();
        let mut above =
            current.ancestors().enumerate().take_while(|(up, it)| *up == 0 || !is_shared(it));
        let root = above.find(|(_, folder)| folder.join(".git").exists()).map_or(0, |(up, _)| up);
        (0..=root).rev().map(|up| std::iter::repeat_n("..", up).collect()).collect()
    }

    /// The files at `pattern`, whose last part may start with `*`.
    pub(crate) fn matching(&self, pattern: &Path) -> Vec<PathBuf> {
        let name = pattern.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let mut paths = vec![pattern.to_owned()];
        if let (true, Some(dir)) = (name.starts_with('*'), pattern.parent()) {
            let files = std::fs::read_dir(self.absolute(dir)).into_iter().flatten().flatten();
            paths = files.map(|file| dir.join(file.file_name())).collect();
            paths.retain(|path| strip_pattern(path, name).is_some());
            paths.sort();
        }
        paths.retain(|path| self.locate(path).is_file());
        paths
    }
}

/// Whether anyone could have put a repository there, as in `/tmp`.
#[cfg(unix)]
fn is_shared(folder: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    folder.metadata().is_ok_and(|found| found.permissions().mode() & 0o002 != 0)
}

#[cfg(not(unix))]
fn is_shared(_: &Path) -> bool {
    false
}
