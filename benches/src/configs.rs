//! Large configs, in which three entries in ten have something wrong.

use std::fmt::Write;
use std::hint::black_box;

use anyhow::{Result, ensure};
use mcp_config::{Config, Scope, State};
use serde_json::{Map, Value, json};

/// How a config is written.
#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    /// Indented JSON.
    Json,
    /// Block-style YAML.
    Yaml,
    /// TOML, with a table for each server.
    Toml,
}

impl Syntax {
    /// Every syntax, with its name.
    pub const ALL: [(Self, &str); 3] =
        [(Self::Json, "JSON"), (Self::Yaml, "YAML"), (Self::Toml, "TOML")];
}

/// The text of a config.
#[derive(Debug)]
pub struct Fleet {
    /// The config.
    pub text: String,
    /// How many entries it has.
    pub servers: usize,
}

impl Fleet {
    /// A config with this many servers, which is a multiple of ten.
    pub fn new(syntax: Syntax, servers: usize) -> Self {
        let entries = (0..servers).map(|index| (format!("server-{index}"), entry(index)));
        let text = match syntax {
            Syntax::Json => format!("{:#}", json!({"mcpServers": Map::from_iter(entries)})),
            Syntax::Yaml => entries.fold("mcpServers:\n".to_owned(), |text, (name, entry)| {
                text + &yaml(&name, &entry, 1)
            }),
            Syntax::Toml => {
                entries.map(|(name, entry)| toml(&format!("mcpServers.{name}"), &entry)).collect()
            }
        };
        Self { text, servers }
    }

    /// Reads the config, resolves every entry and renders every diagnostic, as `check` does.
    ///
    /// # Errors
    ///
    /// The report is not the one that this config should get.
    pub fn check(&self) -> Result<()> {
        let scope = Scope::new().environment([("TOKEN", "0123456789abcdef"), ("PATH", "/bin")]);
        let report = Config::parse(&self.text)?.check(&scope);
        let (mut rendered, mut diagnostics) = (String::new(), 0);
        for diagnostic in report.diagnostics() {
            rendered.clear();
            write!(rendered, "{diagnostic}")?;
            black_box(&rendered);
            diagnostics += 1;
        }
        let count = |state| report.servers().iter().filter(|s| s.state() == state).count();
        let found = [State::Ready, State::Skipped, State::Invalid].map(count);
        let tenth = self.servers / 10;
        ensure!(found == [8 * tenth, tenth, tenth], "ready, skipped and invalid are {found:?}");
        ensure!(diagnostics >= 3 * tenth, "there are only {diagnostics} diagnostics");
        Ok(())
    }
}

fn entry(index: usize) -> Value {
    let url = format!("https://mcp.example.com/{index}/mcp");
    match index % 10 {
        0 => json!({"url": url, "headers": {"Authorization": format!("Bearer ${{KEY_{index}}}")}}),
        1 => json!({"url": format!("ftp://mcp.example.com/{index}")}),
        2 => json!({"url": url, "header": {"X-Team": "sales"}}),
        3..=6 => json!({"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}),
        _ => json!({
            "command": "sh",
            "args": ["server.sh", format!("--shard={index}")],
            "env": {"API_TOKEN": "${TOKEN}", "LEVEL": "${LEVEL:-info}"},
        }),
    }
}

fn yaml(key: &str, value: &Value, depth: usize) -> String {
    let indent = "  ".repeat(depth);
    match value.as_object() {
        Some(members) => members.iter().fold(format!("{indent}{key}:\n"), |text, (key, value)| {
            text + &yaml(key, value, depth + 1)
        }),
        None => format!("{indent}{key}: {value}\n"),
    }
}

fn toml(path: &str, table: &Value) -> String {
    let (mut values, mut tables) = (String::new(), String::new());
    for (key, value) in table.as_object().into_iter().flatten() {
        match value {
            Value::Object(_) => tables += &toml(&format!("{path}.{key}"), value),
            _ => values += &format!("{key} = {value}\n"),
        }
    }
    format!("[{path}]\n{values}\n{tables}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_syntax_gets_the_expected_report() {
        for (syntax, name) in Syntax::ALL {
            Fleet::new(syntax, 20).check().expect(name);
        }
    }
}
