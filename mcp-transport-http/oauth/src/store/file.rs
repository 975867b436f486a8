use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;
use mcp_host_core::{AuthError, BoxFuture};

use super::{StoreKey, StoreLock, TokenStore};
use crate::record::TokenRecord;

/// A record holds a few answers of at most 1 MiB each. Anything longer reads as damaged.
const MAX_RECORD_BYTES: u64 = 8 << 20;
const LONGEST_LOCK_POLL: Duration = Duration::from_millis(200);

/// Keeps each record in a file that only the user can read, and locks across processes.
///
/// A file is replaced in one step, so a crash leaves the old record or the new. A file that is
/// damaged, or that a newer release wrote, is reported and left as it is.
#[derive(Clone, Debug)]
pub struct FileStore {
    /// `None` for a user without a home directory.
    directory: Option<PathBuf>,
}

impl FileStore {
    /// A store in `directory`, which is created by the first login.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()) }
    }

    /// The store of the `mcp-host` command: `mcp-host/tokens` in `$XDG_STATE_HOME`, which defaults
    /// to `~/.local/state`, or in `%LOCALAPPDATA%` on Windows.
    pub fn for_user() -> Self {
        let base = etcetera::choose_base_strategy().ok();
        let state = base.map(|base| base.state_dir().unwrap_or_else(|| base.cache_dir()));
        Self { directory: state.map(|state| state.join("mcp-host").join("tokens")) }
    }

    /// Runs `work` on the key's file, off the async threads.
    async fn with_file<T: Send + 'static>(
        &self,
        key: &StoreKey,
        extension: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let directory = self.directory.as_ref().ok_or_else(|| {
            AuthError::new("there is no home directory to keep tokens in; set HOME")
        })?;
        let path = directory.join(key.as_str()).with_extension(extension);
        let shown = path.display().to_string();
        let done = tokio::task::spawn_blocking(move || work(&path)).await;
        done.unwrap_or_else(|interrupted| Err(interrupted.into()))
            .map_err(|error| AuthError::new(format!("can't use the token file {shown}: {error}")))
    }
}

impl TokenStore for FileStore {
    fn load<'a>(
        &'a self,
        key: &'a StoreKey,
    ) -> BoxFuture<'a, Result<Option<TokenRecord>, AuthError>> {
        Box::pin(self.with_file(key, "json", read))
    }

    fn save<'a>(
        &'a self,
        key: &'a StoreKey,
        record: &'a TokenRecord,
    ) -> BoxFuture<'a, Result<(), AuthError>> {
        let record = record.clone();
        Box::pin(self.with_file(key, "json", move |path| {
            read(path)?;
            replace(path, record.encode().expose())
        }))
    }

    fn remove<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<(), AuthError>> {
        Box::pin(self.with_file(key, "json", |path| {
            read(path)?;
            remove_if_present(&draft_of(path))?;
            remove_if_present(path)
        }))
    }

    fn lock<'a>(&'a self, key: &'a StoreKey) -> BoxFuture<'a, Result<StoreLock, AuthError>> {
        // Polled, because a thread that blocks on a lock can't be cancelled.
        Box::pin(async move {
            let mut pause = Duration::from_millis(5);
            loop {
                if let Some(file) = self.with_file(key, "lock", try_lock).await? {
                    return Ok(StoreLock::new(file));
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_LOCK_POLL.min(pause * 2);
            }
        })
    }
}

fn read(path: &Path) -> io::Result<Option<TokenRecord>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?.take(MAX_RECORD_BYTES).read_to_end(&mut bytes)?,
    };
    TokenRecord::decode(&bytes).map(Some).map_err(io::Error::other)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = draft_of(path);
    remove_if_present(&draft)?;
    let mut file = create_private(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    // Makes the rename survive a power cut, on systems that can sync a directory.
    if let Some(Ok(directory)) = path.parent().map(File::open) {
        let _ = directory.sync_all();
    }
    Ok(())
}

/// The lock allows one writer, so one name is enough, and a crash leaves no pile of drafts.
fn draft_of(path: &Path) -> PathBuf {
    path.with_extension("draft")
}

/// Lock files are never removed: two processes could then lock two different files.
fn try_lock(path: &Path) -> io::Result<Option<File>> {
    let file = create_private(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut directories = DirBuilder::new();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        directories.mode(0o700);
        options.mode(0o600);
    }
    if let Some(directory) = path.parent() {
        directories.recursive(true).create(directory)?;
    }
    options.write(true).create(true).truncate(false).open(path)
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
