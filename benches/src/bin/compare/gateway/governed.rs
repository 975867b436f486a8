//! The gateway with 100 rules, a limit and an audit file, against itself with none.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::thread::available_parallelism;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Route, serve};
use crate::calls::ours;
use crate::measure::race;
use crate::process::{Process, Sandbox};
use crate::protocol::Era;
use crate::report::{Report, show};
use crate::server::http::{HttpServer, path};

pub(crate) fn run(report: &mut Report) -> Result<()> {
    let (server, sandbox) = (HttpServer::start()?, Sandbox::new()?);
    let rules = sandbox.write("rules.json", crate::rules::file(100))?;
    let audit = sandbox.path("audit.jsonl");
    let workers = available_parallelism()?.get();
    let party = |name, is_governed| -> Result<Vec<_>> {
        let side = |era| {
            let config = ours::config(&json!({"url": server.url(path(era))}));
            let gateway = Process::listening(|address| {
                let mut command = serve(&sandbox, &config, address)?;
                command.arg("--open");
                if is_governed {
                    command.arg("--rules").arg(&rules).arg("--audit").arg(&audit);
                }
                Ok(command)
            })?;
            Route { era, path: "/mcp", tool: "bench__echo" }.through(name, workers, vec![gateway])
        };
        Era::BOTH.into_iter().map(side).collect()
    };
    let sides = race([party("governed", true)?, party("no rules", false)?], 15)?;
    show(&sides);
    let first = BufReader::new(File::open(&audit)?).lines().next().transpose()?;
    ensure!(first.is_some_and(|line| line.contains("\"#100\"")), "the last rule did not decide");
    report.at_least(0.85, sides[1].over(&sides[0]), "itself with no rules or audit");
    Ok(())
}
