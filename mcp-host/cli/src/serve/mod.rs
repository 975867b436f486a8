//! The `serve` command.

mod args;
mod setup;
mod triggers;

use std::convert::Infallible;
use std::sync::Arc;

use mcp_host::ErrorKind;
use mcp_host_gateway::{Error, Gateway};
use parking_lot::RwLock;
use serde_json::json;
use tokio::runtime::Builder;
use tokio::sync::Notify;

pub(crate) use self::args::ServeArgs;
use self::setup::{CurrentVariables, Setup};
use self::triggers::Triggers;
use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome, Problem};
use crate::login::Login;
use crate::signals::{self, Signals};
use crate::ui;

struct Service<'a> {
    args: &'a ServeArgs,
    context: &'a Context,
    gateway: Gateway,
    variables: Arc<CurrentVariables>,
}

pub(crate) fn run(args: &ServeArgs, context: &Context) -> Outcome {
    check_options(args, context)?;
    let builder = match args.listen {
        Some(_) => Builder::new_multi_thread(),
        None => Builder::new_current_thread(),
    };
    signals::block_on(builder, async |signals| start(args, context, signals).await)
}

fn check_options(args: &ServeArgs, context: &Context) -> Result<(), Problem> {
    let options = &context.options;
    let is_url = args.server().is_some_and(|typed| crate::context::server_id(typed) != typed);
    let names_agent =
        options.agent_id.is_some() || options.agent_dir.is_some() || options.passthrough;
    let is_guarded = args.agents.is_some() || args.token_env.is_some();
    Err(if options.project {
        Problem::usage("`serve` looks for no files, so it takes no --project")
            .with_help("name the files with -c")
    } else if context.config_files().is_empty() && options.stdio.is_none() && !is_url {
        Problem::usage("`serve` looks for no config, since it might find itself there")
            .with_help("give -c FILE, --stdio 'COMMAND' or --server URL")
    } else if args.agents.is_some() && names_agent {
        Problem::usage(
            "with --agents, each agent's id, `dir` and `passthrough` come from that file",
        )
    } else if args.listen.is_some() && context.metadata()?.is_some() {
        Problem::usage(
            "with --listen, a caller's headers come from its request, not from -H or --metadata",
        )
    } else if args.listen.is_some() && !is_guarded && !args.open {
        Problem::usage("with no token, whoever can connect could use your servers and their keys")
            .with_help(
                "add --token-env VAR or --agents FILE; or --open, to let in every account on \
                 this machine",
            )
    } else {
        return Ok(());
    })
}

async fn start(args: &ServeArgs, context: &Context, signals: &mut Signals) -> Outcome {
    let files = [
        context.config_files(),
        context.options.env_file.clone(),
        Vec::from_iter(args.agents.clone()),
    ];
    let triggers = Triggers::new(files.concat()).map_err(Problem::no_room)?;
    let setup = Setup::read(args, context)?;
    let variables = Arc::new(CurrentVariables(RwLock::new(Arc::clone(&setup.variables))));
    let scope = context.scope(Arc::clone(&variables))?;
    // Only a bridge is sure to run where its user sits, and to open just one browser.
    let login = if args.listen.is_none() && args.server().is_some() {
        Login::Browser
    } else {
        Login::Never
    };
    let mut gateway = None;
    let session = context.session(setup.config.clone(), scope, login, |host| {
        Ok(gateway.insert(args.gateway(host).map_err(problem)?).host().clone())
    })?;
    let service =
        Service { args, context, gateway: gateway.expect("the host was built"), variables };
    let outcome = service.run(setup, triggers, signals).await;
    session.close_unless(signals, outcome).await
}

impl Service<'_> {
    /// SIGTERM drains. Ctrl-C, or a second signal, cancels what is in flight.
    async fn run(&self, setup: Setup, triggers: Triggers, signals: &mut Signals) -> Outcome {
        let agents = setup.admit(&self.gateway, self.context, self.args)?;
        setup.warn(&agents, self.args);
        let drain = Notify::new();
        let stop = async {
            let first = signals.next().await;
            if first != Exit::Terminated {
                return first;
            }
            tracing::info!("finishing the requests in flight");
            drain.notify_one();
            signals.next().await
        };
        tokio::select! {
            served = self.serve(drain.notified()) => Ok(served.map(|()| Exit::Done)?),
            exit = stop => Err(Failure::Stopped(exit)),
            never = self.keep_reloading(triggers) => match never {},
        }
    }

    async fn serve(&self, drain: impl Future<Output = ()>) -> Result<(), Problem> {
        let Some(address) = self.args.listen else {
            let caller =
                self.context.caller(self.gateway.host(), self.context.metadata()?.as_ref())?;
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            return self.gateway.serve_stdio(&caller, input, output, drain).await.map_err(broken);
        };
        let listener = self.gateway.bind(address).await.map_err(problem)?;
        let address = listener.address().to_string();
        ui::announce(&format!("listening on http://{address}"), json!({"address": address}));
        listener.serve(drain).await.map_err(broken)
    }

    async fn keep_reloading(&self, mut triggers: Triggers) -> Infallible {
        loop {
            triggers.next().await;
            match self.reload() {
                Ok(()) => tracing::info!("reloaded"),
                Err(problem) => {
                    tracing::error!("not reloaded, so nothing has changed: {}", problem.message())
                }
            }
        }
    }

    fn reload(&self) -> Result<(), Problem> {
        let setup = Setup::read(self.args, self.context)?;
        // First, so that an agent which is being narrowed never sees a server that is being added.
        let agents = setup.admit(&self.gateway, self.context, self.args)?;
        *self.variables.0.write() = Arc::clone(&setup.variables);
        self.gateway.host().reload(setup.config.clone());
        setup.warn(&agents, self.args);
        Ok(())
    }
}

/// Why the gateway can't start or reload.
fn problem(error: Error) -> Problem {
    let problem = Problem::usage(with_cause(&error));
    match error.kind() {
        mcp_host_gateway::ErrorKind::Unguarded => {
            problem.with_help("use --token-env VAR or --agents FILE in place of --open")
        }
        _ => problem,
    }
}

/// Why the gateway can't go on.
fn broken(error: Error) -> Problem {
    Problem::new(ErrorKind::Connect, with_cause(&error))
}

fn with_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"))
}
