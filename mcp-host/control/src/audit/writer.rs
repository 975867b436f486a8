//! Gets lines to the operating system, and tells each caller whether theirs got there.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// How much may wait, and for how long, while a pipe's reader is not reading.
const PENDING_BYTES: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(5);
const RESERVED_BYTES: usize = 64 << 10;

pub(super) struct Writer {
    shared: Arc<Shared>,
    /// The file that is reopened. A pipe or a device has none.
    path: Option<PathBuf>,
    /// A write to a pipe can block, so a thread does it. That ends when this is dropped.
    thread: Option<mpsc::SyncSender<()>>,
}

struct Shared {
    pending: Mutex<Batch>,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    is_written: Arc<SetOnce<bool>>,
}

struct Output {
    sink: Box<dyn Write + Send>,
    /// The last line has no end.
    is_torn: bool,
    is_failing: bool,
}

impl Writer {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = append_to(path)?;
        if !file.metadata()?.is_file() {
            return Self::on_thread(Box::new(file));
        }
        let shared = Shared::new(Box::new(file), ends_torn(path));
        Ok(Self { shared, path: Some(std::path::absolute(path)?), thread: None })
    }

    pub(super) fn on_thread(sink: Box<dyn Write + Send>) -> io::Result<Self> {
        let (shared, (wake, wakes)) = (Shared::new(sink, false), mpsc::sync_channel(1));
        let flusher = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("mcp-host-audit".into());
        thread.spawn(move || wakes.iter().for_each(|()| flusher.flush()))?;
        Ok(Self { shared, path: None, thread: Some(wake) })
    }

    pub(super) fn reopen(&self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let file = append_to(path)?;
        let mut output = self.shared.output.lock();
        (output.sink, output.is_torn) = (Box::new(file), ends_torn(path));
        Ok(())
    }

    /// Whether the operating system has taken all of `line`.
    pub(super) async fn write(&self, line: &[u8]) -> bool {
        let Some(is_written) = self.queue(line) else { return false };
        let flush = FlushOnDrop(self, &is_written);
        // Under load other calls add their lines meanwhile, and one system call writes them all.
        tokio::task::yield_now().await;
        drop(flush);
        match is_written.get() {
            Some(is_written) => *is_written,
            None => tokio::time::timeout(PATIENCE, is_written.wait()).await == Ok(&true),
        }
    }

    /// As `write`, for a caller that can't wait for the answer.
    pub(super) fn post(&self, line: &[u8]) {
        self.queue(line);
        self.flush();
    }

    fn queue(&self, line: &[u8]) -> Option<Arc<SetOnce<bool>>> {
        let mut batch = self.shared.pending.lock();
        if self.thread.is_some() && batch.lines.len() > PENDING_BYTES {
            return None;
        }
        batch.lines.extend_from_slice(line);
        batch.lines.push(b'\n');
        Some(Arc::clone(&batch.is_written))
    }

    fn flush(&self) {
        match &self.thread {
            // If the channel is full, the thread is about to flush anyway.
            Some(wake) => drop(wake.try_send(())),
            None => self.shared.flush(),
        }
    }
}

/// So that a line does not stay behind if its caller is dropped.
struct FlushOnDrop<'w>(&'w Writer, &'w SetOnce<bool>);

impl Drop for FlushOnDrop<'_> {
    fn drop(&mut self) {
        if !self.1.initialized() {
            self.0.flush();
        }
    }
}

impl Shared {
    fn new(sink: Box<dyn Write + Send>, is_torn: bool) -> Arc<Self> {
        let output = Mutex::new(Output { sink, is_torn, is_failing: false });
        Arc::new(Self { pending: Mutex::default(), output })
    }

    fn flush(&self) {
        let mut output = self.output.lock();
        let batch = {
            let mut pending = self.pending.lock();
            if pending.lines.is_empty() {
                return;
            }
            // The next batch is likely to be about as long.
            let lines = Vec::with_capacity(pending.lines.len().min(RESERVED_BYTES));
            std::mem::replace(&mut *pending, Batch { lines, ..Batch::default() })
        };
        let result = output.append(&batch.lines);
        match (&result, output.is_failing) {
            (Err(error), false) => {
                tracing::error!("the audit log can't be written, so calls are refused: {error}");
            }
            (Ok(()), true) => tracing::warn!("the audit log can be written again"),
            _ => {}
        }
        output.is_failing = result.is_err();
        let _ = batch.is_written.set(result.is_ok());
    }
}

impl Output {
    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_torn {
            self.write_all(b"\n")?;
        }
        self.write_all(lines)?;
        self.flush()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.sink.write(bytes)?;
        if let Some(last) = bytes[..written].last() {
            self.is_torn = *last != b'\n';
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}

fn ends_torn(path: &Path) -> bool {
    let mut last = [b'\n'];
    let read = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)
    });
    read.is_ok() && last != [b'\n']
}
