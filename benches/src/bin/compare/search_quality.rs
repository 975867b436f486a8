//! How often a search has a right tool among its first, on public data, beside FastMCP's.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use mcp_host::{RawObject, Tool, ToolIndex};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::process::{Sandbox, peer_script};
use crate::report::Report;

const DATA_SETS: [&str; 2] = ["livemcpbench", "metatool"];
const LIMIT: usize = 5;

#[derive(Deserialize)]
struct DataSet {
    servers: Box<RawValue>,
    queries: Vec<Query>,
}

#[derive(Deserialize)]
struct Query {
    query: String,
    /// Each is `SERVER/TOOL`.
    relevant: Vec<String>,
}

pub(crate) fn run(report: &mut Report) -> Result<()> {
    for name in DATA_SETS {
        let file = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(format!("../../shared/toolsearch/{name}.json"));
        let text =
            fs::read_to_string(&file).with_context(|| format!("this needs {}", file.display()))?;
        let data: DataSet = serde_json::from_str(&text)?;
        for (side, found) in [("mcp-host", ours(&data)?), ("FastMCP", fastmcp(&file)?)] {
            ensure!(found.len() == data.queries.len(), "{side} answered {} queries", found.len());
            let [first, five] = [1, LIMIT].map(|count| hit_rate(&data.queries, &found, count));
            println!("  {:52}hit@1 {first:.3}   hit@5 {five:.3}", format!("{side} on {name}"));
            if side == "mcp-host" {
                report.share_at_least(0.6, five, &format!("hit@5 on {name}"));
            }
        }
    }
    Ok(())
}

fn ours(data: &DataSet) -> Result<Vec<Vec<String>>> {
    let mut tools = Vec::new();
    for (server, list) in RawObject::parse(&data.servers).context("`servers` is no object")?.iter()
    {
        for definition in serde_json::from_str::<Vec<&RawValue>>(list.get())? {
            tools.push(Tool::new(server, definition)?);
        }
    }
    let index = ToolIndex::new(tools);
    let label = |tool: &Tool| format!("{}/{}", tool.server_id(), tool.name());
    let search =
        |it: &Query| index.search(&it.query, LIMIT).iter().map(|it| label(&it.tool)).collect();
    Ok(data.queries.iter().map(search).collect())
}

fn fastmcp(file: &Path) -> Result<Vec<Vec<String>>> {
    let sandbox = Sandbox::new()?;
    let mut command = sandbox.program("MCP_PEER_FASTMCP_PYTHON")?;
    command.env("FASTMCP_CHECK_FOR_UPDATES", "off").env("FASTMCP_TELEMETRY_MODE", "off");
    let output = command.arg(peer_script("fastmcp_search.py")).arg(file).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    str::from_utf8(&output.stdout)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}

fn hit_rate(queries: &[Query], found: &[Vec<String>], count: usize) -> f64 {
    let is_hit = |(query, found): &(&Query, &Vec<String>)| {
        found.iter().take(count).any(|it| query.relevant.contains(it))
    };
    queries.iter().zip(found).filter(is_hit).count() as f64 / queries.len() as f64
}
