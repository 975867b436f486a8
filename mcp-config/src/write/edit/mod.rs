//! Adds a server to a host's file, or removes one. The result is read back before it is written.

mod change;
mod entry;
mod file;
mod hosts;
mod json;
mod toml;
mod yaml;

pub use entry::NewServer;

use super::secrets;
use super::value::Value;
use crate::diagnostic::{Diagnostic, printable};
use crate::document::{Document, Format};
use crate::loader::Occasion;
use crate::suggest::nearest;
use crate::{Config, ConfigError, Dialect, Loader, Scope, ServerSpec, State};
use change::{Change, Slot};
use file::TextFile;
use hosts::{Host, Variables};
use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

/// Why a file was left as it is. Only [`snippet`](Self::snippet) holds values of the entry.
#[non_exhaustive]
pub enum EditError {
    /// The file can't be used, or the new entry would be invalid.
    Config(ConfigError),
    /// The file can't be read or written.
    Io(io::Error),
    /// The file has a server of that name.
    Taken,
    /// The file has no server of that name. This one is spelled much like it.
    Unknown(Option<String>),
    /// The file's own host could not use the entry, for this reason.
    Unsupported(String),
    /// The change would alter something else. This is what to paste instead, if anything.
    Lossy(Option<String>),
}

impl EditError {
    /// The text to add by hand.
    pub fn snippet(&self) -> Option<&str> {
        if let Self::Lossy(snippet) = self { snippet.as_deref() } else { None }
    }
}

impl fmt::Display for EditError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(error) => error.fmt(f),
            Self::Io(error) => error.fmt(f),
            Self::Taken => f.write_str("it has a server of that name already"),
            Self::Unknown(None) => f.write_str("it has no server of that name"),
            Self::Unknown(Some(near)) => {
                write!(f, "it has no server of that name; did you mean `{near}`?")
            }
            Self::Unsupported(reason) => f.write_str(reason),
            Self::Lossy(_) => {
                f.write_str("it is written in a way that can't be edited without loss")
            }
        }
    }
}

impl fmt::Debug for EditError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EditError").field(&self.to_string()).finish()
    }
}

impl std::error::Error for EditError {}

/// A file's text, and what it says.
struct Version {
    text: String,
    document: Document,
    dialect: Dialect,
    config: Config,
}

impl Version {
    /// The change that removes `spec`, unless it stands in another file or within a string.
    fn removal(&self, spec: &ServerSpec) -> Option<Change> {
        let is_here = spec.file() == self.document.source.path();
        Change::removal(self.document.root(), spec.entry.at).filter(|_| is_here)
    }
}

impl Loader {
    /// Writes a server into the file at `path`, in the form that the file's own host needs, and
    /// leaves all else as it is. A missing file is made, for its owner alone to read. With
    /// `replaces`, an entry of that name gives way. It returns warnings, such as of a secret.
    ///
    /// # Errors
    ///
    /// See [`EditError`]. The file is then untouched.
    pub fn add_server(
        &self,
        path: impl AsRef<Path>,
        name: &str,
        server: &NewServer,
        replaces: bool,
    ) -> Result<Vec<Diagnostic>, EditError> {
        let path = &self.locate(path.as_ref());
        let file = TextFile::open(path, self.limits.config_bytes, true).map_err(EditError::Io)?;
        let mut before = self.version(path, file.text())?;
        if before.text.trim().is_empty() {
            before = self.version(path, first_lines(path, &before, name))?;
        }
        if before.config.server(name).is_some() && !replaces {
            return Err(EditError::Taken);
        }
        let mut after = self.with_entry(&before, before.dialect, name, server)?;
        // A file without servers may not have shown whose it is.
        if before.dialect == Dialect::default() && after.dialect != before.dialect {
            after = self.with_entry(&before, after.dialect, name, server)?;
        }
        let warnings = check(after.config.server(name).ok_or(EditError::Lossy(None))?)?;
        file.replace(&after.text).map_err(EditError::Io)?;
        Ok(warnings)
    }

    /// Takes a server out of the file at `path`, and leaves all else as it is.
    ///
    /// # Errors
    ///
    /// See [`EditError`]. The file is then untouched.
    pub fn remove_server(&self, path: impl AsRef<Path>, name: &str) -> Result<(), EditError> {
        let path = &self.locate(path.as_ref());
        let file = TextFile::open(path, self.limits.config_bytes, false).map_err(EditError::Io)?;
        let before = self.version(path, file.text())?;
        let spec = before.config.server(name).ok_or_else(|| {
            let near = nearest(name, before.config.servers().iter().map(ServerSpec::id));
            EditError::Unknown(near.map(|near| printable(near.to_owned())))
        })?;
        let after = before.removal(spec).and_then(|change| self.changed(&before, &change));
        file.replace(&after.ok_or(EditError::Lossy(None))?.text).map_err(EditError::Io)
    }

