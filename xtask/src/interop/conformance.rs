//! The official conformance suite. Every scored scenario must pass.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::sandbox::{Sandbox, script_argument, testkit};
use crate::peers::{self, CONFORMANCE};
use crate::shell::build;
use crate::steps;

/// The side under test, and how many scenarios each revision scores for it.
struct Role {
    name: &'static str,
    scored: [(&'static str, usize); 2],
}

const CLIENT: Role = Role { name: "client", scored: [("2026-07-28", 32), ("2025-11-25", 18)] };
const SERVER: Role = Role { name: "server", scored: [("2026-07-28", 37), ("2025-11-25", 30)] };

pub(super) fn client() -> Result<()> {
    let sandbox = Sandbox::new("conformance-client")?.with_node()?;
    let example = build("--package mcp-host --example conformance")?;
    // The suite splits its command at spaces, which a path may hold.
    std::fs::copy(example, sandbox.dir.join("client"))?;
    CLIENT.score(&sandbox, "library", &["--command", "./client", "--timeout", "60000"])
}

pub(super) fn server() -> Result<()> {
    let sandbox = Sandbox::new("conformance-server")?.with_node()?;
    let mut upstream = sandbox.command(testkit()?);
    upstream.arg("--kit-http").arg(script_argument(json!({"conformance": true})));
    let (_upstream, origin) = sandbox.serve(&mut upstream)?;
    let upstream = origin + "/mcp";
    // Shows that what fails below is the gateway's doing.
    SERVER.score(&sandbox, "testkit", &["--url", &upstream])?;

    let host = sandbox.host(json!({"upstream": {"url": upstream}}))?;
    let (_gateway, url) = host.gateway(&["--server", "upstream"])?;
    SERVER.score(&sandbox, "gateway", &["--url", &url])
}

fn suite(sandbox: &Sandbox, task: &str, revision: &str) -> Result<Command> {
    let mut command = sandbox.command(peers::node()?);
    command.arg("--import").arg(peers::script("loopback.mts"));
    command.arg(CONFORMANCE.program("conformance")?).args([task, "--requirements", revision]);
    Ok(command)
}

impl Role {
    fn score(&self, sandbox: &Sandbox, subject: &str, args: &[&str]) -> Result<()> {
        steps::all(self.scored.map(|(revision, count)| {
            let listing = sandbox.start(&mut suite(sandbox, "list", revision)?)?.succeed()?;
            let scored = scored_scenarios(&listing, self.name);
            ensure!(scored.len() == count, "{revision} scores {}, not {count}", scored.len());

            let results = sandbox.dir.join(format!("{subject}-{revision}"));
            let mut command = suite(sandbox, self.name, revision)?;
            let mut run = sandbox.start(command.args(args).arg("--output-dir").arg(&results))?;
            let (status, report) = (run.wait()?, run.stdout());
            let (_, summary) = report.split_once("SUMMARY ===").with_context(|| run.output())?;
            let failures = failures(summary, &scored);
            println!("{subject}, {revision}: {} of {count} passed", count - failures.len());
            let unscored = summary.lines().skip_while(|line| !line.starts_with("Not scored"));
            unscored.for_each(|line| println!("  {line}"));
            ensure!(
                failures.is_empty() && status.success(),
                "{subject}, {revision} ({status}; see {}):\n{}",
                results.display(),
                failures.join("\n")
            );
            Ok(())
        }))
    }
}

fn scored_scenarios<'a>(listing: &'a str, role: &str) -> Vec<&'a str> {
    let heading = format!("{role} scenarios");
    let lines = listing.lines().skip_while(|line| !line.to_lowercase().starts_with(&heading));
    lines.skip(1).map_while(|line| line.strip_prefix("  - ")).collect()
}

/// A scenario that did not run, or checked nothing, has not passed.
fn failures(summary: &str, scored: &[&str]) -> Vec<String> {
    let verdict = |name: &&str| {
        let line = summary.lines().find(|line| line.contains(&format!(" {name}: ")));
        match line {
            Some(line) if line.starts_with('✓') && !line.contains(": 0 passed") => None,
            Some(line) => Some(line.to_owned()),
            None => Some(format!("✗ {name}: not run")),
        }
    };
    scored.iter().filter_map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_scenario_that_ran_checks_and_failed_none_passes() {
        let summary = "✓ a: 2 passed, 0 failed\n✗ b: 1 passed, 1 failed\n\
                       ✓ c: 0 passed, 0 failed\n- d: skipped\n✗ unscored: 0 passed, 1 failed";
        assert_eq!(failures(summary, &["a"]), [""; 0]);
        assert_eq!(failures(summary, &["b", "c", "d", "e"]).len(), 4);
    }
}
