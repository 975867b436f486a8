use crate::paths::tidy;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The agent that a config is resolved for: what `{agent_id}` and `{agent_dir}` stand for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AgentIdentity {
    id: Arc<str>,
    dir: Option<Arc<Path>>,
}

impl AgentIdentity {
    /// An agent without a directory.
    ///
    /// # Errors
    ///
    /// The id is empty, `.` or `..`, or holds a slash, a backslash or a control character.
    pub fn new(id: impl AsRef<str>) -> Result<Self, InvalidAgent> {
        match id.as_ref() {
            "" => Err(InvalidAgent("an agent id can't be empty")),
            "." | ".." => Err(InvalidAgent("an agent id can't be `.` or `..`")),
            id if id.contains(['/', '\\']) => {
                Err(InvalidAgent("an agent id can't hold a slash or a backslash"))
            }
            id if id.contains(char::is_control) => {
                Err(InvalidAgent("an agent id can't hold a control character"))
            }
            id => Ok(Self { id: id.into(), dir: None }),
        }
    }

    /// The agent that lives in `dir`, and has that directory's name as its id.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new) and [`with_dir`](Self::with_dir).
    pub fn from_dir(dir: impl AsRef<Path>) -> Result<Self, InvalidAgent> {
        let dir = absolute(dir.as_ref())?;
        let name = dir.file_name().and_then(|name| name.to_str());
        Self::new(
            name.ok_or(InvalidAgent("the agent's directory has no name to take an id from"))?,
        )?
        .with_dir(dir)
    }

    /// Sets the directory, which is made absolute and need not exist.
    ///
    /// # Errors
    ///
    /// The path is empty, or is not Unicode.
    pub fn with_dir(self, dir: impl AsRef<Path>) -> Result<Self, InvalidAgent> {
        Ok(Self { dir: Some(absolute(dir.as_ref())?.into()), ..self })
    }

    /// The id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The absolute directory.
    pub fn dir(&self) -> Option<&Path> {
        self.dir.as_deref()
    }
}

fn absolute(dir: &Path) -> Result<PathBuf, InvalidAgent> {
    let dir = std::path::absolute(dir)
        .map_err(|_| InvalidAgent("the agent's directory is empty, or can't be made absolute"))?;
    dir.to_str().ok_or(InvalidAgent("the agent's directory is not valid Unicode"))?;
    Ok(tidy(&dir))
}

/// An agent's id or directory is not acceptable. The message says why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidAgent(&'static str);

impl fmt::Display for InvalidAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for InvalidAgent {}
