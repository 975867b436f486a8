//! The frame of every command that connects: set a host up, do the work, and always clean up.

use mcp_host::config::{Input, Scope, State};
use mcp_host::{AgentHandle, Caller, Config, Handlers, Host, Server};
use serde_json::Value;

use crate::context::{Context, Search, Session, server_id};
use crate::failure::{Failure, Outcome, Problem};
use crate::login::Login;
use crate::signals::Signals;
use crate::{questions, ui};

/// What a command needs of its host.
pub(crate) struct Needs<'a> {
    /// The servers that it will use, as they were typed. None stands for all.
    pub(crate) servers: &'a [String],
    pub(crate) login: Login,
    /// Whether a person at the terminal is asked for missing inputs and for servers' questions.
    pub(crate) asks: bool,
}

impl<'a> Needs<'a> {
    pub(crate) fn servers(servers: &'a [String]) -> Self {
        Self { servers, login: Login::Never, asks: true }
    }

    pub(crate) fn server(server: &'a String) -> Self {
        Self::servers(std::slice::from_ref(server))
    }
}

pub(crate) struct Client<'a> {
    pub(crate) context: &'a Context,
    pub(crate) config: Config,
    pub(crate) host: Host,
    /// The caller of the options.
    pub(crate) metadata: Option<Value>,
}

/// Runs `work` with a host on the user's config.
pub(crate) fn run(
    context: &Context,
    needs: Needs<'_>,
    work: impl AsyncFnOnce(&Client<'_>) -> Outcome,
) -> Outcome {
    let metadata = context.metadata()?;
    let config = context.load_config(Search::User)?;
    for (spec, file) in config.servers().iter().filter_map(|spec| Some((spec, spec.file()?))) {
        tracing::debug!(server = spec.id(), "read from {} as {}", file.display(), spec.dialect());
    }
    let (variables, mut inputs) = (context.variables()?, context.inputs()?);
    let asks = needs.asks && ui::can_ask();
    until_stopped(async |session| {
        let wanted = if asks { inputs_of(&config, needs.servers) } else { Vec::new() };
        for input in wanted {
            if !inputs.contains_key(input.id()) {
                inputs.extend(ask_for(&input).await.map(|value| (input.id().to_owned(), value)));
            }
        }
        let scope = Scope::new().variables(variables).inputs(inputs);
        let handlers = if asks { questions::handlers() } else { Handlers::new() };
        let started = context.session(config.clone(), scope, needs.login, |host| {
            Ok(host.handlers(handlers).build())
        })?;
        let host = session.insert(started).host.clone();
        work(&Client { context, config, host, metadata }).await
    })
}

/// Runs `work` until it ends or a signal drops it, and closes the session that it has started.
/// A second signal cuts the cleanup short, which leaves the children to their guard.
pub(crate) fn until_stopped(work: impl AsyncFnOnce(&mut Option<Session>) -> Outcome) -> Outcome {
    let no_room =
        |error| Problem::new(mcp_host::ErrorKind::Overloaded, format!("can't start: {error}"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(no_room)?;
    let outcome = runtime.block_on(async {
        let mut signals = Signals::catch().map_err(no_room)?;
        let mut session = None;
        let outcome = tokio::select! {
            outcome = work(&mut session) => outcome,
            exit = signals.next() => Err(Failure::Stopped(exit)),
        };
        let Some(session) = session else { return outcome };
        tokio::select! {
            outcome = session.close(outcome) => outcome,
            exit = signals.next() => Err(Failure::Stopped(exit)),
        }
    });
    // A thread may still be blocked on a pipe or on the terminal.
    runtime.shutdown_background();
    outcome
}

fn inputs_of(config: &Config, servers: &[String]) -> Vec<Input> {
    if servers.is_empty() {
        return config.inputs();
    }
    let specs = servers.iter().filter_map(|name| config.server(server_id(name)));
    specs.cloned().collect::<Config>().inputs()
}

async fn ask_for(input: &Input) -> Option<String> {
    let what = input.description().map_or_else(|| ui::inline(input.id()), str::to_owned);
    let default = if input.default_value().is_some() { " (Enter for the default)" } else { "" };
    let question = format!("{}{default}: ", what.trim_end_matches([':', ' ']));
    let answer = match input.is_password() {
        true => ui::ask_hidden(&question).await,
        false => ui::ask(&question).await,
    };
    answer.filter(|answer| !answer.is_empty())
}

impl Client<'_> {
    /// The agent of the options.
    pub(crate) fn agent(&self) -> Result<AgentHandle, Problem> {
        if self.metadata.is_some() && !self.context.options.passthrough {
            tracing::warn!("without --passthrough, the caller's headers reach no server");
        }
        Ok(self.host.agent(self.context.agent()?)?)
    }

    /// That agent, working for the caller of the options if there is one.
    pub(crate) fn caller(&self) -> Result<Caller, Problem> {
        let agent = self.agent()?;
        Ok(self.metadata.as_ref().map_or(Ok(Caller::clone(&agent)), |it| agent.caller(it))?)
    }

    /// The servers with these names, or all, in the config's order.
    pub(crate) fn servers(&self, names: &[String]) -> Result<Vec<Server>, Problem> {
        let caller = self.caller()?;
        names.iter().try_for_each(|name| self.find(&caller, name).map(drop))?;
        let mut servers = caller.servers();
        let is_named = |server: &Server| names.iter().any(|name| server_id(name) == server.id());
        servers.retain(|server| names.is_empty() || is_named(server));
        Ok(servers)
    }

    /// The one server that a command uses, after a word on what is amiss in its config.
    pub(crate) fn server(&self, caller: &Caller, name: &str) -> Result<Server, Problem> {
        self.warn_of_files();
        let server = self.find(caller, name)?;
        warn_of_entry(&server);
        Ok(server)
    }

    fn find(&self, caller: &Caller, name: &str) -> Result<Server, Problem> {
        caller.server(server_id(name)).map_err(|error| unknown_server(error, &self.config))
    }

    /// A file that was found and can't be read spoils no other, but must not pass in silence.
    pub(crate) fn warn_of_files(&self) {
        self.config.file_diagnostics().iter().for_each(ui::warn_briefly);
    }
}

/// Tells of slips in an entry that is used all the same. Any other entry's error covers them.
pub(crate) fn warn_of_entry(server: &Server) {
    if server.resolution().state() == State::Ready {
        server.resolution().diagnostics().iter().for_each(ui::warn_briefly);
    }
}

pub(crate) const NO_SERVERS: &str = "name a config with -c FILE, or see `mcp-host demo`";

pub(crate) fn unknown_server(error: mcp_host::Error, config: &Config) -> Problem {
    let names: Vec<_> = config.servers().iter().take(13).map(|spec| spec.id()).collect();
    Problem::from(error).with_help(match names.len() {
        0 => format!("no servers are configured; {NO_SERVERS}"),
        13 => "`mcp-host check` lists the servers".to_owned(),
        _ => format!("the config has {}", ui::inline(&names.join(", "))),
    })
}
