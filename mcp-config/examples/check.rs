//! Says what a config would run or contact, and what is wrong with it, without doing either.
//!
//! `cargo run -p mcp-config --example check -- .mcp.json`, or with no file for a built-in sample.

use mcp_config::{Config, ConfigError, Loader, Scope};
use std::process::ExitCode;

const SAMPLE: &str = r#"
mcpServers:
  docs: { url: "https://docs.example.com/mcp" }
  crm:
    url: https://crm.example.com/mcp
    headers: { Authorization: "Bearer ${CRM_TOKEN}" }
"#;

fn load() -> Result<Config, ConfigError> {
    let files: Vec<_> = std::env::args_os().skip(1).collect();
    if files.is_empty() { Config::parse(SAMPLE) } else { Loader::new().load_all(files) }
}

fn main() -> ExitCode {
    let report = match load() {
        Ok(config) => config.check(&Scope::new()),
        Err(error) => {
            error.diagnostics().iter().for_each(|problem| eprintln!("{problem}\n"));
            return ExitCode::FAILURE;
        }
    };
    report.diagnostics().for_each(|problem| eprintln!("{problem}\n"));
    for server in report.servers() {
        let spec = server.spec();
        let transport = spec.transport().map_or("-".to_owned(), |kind| kind.to_string());
        println!(
            "{}\t{transport}\t{}\t{}",
            spec.id(),
            server.state(),
            server.reason().unwrap_or_default()
        );
    }
    ExitCode::SUCCESS
}
