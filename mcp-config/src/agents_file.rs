//! The file that names the agents of a gateway.

use crate::diagnostic::{ConfigError, Diagnostic};
use crate::document::{Document, Member, Node};
use crate::origin::Origin;
use crate::read::unknown_key;
use crate::resolve::{Expander, Options};
use crate::template::{Text, Usage};
use crate::{AgentIdentity, Loader, Scope};
use mcp_host_core::Secret;
use mcp_interp::Syntax;
use std::path::Path;
use std::sync::Arc;

const KEYS: [&str; 5] = ["token", "dir", "passthrough", "servers", "description"];
const EXAMPLE: &str = r#"the file looks like {"agents": {"ID": {"token": "${TOKEN}"}}}"#;

/// Agents, each with its token, in the formats and with the placeholders of a config.
///
/// ```
/// use mcp_config::{AgentsFile, Scope};
///
/// let text = r#"{"agents": {"billing": {"token": "${BILLING_TOKEN}", "servers": ["crm"]},
///                           "sales": {"token": "${SALES_TOKEN}"}}}"#;
/// let file = AgentsFile::parse(text, &Scope::new().variables([("BILLING_TOKEN", "s3cret")]))?;
/// assert_eq!(file.agents()[0].identity().id(), "billing");
/// assert_eq!(file.disabled(), ["sales"]);
/// # Ok::<(), mcp_config::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct AgentsFile {
    agents: Vec<AgentEntry>,
    disabled: Vec<String>,
    diagnostics: Vec<Diagnostic>,
}

/// One agent of an [`AgentsFile`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentEntry {
    identity: AgentIdentity,
    token: Secret,
    passthrough: bool,
    servers: Option<Vec<String>>,
}

impl AgentEntry {
    /// Its id and directory. A relative `dir` starts at the file's folder.
    pub fn identity(&self) -> &AgentIdentity {
        &self.identity
    }

    /// The bearer token that it must present. It is never empty.
    pub fn token(&self) -> &Secret {
        &self.token
    }

    /// Whether its callers' headers may reach servers.
    pub fn passthrough(&self) -> bool {
        self.passthrough
    }

    /// The servers that it may use, or `None` for all.
    pub fn servers(&self) -> Option<&[String]> {
        self.servers.as_deref()
    }
}

impl AgentsFile {
    /// Reads the file at `path`, and fills in its placeholders from `scope`.
    ///
    /// # Errors
    ///
    /// The file can't be read or parsed, or an agent is wrong. Since the file grants access, an
    /// unknown key is an error too. A variable that is not set only disables its agent.
    pub fn load(path: impl AsRef<Path>, scope: &Scope) -> Result<Self, ConfigError> {
        Self::read(&Loader::new().document(path.as_ref())?, scope)
    }

    /// Reads JSON, YAML or TOML text.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn parse(text: &str, scope: &Scope) -> Result<Self, ConfigError> {
        Self::read(&Document::parse(text, Loader::new().limits)?, scope)
    }

    fn read(document: &Document, scope: &Scope) -> Result<Self, ConfigError> {
        let source = &document.source;
        let mut origin = Origin {
            source: Arc::clone(source),
            folders: Loader::new().folders(document),
            ..Origin::default()
        };
        origin.folders.workspace = origin.folders.config.clone();
        let agents = document
            .root()
            .get("agents")
            .and_then(|agents| agents.unpacked(origin.limits).ok())
            .filter(|it| it.is_map());
        let absent = || {
            Diagnostic::error("there is no map under the key `agents`")
                .with_help(EXAMPLE)
                .in_source(source)
        };
        let mut file = Self::default();
        let repeated = document.root().member("agents").and_then(|it| it.repeat_error());
        file.diagnostics.extend(repeated.map(|problem| problem.in_source(source)));
        for member in agents.ok_or_else(|| ConfigError::of(absent()))?.members() {
            let mut reader =
                Reader { origin: &origin, problems: Vec::from_iter(member.repeat_error()) };
            match reader.agent(&member, scope) {
                Some(agent) => file.agents.push(agent),
                None => file.disabled.push(member.key.to_string()),
            }
            let agent = format!("agent `{}`", member.key);
            file.diagnostics
                .extend(reader.problems.into_iter().map(|it| it.about(&agent).in_source(source)));
        }
        if file.diagnostics.iter().any(Diagnostic::is_error) {
            Err(ConfigError::new(file.diagnostics))
        } else {
            Ok(file)
        }
    }

    /// The agents that can be served, in the order of the file.
    pub fn agents(&self) -> &[AgentEntry] {
        &self.agents
    }

    /// The ids of the agents that are left out, because a value that they need is missing.
    pub fn disabled(&self) -> &[String] {
        &self.disabled
    }

    /// Warnings, among them why each disabled agent is.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

