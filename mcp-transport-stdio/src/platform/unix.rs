//! Process groups, their guard, and reading a pipe with few system calls.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::fs::Access;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, ChildStdout, Command};

use crate::child::Pipes;
use crate::failure::is_out_of_room;
use crate::linger::{LINGER, Linger};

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
        let mut leader = command.process_group(0).spawn()?;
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

/// A child's stdout. Tokio's own reader follows each read with one that finds the pipe empty.
pub(crate) struct Reader {
    pipe: Receiver,
    linger: Linger,
}

impl Reader {
    pub(crate) fn new(stdout: ChildStdout) -> io::Result<Self> {
        let pipe = Receiver::from_owned_fd(stdout.into_owned_fd()?)?;
        Ok(Self { pipe, linger: Linger::default() })
    }

    /// Reads into the spare capacity of `buffer`, and gives the count, which is 0 at the end.
    pub(crate) async fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        if self.linger.is_due() {
            if let Some(count) = self.read_awake(buffer).await? {
                self.linger.paid();
                return Ok(count);
            }
            self.linger.was_in_vain();
        }
        self.read_when_ready(buffer).await
    }

    /// Other tasks, and their I/O, get their turn before each look.
    async fn read_awake(&self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        let mut deadline = None;
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            tokio::task::yield_now().await;
            match self.read_now(buffer) {
                Err(Errno::AGAIN) => deadline.get_or_insert_with(|| Instant::now() + LINGER),
                outcome => return Ok(Some(outcome?)),
            };
        }
        Ok(None)
    }

    fn read_now(&self, buffer: &mut Vec<u8>) -> Result<usize, Errno> {
        retry_on_intr(|| rustix::io::read(&self.pipe, spare_capacity(buffer)))
    }

    async fn read_when_ready(&self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        loop {
            std::future::poll_fn(|cx| self.pipe.poll_read_ready(cx)).await?;
            let mut count = None;
            let outcome = self.pipe.try_io(|| {
                count = Some(self.read_now(buffer)?);
                // A short read has emptied the pipe, and this is how Tokio is told so.
                if buffer.len() < buffer.capacity() { Err(Errno::AGAIN.into()) } else { Ok(()) }
            });
            match (count, outcome) {
                (Some(count), _) => return Ok(count),
                (None, Err(error)) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(error);
                }
                (None, _) => {}
            }
        }
    }
}
