//! Finds the servers in a document.

use super::entry::{lacking, read_entry};
use super::{Kept, slips};
use crate::diagnostic::{ConfigError, Diagnostic};
use crate::dialect::{self, Dialect, PLUGIN_MANIFEST, Setting, holds_servers, is_entry, is_server};
use crate::document::{Document, Member, Node, Shape, too_many_servers};
use crate::origin::{Folders, Origin};
use crate::positions::keep_last_of_each_key;
use crate::settings::{Settings, current_project};
use crate::suggest::nearest;
use crate::{Config, Input, Limits, ServerSpec};
use smol_str::SmolStr;
use std::collections::HashSet;
use std::sync::Arc;

/// One file's part in a config.
#[derive(Default)]
pub(crate) struct FileContents {
    pub(crate) layer: Config,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// The files that a plugin's manifest names in place of its servers.
    pub(crate) includes: Vec<String>,
}

pub(crate) fn read_file(
    document: &Document,
    dialect: Dialect,
    limits: Limits,
    folders: Folders,
    settings: Settings,
) -> Result<FileContents, ConfigError> {
    let Reader { mut origin, entries, mut contents } =
        Reader::read(document, dialect, limits, folders);
    origin
        .inputs
        .extend(settings.inputs.iter().map(|input| (input.id().to_owned(), input.clone())));
    origin.settings = settings;
    if let Some(excess) = entries.get(limits.servers) {
        contents.diagnostics.push(too_many_servers(limits).at(excess.at));
    }
    contents.diagnostics =
        contents.diagnostics.into_iter().map(|it| it.in_source(&origin.source)).collect();
    if contents.diagnostics.iter().any(Diagnostic::is_error) {
        return Err(ConfigError::new(contents.diagnostics));
    }
    let origin = Arc::new(origin);
    contents.layer =
        Config::with_capacity(entries.len()).with_blank(origin.source.text().trim().is_empty());
    for member in &entries {
        contents.layer.put(ServerSpec::new(read_entry(member, &origin)));
        if let Err(excess) = member.node.check_values(limits) {
            return Err(ConfigError::of(excess.in_source(&origin.source)));
        }
    }
    Ok(contents)
}

/// The entry called `id` as its file has it. Few programs ask, so the file is parsed again for that.
pub(crate) fn written_in_file<'o>(origin: &'o Origin, id: &str) -> Option<&'o Kept> {
    let Origin { source, dialect, limits, folders, written, .. } = origin;
    let read_again = || {
        let document = Document::again(source, *limits);
        let entries = document
            .iter()
            .flat_map(|it| Reader::read(it, *dialect, *limits, folders.clone()).entries);
        entries
            .filter_map(|it| Some((SmolStr::new(&it.key), Kept::of(&it, *limits).ok()?)))
            .collect()
    };
    written.get_or_init(read_again).get(id)
}

struct Reader<'t> {
    origin: Origin,
    entries: Vec<Member<'t>>,
    contents: FileContents,
}

impl<'t> Reader<'t> {
    fn read(document: &'t Document, dialect: Dialect, limits: Limits, folders: Folders) -> Self {
        let source = Arc::clone(&document.source);
        let origin = Origin { source, dialect, limits, folders, ..Origin::default() };
        let mut reader = Self { origin, entries: Vec::new(), contents: FileContents::default() };
        reader.document(document.root());
        let key = |member: &Member<'t>| member.key.clone();
        let kept = keep_last_of_each_key(&mut reader.entries, key, |later, earlier| {
            later.repeated |= earlier.repeated || later.node.contradicts(earlier.node);
        });
        reader.entries.truncate(kept);
        reader
    }

    fn report(&mut self, problem: Diagnostic) {
        self.contents.diagnostics.push(problem);
    }

    fn document(&mut self, root: Node<'t>) {
        match root.shape() {
            Shape::Null => {}
            Shape::List => self.table(root),
            Shape::Map => {
                let has_roots = self.roots(root);
                self.other_places(root);
                if has_roots {
                    self.beside_roots(root);
                } else if self.entries.is_empty() {
                    self.bare_map(root);
                }
            }
            _ => self.report(root.mismatch("a map of servers").with_help(EXAMPLE)),
        }
    }

