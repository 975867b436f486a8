//! The signals that ask the program to stop.

use std::io;

use tokio::runtime::Builder;

use crate::failure::{Exit, Outcome, Problem};

/// Runs `work` on a runtime of its own, with the signals caught.
pub(crate) fn block_on(
    mut builder: Builder,
    work: impl AsyncFnOnce(&mut Signals) -> Outcome,
) -> Outcome {
    let runtime = builder.enable_all().build().map_err(Problem::no_room)?;
    let outcome =
        runtime.block_on(async { work(&mut Signals::catch().map_err(Problem::no_room)?).await });
    // A thread may still be blocked on a pipe or on the terminal.
    runtime.shutdown_background();
    outcome
}

/// Ctrl-C and SIGTERM. From the moment that this exists, they no longer end the process.
pub(crate) struct Signals {
    #[cfg(unix)]
    terminate: tokio::signal::unix::Signal,
    #[cfg(unix)]
    interrupt: tokio::signal::unix::Signal,
    #[cfg(windows)]
    interrupt: tokio::signal::windows::CtrlC,
}

#[cfg(unix)]
impl Signals {
    fn catch() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let interrupt = signal(SignalKind::interrupt())?;
        Ok(Self { interrupt, terminate: signal(SignalKind::terminate())? })
    }

    /// Waits for the next signal, and gives its exit code.
    pub(crate) async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
        }
    }
}

#[cfg(windows)]
impl Signals {
    fn catch() -> io::Result<Self> {
        Ok(Self { interrupt: tokio::signal::windows::ctrl_c()? })
    }

    /// Waits for the next signal, and gives its exit code.
    pub(crate) async fn next(&mut self) -> Exit {
        self.interrupt.recv().await;
        Exit::Interrupted
    }
}
