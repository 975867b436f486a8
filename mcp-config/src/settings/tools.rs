//! Other hosts' rules on tools, as switches over one host's way to name a server's tool.
//!
//! A rule that denies only some calls, by their arguments, denies the tool. One that asks for
//! confirmation allows it.

use super::{items, members, strings};
use crate::document::Node;
use crate::filter::glob_matches;

/// Stands between a server and a tool, where a rule names them apart.
const APART: &str = "\n";

/// How a host's list of denied tools names them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// `mcp__SERVER__TOOL`, or `mcp__SERVER` for all.
    ClaudeCode,
    /// `Mcp(SERVER:TOOL)`.
    Cursor,
    /// `TOOL`, `SERVER__TOOL` or `mcp_SERVER_TOOL`.
    Loose,
}

/// A glob over `SERVER`, a separator and `TOOL`. Of those that match, the last decides.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Switch {
    glob: String,
    separator: &'static str,
    pub(crate) is_on: bool,
    pub(super) rank: u32,
}

impl Switch {
    fn new(glob: &str, separator: &'static str, is_on: bool) -> Self {
        // A denial may match too much, and never too little.
        let glob = if is_on { glob.to_owned() } else { glob.to_lowercase().replace('?', "*") };
        Self { glob, separator, is_on, rank: 0 }
    }

    pub(crate) fn matches(&self, server: &str, tool: &str) -> bool {
        let matches = |server: &str, tool: &str| {
            let name = [server, self.separator, tool].concat();
            glob_matches(&self.glob, &if self.is_on { name } else { name.to_lowercase() })
        };
        matches(server, tool) || matches(&for_models(server), &for_models(tool))
    }

    /// The globs over the tools of `server` that together match what this does.
    #[cfg(feature = "write")]
    pub(crate) fn tool_globs(&self, server: &str) -> Vec<String> {
        let mut globs = Vec::new();
        for server in [server, &for_models(server)] {
            let prefix = server.to_owned() + self.separator;
            let prefix = if self.is_on { prefix } else { prefix.to_lowercase() };
            // The glob is cut wherever its head matches the prefix. A `*` at the cut is in both parts.
            for (at, sign) in self.glob.char_indices() {
                let head = &self.glob[..at + usize::from(sign == '*')];
                let rest = self.glob[at..].to_owned();
                if glob_matches(head, &prefix) && !rest.contains(APART) && !globs.contains(&rest) {
                    globs.push(rest);
                }
            }
        }
        globs
    }

    /// Whether it could match a tool of `server`.
    pub(crate) fn concerns(&self, server: &str) -> bool {
        let head = self.glob.split('*').next().unwrap_or_default().to_lowercase();
        [server, &for_models(server)].iter().any(|server| {
            let start = server.to_lowercase() + self.separator;
            head.starts_with(&start) || (self.glob.contains('*') && start.starts_with(&head))
        })
    }
}

