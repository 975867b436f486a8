use std::sync::Arc;

use mcp_host_core::{ProtocolVersion, RawObject, Scrubber, Secret, TransportKind};
use serde_json::value::RawValue;

use super::json::{member, scrubbed};
use super::{Error, TASKS_EXTENSION};

/// Where a server stands for one caller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerState {
    /// Its entry is switched off.
    Disabled,
    /// Its entry is wrong.
    Invalid(Error),
    /// Something that its entry needs is missing.
    Skipped(Error),
    /// It will be connected when it is next used.
    Ready,
    /// It is being started or negotiated with.
    Connecting,
    /// It is connected.
    Connected(ServerInfo),
    /// The last attempt to connect failed.
    Failed(Error),
    /// A reload has removed its entry, the agent has been closed, or the host shut down.
    Removed,
}

/// Whether a caller logs in to a server as a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoginKind {
    /// No: the server gets no OAuth token, one that takes no person, or the agent's for its users.
    None,
    /// Only if the server asks. Its entry has no `oauth` key, and it has not asked so far.
    IfAsked,
    /// Yes: its entry sets that up, or it has asked.
    Required,
}

/// What was agreed with a server, and what it says of itself, with secrets replaced.
#[derive(Clone, Debug)]
pub struct ServerInfo(Arc<Info>);

#[derive(Clone, Debug)]
struct Info {
    transport: TransportKind,
    protocol_version: ProtocolVersion,
    name: Option<String>,
    title: Option<String>,
    version: Option<String>,
    instructions: Option<String>,
    capabilities: Box<RawValue>,
    /// The declared capabilities, read before scrubbing, since a secret may be an ordinary word.
    offered: Vec<Secret>,
    /// Those whose lists announce their changes.
    announcing: Vec<&'static str>,
    has_tasks: bool,
    cancels_tasks: bool,
}

impl ServerInfo {
    /// Reads the result of `server/discover` or `initialize`.
    pub(crate) fn parse(
        transport: TransportKind,
        protocol_version: ProtocolVersion,
        result: &RawValue,
        scrubber: &Scrubber,
    ) -> Self {
        let in_meta = || member(member(result, "_meta")?, "io.modelcontextprotocol/serverInfo");
        let identity: Option<&RawValue> = in_meta().or_else(|| member(result, "serverInfo"));
        let label = |key| Some(scrubber.excerpt(&member::<String>(identity?, key)?));
        let declared = member::<RawObject>(result, "capabilities").unwrap_or_default();
        let offered = declared.iter().filter(|(_, value)| !matches!(value.get(), "null" | "false"));
        let capabilities = declared.to_raw();
        let announces = |name: &&str| flag(&capabilities, name, "listChanged");
        let tasks: &[&str] = match protocol_version.is_modern() {
            true => &["extensions", TASKS_EXTENSION],
            false => &["tasks", "requests", "tools", "call"],
        };
        Self(Arc::new(Info {
            transport,
            protocol_version,
            name: label("name"),
            title: label("title"),
            version: label("version"),
            instructions: member::<String>(result, "instructions")
                .map(|t| scrubber.scrub(&t).into()),
            offered: offered.map(|(name, _)| name.into()).collect(),
            announcing: ["tools", "prompts", "resources"].into_iter().filter(announces).collect(),
            has_tasks: declares(&capabilities, tasks),
            cancels_tasks: protocol_version.is_modern()
                || declares(&capabilities, &["tasks", "cancel"]),
            capabilities: scrubbed(capabilities.get(), scrubber),
        }))
    }

    /// The transport in use, which after a fallback is not the configured one.
    pub fn transport(&self) -> &TransportKind {
        &self.0.transport
    }

    /// The agreed revision.
    pub fn protocol_version(&self) -> ProtocolVersion {
        self.0.protocol_version
    }

    /// The name of the server's software.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// Its name for people.
    pub fn title(&self) -> Option<&str> {
        self.0.title.as_deref()
    }

    /// The version of its software.
    pub fn version(&self) -> Option<&str> {
        self.0.version.as_deref()
    }

    /// Its advice to a model on how to use it.
    pub fn instructions(&self) -> Option<&str> {
        self.0.instructions.as_deref()
    }

    /// Its `capabilities` object.
    pub fn capabilities(&self) -> &RawValue {
        &self.0.capabilities
    }

    /// Whether it declares a capability, such as `resources` or `completions`.
    pub fn offers(&self, capability: &str) -> bool {
        self.0.offered.iter().any(|name| name.expose() == capability)
    }

    pub(crate) fn without_instructions(mut self) -> Self {
        Arc::make_mut(&mut self.0).instructions = None;
        self
    }

    /// Whether it can run a tool call as a task.
    pub(crate) fn has_tasks(&self) -> bool {
        self.0.has_tasks
    }

    pub(crate) fn cancels_tasks(&self) -> bool {
        self.0.cancels_tasks
    }

    pub(crate) fn announces(&self, capability: &str) -> bool {
        self.0.announcing.contains(&capability)
    }
}

fn declares(capabilities: &RawValue, path: &[&str]) -> bool {
    let found = path.iter().try_fold(capabilities, |parent, key| member(parent, key));
    found.is_some_and(|it| !matches!(it.get(), "null" | "false"))
}

fn flag(capabilities: &RawValue, capability: &str, name: &str) -> bool {
    member(capabilities, capability).and_then(|flags| member(flags, name)) == Some(true)
}
