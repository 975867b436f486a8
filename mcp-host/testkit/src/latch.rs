//! Holds a server at one point until the test lets it go on, so that their order is no race.

use std::fs::File;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::Action;

/// It starts closed. It is a file, so it also holds a server in another process.
#[derive(Debug)]
pub struct Latch(TempDir);

impl Latch {
    /// A latch that is closed.
    pub fn closed() -> Self {
        Self(tempfile::tempdir().expect("cannot make a temporary directory"))
    }

    /// The action that waits until it is open.
    pub fn wait(&self) -> Action {
        Action::WaitForFile(self.file())
    }

    /// Lets all that wait go on, and all that come later.
    pub fn open(&self) {
        File::create(self.file()).expect("cannot open the latch");
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("open")
    }
}
