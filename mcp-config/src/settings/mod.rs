//! What a host says of its servers outside their entries: in the same file, or in files beside it.

mod targets;
mod tools;

pub(crate) use targets::Targets;
pub(crate) use tools::{Naming, Switch};

use crate::Input;
use crate::diagnostic::{ConfigError, Diagnostic};
use crate::dialect::{Setting, SettingKeys};
use crate::document::{Document, Member, Node, Tree};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

/// The settings that hold for the entries of one file.
#[derive(Default)]
pub(crate) struct Settings {
    /// The servers that are off, by their names in lower case, each with the setting that says so.
    off: HashMap<String, Arc<str>>,
    /// Lists of the only servers that are on.
    allowed: Vec<(HashSet<String>, Arc<str>)>,
    pub(crate) targets: Targets,
    pub(crate) switches: Arc<[Switch]>,
    /// Why every entry is skipped.
    pub(crate) obstacles: Vec<Diagnostic>,
    /// Why every child is.
    pub(crate) sandbox: Option<Diagnostic>,
    pub(crate) timeout: Option<Tree>,
    pub(crate) inputs: Vec<Input>,
    /// The variables that a Gemini extension declares.
    pub(crate) variables: Vec<String>,
}

impl Settings {
    /// The setting that switches `server` off.
    pub(crate) fn switching_off(&self, server: &str) -> Option<&str> {
        if self.off.is_empty() && self.allowed.is_empty() {
            return None;
        }
        let name = canonical(server);
        let unlisted = self.allowed.iter().find(|(names, _)| !names.contains(&name));
        self.off.get(&name).or(unlisted.map(|(_, place)| place)).map(|place| &**place)
    }
}

/// Gathers the settings for the entries of `file`, from one document after another.
pub(crate) struct SettingsReader<'a> {
    settings: Settings,
    switches: Vec<Switch>,
    file: Option<&'a Path>,
    current_dir: &'a Path,
}

impl<'a> SettingsReader<'a> {
    pub(crate) fn new(file: Option<&'a Path>, current_dir: &'a Path) -> Self {
        Self { settings: Settings::default(), switches: Vec::new(), file, current_dir }
    }

    pub(crate) fn finish(mut self) -> Settings {
        self.switches.sort_by_key(|switch| switch.rank);
        Settings { switches: self.switches.into(), ..self.settings }
    }

    /// A file that may hold restrictions can't be read, so no entry may run.
    pub(crate) fn unreadable(&mut self, error: &ConfigError) {
        let cause = format!("its host's settings can't be read: {error}");
        self.settings.obstacles.push(Diagnostic::warning(cause).with_help("mend that file"));
    }

    /// `tier` ranks this document's rules, where its host ranks them by their file.
    pub(crate) fn read(&mut self, document: &Document, keys: SettingKeys, tier: u32) {
        let file = document.source.path().map(|path| format!(" in {}", path.display()));
        self.read_block(document.root(), keys, &file.unwrap_or_default(), tier);
    }

    fn read_block(&mut self, block: Node, keys: SettingKeys, file: &str, tier: u32) {
        for &(key, setting) in keys {
            let whole = Some(Member::new("", block.at, block));
            // A map that stands twice may have lost the setting.
            let lost = key.split_once('.').and_then(|(outer, _)| block.member(outer));
            let lost = lost.filter(|outer| outer.repeated);
            let member = if key.is_empty() { whole } else { lost.or_else(|| block.find(key)) };
            let Some(member) = member.filter(|it| !it.node.is_null()) else { continue };
            let place =
                if key.is_empty() { format!("a setting{file}") } else { format!("`{key}`{file}") };
            if setting == Setting::Projects {
                if let Some(project) = current_project(member.node, self.current_dir) {
                    self.read_block(project, keys, file, tier);
                }
            } else if member.repeated
                || self.apply(setting, member.node, &place.as_str().into(), tier).is_none()
            {
                let problem = Diagnostic::warning(format!("{place} can't be understood"));
                let help = "give it one value, of the kind that its host documents";
                self.settings.obstacles.push(problem.with_help(help));
            }
        }
    }

