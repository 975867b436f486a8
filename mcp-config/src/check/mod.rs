//! Everything that can be said of a config without starting or contacting anything.

mod hints;

use crate::diagnostic::Diagnostic;
use crate::entry::Local;
use crate::explain::Explained;
use crate::resolve::{Options, resolve};
use crate::{Config, Resolution, Scope, ServerSpec, State};
use mcp_host_core::{Command, Secret};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// Each server's state, and all that is wrong. See [`Config::check`].
#[derive(Clone, Debug)]
pub struct Report {
    config: Config,
    servers: Vec<Resolution>,
}

impl Config {
    /// Resolves every entry, and also looks for commands, directories and common slips.
    pub fn check(&self, scope: &Scope) -> Report {
        let mut checker = Checker::new(scope);
        let servers = self.servers().iter().map(|spec| checker.check(spec, false).0).collect();
        Report { config: self.clone(), servers }
    }
}

impl Report {
    /// Each server, in the config's order.
    pub fn servers(&self) -> &[Resolution] {
        &self.servers
    }

    /// The files' diagnostics, and then each server's.
    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.config
            .file_diagnostics()
            .iter()
            .chain(self.servers.iter().flat_map(Resolution::diagnostics))
    }

    /// Invalid if an entry or a file is, else skipped if an entry is, else ready.
    pub fn state(&self) -> State {
        let any = |state| self.servers.iter().any(|server| server.state() == state);
        if any(State::Invalid) || self.config.file_diagnostics().iter().any(Diagnostic::is_error) {
            State::Invalid
        } else if any(State::Skipped) {
            State::Skipped
        } else {
            State::Ready
        }
    }
}

/// A program, its `PATH` and its directory.
type Search = (Secret, Option<Secret>, Option<Secret>);

pub(crate) struct Checker<'s> {
    scope: &'s Scope,
    known_variables: Vec<String>,
    found: HashMap<Search, bool>,
    room_for_hints: usize,
}

impl<'s> Checker<'s> {
    pub(crate) fn new(scope: &'s Scope) -> Self {
        let mut known_variables = scope.placeholder_variables().names();
        known_variables.retain(|name| scope.policy.allows_variable(name));
        known_variables.sort_unstable();
        Self {
            scope,
            known_variables,
            found: HashMap::new(),
            room_for_hints: hints::SEARCHED_BYTES,
        }
    }

    pub(crate) fn check(
        &mut self,
        spec: &ServerSpec,
        explains: bool,
    ) -> (Resolution, Vec<Explained>) {
        let (mut resolution, explained) =
            resolve(spec, self.scope, Options { known_variables: &self.known_variables, explains });
        if resolution.state() != State::Disabled {
            let command = resolution.server().and_then(|server| server.endpoint().command());
            let absent = command.and_then(|command| self.absent(command, spec.entry.local()));
            let mut hints = hints::of(&spec.entry, &self.known_variables, &mut self.room_for_hints);
            hints.extend(
                resolution.server().into_iter().flat_map(|it| hints::of_headers(&spec.entry, it)),
            );
            let warnings = hints.into_iter().chain(absent);
            resolution.diagnostics.extend(warnings.map(|warning| spec.entry.own(warning)));
            resolution.diagnostics.sort_by_key(Diagnostic::offset);
        }
        (resolution, explained)
    }

    /// A warning if the child's directory or program is not there.
    fn absent(&mut self, command: &Command, local: &Local) -> Option<Diagnostic> {
        if let (Some(cwd), Some(text)) = (command.cwd(), &local.cwd)
            && !Path::new(cwd.expose()).is_dir()
        {
            let warning = Diagnostic::warning("the working directory does not exist");
            return Some(text.about(warning.with_help("a relative path starts at the workspace")));
        }
        let search =
            (command.program().clone(), command.variable("PATH").cloned(), command.cwd().cloned());
        if *self.found.entry(search).or_insert_with(|| find_executable(command).is_some()) {
            return None;
        }
        let help = if command.program_name().contains(' ') {
            "beside `args`, a command is not split into words; move the words to `args`"
        } else {
            "install it, or give its full path"
        };
        Some(local.command.as_ref()?.about(
            Diagnostic::warning("the program was not found, or is not executable").with_help(help),
        ))
    }
}

pub(crate) fn find_executable(command: &Command) -> Option<PathBuf> {
    let cwd =
        command.cwd().map_or_else(std::env::current_dir, |cwd| Ok(cwd.expose().into())).ok()?;
    which::which_in(command.program().expose(), command.variable("PATH").map(Secret::expose), cwd)
        .ok()
}
