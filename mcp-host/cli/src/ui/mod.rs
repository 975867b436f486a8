//! Everything that reaches stdout, stderr or the person at the terminal.

mod ask;
mod messages;
mod output;
mod pages;
mod progress;
mod stderr;
mod table;

pub(crate) use ask::{ask, ask_hidden, can_ask, read_line};
pub(crate) use messages::{
    Label, announce, is_json_log, log_json, note, show_diagnostic, start_json_log, tell,
    warn_briefly,
};
pub(crate) use output::{
    Reader, counted, for_stdout, inline, json, json_for_terminal, json_line, print, print_async,
    short_path, width, wrapped,
};
pub(crate) use pages::show_required_pages;
pub(crate) use progress::Progress;
pub(crate) use stderr::{Stderr, flush_stderr, queue_stderr, write_stderr};
pub(crate) use table::Table;
