//! `tools`, `resources` and `prompts`.

use console::style;
use futures_util::future::{join_all, try_join};
use mcp_host::config::State;
use mcp_host::protocol::escape_controls;
use mcp_host::{Error, Listing, Prompt, RawObject, Resource, ResourceTemplate, Server, Tool};
use serde_json::value::RawValue;

use super::inventory::{Entry, Inventory};
use crate::args::ListArgs;
use crate::client::{self, Client, Needs};
use crate::context::{Context, NO_SERVERS};
use crate::failure::{Exit, Outcome, Problem};
use crate::schema::Parameters;
use crate::ui::{self, Progress};

/// The most of a description that is shown without `-v`.
const SUMMARY_WIDTH: usize = 280;

/// Something that servers list.
pub(super) trait Item: Sized {
    const NOUN: &str;
    /// The JSON keys that such items stand under.
    const KEYS: &[&str];

    async fn fetch(client: &Client<'_>, server: &Server) -> Result<Fetched<Self>, Error>;
    fn definition(&self) -> &RawValue;
    /// How it is used, on a line or a few.
    fn usage(&self) -> String;

    fn key(&self) -> &'static str {
        Self::KEYS[0]
    }
}

pub(super) struct Fetched<T> {
    items: Vec<T>,
    is_complete: bool,
}

impl<T: Clone> From<Listing<T>> for Fetched<T> {
    fn from(listing: Listing<T>) -> Self {
        Self { is_complete: listing.is_complete(), items: Vec::from_iter(listing) }
    }
}

/// Writes all servers' items in a form of the command's own.
type Format<'a, T> = &'a dyn Fn(&[T]) -> String;

pub(super) fn run<T: Item>(
    context: &Context,
    args: &ListArgs,
    format: Option<Format<T>>,
) -> Outcome {
    let names = &args.servers.names;
    client::run(context, Needs::lists(names), async |client| {
        let servers = client.servers(names)?;
        let progress = Progress::start("Connecting");
        let visits =
            servers.iter().map(|server| Entry::visit(client, server, T::fetch(client, server)));
        let (mut entries, fetched): (Vec<_>, Vec<_>) = join_all(visits).await.into_iter().unzip();
        drop(progress);
        let is_complete = fetched.iter().flatten().all(|list| list.is_complete)
            && unavailable(&entries, !names.is_empty()).is_empty()
            && !(names.is_empty() && client.has_broken_file());
        let mut lists: Vec<_> = fetched.into_iter().map(|list| list.map(|it| it.items)).collect();
        if let Some(text) = &args.search {
            lists.iter_mut().flatten().for_each(|items| items.retain(|item| matches(item, text)));
        }
        client.warn_of_files();
        servers.iter().for_each(client::warn_of_entry);
        let is_answered = lists.iter().any(Option::is_some);
        let worst = report(unavailable(&entries, !names.is_empty()), is_answered);
        if let Some(format) = format {
            ui::print_async(format(&Vec::from_iter(lists.into_iter().flatten().flatten()))).await?;
        } else if context.options.json {
            entries.iter_mut().zip(&lists).for_each(|(entry, items)| add_items(entry, items));
            let inventory = Inventory::new(&entries, client.config.file_diagnostics());
            ui::print_async(ui::json(&inventory.of_list(is_complete, worst.as_ref()))).await?;
        } else if entries.is_empty() {
            ui::note(&format!("no servers were found; {NO_SERVERS}"));
        } else {
            ui::print_async(text(&entries, &lists, args, context.options.verbose > 0)).await?;
        }
        Ok(worst.map_or(Exit::Done, |problem| problem.exit()))
    })
}

/// Why servers gave no list. Nobody misses a disabled one, unless it was named or there is no other.
pub(super) fn unavailable(entries: &[Entry], are_named: bool) -> Vec<&Problem> {
    let is_disabled = |entry: &Entry| entry.resolution.state() == State::Disabled;
    let minds_disabled = are_named || entries.iter().all(is_disabled);
    let minded = entries.iter().filter(|entry| minds_disabled || !is_disabled(entry));
    minded.filter_map(|entry| entry.error.as_ref()).collect()
}

/// Warns of those servers. If none gave a list, they are errors, and the worst is returned.
pub(super) fn report(problems: Vec<&Problem>, is_answered: bool) -> Option<Problem> {
    if is_answered {
        problems.iter().for_each(|problem| tracing::warn!("{}", problem.message()));
        return None;
    }
    problems.iter().for_each(|problem| problem.show());
    problems.into_iter().rev().max_by_key(|problem| problem.exit()).cloned()
}

fn matches(item: &impl Item, text: &str) -> bool {
    let fields = ["name", "title", "description", "uri", "uriTemplate"];
    let fields = fields.map(|key| field(item.definition(), key).unwrap_or_default());
    let haystack = fields.join("\n").to_lowercase();
    text.to_lowercase().split_whitespace().all(|word| haystack.contains(word))
}

