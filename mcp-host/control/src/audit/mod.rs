//! The audit log.

mod entry;
mod line;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;

pub(crate) use self::entry::Entry;
use self::line::Line;
use self::writer::Writer;

/// Over which refused tokens are summed up.
const FLOOD_PERIOD: Duration = Duration::from_secs(1);

/// Where decisions and outcomes are recorded, as JSON Lines. Clones write to the same place.
#[derive(Clone)]
pub struct AuditLog {
    shared: Arc<Shared>,
    has_arguments: bool,
}

struct Shared {
    writer: Writer,
    /// The refused tokens that have no record yet, or `None` if none came in the last period.
    refused: Mutex<Option<u64>>,
}

impl AuditLog {
    /// Appends to the file at `path`. A new one gets the mode 0600.
    ///
    /// # Errors
    ///
    /// The file can't be opened.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Writer::open(path.as_ref()).map(Self::of)
    }

    /// Writes to `sink`, such as stdout, from a thread that ends with the last clone.
    ///
    /// # Errors
    ///
    /// The thread can't be started.
    pub fn to_writer(sink: impl io::Write + Send + 'static) -> io::Result<Self> {
        Writer::on_thread(Box::new(sink)).map(Self::of)
    }

    fn of(writer: Writer) -> Self {
        Self {
            shared: Arc::new(Shared { writer, refused: Mutex::default() }),
            has_arguments: false,
        }
    }

    /// Whether decisions hold the arguments, with secrets replaced. By default they don't.
    #[must_use]
    pub fn with_arguments(self, has_arguments: bool) -> Self {
        Self { has_arguments, ..self }
    }

    /// Opens the file again, after it was renamed.
    ///
    /// # Errors
    ///
    /// It can't be opened. Records then go on to the old one.
    pub fn reopen(&self) -> io::Result<()> {
        self.shared.writer.reopen()
    }

    /// Records that the host's files were reloaded, or that this failed.
    pub fn record_reload(&self, is_ok: bool) {
        let outcome = if is_ok { "ok" } else { "failed" };
        self.shared.writer.post(&Line::new("reload").with("outcome", Some(outcome)).end());
    }

    /// Records that a request was turned away for its token. Those that follow within a second are
    /// summed up, by a task that ends after a second with none.
    pub fn record_refused_token(&self) {
        match &mut *self.shared.refused.lock() {
            Some(count) => return *count += 1,
            quiet => *quiet = Some(0),
        }
        self.shared.post_refused(1);
        let shared = Arc::downgrade(&self.shared);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(FLOOD_PERIOD).await;
                if !shared.upgrade().is_some_and(|shared| shared.sum_up_refused()) {
                    break;
                }
            }
        });
    }
}

impl Shared {
    /// Whether there were any.
    fn sum_up_refused(&self) -> bool {
        let mut refused = self.refused.lock();
        let count = refused.take().unwrap_or(0);
        if count > 0 {
            *refused = Some(0);
            self.post_refused(count);
        }
        count > 0
    }

    fn post_refused(&self, count: u64) {
        self.writer.post(&Line::new("refused_token").with("count", Some(count)).end());
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.sum_up_refused();
    }
}

impl fmt::Debug for AuditLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuditLog")
            .field("has_arguments", &self.has_arguments)
            .finish_non_exhaustive()
    }
}
