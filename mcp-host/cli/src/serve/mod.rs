//! The `serve` command.

use crate::context::Context;
use crate::failure::{Outcome, Problem};
use crate::logging::Format;
use crate::options::Options;

#[derive(clap::Args)]
pub(crate) struct ServeArgs {}

impl ServeArgs {
    /// What was typed for `--server`, which may be a URL.
    pub(crate) fn server(&self) -> Option<&str> {
        None
    }

    pub(crate) fn log_format(&self, options: &Options) -> Format {
        if options.json { Format::Json } else { Format::Text }
    }
}

pub(crate) fn run(_args: &ServeArgs, _context: &Context) -> Outcome {
    Err(Problem::usage("this command is not built yet").into())
}