struct Reader<'o> {
    origin: &'o Origin,
    problems: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn agent(&mut self, member: &Member, scope: &Scope) -> Option<AgentEntry> {
        let node = member.node;
        self.check_keys(node);
        let refusal =
            |cause: crate::InvalidAgent| Diagnostic::error(cause.to_string()).at(member.at);
        let mut identity = self.keep(AgentIdentity::new(&member.key).map_err(refusal))?;
        let mut is_complete = true;
        if let Some(dir) = node.get("dir").filter(|dir| !dir.is_null()) {
            match self.expand(dir, "dir", &scope.clone().agent(identity.clone()), |it, text| {
                it.path(text)
            }) {
                Some(dir) => identity = self.keep(identity.with_dir(dir).map_err(refusal))?,
                None => is_complete = false,
            }
        }
        let scope = scope.clone().agent(identity.clone());
        let passthrough = node.get("passthrough").map_or(Some(false), |node| {
            self.keep(
                node.switch().ok_or_else(|| node.mismatch("true or false").in_field("passthrough")),
            )
        });
        let servers = node
            .get("servers")
            .map_or(Some(None), |servers| self.servers(servers, &scope).map(Some));
        let token = self.token(member, &scope)?;
        is_complete.then_some(AgentEntry {
            identity,
            token,
            passthrough: passthrough?,
            servers: servers?,
        })
    }

    fn check_keys(&mut self, agent: Node) {
        for member in agent.members() {
            self.problems.extend(member.repeat_error());
            if !KEYS.contains(&&*member.key) {
                let help = unknown_key(&member, KEYS.into_iter())
                    .and_then(|it| it.help().map(str::to_owned));
                let problem = Diagnostic::error(format!("the key `{}` is unknown", member.name()))
                    .at(member.at);
                self.problems.push(problem.with_help(
                    help.unwrap_or_else(|| format!("the keys are {}", KEYS.join(", "))),
                ));
            }
        }
    }

    fn token(&mut self, agent: &Member, scope: &Scope) -> Option<Secret> {
        let absent = || Diagnostic::error("it has no `token`").with_help(EXAMPLE).at(agent.at);
        let node = self
            .keep(agent.node.get("token").filter(|token| !token.is_empty()).ok_or_else(absent))?;
        let token = self.expand(node, "token", scope, |it, text| it.expand(text))?;
        if token.trim().is_empty() {
            self.problems.push(
                Diagnostic::warning("it is empty once its placeholders are filled in")
                    .at(node.at)
                    .in_field("token"),
            );
            return None;
        }
        Some(token.trim().into())
    }

    fn servers(&mut self, node: Node, scope: &Scope) -> Option<Vec<String>> {
        let list = node.unpacked(self.origin.limits).ok().filter(|it| it.is_list());
        let list =
            self.keep(list.ok_or_else(|| node.mismatch("a list of names").in_field("servers")))?;
        let names = list
            .items()
            .map(|name| self.expand(name, "servers", scope, |it, text| it.expand(text)));
        names.collect::<Vec<_>>().into_iter().collect()
    }

    fn expand<T>(
        &mut self,
        node: Node,
        field: &str,
        scope: &Scope,
        how: fn(&mut Expander<'_>, &Text) -> Option<T>,
    ) -> Option<T> {
        let text = Text::parse(
            ("", node),
            field,
            (Syntax::new(), Usage::Plain),
            self.origin,
            &mut self.problems,
        )?;
        let mut expander = Expander::new(self.origin, scope, Options::default());
        let value = how(&mut expander, &text);
        self.problems.append(&mut expander.problems);
        value
    }

    fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }
}
