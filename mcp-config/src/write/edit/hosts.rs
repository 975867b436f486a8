//! What each host needs of an entry. The reader takes far more than any one of them does.

use crate::Dialect;

pub(super) struct Host {
    /// The `type` of a child, a Streamable HTTP server and an HTTP+SSE one. Empty is none.
    pub(super) types: [&'static str; 3],
    pub(super) command: &'static str,
    /// `None` if the arguments follow the program in one list.
    pub(super) args: Option<&'static str>,
    /// Whether `args` has to be there even when it is empty.
    pub(super) needs_args: bool,
    pub(super) env: &'static str,
    /// The key that lists the variables which a child or a header gets from the host.
    pub(super) variable_names: Option<&'static str>,
    /// `None` if the host starts children only.
    pub(super) url: Option<&'static str>,
    pub(super) headers: &'static str,
    pub(super) variables: Variables,
    /// Whether it knows `:-`.
    pub(super) has_defaults: bool,
    /// Its other placeholders. One that ends in `:` is a source.
    pub(super) others: &'static [&'static str],
}

/// How a host writes the variable `V`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Variables {
    None,
    /// `${V}`
    Bare,
    /// `${V}`, and only in a header.
    BareInHeaders,
    /// `${env:V}`
    Env,
    /// `${env:V}`, and only in `env` and in a header.
    EnvInMaps,
    /// `{env:V}`
    Braces,
    /// `${{ secrets.V }}`
    Expression,
}

const COMMON: Host = Host {
    types: ["", "", ""],
    command: "command",
    args: Some("args"),
    needs_args: false,
    env: "env",
    variable_names: None,
    url: Some("url"),
    headers: "headers",
    variables: Variables::None,
    has_defaults: false,
    others: &[],
};

const EDITOR: &[&str] =
    &["input:", "workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator"];

impl Host {
    pub(super) fn of(dialect: Dialect) -> Self {
        let bare = Self { variables: Variables::Bare, ..COMMON };
        let env = Self { variables: Variables::Env, ..COMMON };
        match dialect.name() {
            "mcp-host" | "kiro" | "mcporter" => bare,
            "claude-code" => Self { types: ["", "http", "sse"], has_defaults: true, ..bare },
            "claude-desktop" => Self { url: None, ..COMMON },
            "vscode" => Self { types: ["stdio", "http", "sse"], others: EDITOR, ..env },
            "cursor" => Self { others: &EDITOR[1..], ..env },
            "windsurf" => Self { url: Some("serverUrl"), others: &["file:"], ..env },
            "cline" => Self { types: ["", "streamableHttp", "sse"], ..env },
            "roo" => {
                Self { types: ["", "streamable-http", "sse"], others: &["workspaceFolder"], ..env }
            }
            "gemini" => Self { url: Some("httpUrl"), has_defaults: true, ..bare },
            "codex" => Self { headers: "http_headers", variable_names: Some("env_vars"), ..COMMON },
            "zed" => Self { needs_args: true, ..COMMON },
            "opencode" => Self {
                types: ["local", "remote", "remote"],
                args: None,
                env: "environment",
                variables: Variables::Braces,
                others: &["file:"],
                ..COMMON
            },
            "continue" => Self {
                types: ["", "streamable-http", "sse"],
                headers: "requestOptions.headers",
                variables: Variables::Expression,
                ..COMMON
            },
            "librechat" => Self { types: ["", "streamable-http", "sse"], needs_args: true, ..bare },
            "goose" => Self {
                types: ["stdio", "streamable_http", "streamable_http"],
                command: "cmd",
                needs_args: true,
                env: "envs",
                variable_names: Some("env_keys"),
                url: Some("uri"),
                variables: Variables::BareInHeaders,
                ..COMMON
            },
            "copilot-cli" => Self {
                types: ["local", "http", "sse"],
                needs_args: true,
                has_defaults: true,
                ..bare
            },
            "amazonq" => {
                Self { types: ["", "http", "http"], variables: Variables::EnvInMaps, ..COMMON }
            }
            _ => COMMON,
        }
    }
}