    fn version(&self, path: &Path, text: String) -> Result<Version, EditError> {
        let document =
            Document::read(Some(path), text.clone(), self.limits).map_err(EditError::Config)?;
        let config = self.contents(&document, Occasion::Named).map_err(EditError::Config)?.layer;
        Ok(Version { text, dialect: self.dialect_of(&document).0, document, config })
    }

    fn with_entry(
        &self,
        before: &Version,
        dialect: Dialect,
        name: &str,
        server: &NewServer,
    ) -> Result<Version, EditError> {
        let mut entry = server.entry(name, dialect).map_err(EditError::Unsupported)?;
        let has_servers = !before.config.servers().is_empty();
        let old = before.config.server(name).and_then(|spec| before.removal(spec));
        let mut change =
            old.unwrap_or_else(|| Change::addition(&before.document, dialect, has_servers, name));
        if matches!(change.slot, Slot::Index(_)) && entry.iter().all(|(key, _)| key != "name") {
            entry.insert(0, ("name".to_owned(), name.into()));
        }
        change.entry = Some(Value::Map(entry));
        let after = self.changed(before, &change).filter(|it| it.config.server(name).is_some());
        after.ok_or_else(|| EditError::Lossy(snippet(before.document.format, &change)))
    }

    fn changed(&self, before: &Version, change: &Change) -> Option<Version> {
        let text = apply(before.document.format, &before.text, change)?;
        let after = self.version(before.document.source.path()?, text).ok()?;
        change.is_all_between(before.document.root(), after.document.root()).then_some(after)
    }
}

fn apply(format: Format, text: &str, change: &Change) -> Option<String> {
    match format {
        Format::Json => json::apply(text, change),
        Format::Toml => toml::apply(text, change),
        Format::Yaml => yaml::apply(text, change),
    }
}

/// A file with this entry alone.
fn snippet(format: Format, change: &Change) -> Option<String> {
    match format {
        Format::Json => Some(change.alone(0)?.to_json("") + "\n"),
        Format::Toml | Format::Yaml => apply(format, "", change),
    }
}

/// What a new file starts from. It is JSON unless its name says otherwise.
fn first_lines(path: &Path, blank: &Version, name: &str) -> String {
    let is_yaml = |ending: &str| ["yaml", "yml"].contains(&&*ending.to_ascii_lowercase());
    match (blank.document.format, path.extension().and_then(|it| it.to_str()).is_some_and(is_yaml))
    {
        (Format::Yaml, true) if blank.dialect.name() == "continue" => {
            format!("name: {}\nversion: 0.0.1\nschema: v1\n", super::value::quoted(name))
        }
        (Format::Yaml, true) | (Format::Toml, _) => String::new(),
        _ => "{}\n".to_owned(),
    }
}

/// Refuses an entry that no values could make usable, and otherwise gives its warnings.
fn check(spec: &ServerSpec) -> Result<Vec<Diagnostic>, EditError> {
    let (dialect, origin) = (spec.dialect(), &spec.entry.origin);
    let resolution = spec.resolve(&Scope::new().environment(BTreeMap::<String, String>::new()));
    if resolution.state() == State::Invalid {
        let errors = resolution.diagnostics().iter().filter(|it| it.is_error());
        return Err(EditError::Config(ConfigError::new(errors.cloned().collect())));
    }
    if let Some(input) = spec.inputs().iter().find(|it| !origin.inputs.contains_key(it.id()))
        && dialect.name() == "vscode"
    {
        let reason = format!("{dialect} needs `{}` among the file's `inputs` first", input.id());
        return Err(EditError::Unsupported(printable(reason)));
    }
    let host = Host::of(dialect);
    let mut warnings = secrets::warnings(&spec.entry, |variable| {
        if host.variables == Variables::None && host.variable_names.is_none() {
            format!(
                "{dialect} has no placeholders, but `mcp-host serve` would fill in '${{{variable}}}'"
            )
        } else {
            format!("to keep it out of the file, give '${{{variable}}}' in its place")
        }
    });
    warnings.extend_from_slice(spec.diagnostics());
    if let Some(setting) = origin.settings.switching_off(spec.id()) {
        warnings
            .push(spec.entry.own(Diagnostic::warning(format!("it is switched off by {setting}"))));
    }
    Ok(warnings)
}
