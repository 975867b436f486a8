//! Questions for the person at the terminal.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use tokio::sync::{Mutex, oneshot};

use super::write_stderr;

pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The next line of stdin, or `None` at its end.
pub(crate) async fn read_line() -> Option<String> {
    /// A read can't be called off, so one that was abandoned serves the next question.
    static PENDING: LazyLock<Mutex<Option<oneshot::Receiver<String>>>> =
        LazyLock::new(Mutex::default);
    let mut pending = PENDING.lock().await;
    let reading = pending.get_or_insert_with(|| {
        let (sender, line) = oneshot::channel();
        std::thread::spawn(move || io::stdin().lines().next()?.ok().map(|line| sender.send(line)));
        line
    });
    let line = reading.await.ok();
    *pending = None;
    line
}

pub(crate) async fn ask(question: &str) -> Option<String> {
    write_stderr(question);
    let open = OpenLine;
    let answer = read_line().await?;
    std::mem::forget(open);
    Some(answer)
}

/// Ends the line of a question that gets no answer.
struct OpenLine;

impl Drop for OpenLine {
    fn drop(&mut self) {
        write_stderr("\n");
    }
}

/// Asks without showing what is typed.
pub(crate) async fn ask_hidden(question: &str) -> Option<String> {
    write_stderr(question);
    match tokio::task::spawn_blocking(rpassword::read_password).await.ok()? {
        // Ctrl-C has been raised as a signal, which is about to drop this future.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => std::future::pending().await,
        answer => answer.ok(),
    }
}
