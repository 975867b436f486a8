//! Paths as text, without a look at the disk.

use std::path::{Component, Path, PathBuf};

/// An absolute `path` without `.`, `..` or a final slash. Links are not followed.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = tidy.pop(),
            other => tidy.push(other),
        }
    }
    tidy
}
