//! Tells when to reload.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::spawn_blocking;

/// Files are polled, because that also sees a swapped symbolic link, as in a Kubernetes volume,
/// and works on network file systems.
const POLL_PERIOD: Duration = Duration::from_millis(250);

/// A file's real path, size and time of change, or `None` if it can't be read.
type Stamp = Option<(PathBuf, u64, SystemTime)>;

pub(super) struct Triggers {
    files: Arc<[PathBuf]>,
    loaded: Vec<Stamp>,
    #[cfg(unix)]
    hangup: tokio::signal::unix::Signal,
}

impl Triggers {
    /// Make this before the files are read, so that no change is missed.
    pub(super) fn new(files: Vec<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            loaded: files.iter().map(|path| stamp(path)).collect(),
            files: files.into(),
            #[cfg(unix)]
            hangup: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        })
    }

    /// Waits for SIGHUP, or for a file to change.
    pub(super) async fn next(&mut self) {
        let hangup = cfg_select! {
            unix => self.hangup.recv(),
            _ => std::future::pending::<Option<()>>(),
        };
        self.loaded = tokio::select! {
            Some(()) = hangup => stamps(&self.files).await,
            now = changed(&self.files, &self.loaded) => now,
        };
    }

    /// Whether the files are still as `next` found them. If not, what was read since may be a mix
    /// of two versions, and `next` will return again.
    pub(super) async fn is_unchanged(&mut self) -> bool {
        let is_unchanged = stamps(&self.files).await == self.loaded;
        if !is_unchanged {
            self.loaded.clear();
        }
        is_unchanged
    }
}

/// A change counts once it has stood for one period, so that no half-written file is read.
async fn changed(files: &Arc<[PathBuf]>, loaded: &[Stamp]) -> Vec<Stamp> {
    let mut before = loaded.to_vec();
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let now = stamps(files).await;
        if now != loaded && now == before {
            return now;
        }
        before = now;
    }
}

/// A network file system can hold a thread up for long.
async fn stamps(files: &Arc<[PathBuf]>) -> Vec<Stamp> {
    let files = Arc::clone(files);
    spawn_blocking(move || files.iter().map(|path| stamp(path)).collect()).await.unwrap_or_default()
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
    Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
}
