//! Everything that reaches stdout, stderr or the person at the terminal.

mod ask;
mod messages;
mod output;
mod progress;
mod table;

pub(crate) use ask::{ask, ask_hidden, can_ask, read_line};
pub(crate) use messages::{
    Label, announce, is_json_log, log_json, note, show_diagnostic, start_json_log, tell,
    warn_briefly, write_stderr,
};
pub(crate) use output::{
    Reader, counted, for_stdout, inline, json, json_line, print, print_async, short_path, width,
    wrapped,
};
pub(crate) use progress::Progress;
pub(crate) use table::Table;
