//! The files of `--trace` and `--wire`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_host::{HostBuilder, Trace, TraceEvent};
use parking_lot::Mutex;
use serde::Serialize;

use crate::failure::Problem;
use crate::ui;

/// A trace that is one document stays in memory to the end, which a service may never reach.
const SERVICE_EVENTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Recorder {
    trace: Option<Arc<Output>>,
    /// The events so far, unless they are written as they happen.
    document: Option<Arc<Mutex<Document>>>,
    wire: Option<Arc<Output>>,
}

#[derive(Default)]
struct Document {
    trace: Trace,
    events: usize,
    is_bounded: bool,
}

impl Document {
    fn push(&mut self, event: TraceEvent) {
        self.events += 1;
        if !self.is_bounded || self.events <= SERVICE_EVENTS {
            self.trace.push(event);
        } else if self.events == SERVICE_EVENTS + 1 {
            tracing::warn!("the trace ends after {SERVICE_EVENTS} events; a .jsonl file gets all");
        }
    }
}

impl Recorder {
    pub(super) fn open(
        trace: Option<&Path>,
        wire: Option<&Path>,
        is_service: bool,
    ) -> Result<Self, Problem> {
        let is_lines =
            |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl"));
        let document = || Mutex::new(Document { is_bounded: is_service, ..Document::default() });
        let recorder = Self {
            document: trace.filter(|path| !is_lines(path)).map(|_| Arc::new(document())),
            trace: trace.map(Output::create).transpose()?,
            wire: wire.map(Output::create).transpose()?,
        };
        // Only a file that exists has a real path.
        let real = |path: Option<&Path>| path.filter(|path| path.is_file())?.canonicalize().ok();
        if real(trace).is_some() && real(trace) == real(wire) {
            return Err(Problem::usage("--trace and --wire need a file each"));
        }
        Ok(recorder)
    }

    pub(super) fn attach(&self, mut builder: HostBuilder) -> HostBuilder {
        if let Some(document) = self.document.clone() {
            builder = builder.trace(move |event| document.lock().push(event));
        } else if let Some(output) = self.trace.clone() {
            builder = builder.trace(move |event| output.write_line(&event));
        }
        match self.wire.clone() {
            Some(output) => builder.wire(move |record| output.write_line(&record)),
            None => builder,
        }
    }

    pub(super) fn finish(self) -> Result<(), Problem> {
        if let (Some(output), Some(document)) = (&self.trace, &self.document) {
            output.write_line(&document.lock().trace);
        }
        self.trace.iter().chain(&self.wire).try_for_each(|output| match &*output.error.lock() {
            Some(error) => Err(unwritable(&output.path, error)),
            None => Ok(()),
        })
    }
}

struct Output {
    path: PathBuf,
    file: File,
    error: Mutex<Option<io::Error>>,
}

impl Output {
    fn create(path: &Path) -> Result<Arc<Self>, Problem> {
        let file = File::create(path).map_err(|error| unwritable(path, &error))?;
        Ok(Arc::new(Self { path: path.to_owned(), file, error: Mutex::default() }))
    }

    fn write_line(&self, record: &impl Serialize) {
        if let Err(error) = (&self.file).write_all(ui::json_line(record).as_bytes()) {
            self.error.lock().get_or_insert(error);
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Problem {
    Problem::usage(format!("can't write {}: {error}", path.display()))
}
