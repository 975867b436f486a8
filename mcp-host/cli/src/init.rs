//! What process 1 of a container owes the others: collecting the orphans that servers leave.
//!
//! Waiting for any child would take the exit status of those that we started ourselves. So this
//! process starts the program again as its only child, and does nothing else.

use std::fs::File;
use std::io;
use std::process::{self, Command, ExitCode};

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, WaitOptions, child_subreaper, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

const FORWARDED: [Signal; 6] =
    [Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2, Signal::INT, Signal::QUIT];

/// The program's exit code, if orphans come to this process and so the program ran in a child.
pub(crate) fn run() -> Option<ExitCode> {
    if process::id() != 1 && !matches!(child_subreaper(), Ok(Some(_))) {
        return None;
    }
    // Where no child can start, as without /proc, zombies are the lesser harm.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().ok()?;
    runtime.block_on(supervise()).ok()
}

/// Fails only before the child has started.
async fn supervise() -> io::Result<ExitCode> {
    let mut exits = signal(SignalKind::child())?;
    let caught = FORWARDED.iter().map(|it| signal(SignalKind::from_raw(it.as_raw())));
    let mut caught = caught.collect::<io::Result<Vec<_>>>()?;
    let has_terminal = File::open("/dev/tty").is_ok();
    let mut program = Command::new(std::env::current_exe()?);
    let program = Pid::from_child(&program.args(std::env::args_os().skip(1)).spawn()?);
    loop {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == program {
                let code = status.exit_status().or(status.terminating_signal().map(|it| 128 + it));
                return Ok(ExitCode::from(code.unwrap_or(1) as u8));
            }
        }
        tokio::select! {
            _ = exits.recv() => {}
            (_, index, _) = select_all(caught.iter_mut().map(|it| Box::pin(it.recv()))) => {
                // A terminal sends these to the child as well, and a second Ctrl-C means haste.
                if !(has_terminal && matches!(FORWARDED[index], Signal::INT | Signal::QUIT)) {
                    let _ = kill_process(program, FORWARDED[index]);
                }
            }
        }
    }
}
