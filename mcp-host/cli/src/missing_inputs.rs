//! Asks the person at the terminal for each `${input:…}` that has no value.

use std::collections::HashMap;

use mcp_host::Config;
use mcp_host::config::Input;

use crate::context::server_id;
use crate::ui;

/// Asks for what these servers lack. No server stands for all.
pub(crate) async fn fill_in(
    inputs: &mut HashMap<String, String>,
    config: &Config,
    servers: &[String],
) {
    for input in inputs_of(config, servers) {
        if !inputs.contains_key(input.id()) {
            inputs.extend(ask_for(&input).await.map(|value| (input.id().to_owned(), value)));
        }
    }
}

fn inputs_of(config: &Config, servers: &[String]) -> Vec<Input> {
    if servers.is_empty() {
        return config.inputs();
    }
    let specs = servers.iter().filter_map(|name| config.server(server_id(name)));
    specs.cloned().collect::<Config>().inputs()
}

async fn ask_for(input: &Input) -> Option<String> {
    let what = input.description().map_or_else(|| ui::inline(input.id()), str::to_owned);
    let default = if input.default_value().is_some() { " (Enter for the default)" } else { "" };
    let question = format!("{}{default}: ", what.trim_end_matches([':', ' ']));
    let answer = match input.is_password() {
        true => ui::ask_hidden(&question).await,
        false => ui::ask(&question).await,
    };
    answer.filter(|answer| !answer.is_empty())
}
