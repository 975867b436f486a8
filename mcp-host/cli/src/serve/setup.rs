//! What the gateway takes from files. All of it is read before any of it is used, so that a
//! reload with one bad file changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use mcp_host::config::{AgentsFile, State, Variables};
use mcp_host::{AgentHandle, Caller, Config};
use mcp_host_gateway::{Access, Gateway};
use parking_lot::RwLock;

use super::{ServeArgs, problem};
use crate::context::{Context, Search, find_entry, server_id};
use crate::failure::Problem;
use crate::ui;

pub(super) struct Setup {
    pub(super) config: Config,
    pub(super) variables: Arc<dyn Variables>,
    /// `None` on stdio.
    access: Option<Access>,
    /// The agents of the agents file.
    agent_ids: Vec<String>,
}

impl Setup {
    pub(super) fn read(args: &ServeArgs, context: &Context) -> Result<Self, Problem> {
        let (config, variables) = (context.load_config(Search::Never)?, context.variables()?);
        if let Some(typed) = args.server() {
            find_entry(&config, server_id(typed))?;
        }
        let mut setup = Self { config, variables, access: None, agent_ids: Vec::new() };
        setup.access = match (&args.agents, &args.token_env) {
            _ if args.listen.is_none() => None,
            (Some(path), _) => {
                let scope = context.scope(Arc::clone(&setup.variables))?;
                Some(setup.agents(&AgentsFile::load(path, &scope)?)?)
            }
            (None, Some(name)) => {
                // What was typed may be the token itself, so it is not repeated.
                let unset = || Problem::usage("the variable that --token-env names is not set");
                let token = setup.variables.value(name).ok_or_else(unset)?;
                Some(Access::guarded(context.agent()?, token).map_err(problem)?)
            }
            (None, None) => Some(Access::open(context.agent()?)),
        };
        Ok(setup)
    }

    fn agents(&mut self, file: &AgentsFile) -> Result<Access, Problem> {
        file.diagnostics().iter().for_each(ui::warn_briefly);
        file.disabled().iter().for_each(|id| tracing::warn!("agent `{id}` is disabled"));
        for agent in file.agents() {
            let id = agent.identity().id();
            for server in
                agent.servers().into_iter().flatten().filter(|s| self.config.server(s).is_none())
            {
                tracing::warn!("agent `{id}` names the server `{server}`, which the config lacks");
            }
            self.agent_ids.push(id.to_owned());
        }
        Access::from_agents_file(file).map_err(problem)
    }

    /// Grants access, and returns the agents that are served.
    pub(super) fn admit(
        &self,
        gateway: &Gateway,
        context: &Context,
        args: &ServeArgs,
    ) -> Result<Vec<AgentHandle>, Problem> {
        self.access.clone().map_or(Ok(()), |access| gateway.grant(access)).map_err(problem)?;
        let host = gateway.host();
        let mut agents: Vec<_> =
            self.agent_ids.iter().filter_map(|id| host.find_agent(id)).collect();
        if args.agents.is_none() {
            agents.push(host.agent(context.agent()?)?);
        }
        Ok(agents)
    }

    /// Warns of the files and entries that the agents can't use.
    pub(super) fn warn(&self, agents: &[AgentHandle], args: &ServeArgs) {
        self.config.file_diagnostics().iter().for_each(ui::warn_briefly);
        // Most agents share their troubles, and one line for each is enough.
        let only = args.server().map(server_id);
        let warnings: BTreeSet<_> = agents.iter().flat_map(|agent| troubles(agent, only)).collect();
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}

fn troubles(agent: &Caller, only: Option<&str>) -> Vec<String> {
    let mut troubles = Vec::new();
    for server in agent.servers().iter().filter(|server| only.is_none_or(|id| id == server.id())) {
        let (id, resolution) = (server.id(), server.resolution());
        let reason = resolution.reason().unwrap_or_default();
        match resolution.state() {
            State::Skipped => troubles.push(format!("server `{id}` is skipped: {reason}")),
            State::Invalid => troubles.push(format!("server `{id}` is invalid: {reason}")),
            State::Ready => troubles.extend(
                resolution
                    .diagnostics()
                    .iter()
                    .map(|it| format!("server `{id}`: {}", it.message())),
            ),
            _ => {}
        }
    }
    troubles
}

/// The host's variables, which a reload replaces when an env file has changed.
pub(super) struct CurrentVariables(pub(super) RwLock<Arc<dyn Variables>>);

impl Variables for CurrentVariables {
    fn value(&self, name: &str) -> Option<String> {
        self.0.read().value(name)
    }

    fn names(&self) -> Vec<String> {
        self.0.read().names()
    }
}
