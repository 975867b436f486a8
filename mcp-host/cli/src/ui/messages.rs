//! Errors, warnings and notes, on stderr.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use console::Style;
use mcp_host::config::{Diagnostic, Level};
use mcp_host::protocol::escape_controls;
use serde::Serialize;
use serde_json::json;

use super::write_stderr;

static IS_JSON_LOG: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(crate) enum Label {
    Error,
    Warning,
    Help,
    Note,
    Info,
    Debug,
}

impl Label {
    fn parts(self) -> (&'static str, Style) {
        let style = Style::new().for_stderr();
        match self {
            Self::Error => ("error:", style.red().bold()),
            Self::Warning => ("warning:", style.yellow().bold()),
            Self::Help => ("help:", style.cyan().bold()),
            Self::Note => ("note:", style.cyan().bold()),
            Self::Info => ("info:", style.green()),
            Self::Debug => ("debug:", style.dim()),
        }
    }
}

/// From now on, every line on stderr is a JSON object.
pub(crate) fn start_json_log() {
    IS_JSON_LOG.store(true, Ordering::Relaxed);
}

pub(crate) fn is_json_log() -> bool {
    IS_JSON_LOG.load(Ordering::Relaxed)
}

/// A line of that log which no level silences. `fields` is an object that has `message`.
pub(crate) fn log_json(label: Label, fields: &impl Serialize) {
    write_stderr(&json_record(label, fields));
}

fn json_record(label: Label, fields: &impl Serialize) -> String {
    let mut line = json!(fields);
    line["timestamp"] = humantime::format_rfc3339_micros(SystemTime::now()).to_string().into();
    line["level"] = json!(match label {
        Label::Error => "ERROR",
        Label::Warning => "WARN",
        Label::Help | Label::Note | Label::Info => "INFO",
        Label::Debug => "DEBUG",
    });
    format!("{line}\n")
}

/// Text that is written at every log level, and without a label.
pub(crate) fn announce(text: &str, mut fields: serde_json::Value) {
    if !is_json_log() {
        return write_stderr(&format!("{text}\n"));
    }
    fields["message"] = text.trim_end().into();
    log_json(Label::Info, &fields);
}

pub(crate) fn tell(label: Label, message: &str) {
    write_stderr(&labelled(label, message));
}

/// Later lines are indented, so that outside text can't pass for a message of ours.
pub(super) fn labelled(label: Label, message: &str) -> String {
    if is_json_log() {
        return json_record(label, &json!({"message": message}));
    }
    let (word, style) = label.parts();
    let message = escape_controls(message.trim_end()).replace('\n', "\n    ");
    format!("{} {message}\n", style.apply_to(word))
}

/// Something worth knowing, which is silenced together with warnings.
pub(crate) fn note(message: &str) {
    if tracing::enabled!(tracing::Level::WARN) {
        tell(Label::Note, message);
    }
}

/// A diagnostic on one line, for commands whose subject is not the config.
pub(crate) fn warn_briefly(diagnostic: &Diagnostic) {
    let file = diagnostic.file().map(|file| super::short_path(&file.display().to_string()));
    let line = diagnostic.line().map(|line| format!(":{line}")).unwrap_or_default();
    let place = file.map(|file| format!(" ({file}{line})")).unwrap_or_default();
    tracing::warn!(server = diagnostic.server_id(), "{}{place}", diagnostic.message());
}

pub(crate) fn show_diagnostic(diagnostic: &Diagnostic) {
    let is_error = diagnostic.level() == Level::Error;
    if !is_error && !tracing::enabled!(tracing::Level::WARN) {
        return;
    }
    let (word, accent) = if is_error { Label::Error } else { Label::Warning }.parts();
    let (bold, frame) = (Style::new().for_stderr().bold(), Style::new().for_stderr().blue());
    let paint = |line: &str| {
        if let Some(message) = line.strip_prefix(word) {
            return format!("{}{}\n", accent.apply_to(word), bold.apply_to(message));
        }
        let margin = |c: char| c.is_ascii_digit() || c == ' ';
        let rest = line.trim_start_matches(margin);
        let rest =
            ["-->", "|", "="].iter().find_map(|mark| rest.strip_prefix(mark)).unwrap_or(line);
        let gutter = frame.apply_to(&line[..line.len() - rest.len()]);
        match rest.chars().all(|c| matches!(c, ' ' | '^')) {
            true => format!("{gutter}{}\n", accent.apply_to(rest)),
            false => format!("{gutter}{rest}\n"),
        }
    };
    write_stderr(&(diagnostic.to_string().lines().map(paint).collect::<String>() + "\n"));
}
