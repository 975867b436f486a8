//! Which config is used, and what its placeholders read.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_host::config::{Loader, ProcessEnvironment, Scope, Variables};
use mcp_host::{Config, ServerSpec};

use super::{Context, URL_ID, identity};
use crate::failure::Problem;
use crate::{input, ui};

/// Where to look when neither a file nor an ad hoc server is named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    Never,
    /// The user's files. Those of the current directory are mentioned, unless `--project` is given.
    User,
    UserAndProject,
}

impl Context {
    /// Reads the files afresh, and adds the servers of `--stdio` and of a URL.
    pub(crate) fn load_config(&self, search: Search) -> Result<Config, Problem> {
        let (loader, named) = (self.loader(), self.config_files());
        let project = self.options.project && search != Search::Never;
        let mut config = if search != Search::Never && named.is_empty() && !self.has_ad_hoc() {
            let project = project || search == Search::UserAndProject;
            if !project {
                mention_unused(&loader.project_files());
            }
            if project { loader.discover_with_project()? } else { loader.discover()? }
        } else {
            let found = if project { loader.project_files() } else { Vec::new() };
            let config = loader.load_all(found.iter().chain(&named))?;
            let is_found =
                |spec: &ServerSpec| found.iter().any(|file| spec.file() == Some(file.as_path()));
            let gateways = config.servers().iter().filter(|it| is_found(it) && it.runs_gateway());
            gateways.fold(config.clone(), |config, spec| config.without_server(spec.id()))
        };
        if let Some(spec) = self.stdio_server()? {
            config = config.with_server(spec);
        }
        if let Some(url) = &self.url {
            let add = |spec: ServerSpec, (name, value)| spec.with_header(name, value);
            let spec = self.headers()?.into_iter().fold(ServerSpec::http(URL_ID, url), add);
            config = config.with_server(spec);
        }
        Ok(config)
    }

    /// The files of `-c`, or else of `MCP_HOST_CONFIG`, which is a list as `PATH` is.
    pub(crate) fn config_files(&self) -> Vec<PathBuf> {
        if !self.options.config.is_empty() || self.has_ad_hoc() {
            return self.options.config.clone();
        }
        let list = std::env::var_os("MCP_HOST_CONFIG").unwrap_or_default();
        std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
    }

    fn has_ad_hoc(&self) -> bool {
        self.options.stdio.is_some() || self.url.is_some()
    }

    pub(crate) fn loader(&self) -> Loader {
        self.options.dialect.into_iter().fold(Loader::new(), Loader::dialect)
    }

    /// These variables, and `--input`. It has no agent.
    pub(crate) fn scope(&self, variables: impl Variables + 'static) -> Result<Scope, Problem> {
        let scope = Scope::new().variables(variables).inputs(self.inputs()?);
        Ok(scope.policy(self.options.control.policy()))
    }

    /// All that the options give, the agent too, for resolving without a host.
    pub(crate) fn agent_scope(&self) -> Result<Scope, Problem> {
        let identity =
            identity(self.options.agent_id.as_deref(), self.options.agent_dir.as_deref())?;
        Ok(identity.into_iter().fold(self.scope(self.variables()?)?, Scope::agent))
    }

    /// The process environment over the env files, of which the last wins.
    pub(crate) fn variables(&self) -> Result<Arc<dyn Variables>, Problem> {
        let mut variables: Arc<dyn Variables> = Arc::new(ProcessEnvironment);
        for path in self.options.env_file.iter().rev() {
            variables = Arc::new(variables.or(self.loader().load_env_file(path)?));
        }
        Ok(variables)
    }

    pub(crate) fn inputs(&self) -> Result<HashMap<String, String>, Problem> {
        let split = |pair: &String| {
            let (id, value) = pair.split_once('=').filter(|(id, _)| !id.is_empty())?;
            Some((id.to_owned(), value.to_owned()))
        };
        let inputs: Option<_> = self.options.input.iter().map(split).collect();
        inputs.ok_or_else(|| Problem::usage("--input takes ID=VALUE"))
    }

    /// A slip such as `--trace .mcp.json` must not cost anyone their config.
    pub(super) fn refuse_to_overwrite(
        &self,
        output: &Path,
        mut inputs: Vec<PathBuf>,
    ) -> Result<(), Problem> {
        let Ok(real) = output.canonicalize() else { return Ok(()) };
        let loader = self.loader();
        inputs.extend(self.options.env_file.iter().cloned());
        let sources = self.options.metadata.iter().chain(&self.options.answer);
        inputs.extend(sources.filter_map(|source| input::named_file(source)));
        let read = [self.config_files(), inputs, loader.user_files(), loader.project_files()];
        if read.iter().flatten().any(|path| path.canonicalize().is_ok_and(|path| path == real)) {
            let output = output.display();
            return Err(Problem::usage(format!(
                "{output} is a config or another input, and will not be written to"
            )));
        }
        Ok(())
    }
}

fn mention_unused(files: &[PathBuf]) {
    if !files.is_empty() {
        let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
        let (files, them) = (files.join(", "), if files.len() == 1 { "it" } else { "them" });
        ui::note(&format!("found {files} in this directory; --project uses {them}"));
    }
}
