//! Process groups, and their guard.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::child::Pipes;
use crate::failure::is_out_of_room;

pub(crate) const OUT_OF_DESCRIPTORS: &[i32] =
    &[Errno::MFILE.raw_os_error(), Errno::NFILE.raw_os_error()];

/// Waits for the end of a pipe that only the host holds, and then ends group `$1`. It stops as soon
/// as the group is empty, since from then on that number may be given to another.
const GUARD: &str = r#"trap '' HUP INT QUIT TERM
read -r _
kill -s TERM -- "-$1" || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; kill -s 0 -- "-$1" || exit; done
kill -s KILL -- "-$1""#;

pub(crate) fn is_executable(file: &Path) -> bool {
    rustix::fs::access(file, Access::EXEC_OK).is_ok()
}

/// A child and the process group that it leads. Dropping it kills them all.
pub(crate) struct Group {
    /// Taken only in `drop`.
    leader: Option<Child>,
    /// Forgotten once the group is seen empty. Until then a member or zombie keeps it from reuse.
    id: Option<Pid>,
    guard: Option<std::process::Child>,
}

impl Group {
    pub(crate) fn spawn(mut command: Command) -> io::Result<(Self, Pipes)> {
        detach(&mut command);
        let mut leader = command.spawn()?;
        let pipes = Pipes::take(&mut leader.stdin, &mut leader.stdout, &mut leader.stderr);
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let mut group = Self { leader: Some(leader), id, guard: None };
        // Second, so that it starts while the child loads.
        group.guard = match id.map(spawn_guard).transpose() {
            Err(error) if is_out_of_room(&error) => return Err(error),
            guard => guard.ok().flatten(),
        };
        Ok((group, pipes?))
    }

    pub(crate) fn leader_id(&self) -> Option<u32> {
        self.leader.as_ref()?.id()
    }

    /// Waits for the child itself. Safe to drop.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.as_mut().ok_or(io::ErrorKind::NotFound)?.wait().await
    }

    pub(crate) fn terminate(&mut self) {
        self.signal(Signal::TERM);
        // A stopped process would not act on it.
        self.signal(Signal::CONT);
    }

    pub(crate) fn kill(&mut self) {
        self.signal(Signal::KILL);
        // The child may have moved to another group.
        let _ = self.leader.as_mut().map(Child::start_kill);
    }

    pub(crate) fn is_empty(&mut self) -> bool {
        self.id.take_if(|id| test_kill_process_group(*id) == Err(Errno::SRCH));
        self.id.is_none()
    }

    fn signal(&self, signal: Signal) {
        // A refusal shows in the wait that follows.
        let _ = self.id.map(|id| kill_process_group(id, signal));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        // The guard dies before its pipe closes, so it never acts on a number that is free again.
        if let Some(mut guard) = self.guard.take()
            && guard.kill().is_ok()
        {
            let _ = guard.wait();
        }
        self.leader.take().into_iter().for_each(reap);
    }
}

/// Gives the child a process group of its own. Job control stops such a group when it touches the
/// host's terminal, so where there is one the child gets a session without it. That takes a `fork`,
/// which is slow in a large process.
fn detach(command: &mut Command) {
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
    if !*HAS_TERMINAL {
        command.process_group(0);
        return;
    }
    #[allow(unsafe_code, reason = "the standard library has no stable way to start a session")]
    // SAFETY: `setsid` is one system call, which is async-signal-safe. Nothing is allocated.
    unsafe {
        command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
}

fn spawn_guard(group: Pid) -> io::Result<std::process::Child> {
    std::process::Command::new("/bin/sh")
        .args(["-c", GUARD, "mcp-guard", &group.as_raw_nonzero().to_string()])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .current_dir("/")
        // Of its own, so that what kills the host's group spares it.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
}

/// Collects a killed child without a runtime. A large one takes a while to die, so a thread waits.
fn reap(mut child: Child) {
    if !matches!(child.try_wait(), Ok(None)) {
        return;
    }
    // If no thread can start, the child drops into Tokio's own queue of orphans.
    let _ = std::thread::Builder::new().name("mcp-reaper".into()).spawn(move || {
        let mut pause = Duration::from_micros(250);
        while let Ok(None) = child.try_wait() {
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    });
}
