//! `status`: connects to servers, and shows what they are or why they fail.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mcp_host::Server;
use mcp_host::config::State;
use mcp_host::protocol::escape_controls;

use super::inventory::{self, Contact, Entry, Inventory};
use crate::args::Servers;
use crate::client::{self, Client, Needs};
use crate::context::Context;
use crate::failure::{Exit, Outcome};
use crate::ui::{self, Progress, Table};

/// How many tools a server has, and how long it took to learn that.
type Measure = Option<(usize, Duration)>;

pub(super) fn run(context: &Context, Servers { names }: &Servers) -> Outcome {
    report(context, Needs::lists(names))
}

pub(super) fn report(context: &Context, needs: Needs<'_>) -> Outcome {
    let names = needs.servers;
    client::run(context, needs, async |client| {
        let servers = client.servers(names)?;
        let progress = Progress::start("Connecting");
        let visits = join_all(servers.iter().map(|server| measure(client, server))).await;
        drop(progress);
        let (entries, measures): (Vec<_>, Vec<_>) = visits.into_iter().unzip();
        let files = client.config.file_diagnostics();
        if context.options.json {
            ui::print_async(ui::json(&Inventory::new(&entries, files))).await?;
        } else {
            client.warn_of_files();
            servers.iter().for_each(client::warn_of_entry);
            ui::print_async(inventory::report(&table(&entries, &measures), &entries)).await?;
        }
        let is_file_broken = names.is_empty() && client.has_broken_file();
        Ok(if is_file_broken { Exit::Invalid } else { exit(&entries) })
    })
}

async fn measure(client: &Client<'_>, server: &Server) -> (Entry, Measure) {
    let start = Instant::now();
    let (mut entry, tools) = Entry::visit(client, server, client.tools(server)).await;
    let measure = tools.map(|tools| (tools.len(), start.elapsed()));
    if let Some((count, time)) = measure {
        entry.add("tool_count", &count);
        entry.add("elapsed_seconds", &(time.as_millis() as f64 / 1e3));
    }
    (entry, measure)
}

fn exit(entries: &[Entry]) -> Exit {
    let is = |entry: &Entry, state| entry.resolution.state() == state;
    if entries.iter().any(|entry| is(entry, State::Invalid)) {
        Exit::Invalid
    } else if entries.iter().any(|entry| entry.error.is_some() && !is(entry, State::Disabled)) {
        Exit::Unavailable
    } else {
        Exit::Done
    }
}

fn table(entries: &[Entry], measures: &[Measure]) -> Table {
    let headings = ["SERVER", "STATE", "TRANSPORT", "REVISION", "TOOLS", "TIME", "SOFTWARE"];
    let is_any_connected = measures.iter().any(Option::is_some);
    let mut table = Table::headed(&headings[..if is_any_connected { 7 } else { 3 }]);
    for (entry, measure) in entries.iter().zip(measures) {
        let details = entry.contact.as_ref().zip(*measure).map(|(contact, (tools, time))| {
            let time = match time.as_millis() {
                millis @ ..1000 => format!("{millis} ms"),
                _ => format!("{:.1} s", time.as_secs_f64()),
            };
            [contact.protocol_version.clone(), tools.to_string(), time, software(contact)]
        });
        table.row(entry.cells().into_iter().chain(details.into_iter().flatten()));
        if entry.resolution.state() != State::Disabled {
            table.remarks(entry.reason.iter().map(|reason| escape_controls(reason).into_owned()));
        }
    }
    table
}

fn software(Contact { server_name, server_version, .. }: &Contact) -> String {
    let words: Vec<_> = server_name.iter().chain(server_version).map(String::as_str).collect();
    ui::inline(&words.join(" "))
}
