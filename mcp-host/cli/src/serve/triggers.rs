//! Tells when to reload.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// Files are polled, because that also sees a swapped symbolic link, as in a Kubernetes volume,
/// and works on network file systems.
const POLL_PERIOD: Duration = Duration::from_millis(250);

/// A file's real path, size and time of change, or `None` if it can't be read.
type Stamp = Option<(PathBuf, u64, SystemTime)>;

pub(super) struct Triggers {
    files: Vec<PathBuf>,
    loaded: Vec<Stamp>,
    #[cfg(unix)]
    hangup: tokio::signal::unix::Signal,
}

impl Triggers {
    /// Make this before the files are read, so that no change is missed.
    pub(super) fn new(files: Vec<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            loaded: stamps(&files),
            files,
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
        tokio::select! {
            Some(()) = hangup => {}
            () = changed(&self.files, &self.loaded) => {}
        }
        self.loaded = stamps(&self.files);
    }
}

/// A change counts once it has stood for one period, so that no half-written file is read.
async fn changed(files: &[PathBuf], loaded: &[Stamp]) {
    let mut before = loaded.to_vec();
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let now = stamps(files);
        if now != loaded && now == before {
            return;
        }
        before = now;
    }
}

fn stamps(files: &[PathBuf]) -> Vec<Stamp> {
    let stamp = |path: &PathBuf| {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
    };
    files.iter().map(stamp).collect()
}
