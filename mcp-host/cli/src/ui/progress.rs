//! A spinner on stderr, which becomes a bar once the amount of work is known.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;

use super::inline;

const STEPS: u64 = 1000;
const SPINNER: &str = "{spinner:.cyan} {wide_msg}";
const BAR: &str = "{spinner:.cyan} {bar:28.cyan/dim} {percent:>3}% {wide_msg}";
/// Work that is done sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(150);

static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);
static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// Shows that work goes on until it is dropped: on a terminal only, and not with `-q`.
pub(crate) struct Progress(Option<tokio::task::JoinHandle<()>>);

impl Progress {
    pub(crate) fn start(message: &str) -> Self {
        if !console::user_attended_stderr() || !tracing::enabled!(tracing::Level::WARN) {
            return Self(None);
        }
        let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::hidden());
        *SHOWN.lock() = Some(bar.with_style(style(SPINNER)).with_message(inline(message)));
        Self(Some(tokio::spawn(async {
            tokio::time::sleep(PATIENCE).await;
            loop {
                with_bar(draw);
                tokio::time::sleep(Duration::from_millis(80)).await;
            }
        })))
    }

    /// Shows what a server says of its progress.
    pub(crate) fn report(progress: mcp_host::Progress) {
        with_bar(|bar| {
            if let Some(total) = progress.total().filter(|total| *total > 0.0) {
                bar.set_style(style(BAR));
                bar.set_position((progress.done() / total * STEPS as f64) as u64);
            }
            if let Some(message) = progress.message() {
                bar.set_message(inline(message));
            }
        });
    }

    /// Takes the display away while a person is being asked, until the result is dropped.
    pub(crate) fn pause() -> Paused {
        IS_PAUSED.store(true, Ordering::Relaxed);
        with_bar(|bar| {
            bar.finish_and_clear();
            bar.set_draw_target(ProgressDrawTarget::hidden());
            bar.reset();
        });
        Paused
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(ticker) = &self.0 {
            ticker.abort();
            SHOWN.lock().take().iter().for_each(ProgressBar::finish_and_clear);
        }
    }
}

pub(crate) struct Paused;

impl Drop for Paused {
    fn drop(&mut self) {
        IS_PAUSED.store(false, Ordering::Relaxed);
    }
}

fn draw(bar: &ProgressBar) {
    if bar.is_hidden() && !IS_PAUSED.load(Ordering::Relaxed) {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    bar.tick();
}

fn with_bar(change: impl FnOnce(&ProgressBar)) {
    if let Some(bar) = &*SHOWN.lock() {
        change(bar);
        park_cursor(bar);
    }
}

/// At the end of the line, the terminal's echo of Ctrl-C would wrap, and the wrong line be cleared.
fn park_cursor(bar: &ProgressBar) {
    if !bar.is_hidden() {
        _ = console::Term::stderr().write_str("\r");
    }
}

/// Runs `write` with the display out of its way.
pub(super) fn suspended(write: impl FnOnce()) {
    let bar = SHOWN.lock().clone();
    match bar {
        Some(bar) => {
            bar.suspend(write);
            park_cursor(&bar);
        }
        None => write(),
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are constants")
}
