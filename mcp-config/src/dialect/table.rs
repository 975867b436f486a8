//! The dialects. To add one, describe it here and list it in `ALL`.

use super::Base::{App, Home, Xdg};
use super::keys::Unit::{Millis, Seconds};
use super::keys::{OAuthPart, Role, Selection};
use super::{Builtin, Quirk, Rules, Setting};
use crate::document::Format;
use mcp_interp::{Form, Syntax};

/// In rising order of precedence.
pub(super) static ALL: &[&Rules] = &[
    &FASTMCP,
    &LIBRECHAT,
    &MCPORTER,
    &KIRO,
    &AMAZON_Q,
    &GOOSE,
    &CONTINUE,
    &ROO,
    &CLINE,
    &WINDSURF,
    &ZED,
    &OPENCODE,
    &COPILOT,
    &GEMINI,
    &CODEX,
    &CLAUDE_DESKTOP,
    &VS_CODE,
    &CURSOR,
    &CLAUDE_CODE,
    &OWN,
];

const COMMON: Rules = Rules {
    name: "",
    project: &[],
    user: &[],
    also: &[],
    roots: &["mcpServers"],
    shape: |_, _, _| false,
    marks: &[],
    keys: &[],
    timeout_unit: None,
    syntax: Syntax::new(),
    env_syntax: None,
    header_syntax: None,
    command_syntax: None,
    builtins: &[],
    input_prefix: None,
    schemes: &[],
    settings: &[],
    quirks: &[],
};

const DOLLAR: Syntax = Syntax::new().with(Form::Dollar);
const TOOLS_LIST: (&str, Role) = ("tools", Role::Tools(Selection::IncludeIfList));

pub(super) static OWN: Rules = Rules {
    name: "mcp-host",
    project: &["mcp-host.json", "mcp-host.yaml", "mcp-host.toml"],
    user: &[
        (Xdg, "mcp-host/mcp-host.json"),
        (Xdg, "mcp-host/mcp-host.yaml"),
        (Xdg, "mcp-host/mcp-host.toml"),
    ],
    roots: &["mcpServers", "servers", "mcp_servers"],
    quirks: &[Quirk::AuthIsToken],
    ..COMMON
};

static CLAUDE_DESKTOP: Rules = Rules {
    name: "claude-desktop",
    user: &[(App, "Claude/claude_desktop_config.json")],
    also: &["claude_desktop_config.json"],
    ..COMMON
};

static CLAUDE_CODE: Rules = Rules {
    name: "claude-code",
    project: &[".claude-plugin/plugin.json", ".mcp.json"],
    user: &[(Home, ".claude.json")],
    marks: &["projects", "headersHelper"],
    // Copilot CLI reads `.mcp.json` too.
    keys: &[TOOLS_LIST],
    timeout_unit: Some(Millis),
    builtins: &[
        ("CLAUDE_PLUGIN_ROOT", Builtin::Workspace),
        ("CLAUDE_PROJECT_DIR", Builtin::CurrentDir),
    ],
    input_prefix: Some("user_config."),
    settings: &[
        ("disabledMcpServers", Setting::Excluded),
        ("disabledMcpServers", Setting::ExcludedInProject),
        ("disabledMcpjsonServers", Setting::ExcludedInProject),
        ("projects", Setting::Projects),
    ],
    ..COMMON
};

static VS_CODE: Rules = Rules {
    name: "vscode",
    project: &[
        ".devcontainer.json",
        ".devcontainer/devcontainer.json",
        "*.code-workspace",
        ".vscode/settings.json",
        ".vscode/mcp.json",
    ],
    user: &[(App, "Code/User/settings.json"), (App, "Code/User/mcp.json")],
    also: &["devcontainer.json"],
    roots: &["servers", "mcp.servers", "settings.mcp.servers", "customizations.vscode.mcp.servers"],
    shape: |_, table, format| table.is_map() && format == Format::Json,
    schemes: &["unix", "pipe"],
    quirks: &[Quirk::HttpFallsBack, Quirk::StartsInWorkspace],
    ..COMMON
};

static CURSOR: Rules = Rules {
    name: "cursor",
    project: &[".cursor/mcp.json"],
    user: &[(Home, ".cursor/mcp.json")],
    ..COMMON
};

static WINDSURF: Rules = Rules {
    name: "windsurf",
    user: &[(Home, ".codeium/mcp_config.json"), (Home, ".codeium/windsurf/mcp_config.json")],
    also: &[".windsurf/mcp_config.json"],
    ..COMMON
};

