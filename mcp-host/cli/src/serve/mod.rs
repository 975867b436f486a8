//! The `serve` command.

mod args;
mod setup;
mod triggers;

use std::convert::Infallible;
use std::sync::Arc;

use mcp_host::config::Scope;
use mcp_host::{Caller, ErrorKind};
use mcp_host_gateway::{Error, Gateway};
use parking_lot::RwLock;
use tokio::runtime::Builder;
use tokio::sync::Notify;

pub(crate) use self::args::ServeArgs;
use self::setup::{CurrentVariables, Setup};
use self::triggers::Triggers;
use crate::context::Context;
use crate::failure::{Exit, Failure, Outcome, Problem};
use crate::logging::Format;
use crate::login::Login;
use crate::signals::Signals;
use crate::ui;

struct Service<'a> {
    args: &'a ServeArgs,
    context: &'a Context,
    gateway: Gateway,
    variables: Arc<CurrentVariables>,
}

pub(crate) fn run(args: &ServeArgs, context: &Context) -> Outcome {
    check_options(args, context)?;
    let mut builder = if args.listen.is_some() {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build().map_err(no_room)?;
    let outcome = runtime.block_on(start(args, context));
    // A thread may still be blocked on stdin.
    runtime.shutdown_background();
    outcome
}

fn check_options(args: &ServeArgs, context: &Context) -> Result<(), Problem> {
    let options = &context.options;
    let is_url = args.server().is_some_and(|typed| crate::context::server_id(typed) != typed);
    let names_agent =
        options.agent_id.is_some() || options.agent_dir.is_some() || options.passthrough;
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
    } else {
        return Ok(());
    })
}

async fn start(args: &ServeArgs, context: &Context) -> Outcome {
    let mut signals = Signals::catch().map_err(no_room)?;
    let files = [
        context.config_files(),
        context.options.env_file.clone(),
        Vec::from_iter(args.agents.clone()),
    ];
    let triggers = Triggers::new(files.concat()).map_err(no_room)?;
    let setup = Setup::read(args, context)?;
    let variables = Arc::new(CurrentVariables(RwLock::new(Arc::clone(&setup.variables))));
    let scope = Scope::new().variables(Arc::clone(&variables)).inputs(context.inputs()?);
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
    let outcome = service.run(setup, triggers, &mut signals).await;
    tokio::select! {
        outcome = session.close(outcome) => outcome,
        exit = signals.next() => Err(Failure::Stopped(exit)),
    }
}

impl Service<'_> {
    /// SIGTERM drains. Ctrl-C, or a second signal, cancels what is in flight.
    async fn run(&self, setup: Setup, triggers: Triggers, signals: &mut Signals) -> Outcome {
        setup.admit(&self.gateway, self.context, self.args)?;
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
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            return self
                .gateway
                .serve_stdio(&self.caller()?, input, output, drain)
                .await
                .map_err(broken);
        };
        let listener = self.gateway.bind(address).await.map_err(problem)?;
        // Scripts wait for this line, so it is written at every log level.
        let ready = format!("listening on http://{}", listener.address());
        ui::write_stderr(&match self.args.log_format(&self.context.options) {
            Format::Text => format!("{ready}\n"),
            Format::Json => {
                let now =
                    humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
                format!(
                    "{}\n",
                    serde_json::json!({"timestamp": now, "level": "INFO", "message": ready})
                )
            }
        });
        listener.serve(drain).await.map_err(broken)
    }

    fn caller(&self) -> Result<Caller, Problem> {
        let agent = self.gateway.host().agent(self.context.agent()?)?;
        let Some(metadata) = self.context.metadata()? else { return Ok(Caller::clone(&agent)) };
        if !self.context.options.passthrough {
            tracing::warn!("without --passthrough, the caller's headers reach no server");
        }
        Ok(agent.caller(&metadata)?)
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
        *self.variables.0.write() = Arc::clone(&setup.variables);
        self.gateway.host().reload(setup.config.clone());
        setup.admit(&self.gateway, self.context, self.args)
    }
}

/// Why the gateway can't start or reload.
fn problem(error: Error) -> Problem {
    let problem = Problem::usage(with_cause(&error));
    match error.kind() {
        mcp_host_gateway::ErrorKind::Unguarded => {
            problem.with_help("add --token-env VAR, or --agents FILE")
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

fn no_room(error: std::io::Error) -> Problem {
    Problem::new(ErrorKind::Overloaded, format!("can't start: {error}"))
}
