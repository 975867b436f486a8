//! The server as a process: its arguments, its record file and its signals.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use crate::engine::{Engine, Recorder, Transport};
use crate::{Event, Script, Start, wire};

pub(crate) const SCRIPT_FILE: &str = "script.json";
pub(crate) const RECORD_FILE: &str = "record.jsonl";

#[derive(Default)]
struct Options {
    dir: Option<PathBuf>,
    script: Option<String>,
    transport: Transport,
    launched: bool,
    rest: Vec<String>,
}

impl Options {
    fn parse() -> Self {
        let mut options = Self::default();
        for arg in env::args().skip(1) {
            match arg.split_once('=').unwrap_or((&arg, "")) {
                ("--kit-dir", dir) => options.dir = Some(dir.into()),
                ("--kit-script", script) => options.script = Some(script.into()),
                ("--kit-http", _) => options.transport = Transport::Streamable,
                ("--kit-sse", _) => options.transport = Transport::Sse,
                ("--kit-launched", _) => options.launched = true,
                _ => options.rest.push(arg),
            }
        }
        options
    }

    fn script(&self) -> io::Result<Script> {
        Ok(match (&self.script, &self.dir) {
            (Some(text), _) => serde_json::from_str(text)?,
            (None, Some(dir)) => serde_json::from_slice(&fs::read(dir.join(SCRIPT_FILE))?)?,
            (None, None) => Script::default(),
        })
    }
}

/// Runs the server that this process's arguments describe.
pub fn main() -> io::Result<()> {
    let options = Options::parse();
    let script = options.script()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let launches = script.launcher && !options.launched;
    // Listen before the start is recorded: a test may signal as soon as it sees that.
    #[cfg(unix)]
    let terminations = (!launches)
        .then(|| tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()))
        .transpose()?;

    let (recorder, start) = match &options.dir {
        Some(dir) => record_start(dir, &options.rest)?,
        None => (Recorder::Nowhere, 1),
    };
    if launches {
        let mut server = Command::new(env::current_exe()?);
        let status = server.args(env::args_os().skip(1)).arg("--kit-launched").status()?;
        process::exit(status.code().unwrap_or(1));
    }
    if let Some(dir) = options.dir {
        thread::spawn(move || exit_when_removed(&dir));
    }
    let engine = Arc::new(Engine::new(script, options.transport, recorder, Some(start)));
    #[cfg(unix)]
    if let Some(terminations) = terminations {
        runtime.spawn(heed(terminations, engine.clone()));
    }
    if options.transport == Transport::Stdio {
        runtime.block_on(wire::stdio::serve(engine));
        return Ok(());
    }
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    writeln!(io::stdout(), "listening on http://{}", listener.local_addr()?)?;
    runtime.block_on(wire::http::serve(engine, listener))
}

/// Records this start and returns its number.
fn record_start(dir: &Path, args: &[String]) -> io::Result<(Recorder, usize)> {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let append = |name| File::options().create(true).append(true).open(dir.join(name));
    let mut starts = append("starts")?;
    starts.lock()?;
    starts.write_all(b".")?;
    let recorder = Recorder::File(append(RECORD_FILE)?);
    recorder.push(Event::Started(Start {
        pid: process::id(),
        args: args.to_vec(),
        env: env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect(),
        cwd: env::current_dir()?,
    }));
    Ok((recorder, starts.metadata()?.len() as usize))
}

/// Keeps a failed test from leaving a stubborn child behind.
fn exit_when_removed(dir: &Path) {
    while dir.exists() {
        thread::sleep(Duration::from_millis(500));
    }
    process::exit(0);
}

#[cfg(unix)]
async fn heed(mut terminations: tokio::signal::unix::Signal, engine: Arc<Engine>) {
    while terminations.recv().await.is_some() {
        engine.record(Event::Terminated(process::id()));
        if !engine.script().stubborn {
            process::exit(143);
        }
    }
}

/// Whether a process is running. One that has ended and awaits its parent is not. Unix only.
pub fn process_is_alive(pid: u32) -> bool {
    let state = if cfg!(target_os = "linux") {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(") ").next().unwrap_or_default().to_owned()
    } else {
        let output = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
        String::from_utf8_lossy(&output.expect("cannot run ps").stdout).trim().to_owned()
    };
    !state.is_empty() && !state.starts_with(['Z', 'X'])
}
