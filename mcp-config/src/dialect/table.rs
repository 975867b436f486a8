//! The dialects. To add one, describe it here and list it in `ALL`.

use super::Base::{App, Home, Project, System, Xdg};
use super::keys::Unit::{Millis, Seconds};
use super::keys::{OAuthPart, Role, Selection};
use super::{Builtin, Quirk, Rules, Setting, SettingKeys};
use crate::document::Format;
use crate::settings::Naming;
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
    moved_by: None,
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
    side_files: &[],
    quirks: &[],
};

const DOLLAR: Syntax = Syntax::new().with(Form::Dollar);
const TOOLS_LIST: (&str, Role) = ("tools", Role::Tools(Selection::IncludeIfList));

/// The path of an administrator's `$file`, in the folder that a host has on Linux or elsewhere.
macro_rules! managed {
    ($linux:literal, $macos:literal, $windows:literal, $file:literal) => {
        if cfg!(windows) {
            concat!("C:/", $windows, "/", $file)
        } else if cfg!(target_os = "macos") {
            concat!("/Library/Application Support/", $macos, "/", $file)
        } else {
            concat!("/etc/", $linux, "/", $file)
        }
    };
}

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

pub(crate) const PLUGIN_MANIFEST: &str = ".claude-plugin/plugin.json";

const CLAUDE_SETTINGS: SettingKeys = &[
    ("disabledMcpServers", Setting::Excluded),
    ("disabledMcpjsonServers", Setting::ExcludedFromMcpJson),
    ("allowedMcpServers", Setting::AllowedTargets),
    ("deniedMcpServers", Setting::DeniedTargets),
    ("permissions.deny", Setting::DeniedTools(Naming::ClaudeCode)),
    ("userConfig", Setting::UserConfig),
    ("projects", Setting::Projects),
];

static CLAUDE_CODE: Rules = Rules {
    name: "claude-code",
    project: &[PLUGIN_MANIFEST, ".mcp.json"],
    user: &[(Home, ".claude.json")],
    moved_by: Some(("CLAUDE_CONFIG_DIR", ".claude/")),
    marks: &["projects", "headersHelper"],
    // Copilot CLI reads `.mcp.json` too.
    keys: &[TOOLS_LIST],
    timeout_unit: Some(Millis),
    builtins: &[
        ("CLAUDE_PLUGIN_ROOT", Builtin::Workspace),
        ("CLAUDE_PROJECT_DIR", Builtin::CurrentDir),
    ],
    input_prefix: Some("user_config."),
    settings: CLAUDE_SETTINGS,
    side_files: &[
        (Home, ".claude.json", CLAUDE_SETTINGS),
        (Home, ".claude/settings.json", CLAUDE_SETTINGS),
        (Project, ".claude/settings.json", CLAUDE_SETTINGS),
        (Project, ".claude/settings.local.json", CLAUDE_SETTINGS),
        (Project, PLUGIN_MANIFEST, &[("userConfig", Setting::UserConfig)]),
        (
            System,
            managed!(
                "claude-code",
                "ClaudeCode",
                "Program Files/ClaudeCode",
                "managed-settings.json"
            ),
            CLAUDE_SETTINGS,
        ),
    ],
    ..COMMON
};

const VS_CODE_SETTINGS: SettingKeys =
    &[("chat.mcp.access", Setting::Access), ("chat.mcp.enabled", Setting::Access)];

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
    settings: VS_CODE_SETTINGS,
    side_files: &[
        (App, "Code/User/settings.json", VS_CODE_SETTINGS),
        (Project, ".vscode/settings.json", VS_CODE_SETTINGS),
    ],
    quirks: &[Quirk::HttpFallsBack, Quirk::StartsInWorkspace],
    ..COMMON
};

const CURSOR_PERMISSIONS: SettingKeys =
    &[("permissions.deny", Setting::DeniedTools(Naming::Cursor))];

