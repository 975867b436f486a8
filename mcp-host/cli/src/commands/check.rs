//! `check`: each server's state and why, without starting anything.

use console::style;
use mcp_host::config::State;
use mcp_host::protocol::escape_controls;

use super::inventory::{self, Entry, Inventory};
use crate::context::{Context, Search};
use crate::failure::{Exit, Outcome};
use crate::ui::{self, Table};

pub(super) fn run(context: &Context, allow_missing: bool) -> Outcome {
    context.warn_of_caller()?;
    let config = context.load_config(Search::UserAndProject)?;
    let report = config.check(&context.agent_scope()?);
    let scope = context.scope(context.variables()?)?;
    let of_rules = context.options.control.read(&config, &scope)?.into_warnings();
    let entry = |resolution| Entry::new(resolution, context.options.timeout);
    let entries: Vec<_> = report.servers().iter().map(entry).collect();
    let exit = match report.state() {
        State::Invalid => Exit::Invalid,
        State::Skipped if !allow_missing => Exit::Unavailable,
        _ => Exit::Done,
    };
    if context.options.json {
        let of_files = [config.file_diagnostics(), &of_rules].concat();
        ui::print(ui::json(&Inventory::new(&entries, &of_files)))?;
        return Ok(exit);
    }
    report.diagnostics().chain(&of_rules).for_each(ui::show_diagnostic);
    ui::print(inventory::report(&table(&entries), &entries))?;
    if !context.options.project && entries.iter().any(|entry| is_found_here(context, entry)) {
        ui::note("other commands use this directory's files only with --project");
    }
    Ok(exit)
}

/// Discovery gives relative paths for the current directory's files alone.
fn is_found_here(context: &Context, entry: &Entry) -> bool {
    let source = entry.resolution.spec().file();
    source.is_some_and(|path| path.is_relative()) && context.config_files().is_empty()
}

fn table(entries: &[Entry]) -> Table {
    let mut table = Table::headed(&["SERVER", "STATE", "TRANSPORT", "SOURCE"]);
    for entry in entries {
        let source = entry.source.as_deref().map_or("the command line".into(), ui::short_path);
        table.row(entry.cells().into_iter().chain([source]));
        if entry.resolution.state() != State::Disabled {
            table.remarks(entry.reason.iter().map(|reason| escape_controls(reason).into_owned()));
        }
        let hides = |file: &String| format!("hides the entry in {}", ui::short_path(file));
        table.remarks(entry.hides.iter().map(|file| style(hides(file)).dim().to_string()));
    }
    table
}