    /// Reads the dialect's own tables, and other dialects' if they hold servers. Says if it met any.
    fn roots(&mut self, root: Node<'t>) -> bool {
        let own = self.origin.dialect.0.roots;
        let mut seen = HashSet::new();
        let mut found = false;
        for path in own.iter().copied().chain(dialect::roots()).filter(|path| seen.insert(*path)) {
            let Some(member) = root.find(path) else { continue };
            let is_own = own.contains(&path);
            let table = match member.node.unpacked(self.origin.limits) {
                // In a bare map, a server may have the name of a root key.
                Ok(table) if path != "mcpServers" && is_entry(table) && !holds_servers(table) => {
                    continue;
                }
                Ok(table) if is_own || holds_servers(table) => table,
                Err(problem) if is_own => {
                    self.report(problem.in_field(path));
                    continue;
                }
                _ => continue,
            };
            found = true;
            self.contents.diagnostics.extend(member.repeat_error());
            self.inputs(root, path);
            if self.origin.source.path().is_some_and(|file| file.ends_with(PLUGIN_MANIFEST)) {
                self.plugin_parts(table, path);
            } else {
                self.named_table(table, path);
            }
        }
        found
    }

    /// In a plugin's manifest, the servers may be a path, or a list of paths and tables.
    fn plugin_parts(&mut self, parts: Node<'t>, path: &str) {
        for part in parts.items().chain((!parts.is_list()).then_some(parts)) {
            match part.text() {
                Some(file)
                    if file.contains("://")
                        || file.ends_with(".mcpb")
                        || file.ends_with(".dxt") =>
                {
                    self.report(lacking("a bundle", part.at).in_field(path));
                }
                Some(file) => self.contents.includes.push(file.to_owned()),
                None => self.named_table(part, path),
            }
        }
    }

    fn named_table(&mut self, table: Node<'t>, path: &str) {
        if table.is_empty() || table.is_list() {
            return self.table(table);
        }
        if !table.is_map() {
            return self.report(
                table.mismatch("a map or a list of servers").in_field(path).with_help(EXAMPLE),
            );
        }
        // `mcp` holds servers for one host, and wraps them for another.
        let is_wrapped = |it: &Member| {
            path == "mcp" && matches!(&*it.key, "servers" | "inputs") && !is_entry(it.node)
        };
        self.entries.reserve(table.members().len());
        self.add_entries(table.members().filter(|it| !is_wrapped(it) && !is_comment(it)));
    }

    /// Adds the entries among `members`. A key that has slipped out of one spoils the entry before
    /// it, or for want of one the next.
    fn add_entries(&mut self, members: impl Iterator<Item = Member<'t>>) {
        let first = self.entries.len();
        let mut strays = Vec::new();
        for member in members {
            match slips::among_servers(&member, self.origin.dialect) {
                Some(problem) => strays.push(problem),
                None => self.entries.push(member),
            }
            if let (Some(entry), false) = (self.entries[first..].last(), strays.is_empty()) {
                self.origin.slips.entry(SmolStr::new(&entry.key)).or_default().append(&mut strays);
            }
        }
        self.contents.diagnostics.extend(strays);
    }

    /// Looks for what a brace or an indent has put beside the table of servers.
    fn beside_roots(&mut self, root: Node<'t>) {
        let mut restriction = None;
        for member in root.members() {
            if is_server(member.node) {
                let name = member.name();
                let warning = format!(
                    "the server `{name}` is ignored, since it stands outside the table of servers"
                );
                let help = "move it in with the others; look at the braces or the indent";
                self.report(Diagnostic::warning(warning).with_help(help).at(member.at));
            }
            restriction =
                restriction.or_else(|| slips::beside_servers(&member, self.origin.dialect));
        }
        // It may have been meant for any of them.
        let Some(problem) = restriction else { return };
        for entry in &self.entries {
            self.origin.slips.entry(SmolStr::new(&entry.key)).or_default().push(problem.clone());
        }
    }

    /// Reads a list of entries that carry their names.
    fn table(&mut self, list: Node<'t>) {
        self.add_entries(list.items().enumerate().map(|(index, item)| {
            let name = ["id", "name", "uses"]
                .iter()
                .filter_map(|key| item.get(key))
                .find(|it| !it.is_empty());
            match name.and_then(|name| Some((name.text()?, name.at))) {
                Some((name, at)) => Member::new(name, at, item),
                None => Member {
                    unnamed: true,
                    ..Member::new(format!("#{}", index + 1), item.at, item)
                },
            }
        }));
    }

