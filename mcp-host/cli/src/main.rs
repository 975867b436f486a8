//! The `mcp-host` command: arguments in, text or JSON out. The rules are those of the libraries.

mod answers;
mod args;
mod arguments;
mod cache;
mod client;
mod commands;
mod completion;
mod content;
mod context;
mod dry_run;
mod failure;
mod help;
#[cfg(target_os = "linux")]
mod init;
mod input;
#[cfg(unix)]
mod kept;
mod logging;
mod login;
mod missing_inputs;
mod options;
mod questions;
mod schema;
mod serve;
mod shared_state;
mod signals;
mod ui;

use std::process::ExitCode;

use crate::args::{Cli, Command};
use crate::context::Context;
use crate::failure::{Exit, Outcome, Problem};

fn main() -> ExitCode {
    completion::answer_shell();
    #[cfg(target_os = "linux")]
    if let Some(exit) = init::run() {
        return exit;
    }
    let (outcome, as_json) = match Cli::from_process() {
        Ok(cli) => {
            let as_json = cli.options.json || matches!(cli.command, Command::Batch(_));
            (run(cli), as_json)
        }
        Err(error) => args::rejected(&error),
    };
    let exit = outcome.unwrap_or_else(|failure| failure.report(as_json));
    ui::flush_stderr();
    exit.into()
}

fn run(Cli { options, command }: Cli) -> Outcome {
    match &command {
        Command::Serve(args) => {
            logging::init(&options, args.log_format(&options), true);
            ui::queue_stderr().map_err(Problem::no_room)?;
        }
        _ => logging::init(&options, logging::Format::Text, false),
    }
    let context = Context::new(options, &command)?;
    let advise = |problem| match command {
        Command::Login { .. } => problem,
        _ => context.advise(problem),
    };
    let outcome = commands::run(&command, &context).map_err(|failure| failure.map(advise));
    match context.finish() {
        Ok(()) => outcome,
        Err(problem) => {
            problem.show();
            outcome.map(|exit| exit.max(Exit::Invalid))
        }
    }
}
