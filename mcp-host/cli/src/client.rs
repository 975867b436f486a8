//! The frame of every command that connects: set a host up, do the work, and always clean up.

use std::time::Duration;

use mcp_host::config::{Level, State};
use mcp_host::{Caller, Config, Handlers, Host, Listing, Server, Tool};
use serde_json::Value;
use tokio::runtime::Builder;

use crate::answers::Answers;
use crate::cache::CachedList;
use crate::context::{Context, Search, Session, server_id, unknown_server};
use crate::dry_run::DryRun;
use crate::failure::{Failure, Outcome, Problem};
use crate::login::Login;
use crate::{missing_inputs, questions, signals, ui};

/// What a command needs of its host.
pub(crate) struct Needs<'a> {
    /// The servers that it will use, as they were typed. None stands for all.
    pub(crate) servers: &'a [String],
    pub(crate) login: Login,
    /// Whether a person at the terminal is asked for missing inputs.
    pub(crate) asks: bool,
    /// Whether servers may put questions to that person.
    pub(crate) takes_questions: bool,
    pub(crate) governance: Governance,
    pub(crate) kept: Kept,
}

/// What `--rules`, `--lock` and `--audit` do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Governance {
    Enforced,
    /// Each call is answered with its decision.
    DryRun,
    None,
}

/// What a command wants of the servers that stay up between commands.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) enum Kept {
    Use,
    /// Also to hear every notification.
    Watch,
    Start {
        idle: Option<Duration>,
    },
}

impl<'a> Needs<'a> {
    pub(crate) fn servers(servers: &'a [String]) -> Self {
        let governance = Governance::Enforced;
        Self {
            servers,
            login: Login::Never,
            asks: true,
            takes_questions: true,
            governance,
            kept: Kept::Use,
        }
    }

    /// A server may list more for a client that takes questions, and no list should depend on
    /// whether there is a terminal.
    pub(crate) fn lists(servers: &'a [String]) -> Self {
        Self { takes_questions: false, ..Self::servers(servers) }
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
    let answers = Answers::read(&context.options)?;
    let config = context.load_config(Search::User)?;
    for (spec, file) in config.servers().iter().filter_map(|spec| Some((spec, spec.file()?))) {
        tracing::debug!(server = spec.id(), "read from {} as {}", file.display(), spec.dialect());
    }
    let (scope, mut inputs) = (context.scope(context.variables()?)?, context.inputs()?);
    let asks = needs.asks && ui::can_ask();
    let control = match needs.governance {
        Governance::None => None,
        _ => context.control(&config, &scope, asks)?,
    };
    until_stopped(async |session| {
        if asks {
            missing_inputs::fill_in(&mut inputs, &config, needs.servers).await;
        }
        let scope = scope.inputs(inputs);
        let handlers =
            if asks && needs.takes_questions { questions::handlers() } else { Handlers::new() };
        #[cfg(unix)]
        let _lease = match needs.kept {
            Kept::Start { .. } => Some(crate::kept::Lease::take().await?),
            _ => None,
        };
        let started = context.session(config.clone(), scope, needs.login, |host| {
            let host = match (needs.governance, control) {
                (Governance::DryRun, it) => host.interceptor(DryRun(it.unwrap_or_default())),
                (_, Some(control)) => host.interceptor(control),
                (_, None) => host,
            };
            #[cfg(unix)]
            let host = match needs.login {
                Login::Never => {
                    crate::kept::connect_through(host, needs.kept, &context.options, &config)
                }
                _ => host,
            };
            Ok(host.handlers(answers.over(handlers)).build())
        })?;
        let host = session.insert(started).host.clone();
        let exit = work(&Client { context, config, host, metadata }).await?;
        if needs.takes_questions {
            answers.warn_of_unused();
        }
        Ok(exit)
    })
}

/// Runs `work` until it ends or a signal drops it, and closes the session that it has started.
pub(crate) fn until_stopped(work: impl AsyncFnOnce(&mut Option<Session>) -> Outcome) -> Outcome {
    signals::block_on(Builder::new_current_thread(), async |signals| {
        let mut session = None;
        let outcome = tokio::select! {
            outcome = Box::pin(work(&mut session)) => outcome,
            exit = signals.next() => Err(Failure::Stopped(exit)),
        };
        match session {
            Some(session) => session.close_unless(signals, outcome).await,
            None => outcome,
        }
    })
}

impl Client<'_> {
    /// The agent of the options, working for their caller if there is one.
    pub(crate) fn caller(&self) -> Result<Caller, Problem> {
        self.context.caller(&self.host, self.metadata.as_ref())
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

    /// Lists the server's tools, and keeps them for later commands.
    pub(crate) async fn tools(&self, server: &Server) -> Result<Listing<Tool>, mcp_host::Error> {
        let tools = server.tools().await?;
        if let Some(cached) = CachedList::of(self.context, self.metadata.as_ref(), server) {
            cached.store(&tools);
        }
        Ok(tools)
    }

    fn find(&self, caller: &Caller, name: &str) -> Result<Server, Problem> {
        caller.server(server_id(name)).map_err(|error| unknown_server(error, &self.config))
    }

    pub(crate) fn has_broken_file(&self) -> bool {
        self.config.file_diagnostics().iter().any(|it| it.level() == Level::Error)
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