/// `name` as hosts show it to a model, and so as their users write it in rules.
fn for_models(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

pub(super) fn denied(list: Node, naming: Naming) -> Option<Vec<Switch>> {
    let mut switches = Vec::new();
    for rule in strings(list)? {
        let (name, inside) =
            rule.trim().trim_end_matches(')').split_once('(').unwrap_or((rule.trim(), "*"));
        match naming {
            Naming::ClaudeCode => match name.strip_prefix("mcp__") {
                Some(rest) => {
                    for rest in without_plugin(rest) {
                        switches.push(Switch::new(rest, "__", false));
                        switches.push(Switch::new(&format!("{rest}{APART}*"), APART, false));
                    }
                }
                None if name.ends_with('*') && glob_matches(name, "mcp__") => {
                    switches.push(Switch::new("*", APART, false));
                }
                None if name.starts_with('*') => switches.push(Switch::new(name, "__", false)),
                None => {}
            },
            Naming::Cursor if name.eq_ignore_ascii_case("mcp") => {
                let (server, tool) = inside.split_once(':').unwrap_or((inside, "*"));
                switches.push(Switch::new(&[server, APART, tool].concat(), APART, false));
            }
            Naming::Cursor => {}
            Naming::Loose => switches.extend(loose(name, false)),
        }
    }
    // No allowance of a rank overrides these.
    Some(switches.into_iter().map(|switch| Switch { rank: u32::MAX, ..switch }).collect())
}

/// `name`, and what may be left of it without the `plugin_PLUGIN_` before a plugin's server.
fn without_plugin(name: &str) -> impl Iterator<Item = &str> {
    let server = name.split("__").next().filter(|it| it.starts_with("plugin_")).unwrap_or_default();
    let ends = server.match_indices('_').skip(1).take(8);
    ends.map(|(at, _)| &name[at + 1..]).chain([name])
}

fn loose(name: &str, is_on: bool) -> Vec<Switch> {
    let mut switches = Vec::new();
    if let Some(rest) = name.strip_prefix("mcp_") {
        switches.push(Switch::new(rest, "_", is_on));
    }
    if name.contains("__") {
        switches.push(Switch::new(name, "__", is_on));
    }
    // A bare name that is allowed is one of the host's own tools.
    if !is_on || name == "*" {
        switches.push(Switch::new(&format!("*{APART}{name}"), APART, is_on));
    }
    switches
}

/// opencode's `tools` and `permission`: by glob a boolean, an action, or actions by argument.
pub(super) fn opencode(node: Node) -> Option<Vec<Switch>> {
    let allows = |it: Node| it.switch().unwrap_or(matches!(it.text(), Some("allow" | "ask")));
    if node.text().is_some() {
        return Some(vec![Switch::new("*", "_", allows(node))]);
    }
    let switches = members(node)?.map(|rule| {
        let by_argument = rule.node.is_map() && rule.node.members().all(|it| allows(it.node));
        Switch::new(&rule.key, "_", by_argument || allows(rule.node))
    });
    Some(switches.collect())
}

/// The rules of a Gemini policy file. A higher tier wins, then a higher priority, then a denial.
pub(super) fn gemini_rules(rules: Node, tier: u32) -> Option<Vec<Switch>> {
    let mut switches = Vec::new();
    for rule in items(rules)? {
        let has = |keys: &[&str]| keys.iter().any(|key| rule.get(key).is_some());
        let is_on = matches!(rule.get("decision")?.text()?, "allow" | "ask_user");
        let modes = rule.get("modes").map_or(Some(Vec::new()), strings)?;
        if !(modes.is_empty() || modes.contains(&"default"))
            || has(&["commandPrefix", "commandRegex", "subagent"])
            || (is_on && has(&["argsPattern", "toolAnnotations"]))
        {
            continue;
        }
        let priority: u32 = rule.get("priority").map_or(Some(0), |it| it.text()?.parse().ok())?;
        let rank = (tier * 1000 + priority.min(999)) * 2 + u32::from(!is_on);
        for tool in rule.get("toolName").map_or(Some(vec!["*"]), strings)? {
            let found = match rule.get("mcpName") {
                Some(server) => {
                    vec![Switch::new(&[server.text()?, APART, tool].concat(), APART, is_on)]
                }
                // Denying every call with certain arguments is no reason to deny every tool.
                None if tool == "*" && has(&["argsPattern"]) => Vec::new(),
                None => loose(tool, is_on),
            };
            switches.extend(found.into_iter().map(|switch| Switch { rank, ..switch }));
        }
    }
    Some(switches)
}

/// The rules of Kiro's permissions file, in which a denial always wins.
pub(super) fn kiro_rules(rules: Node) -> Option<Vec<Switch>> {
    let mut switches = Vec::new();
    for rule in items(rules)? {
        let text = |key| rule.get(key)?.text();
        if matches!(text("capability")?, "mcp" | "all")
            && !matches!(text("effect")?, "allow" | "ask")
        {
            let globs = rule.get("match").map_or(Some(vec!["*"]), strings)?;
            switches.extend(globs.iter().map(|glob| Switch::new(glob, "/", false)));
        }
    }
    Some(switches)
}

/// Zed's `agent`: the tool permissions, and the tools that the default profile switches off.
pub(super) fn zed(agent: Node) -> Vec<Switch> {
    let denies = |node: Node| node.get("default").and_then(Node::text) == Some("deny");
    let mut switches = Vec::new();
    if agent.get("tool_permissions").is_some_and(denies) {
        switches.push(Switch::new("*", ":", false));
    }
    for tool in agent.find("tool_permissions.tools").iter().flat_map(|it| it.node.members()) {
        if let (Some(name), Some(_)) = (tool.key.strip_prefix("mcp:"), tool.node.get("default")) {
            switches.push(Switch::new(name, ":", !denies(tool.node)));
        }
    }
    let profile = agent.get("default_profile").and_then(Node::text).unwrap_or("write");
    let servers = agent.get("profiles").and_then(|all| all.get(profile)?.get("context_servers"));
    for server in servers.into_iter().flat_map(Node::members) {
        for tool in server.node.get("tools").into_iter().flat_map(Node::members) {
            if tool.node.switch() != Some(true) {
                switches.push(Switch::new(&[&server.key, APART, &tool.key].concat(), APART, false));
            }
        }
    }
    switches
}
