//! The demo, told for people.

use console::style;

use super::servers::Received;
use super::{Demo, Records, Turn};
use crate::commands::inventory::painted;
use crate::ui::{self, Table};

const NEXT_STEPS: [(&str, &str); 4] = [
    ("mcp-host check", "find the configs you already have"),
    ("mcp-host -c FILE tools", "list the tools of a config"),
    ("mcp-host -c FILE call SERVER TOOL k=v", "call one"),
    ("mcp-host -c FILE serve", "offer them all as one server"),
];

pub(super) fn tell(demo: &Demo) -> String {
    let mut next = Table::default();
    for (command, purpose) in NEXT_STEPS {
        next.row([style(command).cyan().to_string(), purpose.to_owned()]);
    }
    let turns: Vec<_> = demo.agents.iter().map(turn).collect();
    let sections = [
        ("1. One config, with placeholders", highlighted(demo.config)),
        ("2. Two agents use it, each with its own token and its own caller", turns.join("\n")),
        ("3. A rule says no, and the audit log has it", demo.denial.tell()),
        ("4. What the servers recorded", records(&demo.received)),
        ("5. Now with your own config", next.to_string()),
    ];
    let section = |(title, body): (&str, String)| {
        format!("{}\n\n{}", style(title).bold(), textwrap::indent(&body, "   "))
    };
    sections.map(section).join("\n")
}

/// The config with its placeholders in colour.
fn highlighted(config: &str) -> String {
    let piece = |piece: &str| match piece.rfind("${").or_else(|| piece.rfind("{agent")) {
        Some(start) => format!("{}{}", &piece[..start], style(&piece[start..]).cyan()),
        None => piece.to_owned(),
    };
    config.split_inclusive('}').map(piece).collect()
}

fn turn(Turn { role, servers, calls }: &Turn) -> String {
    let switch = if role.passthrough { "on" } else { "off" };
    let given = format!("CRM_TOKEN={}, caller {}, passthrough {switch}", role.token, role.user);
    let mut states = Table::default().indented(2);
    for server in servers {
        let detail = style(&server.detail).dim().to_string();
        states.row([server.id.clone(), painted(server.state).to_string(), detail]);
    }
    let mut results = Table::default().indented(2);
    for call in calls {
        let tool = style(call.tool).cyan().to_string();
        results.row([tool, call.arguments.to_string(), format!("-> {}", call.text)]);
    }
    format!("{}  {given}\n{states}{results}", style(role.id).bold())
}

fn records(Records { notes, crm, search_requests }: &Records) -> String {
    let mut table = Table::default();
    add_record(&mut table, "notes", notes);
    add_record(&mut table, "crm", crm);
    table.row([style("search").bold().to_string(), ui::counted(*search_requests, "request")]);
    let moral = "Each agent had its own child and its own token. A caller's header went out only \
                 where passthrough was on, and the server whose key is not set was never contacted.";
    format!("{table}\n{}\n", textwrap::fill(moral, 76))
}

/// A column for each call that the server received.
fn add_record(table: &mut Table, server: &str, record: &[Received]) {
    let places = record.iter().map(|received| received.at.clone());
    table.row([style(server).bold().to_string()].into_iter().chain(places));
    for (index, (name, _)) in record.iter().take(1).flat_map(|it| &it.facts).enumerate() {
        let values =
            record.iter().filter_map(|received| Some(received.facts.get(index)?.1.clone()));
        table.row([format!("  {}", style(name).dim())].into_iter().chain(values));
    }
    table.row([]);
}