fn field(definition: &RawValue, key: &str) -> Option<String> {
    RawObject::parse(definition)?.get_as(key)
}

fn add_items<T: Item>(entry: &mut Entry, items: &Option<Vec<T>>) {
    for &key in T::KEYS {
        let items = items.iter().flatten().filter(|item| item.key() == key);
        entry.add(key, &items.map(T::definition).collect::<Vec<_>>());
    }
}

fn text<T: Item>(
    entries: &[Entry],
    lists: &[Option<Vec<T>>],
    args: &ListArgs,
    whole: bool,
) -> String {
    let mut sections = Vec::new();
    for (entry, items) in entries.iter().zip(lists) {
        let Some(items) = items.as_ref().filter(|it| !it.is_empty() || args.search.is_none())
        else {
            continue;
        };
        let name = style(ui::inline(&entry.id)).bold().underlined();
        let mut section = format!("{name}  {}\n", style(ui::counted(items.len(), T::NOUN)).dim());
        let mut gap = "\n";
        for item in items {
            section += &format!("{gap}{}\n", textwrap::indent(&item.usage(), "  "));
            let description = description(item.definition(), whole);
            section.extend(description.iter().map(|text| ui::wrapped(text, "      ") + "\n"));
            gap = if description.is_some() { "\n" } else { "" };
        }
        sections.push(section);
    }
    if sections.is_empty() && lists.iter().any(Option::is_some) {
        ui::note(&format!("no {} matches", T::NOUN));
    }
    sections.join("\n")
}

/// The description: whole, or its first paragraph.
pub(super) fn description(definition: &RawValue, whole: bool) -> Option<String> {
    let text = ["description", "title"].into_iter().find_map(|key| field(definition, key))?;
    let text = escape_controls(text.trim());
    if text.is_empty() || whole {
        return Some(text.into_owned()).filter(|text| !text.is_empty());
    }
    let paragraph = text.lines().take_while(|line| !line.trim().is_empty());
    let words: Vec<_> = paragraph.flat_map(str::split_whitespace).collect();
    Some(console::truncate_str(&words.join(" "), SUMMARY_WIDTH, "…").into_owned())
}

impl Item for Tool {
    const NOUN: &str = "tool";
    const KEYS: &[&str] = &["tools"];

    async fn fetch(client: &Client<'_>, server: &Server) -> Result<Fetched<Self>, Error> {
        let tools = client.tools(server).await?;
        warn_of_idle_patterns(server, &tools);
        Ok(tools.into())
    }

    fn definition(&self) -> &RawValue {
        self.raw()
    }

    fn usage(&self) -> String {
        Parameters::of_schema(&self.input_schema()).signature(self.name())
    }
}

fn warn_of_idle_patterns(server: &Server, tools: &Listing<Tool>) {
    let Some(resolved) = server.resolution().server() else { return };
    let names: Vec<_> = tools.iter().map(Tool::name).collect();
    for pattern in resolved.idle_inclusions(&names) {
        tracing::warn!(
            server = server.id(),
            "the entry includes `{pattern}`, but no such tool is offered"
        );
    }
}

impl Item for Prompt {
    const NOUN: &str = "prompt";
    const KEYS: &[&str] = &["prompts"];

    async fn fetch(_: &Client<'_>, server: &Server) -> Result<Fetched<Self>, Error> {
        server.prompts().await.map(Fetched::from)
    }

    fn definition(&self) -> &RawValue {
        self.raw()
    }

    fn usage(&self) -> String {
        Parameters::of_prompt(self).signature(self.name())
    }
}

pub(super) enum Readable {
    Resource(Resource),
    Template(ResourceTemplate),
}

impl Item for Readable {
    const NOUN: &str = "resource";
    const KEYS: &[&str] = &["resources", "resource_templates"];

    async fn fetch(_: &Client<'_>, server: &Server) -> Result<Fetched<Self>, Error> {
        let (resources, templates) =
            try_join(server.resources(), server.resource_templates()).await?;
        let is_complete = resources.is_complete() && templates.is_complete();
        let templates = templates.into_iter().map(Self::Template);
        let items = resources.into_iter().map(Self::Resource).chain(templates).collect();
        Ok(Fetched { items, is_complete })
    }

    fn definition(&self) -> &RawValue {
        match self {
            Self::Resource(resource) => resource.raw(),
            Self::Template(template) => template.raw(),
        }
    }

    fn usage(&self) -> String {
        let (uri, kind) = match self {
            Self::Resource(resource) => (resource.uri(), None),
            Self::Template(template) => (template.uri_template(), Some("template".to_owned())),
        };
        let facts = [field(self.definition(), "name"), field(self.definition(), "mimeType"), kind];
        let facts = ui::inline(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
        format!("{}  {}", style(ui::inline(uri)).cyan().bold(), style(facts).dim())
    }

    fn key(&self) -> &'static str {
        Self::KEYS[usize::from(matches!(self, Self::Template(_)))]
    }
}