    fn bare_map(&mut self, root: Node<'t>) {
        let mut misspelt = root.members().filter(|it| holds_servers(it.node) && !is_entry(it.node));
        if let Some((member, meant)) =
            misspelt.find_map(|it| nearest(&it.key, dialect::roots()).map(|meant| (it, meant)))
        {
            let problem = Diagnostic::error(format!(
                "the key `{}` is unknown; did you mean `{meant}`?",
                member.name()
            ));
            return self.report(problem.at(member.at).with_help(format!("rename it to `{meant}`")));
        }
        if holds_servers(root) && !self.holds_other_settings() {
            self.bare_entries(root);
        } else if self.origin.dialect == Dialect::default() && is_entry(root) {
            self.report(
                Diagnostic::error("this is a single entry without a name")
                    .at(root.at)
                    .with_help(EXAMPLE),
            );
        }
    }

    fn bare_entries(&mut self, root: Node<'t>) {
        let dialect = self.origin.dialect;
        let (entries, others): (Vec<_>, Vec<_>) = root
            .members()
            .filter(|member| !is_comment(member))
            .partition(|it| it.node.is_map() || slips::among_servers(it, dialect).is_some());
        let is_manifest = others.iter().any(|it| it.key == "name");
        let is_plain = |it: &Member| it.node.members().any(|key| dialect.role(&key.key).is_some());
        let is_all_servers =
            others.iter().all(|it| it.key == "version") && entries.iter().all(is_plain);
        if is_manifest || !(is_all_servers || entries.iter().any(|it| is_server(it.node))) {
            let problem = Diagnostic::error("this file is not a map of servers");
            return self.report(problem.at(root.at).with_help(EXAMPLE));
        }
        for member in others {
            let warning =
                format!("`{}` is ignored, since it is not a server's entry", member.name());
            self.report(Diagnostic::warning(warning).at(member.at));
        }
        self.add_entries(entries.into_iter());
    }

    /// Whether this is a host's general settings file, where a map with a `command` may be anything.
    fn holds_other_settings(&self) -> bool {
        self.origin.source.path().is_some_and(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            !name.contains("mcp") && Dialect::of_path(path).is_some()
        })
    }

    /// Reads the inputs that are declared beside the servers at `path`.
    fn inputs(&mut self, root: Node<'t>, path: &str) {
        let beside = path
            .rsplit_once('.')
            .map_or("inputs".to_owned(), |(parent, _)| format!("{parent}.inputs"));
        let declared = root
            .find(&beside)
            .into_iter()
            .flat_map(|it| it.node.items())
            .filter_map(Input::declared);
        self.origin.inputs.extend(declared.map(|input| (input.id().to_owned(), input)));
    }

    /// Follows the settings that say where more servers are.
    fn other_places(&mut self, root: Node<'t>) {
        for &(path, setting) in self.origin.dialect.0.settings {
            let Some(Member { node, at, .. }) = root.find(path) else { continue };
            match setting {
                Setting::Projects => self.project(node),
                Setting::Imports if !node.is_empty() => self.report(
                    Diagnostic::warning("other hosts' files are not imported")
                        .with_help(
                            "name each file, or name none so that every host's files are found",
                        )
                        .at(at)
                        .in_field(path),
                ),
                _ => {}
            }
        }
    }

    fn project(&mut self, projects: Node<'t>) {
        let Some(project) = current_project(projects, &self.origin.folders.current) else { return };
        let earlier = std::mem::take(&mut self.entries);
        self.roots(project);
        let own = std::mem::take(&mut self.entries);
        let names = &mut self.origin.project_entries;
        names.extend(own.iter().map(|member| SmolStr::new(&member.key)));
        self.entries =
            earlier.into_iter().filter(|member| !names.contains(&*member.key)).chain(own).collect();
    }
}

/// Whether `member` is a note such as `"_comment": "…"`, which is how people comment plain JSON.
fn is_comment(member: &Member) -> bool {
    member.key.starts_with(['_', '/', '#', '$']) && member.node.text().is_some()
}

const EXAMPLE: &str = r#"a config looks like {"mcpServers": {"NAME": {"command": "…"}}}"#;
