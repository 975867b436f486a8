//! `search`.

use futures_util::future::join_all;
use mcp_host::{Server, Tool, ToolIndex, ToolMatch};
use serde::Serialize;

use super::inventory::Entry;
use super::list;
use crate::args::SearchArgs;
use crate::cache::CachedList;
use crate::client::{self, Client, Needs};
use crate::context::{Context, NO_SERVERS};
use crate::failure::{Exit, Outcome, Problem};
use crate::schema::Parameters;
use crate::ui::{self, Progress};

#[derive(Serialize)]
struct Found<'a> {
    tools: &'a [ToolMatch],
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Problem>,
}

pub(super) fn run(context: &Context, args: &SearchArgs) -> Outcome {
    client::run(context, Needs::lists(&[]), async |client| {
        let servers = client.servers(&[])?;
        let progress = Progress::start("Connecting");
        let visits = servers.iter().map(|server| tools(client, server, args.refresh));
        let (entries, lists): (Vec<_>, Vec<_>) = join_all(visits).await.into_iter().unzip();
        drop(progress);
        client.warn_of_files();
        let is_answered = lists.iter().any(Option::is_some);
        let worst = list::report(list::unavailable(&entries, false), is_answered);
        let index = ToolIndex::new(lists.into_iter().flatten().flatten());
        let found = index.search(&args.text.join(" "), args.limit);
        if context.options.json {
            ui::print_async(ui::json(&Found { tools: &found, error: worst.as_ref() })).await?;
        } else if servers.is_empty() {
            ui::note(&format!("no servers were found; {NO_SERVERS}"));
        } else if found.is_empty() && is_answered {
            ui::note("no tool matches");
        } else {
            let items = found.iter().map(|it| text(&it.tool, context.options.verbose > 0));
            ui::print_async(items.collect::<Vec<_>>().join("\n")).await?;
        }
        Ok(worst.map_or(Exit::Done, |problem| problem.exit()))
    })
}

async fn tools(client: &Client<'_>, server: &Server, refresh: bool) -> (Entry, Option<Vec<Tool>>) {
    let cached = CachedList::of(client.context, client.metadata.as_ref(), server);
    if !refresh && let Some(tools) = cached.and_then(|it| it.load()) {
        return (Entry::new(server.resolution(), None), Some(tools));
    }
    let (entry, tools) = Entry::visit(client, server, client.tools(server)).await;
    (entry, tools.map(Vec::from_iter))
}

fn text(tool: &Tool, whole: bool) -> String {
    let signature = Parameters::of_schema(&tool.input_schema()).signature(tool.catalogue_name());
    match list::description(tool.raw(), whole) {
        Some(description) => format!("{signature}\n{}\n", ui::wrapped(&description, "    ")),
        None => format!("{signature}\n"),
    }
}