    /// `None` if `node` is not what `setting` takes.
    fn apply(&mut self, setting: Setting, node: Node, place: &Arc<str>, tier: u32) -> Option<()> {
        let Self { settings, switches, .. } = self;
        let is_mcp_json = self.file.is_some_and(|file| file.ends_with(".mcp.json"));
        match setting {
            Setting::Allowed if node.is_empty() => {}
            Setting::Allowed => {
                let names = strings(node)?.into_iter().map(canonical).collect();
                settings.allowed.push((names, Arc::clone(place)));
            }
            Setting::ExcludedFromMcpJson if !is_mcp_json => {}
            Setting::Excluded | Setting::ExcludedFromMcpJson => {
                let names = strings(node)?.into_iter().map(canonical);
                settings.off.extend(names.map(|name| (name, Arc::clone(place))));
            }
            Setting::Enablement => {
                for server in members(node)? {
                    if !server.node.get("enabled")?.switch()? {
                        settings.off.insert(canonical(&server.key), Arc::clone(place));
                    }
                }
            }
            Setting::Access if node.switch() == Some(true) || node.text() == Some("all") => {}
            Setting::Access if node.switch() == Some(false) || node.text() == Some("none") => {
                settings.allowed.push((HashSet::new(), Arc::clone(place)));
            }
            Setting::Access => return None,
            Setting::Sandbox
                if node.is_empty()
                    || node.get("enabled").unwrap_or(node).switch() == Some(false) => {}
            Setting::Sandbox => {
                let cause = format!("{place} asks for a sandbox, which is not supported");
                settings.sandbox = Some(Diagnostic::warning(cause));
            }
            Setting::AllowedTargets => settings.targets.allow(node, place)?,
            Setting::DeniedTargets => settings.targets.deny(node, place)?,
            Setting::AllowedDomains => settings.targets.allow_domains(node, place)?,
            Setting::DeniedTools(naming) => switches.extend(tools::denied(node, naming)?),
            Setting::ToolSwitches => switches.extend(tools::opencode(node)?),
            Setting::PolicyRules => switches.extend(tools::gemini_rules(node, tier)?),
            Setting::PermissionRules => switches.extend(tools::kiro_rules(node)?),
            Setting::AgentTools => switches.extend(tools::zed(node)),
            Setting::Timeout => settings.timeout = Tree::build(|tree| Ok(tree.copy(node))).ok(),
            Setting::UserConfig => settings.inputs.extend(node.members().map(Input::of_plugin)),
            Setting::Variables => {
                let names = node.items().filter_map(|item| item.get("envVar")?.text());
                settings.variables.extend(names.map(str::to_owned));
            }
            Setting::Projects | Setting::Imports => {}
        }
        Some(())
    }
}

/// The block of the innermost of `projects` that holds `current_dir`.
pub(crate) fn current_project<'t>(projects: Node<'t>, current_dir: &Path) -> Option<Node<'t>> {
    let holds =
        |it: &Member| Path::new(&*it.key).is_absolute() && current_dir.starts_with(&*it.key);
    projects.members().filter(holds).max_by_key(|it| it.key.len()).map(|it| it.node)
}

fn canonical(server: &str) -> String {
    server.trim().to_lowercase()
}

/// A list of strings, or a lone one.
fn strings(node: Node<'_>) -> Option<Vec<&str>> {
    match node.text() {
        Some(text) => Some(text.split(',').map(str::trim).collect()),
        None => items(node)?.map(Node::text).collect(),
    }
}

fn items(list: Node<'_>) -> Option<impl Iterator<Item = Node<'_>>> {
    (list.is_list() || list.is_empty()).then(|| list.items())
}

/// The members of a map in which no key stands twice.
fn members(map: Node<'_>) -> Option<impl Iterator<Item = Member<'_>>> {
    let is_sound = (map.is_map() || map.is_empty()) && !map.members().any(|it| it.repeated);
    is_sound.then(|| map.members())
}
