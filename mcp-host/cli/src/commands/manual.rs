//! `completions` and `man`, which are made from the definition of the command line.

use clap::CommandFactory;

use crate::args::Cli;
use crate::completion;
use crate::failure::{Exit, Outcome, Problem};
use crate::ui;

pub(super) fn completions(shell: clap_complete::Shell) -> Outcome {
    ui::print(completion::script(shell)?)?;
    Ok(Exit::Done)
}

/// One page for everything: the program, and then each command with its own arguments.
pub(super) fn man() -> Outcome {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command().disable_help_subcommand(true))
        .render(&mut page)
        .map_err(Problem::usage)?;
    let mut page = String::from_utf8_lossy(&page)
        .replace(r"mcp\-host\-", "")
        .replace("(1)", "")
        .replace(".SH EXTRA", ".SH NOTES");
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_name();
        let mut command =
            command.clone().bin_name(format!("mcp-host {name}")).disable_help_flag(true);
        command.build();
        if command.get_arguments().next().is_none() {
            continue;
        }
        let man = clap_mangen::Man::new(command);
        let mut section = Vec::new();
        man.render_synopsis_section(&mut section).map_err(Problem::usage)?;
        man.render_options_section(&mut section).map_err(Problem::usage)?;
        let title = format!(".SH \"COMMAND {}\"", name.to_uppercase());
        page += &String::from_utf8_lossy(&section)
            .replace(".SH OPTIONS", ".PP")
            .replace(".SH ", ".SS ")
            .replace(".SS SYNOPSIS", &title);
    }
    ui::print(page)?;
    Ok(Exit::Done)
}
