//! The processes that a benchmark starts, and what Linux says that they use.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::measure::{Sample, Usage};

const PATIENCE: Duration = Duration::from_secs(30);

/// An empty home and working directory, so that no program reads the user's own settings.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(TempDir::new()?))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl ToString) -> Result<PathBuf> {
        fs::write(self.path(name), contents.to_string())?;
        Ok(self.path(name))
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.0.path()).current_dir(self.0.path());
        command.env("XDG_RUNTIME_DIR", self.0.path());
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    /// A command for the program that `cargo xtask bench` names in `variable`.
    pub(crate) fn program(&self, variable: &str) -> Result<Command> {
        Ok(self.command(program_path(variable)?))
    }
}

pub(crate) fn program_path(variable: &str) -> Result<String> {
    env::var(variable).with_context(|| format!("{variable} is not set: use `cargo xtask bench`"))
}

/// The path of a file in `benches/peers`.
pub(crate) fn peer_script(name: &str) -> String {
    format!("{}/peers/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// A child with piped stdin and stdout. Dropping it ends it.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        let output = BufReader::with_capacity(64 << 10, child.stdout.take().context("no stdout")?);
        Ok(Self { child, output })
    }

    /// Starts the command that `command_for` makes for a free address, and waits until it listens.
    pub(crate) fn listening(
        command_for: impl FnOnce(SocketAddr) -> Result<Command>,
    ) -> Result<(Self, SocketAddr)> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = command_for(address)?;
        let (mut process, start) = (Self::start(&mut command)?, Instant::now());
        while TcpStream::connect(address).is_err() {
            let may_yet = process.child.try_wait()?.is_none() && start.elapsed() < PATIENCE;
            ensure!(may_yet, "{:?} did not start to listen", command.get_program());
            thread::sleep(Duration::from_millis(20));
        }
        Ok((process, address))
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("stdin is closed")?.write_all(bytes)?)
    }

    /// Replaces `line` with the next one, and says whether more output has been read already.
    pub(crate) fn receive(&mut self, line: &mut Vec<u8>) -> Result<bool> {
        line.clear();
        ensure!(self.output.read_until(b'\n', line)? > 0, "the process ended early");
        Ok(!self.output.buffer().is_empty())
    }

    /// Closes stdin, and waits for a successful exit.
    pub(crate) fn finish(mut self) -> Result<()> {
        let status = self.child.wait()?;
        ensure!(status.success(), "the process ended with {status}");
        Ok(())
    }

    pub(crate) fn meter(&self) -> Meter {
        Meter(vec![self.child.id()])
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SIGTERM first, which lets nginx end its workers.
        let start = Instant::now();
        if let Ok(None) = self.child.try_wait() {
            let _ = Command::new("sh").arg("-c").arg(format!("kill {}", self.child.id())).status();
        }
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(2));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Reads the CPU time and memory of some processes, added up.
pub(crate) struct Meter(Vec<u32>);

impl Meter {
    /// A meter for these processes and their children.
    pub(crate) fn of_families(processes: &[Process]) -> Result<Self> {
        let mut ids: Vec<_> = processes.iter().map(|process| process.child.id()).collect();
        let others =
            fs::read_dir("/proc")?.filter_map(|e| e.ok()?.file_name().to_str()?.parse().ok());
        let is_child = |id: &u32| status(*id, "PPid").is_ok_and(|id| ids.contains(&(id as u32)));
        let children: Vec<_> = others.filter(is_child).collect();
        ids.extend(children);
        Ok(Self(ids))
    }

    /// Runs `work`, which returns how long it took over how many operations.
    pub(crate) fn sample(&self, work: impl FnOnce() -> Result<(Duration, u64)>) -> Result<Sample> {
        let before = self.cpu_seconds()?;
        let (elapsed, operations) = work()?;
        let cpu_seconds = (self.cpu_seconds()? - before) / operations as f64;
        let usage = Some(Usage { cpu_seconds, peak_bytes: self.peak_bytes()? });
        Ok(Sample { usage, ..Sample::of(elapsed, operations) })
    }

    pub(crate) fn resident_bytes(&self) -> Result<f64> {
        self.bytes("VmRSS")
    }

    pub(crate) fn peak_bytes(&self) -> Result<f64> {
        self.bytes("VmHWM")
    }

    fn bytes(&self, field: &str) -> Result<f64> {
        self.0.iter().map(|id| Ok(status(*id, field)? * 1024.0)).sum()
    }

    fn cpu_seconds(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for id in &self.0 {
            for thread in fs::read_dir(format!("/proc/{id}/task"))? {
                nanoseconds +=
                    first_number(&fs::read_to_string(thread?.path().join("schedstat"))?)?;
            }
        }
        Ok(nanoseconds / 1e9)
    }
}

fn status(id: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).context("this needs Linux")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    first_number(value.with_context(|| format!("process {id} has no {field}"))?)
}

fn first_number(text: &str) -> Result<f64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}