static CURSOR: Rules = Rules {
    name: "cursor",
    project: &[".cursor/mcp.json"],
    user: &[(Home, ".cursor/mcp.json")],
    side_files: &[
        (Home, ".cursor/cli-config.json", CURSOR_PERMISSIONS),
        (Project, ".cursor/cli.json", CURSOR_PERMISSIONS),
    ],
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

const GEMINI_SETTINGS: SettingKeys = &[
    ("mcp.allowed", Setting::Allowed),
    ("allowMCPServers", Setting::Allowed),
    ("mcp.excluded", Setting::Excluded),
    ("excludeMCPServers", Setting::Excluded),
    ("admin.mcp.enabled", Setting::Access),
    ("tools.exclude", Setting::DeniedTools(Naming::Loose)),
    ("excludeTools", Setting::DeniedTools(Naming::Loose)),
    ("tools.sandbox", Setting::Sandbox),
    ("sandbox", Setting::Sandbox),
    ("settings", Setting::Variables),
];
const GEMINI_POLICY: SettingKeys = &[("rule", Setting::PolicyRules)];

static GEMINI: Rules = Rules {
    name: "gemini",
    project: &["gemini-extension.json", ".gemini/settings.json"],
    user: &[(Home, ".gemini/settings.json")],
    moved_by: Some(("GEMINI_CLI_HOME", "")),
    marks: &["httpUrl"],
    timeout_unit: Some(Millis),
    syntax: DOLLAR,
    env_syntax: if cfg!(windows) { Some(DOLLAR.with(Form::Percent)) } else { None },
    builtins: &[("extensionPath", Builtin::Workspace), ("workspacePath", Builtin::CurrentDir)],
    settings: GEMINI_SETTINGS,
    side_files: &[
        (Home, ".gemini/settings.json", GEMINI_SETTINGS),
        (Home, ".gemini/mcp-server-enablement.json", &[("", Setting::Enablement)]),
        (Home, ".gemini/policies/*.toml", GEMINI_POLICY),
        (Project, ".gemini/settings.json", GEMINI_SETTINGS),
        (Project, ".gemini/policies/*.toml", GEMINI_POLICY),
        (
            System,
            managed!("gemini-cli", "GeminiCli", "ProgramData/gemini-cli", "settings.json"),
            GEMINI_SETTINGS,
        ),
        (
            System,
            managed!("gemini-cli", "GeminiCli", "ProgramData/gemini-cli", "policies/*.toml"),
            GEMINI_POLICY,
        ),
    ],
    ..COMMON
};

static CODEX: Rules = Rules {
    name: "codex",
    project: &[".codex/config.toml"],
    user: &[(Home, ".codex/config.toml")],
    moved_by: Some(("CODEX_HOME", ".codex/")),
    also: &["codex/config.toml"],
    roots: &["mcp_servers"],
    shape: |_, table, format| table.is_map() && format == Format::Toml,
    keys: &[
        ("experimental_environment", Role::Confined("another environment than the local one")),
        ("env_vars", Role::EnvNames),
        ("env_http_headers", Role::HeaderVariables),
        ("bearer_token_env_var", Role::BearerVariable),
        ("scopes", Role::OAuthField(OAuthPart::Scopes)),
        ("oauth_resource", Role::OAuthField(OAuthPart::Resource)),
    ],
    quirks: &[Quirk::LiteralArgs, Quirk::MergesEntries],
    ..COMMON
};

const ZED_SETTINGS: SettingKeys =
    &[("context_server_timeout", Setting::Timeout), ("agent", Setting::AgentTools)];

static ZED: Rules = Rules {
    name: "zed",
    project: &[".zed/settings.json"],
    user: &[(App, "Zed/settings.json"), (Xdg, "zed/settings.json")],
    roots: &["context_servers"],
    shape: |_, _, _| true,
    marks: &["context_servers"],
    timeout_unit: Some(Seconds),
    settings: ZED_SETTINGS,
    side_files: &[
        (App, "Zed/settings.json", ZED_SETTINGS),
        (Xdg, "zed/settings.json", ZED_SETTINGS),
    ],
    quirks: &[Quirk::HasExtensions],
    ..COMMON
};

const OPENCODE_SETTINGS: SettingKeys =
    &[("tools", Setting::ToolSwitches), ("permission", Setting::ToolSwitches)];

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
    settings: OPENCODE_SETTINGS,
    side_files: &[
        (Xdg, "opencode/opencode.json", OPENCODE_SETTINGS),
        (Xdg, "opencode/opencode.jsonc", OPENCODE_SETTINGS),
        (Project, "opencode.json", OPENCODE_SETTINGS),
        (Project, "opencode.jsonc", OPENCODE_SETTINGS),
    ],
    quirks: &[Quirk::MergesEntries],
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
    side_files: &[(
        Home,
        ".continue/permissions.yaml",
        &[("exclude", Setting::DeniedTools(Naming::Loose))],
    )],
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
    settings: &[("mcpSettings.allowedDomains", Setting::AllowedDomains)],
    ..COMMON
};

const GOOSE_PERMISSIONS: SettingKeys = &[("user.never_allow", Setting::DeniedTools(Naming::Loose))];

static GOOSE: Rules = Rules {
    name: "goose",
    user: &[(App, "Block/goose/config/config.yaml"), (Xdg, "goose/config.yaml")],
    roots: &["extensions"],
    shape: |_, _, _| true,
    keys: &[("env_keys", Role::EnvNames)],
    timeout_unit: Some(Seconds),
    header_syntax: Some(DOLLAR),
    side_files: &[
        (App, "Block/goose/config/permission.yaml", GOOSE_PERMISSIONS),
        (Xdg, "goose/permission.yaml", GOOSE_PERMISSIONS),
    ],
    quirks: &[Quirk::EnvFeedsHeaders],
    ..COMMON
};

static COPILOT: Rules = Rules {
    name: "copilot-cli",
    project: &[".github/mcp.json"],
    user: &[(Home, ".copilot/mcp-config.json")],
    moved_by: Some(("COPILOT_HOME", ".copilot/")),
    also: &["copilot/mcp-config.json"],
    side_files: &[(Home, ".copilot/settings.json", &[("disabledMcpServers", Setting::Excluded)])],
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
    side_files: &[(
        Home,
        ".kiro/settings/permissions.yaml",
        &[("rules", Setting::PermissionRules)],
    )],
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
