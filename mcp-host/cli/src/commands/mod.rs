//! What each command does.

mod auth;
mod batch;
mod check;
mod check_agents;
mod demo;
mod describe;
mod edit;
mod explain;
mod inventory;
#[cfg(unix)]
mod kept;
mod list;
mod lock;
mod manual;
mod request;
mod search;
mod status;
mod target;
mod tools;
mod watch;

use mcp_host::Prompt;

pub(crate) use self::edit::AddArgs;
pub(crate) use self::lock::LockArgs;
use crate::args::Command;
use crate::cache;
use crate::context::{Context, server_id};
use crate::failure::Outcome;

pub(crate) fn run(command: &Command, context: &Context) -> Outcome {
    let outcome = dispatch(command, context);
    // What a server lists may depend on who is logged in.
    if let Command::Login { server, .. } | Command::Logout { server } = command {
        cache::forget(server_id(server));
    }
    outcome
}

fn dispatch(command: &Command, context: &Context) -> Outcome {
    match command {
        Command::Check { allow_missing, agents: None } => check::run(context, *allow_missing),
        Command::Check { allow_missing, agents: Some(file) } => {
            check_agents::run(context, file, *allow_missing)
        }
        Command::Explain { server, reveal } => explain::run(context, server, *reveal),
        Command::Status(servers) => status::run(context, servers),
        Command::Tools(args) => tools::run(context, args),
        Command::Search(args) => search::run(context, args),
        Command::Resources(args) => list::run::<list::Readable>(context, args, None),
        Command::Prompts(args) => list::run::<Prompt>(context, args, None),
        Command::Describe(name) => describe::run(context, name),
        Command::Call(args) => request::call(context, args),
        Command::Read(args) => request::read(context, args),
        Command::Prompt(args) => request::prompt(context, args),
        Command::Request(args) => request::any(context, args),
        Command::Watch { server, uris } => watch::run(context, server, uris),
        Command::Batch(args) => batch::run(context, args),
        Command::Login { server, no_browser } => auth::login(context, server, *no_browser),
        Command::Logout { server } => auth::logout(context, server),
        Command::Lock(args) => lock::run(context, args),
        #[cfg(unix)]
        Command::Start { servers, idle } => kept::start(context, servers, *idle),
        #[cfg(unix)]
        Command::Ps => kept::ps(context),
        #[cfg(unix)]
        Command::Stop(servers) => kept::stop(context, servers),
        #[cfg(unix)]
        Command::KeepServers => crate::kept::run_background(),
        #[cfg(not(unix))]
        Command::Start { .. } | Command::Ps | Command::Stop(_) | Command::KeepServers => {
            Err(crate::failure::Problem::usage("servers can be kept only on Unix").into())
        }
        Command::Add(args) => edit::add(context, args),
        Command::Remove { server } => edit::remove(context, server),
        Command::Export => edit::export(context),
        Command::Serve(args) => crate::serve::run(args, context),
        Command::Demo => demo::run(context),
        Command::DemoServer { words } => demo::serve_stdio(words),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man => manual::man(),
    }
}
