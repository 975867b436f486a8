//! A running child with its pipes, and no knowledge of what goes through them.

use std::pin::Pin;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use mcp_host_core::{Cause, Command, ConnectOptions, Delivery, Output, Secret, TransportError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::platform::Group;
use crate::supervisor::Supervisor;
use crate::tail::Tail;
use crate::{failure, lock, lookup};

/// How long a dead child's pipes are read. They stay open if a grandchild holds them.
pub(crate) const LAST_WORDS: Duration = Duration::from_millis(250);

/// A child process, and every process in its group. Dropping it kills them all.
///
/// ```
/// # use mcp_host_core::{Command, ConnectOptions};
/// # use mcp_transport_stdio::ChildProcess;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_host_core::TransportError> {
/// # let server = mcp_host_testkit::Script::legacy().stdio();
/// # let (program, args) = (server.command().to_str().unwrap(), server.args());
/// let command = args.into_iter().fold(Command::new(program), Command::with_arg);
/// let (child, output, input) = ChildProcess::spawn(&command, ConnectOptions::new()).await?;
/// // Hand `(output, input)` to a client, and keep `child` for as long as that runs.
/// drop(input);
/// child.close().await
/// # }
/// ```
pub struct ChildProcess {
    id: u32,
    supervisor: Arc<Supervisor>,
    stderr: Arc<Mutex<Tail>>,
    /// The task that drains stderr. It ends with the pipe, or with this value.
    drain: AbortHandle,
    /// Loses its sender when that task ends.
    draining: watch::Receiver<()>,
}

impl ChildProcess {
    /// Starts `command`, and gives its stdout and stdin. Its stderr is drained, line by line, into
    /// the output handler of `options`, whose headers and limits are ignored.
    pub async fn spawn(
        command: &Command,
        options: ConnectOptions,
    ) -> Result<(Self, ChildOutput, ChildInput), TransportError> {
        let mut process = tokio::process::Command::new(lookup::program(command).await?);
        process.args(command.args().iter().map(Secret::expose));
        process.env_clear().envs(command.env().map(|(name, value)| (name, value.expose())));
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = command.cwd() {
            process.current_dir(cwd.expose());
        }
        let (group, pipes) =
            Group::spawn(process).map_err(|error| failure::of_spawn(command, &error))?;
        let id = group
            .leader_id()
            .ok_or_else(|| failure::of_spawn(command, &io::Error::other("it has no process id")))?;

        let stderr = Arc::<Mutex<Tail>>::default();
        let (running, draining) = watch::channel(());
        let task = drain(pipes.stderr, Arc::clone(&stderr), options, running);
        let drain = tokio::spawn(task).abort_handle();
        let child = Self { id, supervisor: Supervisor::start(group), stderr, drain, draining };
        Ok((child, ChildOutput(pipes.stdout), ChildInput(Some(pipes.stdin))))
    }

    /// The process id that the child started with.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Waits until the child has exited, and gives its status if the system still has it.
    pub async fn wait(&self) -> Option<ExitStatus> {
        let status = self.supervisor.exit().await;
        let _ = tokio::time::timeout(LAST_WORDS, self.draining.clone().changed()).await;
        status
    }

    /// The last lines of stderr, up to about 8 KiB. They may repeat the child's secrets.
    pub fn stderr_tail(&self) -> Secret {
        lock(&self.stderr).text().into()
    }

    /// Ends the child and its group within 5 s. Drop its [`ChildInput`] first: the child has a
    /// second to exit by itself, before SIGTERM and then SIGKILL.
    pub async fn close(&self) -> Result<(), TransportError> {
        if self.supervisor.stop().await {
            return Ok(());
        }
        let message = "the server's process was killed, but has not been seen to exit";
        Err(TransportError::new(Delivery::Unknown, Cause::Io, message))
    }

    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.supervisor.kill();
        self.drain.abort();
    }
}

impl fmt::Debug for ChildProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChildProcess").field("id", &self.id).finish_non_exhaustive()
    }
}

async fn drain(
    mut stderr: ChildStderr,
    tail: Arc<Mutex<Tail>>,
    options: ConnectOptions,
    _running: watch::Sender<()>,
) {
    let take_in = |chunk: &[u8]| {
        let lines = lock(&tail).feed(chunk);
        lines.iter().for_each(|line| options.report(Output::Stderr, line));
    };
    let mut buffer = Vec::with_capacity(4096);
    while let Ok(1..) = stderr.read_buf(&mut buffer).await {
        take_in(&buffer);
        buffer.clear();
    }
    take_in(b"\n");
}

pub(crate) struct Pipes {
    stdin: ChildStdin,
    stdout: ChildStdout,
    stderr: ChildStderr,
}

impl Pipes {
    pub(crate) fn take(
        stdin: &mut Option<ChildStdin>,
        stdout: &mut Option<ChildStdout>,
        stderr: &mut Option<ChildStderr>,
    ) -> io::Result<Self> {
        match (stdin.take(), stdout.take(), stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => Ok(Self { stdin, stdout, stderr }),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

/// A child's stdout.
#[derive(Debug)]
pub struct ChildOutput(ChildStdout);

impl AsyncRead for ChildOutput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

/// A child's stdin. Dropping it or shutting it down closes the pipe.
#[derive(Debug)]
pub struct ChildInput(Option<ChildStdin>);

impl AsyncWrite for ChildInput {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.0.as_mut().ok_or(io::ErrorKind::BrokenPipe)?).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().map_or(Poll::Ready(Ok(())), |pipe| Pin::new(pipe).poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = std::task::ready!(self.as_mut().poll_flush(cx));
        self.0 = None;
        Poll::Ready(flushed)
    }
}
