//! Writes a config, whatever files it came from, as one file in our own dialect.

mod entry;
mod filters;
mod text;

use super::secrets;
use super::value::{Members, Value, put};
use crate::diagnostic::{Diagnostic, Level};
use crate::entry::Kind;
use crate::{Config, Input, Loader, Scope, ServerSpec, State};
use std::fmt;
use text::Speller;

/// A config as one JSON file. See [`Loader::export`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Export {
    /// The file's text. It holds the secrets that the config's files hold as text.
    pub json: String,
    /// A warning for each such secret, and for each server that differs or is left out. An
    /// invalid entry is an error.
    pub diagnostics: Vec<Diagnostic>,
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").field("diagnostics", &self.diagnostics).finish_non_exhaustive()
    }
}

impl Loader {
    /// Writes `config` in our own dialect, with its placeholders, so that it means the same in any
    /// folder. A server with a restriction that can't be carried over is left out. `scope` only
    /// decides whether a host's list of allowed commands and URLs lets a server through.
    pub fn export(&self, config: &Config, scope: &Scope) -> Export {
        let (mut servers, mut diagnostics) = (Members::new(), Vec::new());
        let mut inputs: Vec<&Input> = Vec::new();
        for spec in config.servers() {
            let entry = &*spec.entry;
            let own = |problem: Diagnostic| entry.own(problem.at(entry.at));
            match self.exported(spec, scope) {
                Ok((members, is_narrower)) => {
                    servers.push((spec.id().to_owned(), Value::Map(members)));
                    let advice = |variable: &str| format!("write ${{{variable}}} in its place");
                    diagnostics.extend(secrets::warnings(entry, advice));
                    if is_narrower {
                        let message =
                            "an exception to a denial of its host is lost, so that tool is hidden";
                        diagnostics.push(own(Diagnostic::warning(message)));
                    }
                    for input in
                        spec.inputs().iter().filter_map(|it| entry.origin.inputs.get(it.id()))
                    {
                        if inputs.iter().all(|known| known.id() != input.id()) {
                            inputs.push(input);
                        }
                    }
                }
                Err((level, cause)) => {
                    diagnostics
                        .push(own(Diagnostic::new(level, format!("it is left out: {cause}"))));
                }
            }
        }
        let mut file = vec![("mcpServers".to_owned(), Value::Map(servers))];
        put(&mut file, "inputs", Value::list(inputs.into_iter().map(declaration)));
        Export { json: Value::Map(file).to_json("") + "\n", diagnostics }
    }

    /// The entry, and whether it hides more tools than the original. Or else why it is left out.
    fn exported(
        &self,
        spec: &ServerSpec,
        scope: &Scope,
    ) -> Result<(Members, bool), (Level, String)> {
        let (entry, origin) = (&*spec.entry, &spec.entry.origin);
        let warning = |cause: &str| (Level::Warning, cause.to_owned());
        // What was not understood may have been a restriction.
        if let Some(error) = entry.diagnostics.iter().find(|it| it.is_error()) {
            return Err((Level::Error, error.message().to_owned()));
        }
        if let Some(lack) = entry.lacks.first() {
            return Err(warning(&lack.brief()));
        }
        match &entry.kind {
            Kind::Other { otherwise, .. } => return Err((otherwise.level(), otherwise.brief())),
            Kind::Unknown => return Err(warning("it has neither a command nor a URL")),
            _ if spec.runs_gateway() => return Err(warning("it runs `mcp-host serve`")),
            _ => {}
        }
        if !origin.settings.targets.is_empty() {
            let resolution = spec.resolve(scope);
            if resolution.state() != State::Ready {
                let reason = resolution.reason().unwrap_or_default();
                return Err(warning(&format!("its host allows only some servers, and {reason}")));
            }
        }
        let file = spec.file().map(|path| self.absolute(path));
        let has_workspace =
            file.is_some_and(|file| file.is_file() && self.user_dialect(&file).is_none());
        let speller =
            Speller { entry, workspace: has_workspace.then_some(&origin.folders.workspace) };
        let mut members = speller.members();
        let is_narrower = filters::write(&speller, &mut members).map_err(warning)?;
        if entry.disabled {
            put(&mut members, "disabled", Value::Bool(true));
        }
        Ok((members, is_narrower))
    }
}

fn declaration(input: &Input) -> Value {
    let mut members = vec![("id".to_owned(), input.id().into())];
    members.extend(input.description().map(|text| ("description".to_owned(), text.into())));
    put(&mut members, "password", Value::Bool(input.is_password()));
    members.extend(input.default_value().map(|it| ("default".to_owned(), it.expose().into())));
    Value::Map(members)
}