static CLINE: Rules = Rules {
    name: "cline",
    project: &[".cline/mcp.json"],
    user: &[
        (App, "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
        (Home, ".cline/data/settings/cline_mcp_settings.json"),
    ],
    also: &["cline_mcp_settings.json"],
    marks: &["transportType"],
    timeout_unit: Some(Seconds),
    quirks: &[Quirk::OAuthIsState],
    ..COMMON
};

static ROO: Rules = Rules {
    name: "roo",
    project: &[".roo/mcp.json"],
    user: &[(App, "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json")],
    also: &["mcp_settings.json"],
    timeout_unit: Some(Seconds),
    quirks: &[Quirk::StartsInWorkspace],
    ..COMMON
};

static GEMINI: Rules = Rules {
    name: "gemini",
    project: &["gemini-extension.json", ".gemini/settings.json"],
    user: &[(Home, ".gemini/settings.json")],
    marks: &["httpUrl"],
    timeout_unit: Some(Millis),
    syntax: DOLLAR,
    env_syntax: if cfg!(windows) { Some(DOLLAR.with(Form::Percent)) } else { None },
    builtins: &[("extensionPath", Builtin::Workspace), ("workspacePath", Builtin::CurrentDir)],
    settings: &[("mcp.allowed", Setting::Allowed), ("mcp.excluded", Setting::Excluded)],
    ..COMMON
};

static CODEX: Rules = Rules {
    name: "codex",
    project: &[".codex/config.toml"],
    user: &[(Home, ".codex/config.toml")],
    also: &["codex/config.toml"],
    roots: &["mcp_servers"],
    shape: |_, table, format| table.is_map() && format == Format::Toml,
    keys: &[
        ("env_vars", Role::EnvNames),
        ("env_http_headers", Role::HeaderVariables),
        ("bearer_token_env_var", Role::BearerVariable),
        ("scopes", Role::OAuthField(OAuthPart::Scopes)),
        ("oauth_resource", Role::OAuthField(OAuthPart::Resource)),
    ],
    quirks: &[Quirk::LiteralArgs],
    ..COMMON
};

static ZED: Rules = Rules {
    name: "zed",
    project: &[".zed/settings.json"],
    user: &[(App, "Zed/settings.json"), (Xdg, "zed/settings.json")],
    roots: &["context_servers"],
    shape: |_, _, _| true,
    marks: &["context_servers"],
    timeout_unit: Some(Seconds),
    settings: &[("context_server_timeout", Setting::Timeout)],
    quirks: &[Quirk::HasExtensions],
    ..COMMON
};

static OPENCODE: Rules = Rules {
    name: "opencode",
    project: &["opencode.json", "opencode.jsonc"],
    user: &[(Xdg, "opencode/opencode.json"), (Xdg, "opencode/opencode.jsonc")],
    roots: &["mcp.servers", "mcp"],
    // VS Code has `mcp.servers` too, but not these types.
    shape: |root, table, _| {
        let mut types = table.members().filter_map(|entry| entry.node.get("type")?.text());
        root == "mcp" || types.any(|name| matches!(name, "local" | "remote"))
    },
    timeout_unit: Some(Millis),
    syntax: Syntax::new().with(Form::Braces),
    settings: &[("tools", Setting::ToolSwitches)],
    ..COMMON
};

static CONTINUE: Rules = Rules {
    name: "continue",
    project: &[
        ".continue/mcpServers/*.json",
        ".continue/mcpServers/*.yml",
        ".continue/mcpServers/*.yaml",
    ],
    user: &[(Home, ".continue/config.yaml")],
    shape: |_, table, _| table.is_list(),
    // Published blocks have it, although Continue's schema does not.
    keys: &[("arguments", Role::Args)],
    syntax: Syntax::new().with(Form::Expression),
    ..COMMON
};

static LIBRECHAT: Rules = Rules {
    name: "librechat",
    project: &["librechat.yaml"],
    also: &["librechat.yml"],
    marks: &["initTimeout", "customUserVars"],
    timeout_unit: Some(Millis),
    syntax: Syntax::new().with(Form::DoubleBraces),
    schemes: &["ws", "wss"],
    ..COMMON
};

static GOOSE: Rules = Rules {
    name: "goose",
    user: &[(App, "Block/goose/config/config.yaml"), (Xdg, "goose/config.yaml")],
    roots: &["extensions"],
    shape: |_, _, _| true,
    keys: &[("env_keys", Role::EnvNames)],
    timeout_unit: Some(Seconds),
    header_syntax: Some(DOLLAR),
    quirks: &[Quirk::EnvFeedsHeaders],
    ..COMMON
};

static COPILOT: Rules = Rules {
    name: "copilot-cli",
    project: &[".github/mcp.json"],
    user: &[(Home, ".copilot/mcp-config.json")],
    also: &["copilot/mcp-config.json"],
    keys: &[TOOLS_LIST],
    timeout_unit: Some(Millis),
    syntax: DOLLAR,
    ..COMMON
};

static AMAZON_Q: Rules = Rules {
    name: "amazonq",
    project: &[".amazonq/mcp.json"],
    user: &[(Home, ".aws/amazonq/mcp.json")],
    timeout_unit: Some(Millis),
    command_syntax: Some(DOLLAR),
    ..COMMON
};

static KIRO: Rules = Rules {
    name: "kiro",
    project: &[".kiro/settings/mcp.json"],
    user: &[(Home, ".kiro/settings/mcp.json")],
    ..COMMON
};

static MCPORTER: Rules = Rules {
    name: "mcporter",
    project: &["config/mcporter.json"],
    user: &[(Home, ".mcporter/mcporter.json"), (Home, ".mcporter/mcporter.jsonc")],
    also: &["mcporter.json", "mcporter.jsonc"],
    marks: &["imports", "bearerToken", "bearerTokenEnv"],
    keys: &[
        ("bearerToken", Role::Bearer),
        ("bearer_token", Role::Bearer),
        ("bearerTokenEnv", Role::BearerVariable),
        ("bearer_token_env", Role::BearerVariable),
    ],
    syntax: Syntax::new().with(Form::DollarEnv),
    settings: &[("imports", Setting::Imports)],
    quirks: &[Quirk::SplitsCommand],
    ..COMMON
};

static FASTMCP: Rules = Rules {
    name: "fastmcp",
    marks: &["include_tags", "exclude_tags", "keep_alive", "sse_read_timeout"],
    keys: &[
        ("include_tags", Role::Tools(Selection::IncludeTags)),
        ("exclude_tags", Role::Tools(Selection::ExcludeTags)),
    ],
    timeout_unit: Some(Millis),
    quirks: &[Quirk::AuthIsToken],
    ..COMMON
};
