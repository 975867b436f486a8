//! The top of `--help`, where the commands stand by task.

use std::fmt::Write;

use clap::Command;
use clap::builder::styling::{AnsiColor, Styles};

pub(crate) const STYLES: Styles = Styles::styled()
    .header(AnsiColor::Green.on_default().bold())
    .usage(AnsiColor::Green.on_default().bold())
    .literal(AnsiColor::Cyan.on_default());

/// A command that has no group comes last, under "More".
const GROUPS: &[(&str, &[&str])] = &[
    ("Check a config", &["check", "explain", "status", "lock"]),
    ("See what servers offer", &["tools", "search", "describe", "resources", "prompts"]),
    ("Use them", &["call", "read", "prompt", "batch", "login", "logout"]),
    ("Develop a server", &["request", "watch"]),
    ("Keep them up", &["start", "ps", "stop"]),
    ("Edit a config", &["add", "remove", "export"]),
    ("Serve them", &["serve"]),
];

pub(crate) const EXAMPLES: &str = "\
Examples:
  mcp-host demo
  mcp-host check
  mcp-host -c .mcp.json tools
  mcp-host -c .mcp.json call crm search q=acme limit=5

Exit codes:
  0  done
  1  the server answered with an error
  2  wrong usage, a wrong config, or a refused call
  3  a server is unavailable";

/// Clap has one list of commands, so they are hidden from it and written into its template.
pub(crate) fn grouped(cli: Command) -> Command {
    let shown = cli.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
    let is_grouped = |name: &&str| GROUPS.iter().any(|(_, names)| names.contains(name));
    let others: Vec<_> = shown.filter(|name| !is_grouped(name)).collect();
    let (header, literal) = (*STYLES.get_header(), *STYLES.get_literal());
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n".to_owned();
    for (title, names) in GROUPS.iter().copied().chain([("More", &others[..])]) {
        _ = writeln!(template, "{header}{title}:{header:#}");
        for name in names {
            let about = cli.find_subcommand(name).and_then(Command::get_about);
            let about = about.expect("a group names commands, and each has a description");
            _ = writeln!(template, "  {literal}{name:12}{literal:#} {about}");
        }
        template.push('\n');
    }
    cli.help_template(template + "{all-args}{after-help}")
        .override_usage(format!("{literal}mcp-host{literal:#} [OPTIONS] <COMMAND>"))
        .mut_subcommands(|command| command.hide(true))
}
