//! The files of `--trace` and `--wire`.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use mcp_host::{HostBuilder, Trace};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use crate::failure::Problem;
use crate::ui;

/// A disk that is nearly full takes some lines and refuses others, which must not flood the log.
const WARNING_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Recorder {
    trace: Option<Arc<Mutex<Output>>>,
    /// The events so far, unless they are written as they happen.
    document: Option<Arc<Mutex<Trace>>>,
    wire: Option<Arc<Mutex<Output>>>,
}

impl Recorder {
    /// Leaves what the files hold, until a host is there to fill them.
    pub(super) fn open(
        trace: Option<&Path>,
        wire: Option<&Path>,
        is_service: bool,
    ) -> Result<Self, Problem> {
        let is_document = trace.is_some_and(|path| {
            !is_stderr(path) && !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl"))
        });
        if is_document && is_service {
            return Err(Problem::usage(
                "`serve` writes its trace as it goes, so --trace needs a name that ends in .jsonl",
            ));
        }
        let recorder = Self {
            document: is_document.then(Arc::default),
            trace: trace.map(|path| Output::open(path, "mcp_events_dropped")).transpose()?,
            wire: wire.map(|path| Output::open(path, "dropped")).transpose()?,
        };
        // Only a file that exists has a real path.
        let real = |path: Option<&Path>| path.filter(|path| path.is_file())?.canonicalize().ok();
        if real(trace).is_some() && real(trace) == real(wire) {
            return Err(Problem::usage("--trace and --wire need a file each"));
        }
        Ok(recorder)
    }

    pub(super) fn attach(&self, mut builder: HostBuilder) -> Result<HostBuilder, Problem> {
        for output in self.trace.iter().chain(&self.wire) {
            let mut output = output.lock();
            output.clear().map_err(|error| unwritable(&output.path, &error))?;
        }
        if let Some(document) = self.document.clone() {
            builder = builder.trace(move |event| document.lock().push(event));
        } else if let Some(output) = self.trace.clone() {
            builder = builder.trace(move |event| output.lock().record(&event));
        }
        Ok(match self.wire.clone() {
            Some(output) => builder.wire(move |record| output.lock().record(&record)),
            None => builder,
        })
    }

    pub(super) fn finish(self) -> Result<(), Problem> {
        if let (Some(output), Some(document)) = (&self.trace, &self.document) {
            let mut output = output.lock();
            // An earlier run's trace is still there if this one never started.
            if output.length.is_none_or(|length| length == 0) {
                let line = ui::json_line(&*document.lock());
                output.write(&line).map_err(|error| unwritable(&output.path, &error))?;
            }
        }
        // A sink that is stuck on a pipe holds its lock, and the host has warned of it.
        let mut outputs = self.trace.iter().chain(&self.wire);
        outputs.try_for_each(|it| it.try_lock().map_or(Ok(()), |mut output| output.finish()))
    }
}

struct Output {
    path: PathBuf,
    /// `None` stands for stderr.
    file: Option<File>,
    /// Where the last whole line ends, in a regular file.
    length: Option<u64>,
    /// The `type` of the line that stands for lost ones.
    gap_type: &'static str,
    loss: Option<Loss>,
}

struct Loss {
    cause: io::Error,
    count: usize,
    /// How many of those the file does not mention yet.
    unmarked: usize,
    warned: Instant,
}

impl Output {
    fn open(path: &Path, gap_type: &'static str) -> Result<Arc<Mutex<Self>>, Problem> {
        let mut output =
            Self { path: path.to_owned(), file: None, length: None, gap_type, loss: None };
        if !is_stderr(path) {
            let mut options = fs::OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let file = options.create(true).write(true).truncate(false).open(path);
            let file = file.map_err(|error| unwritable(path, &error))?;
            output.length = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
            output.file = Some(file);
        }
        Ok(Arc::new(Mutex::new(output)))
    }

    /// Arguments and results are the user's own, also in a file that others could read before.
    fn clear(&mut self) -> io::Result<()> {
        let (Some(file), Some(length)) = (&self.file, &mut self.length) else { return Ok(()) };
        #[cfg(unix)]
        if let Err(error) =
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))
        {
            tracing::warn!("can't make {} private: {error}", self.path.display());
        }
        *length = 0;
        file.set_len(0)
    }

    /// A line is written whole or not at all.
    fn write(&mut self, line: &str) -> io::Result<()> {
        let Some(file) = &mut self.file else {
            return ui::Stderr.write_all(ui::json_for_terminal(line).as_bytes());
        };
        let written = file.write_all(line.as_bytes());
        match (&mut self.length, &written) {
            (Some(length), Ok(())) => *length += line.len() as u64,
            (Some(length), Err(_)) => {
                file.set_len(*length)?;
                file.seek(SeekFrom::Start(*length))?;
            }
            (None, _) => {}
        }
        written
    }

    fn record(&mut self, record: &impl Serialize) {
        let Err(cause) = self.mark_gap().and_then(|()| self.write(&ui::json_line(record))) else {
            return;
        };
        let is_news = self.loss.as_ref().is_none_or(|it| it.warned.elapsed() > WARNING_PERIOD);
        let loss =
            self.loss.get_or_insert(Loss { cause, count: 0, unmarked: 0, warned: Instant::now() });
        loss.count += 1;
        loss.unmarked += 1;
        if is_news {
            loss.warned = Instant::now();
            tracing::error!(
                "can't write {}, so events are being lost: {}",
                self.path.display(),
                loss.cause
            );
        }
    }

    fn mark_gap(&mut self) -> io::Result<()> {
        let Some(count @ 1..) = self.loss.as_ref().map(|loss| loss.unmarked) else { return Ok(()) };
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        self.write(&ui::json_line(&json!({"type": self.gap_type, "time": time, "count": count})))?;
        self.loss.iter_mut().for_each(|loss| loss.unmarked = 0);
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Problem> {
        _ = self.mark_gap();
        let Some(Loss { cause, count, .. }) = &self.loss else { return Ok(()) };
        Err(unwritable(&self.path, cause).and(format!("it lacks {}", ui::counted(*count, "event"))))
    }
}

fn is_stderr(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::usage(format!("can't write {}: {error}", path.display()))
}
