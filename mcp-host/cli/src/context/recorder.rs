//! The files of `--trace` and `--wire`.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_host::{HostBuilder, Trace};
use parking_lot::Mutex;
use serde::Serialize;

use crate::failure::Problem;
use crate::ui;

#[derive(Default)]
pub(super) struct Recorder {
    trace: Option<Arc<Output>>,
    /// The events so far, unless they are written as they happen.
    document: Option<Arc<Mutex<Trace>>>,
    wire: Option<Arc<Output>>,
}

impl Recorder {
    pub(super) fn open(trace: Option<&Path>, wire: Option<&Path>) -> Result<Self, Problem> {
        if trace.is_some() && trace == wire {
            return Err(Problem::usage("--trace and --wire need a file each"));
        }
        let is_lines =
            |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl"));
        Ok(Self {
            document: trace.filter(|path| !is_lines(path)).map(|_| Arc::default()),
            trace: trace.map(Output::create).transpose()?,
            wire: wire.map(Output::create).transpose()?,
        })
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
            output.write_line(&*document.lock());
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
