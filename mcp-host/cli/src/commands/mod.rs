//! What each command does.

mod auth;
mod batch;
mod check;
mod demo;
mod explain;
mod inventory;
mod list;
mod request;
mod status;

use clap::CommandFactory;
use mcp_host::{Prompt, Tool};

use crate::args::{Cli, Command};
use crate::context::Context;
use crate::failure::{Exit, Outcome, Problem};
use crate::ui;

pub(crate) fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Check { allow_missing } => check::run(context, *allow_missing),
        Command::Explain { server, reveal } => explain::run(context, server, *reveal),
        Command::Status(servers) => status::run(context, servers),
        Command::Tools(args) => list::run::<Tool>(context, args),
        Command::Resources(args) => list::run::<list::Readable>(context, args),
        Command::Prompts(args) => list::run::<Prompt>(context, args),
        Command::Call(args) => request::call(context, args),
        Command::Read(args) => request::read(context, args),
        Command::Prompt(args) => request::prompt(context, args),
        Command::Batch(args) => batch::run(context, args),
        Command::Login { server, no_browser } => auth::login(context, server, *no_browser),
        Command::Logout { server } => auth::logout(context, server),
        Command::Serve(args) => crate::serve::run(args, context),
        Command::Demo => demo::run(context),
        Command::DemoServer { words } => demo::serve_stdio(words),
        Command::Completions { shell } => completions(*shell),
        Command::Man => man(),
    }
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mcp-host", &mut script);
    ui::print(script)?;
    Ok(Exit::Done)
}

/// One page for everything: the program, and then each command with its own arguments.
fn man() -> Outcome {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command().disable_help_subcommand(true))
        .render(&mut page)
        .map_err(Problem::usage)?;
    let mut page = String::from_utf8_lossy(&page)
        .replace(r"mcp\-host\-", "")
        .replace("(1)", "")
        .replace(".SH EXTRA", ".SH NOTES");
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        if command.get_arguments().next().is_none() {
            continue;
        }
        let name = command.get_name();
        let man = clap_mangen::Man::new(
            command.clone().bin_name(format!("mcp-host {name}")).disable_help_flag(true),
        );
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
