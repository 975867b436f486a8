//! One module for each command.

use crate::args::Command;
use crate::context::Context;
use crate::failure::{Outcome, Problem};

pub(crate) fn run(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Serve(args) => crate::serve::run(args, context),
        _ => Err(Problem::usage("this command is not built yet").into()),
    }
}
