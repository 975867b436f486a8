//! Finds the user's background process, or starts it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::net::UnixStream;
use tokio::time::timeout;

use super::messages::{self, Reply, Request, Row, Selection, Stream};
use crate::failure::Problem;

/// A process that is silent for this long is taken for dead. Closing a server takes at most 8 s.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Socket(PathBuf);

impl Socket {
    fn folder() -> PathBuf {
        match std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|it| it.is_absolute()) {
            Some(runtime) => runtime.join("mcp-host"),
            None => {
                let temporary = Some(std::env::temp_dir()).filter(|it| it.is_absolute());
                let name = format!("mcp-host-{}", rustix::process::geteuid().as_raw());
                temporary.unwrap_or_else(|| "/tmp".into()).join(name)
            }
        }
    }

    /// The socket, if there is one. Every command asks, so without one this is one system call.
    pub(super) fn find() -> io::Result<Option<Self>> {
        let folder = Self::folder();
        if folder.join("socket").symlink_metadata().is_err() {
            return Ok(None);
        }
        Self::within(&folder).map(Some)
    }

    /// Requests carry keys, so nobody else may be able to listen here or to connect.
    fn within(folder: &Path) -> io::Result<Self> {
        let found = fs::symlink_metadata(folder)?;
        if found.is_dir()
            && found.uid() == rustix::process::geteuid().as_raw()
            && found.mode() & 0o077 == 0
        {
            return Ok(Self(folder.join("socket")));
        }
        Err(io::Error::other(format!(
            "{} is not a folder that only you can enter; remove it, or set XDG_RUNTIME_DIR",
            folder.display()
        )))
    }

    pub(super) async fn ask(&self, request: &Request) -> io::Result<(Reply, Stream)> {
        exchange(UnixStream::connect(&self.0), request).await
    }
}

async fn exchange(
    connecting: impl Future<Output = io::Result<UnixStream>>,
    request: &Request,
) -> io::Result<(Reply, Stream)> {
    let asking = async {
        let mut stream = Stream::new(connecting.await?);
        messages::send(&mut stream, request).await?;
        Ok((messages::receive(&mut stream).await?, stream))
    };
    let silent = |_| io::Error::new(ErrorKind::TimedOut, "the background process does not answer");
    timeout(PATIENCE, asking).await.map_err(silent)?
}

/// Whether the process behind the socket has ended, or is ending.
pub(super) fn is_gone(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof
    )
}

/// Keeps the background process from ending while `start` hands it servers.
pub(crate) struct Lease {
    _connection: Stream,
}

impl Lease {
    /// Starts the process, unless one of this version answers.
    pub(crate) async fn take() -> Result<Self, Problem> {
        let failed = |error| {
            Problem::new(mcp_host::ErrorKind::Connect, format!("no server can be kept: {error}"))
        };
        Self::connect().await.map(|_connection| Self { _connection }).map_err(failed)
    }

    async fn connect() -> io::Result<Stream> {
        let folder = Socket::folder();
        let naming = |error: io::Error| io::Error::other(format!("{}: {error}", folder.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(naming)?;
        let socket = Socket::within(&folder)?;
        // Of two commands that race, the second finds the first's process.
        let turn = File::open(&folder)?;
        let _turn = tokio::task::spawn_blocking(move || turn.lock().map(|()| turn)).await??;
        if let Ok((_, stream)) = socket.ask(&Request::List).await {
            return Ok(stream);
        }
        // A process that is still there ends when it sees that its socket has gone.
        _ = fs::remove_file(&socket.0);
        let listener = UnixListener::bind(&socket.0).map_err(naming)?;
        let first = UnixStream::connect(&socket.0).await;
        Command::new(std::env::current_exe()?)
            .arg("keep-servers")
            .current_dir("/")
            .stdin(OwnedFd::from(listener))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .arg0("mcp-host")
            .spawn()?;
        Ok(exchange(async { first }, &Request::List).await?.1)
    }
}

pub(crate) async fn list() -> Result<Vec<Row>, Problem> {
    let Some(socket) = Socket::find().map_err(Problem::usage)? else { return Ok(Vec::new()) };
    Ok(rows(socket.ask(&Request::List).await).unwrap_or_else(|error| {
        tracing::warn!("{error}; `mcp-host stop` ends it, and `mcp-host start` replaces it");
        Vec::new()
    }))
}

/// Closes the selected servers, or all, and returns them once they have ended.
pub(crate) async fn stop(selections: Option<Vec<Selection>>) -> Result<Vec<Row>, Problem> {
    let Some(socket) = Socket::find().map_err(Problem::usage)? else { return Ok(Vec::new()) };
    rows(socket.ask(&Request::Stop(selections)).await).or_else(|error| {
        tracing::warn!("{error}, so it is told to end with all its servers");
        fs::remove_file(&socket.0).map(|()| Vec::new()).map_err(Problem::usage)
    })
}

fn rows(reply: io::Result<(Reply, Stream)>) -> io::Result<Vec<Row>> {
    match reply {
        Ok((Reply::Servers(rows), _)) => Ok(rows),
        Err(error) if !is_gone(&error) => Err(error),
        _ => Ok(Vec::new()),
    }
}

/// A config's path, spelled the same from every directory.
pub(crate) fn source(file: &Path) -> PathBuf {
    let path = file.canonicalize().or_else(|_| std::path::absolute(file));
    path.as_deref().unwrap_or(file).to_string_lossy().as_ref().into()
}
