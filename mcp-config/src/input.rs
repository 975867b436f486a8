use crate::document::{Member, Node};
use mcp_host_core::Secret;

/// A value that a config asks the user or the application for, with `${input:id}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    id: String,
    description: Option<String>,
    password: bool,
    default: Option<Secret>,
}

impl Input {
    /// An input that is used but not declared. Nothing says that it may be echoed.
    pub(crate) fn undeclared(id: &str) -> Self {
        Self { id: id.to_owned(), description: None, password: true, default: None }
    }

    pub(crate) fn declared(node: Node) -> Option<Self> {
        Some(Self::described(node.get("id")?.text()?, node, "password"))
    }

    /// An option in a Claude Code plugin's `userConfig`.
    pub(crate) fn of_plugin(option: Member) -> Self {
        Self::described(&option.key, option.node, "sensitive")
    }

    fn described(id: &str, node: Node, password_key: &str) -> Self {
        let text = |key| node.get(key).and_then(Node::text);
        Self {
            id: id.to_owned(),
            description: text("description").map(|it| crate::diagnostic::printable(it.to_owned())),
            password: node.get(password_key).and_then(Node::switch).unwrap_or(false),
            default: text("default").map(Secret::from),
        }
    }

    /// The name that placeholders use.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The question to ask, safe to print on a terminal.
    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    /// Whether the answer should be hidden as it is typed.
    pub fn is_password(&self) -> bool {
        self.password
    }

    /// The value that is used when none is given.
    pub fn default_value(&self) -> Option<&Secret> {
        self.default.as_ref()
    }
}
