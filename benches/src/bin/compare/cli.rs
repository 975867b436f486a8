//! The wall time of one call from a shell, with the server's start or to one that is kept.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::calls::{call_once, ours};
use crate::measure::{Side, race};
use crate::process::{Sandbox, peer_script, program_path};
use crate::protocol::Era;
use crate::report::{Report, show};
use crate::server::Script;

const ROUNDS: usize = 11;
const ARGUMENT: &str = "text=marmalade";

pub(crate) fn native_call(report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new()?;
    // Legacy is what both peers speak unless told otherwise. It costs us a probe.
    let entry = Script::new(Era::Legacy).entry()?;
    let peers = vec![mcporter(&sandbox, &entry)?, inspector(&sandbox, &entry)?];
    let mut server = Script::new(Era::Modern).command()?;
    let alone = Side::repeating("the server alone", 5, || call_once(&mut server));
    let sides = race([vec![mcp_host(&sandbox, &entry, 5)?], peers, vec![alone]], ROUNDS)?;
    show(&sides);
    report.at_least(10.0, sides[1].over(&sides[0]), &sides[1].name);
    Ok(())
}

pub(crate) fn python_call(report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let (python, script) = (program_path("MCP_PEER_PYTHON")?, peer_script("echo_server.py"));
    let entry = json!({"command": python, "args": [script]});
    let mut server = sandbox.command(&python);
    server.arg(&script);
    let alone = Side::repeating("the Python server alone", 1, || call_once(&mut server));
    let sides = race([vec![mcp_host(&sandbox, &entry, 1)?], vec![alone]], ROUNDS)?;
    show(&sides);
    report.at_most(1.25, sides[0].over(&sides[1]), &sides[1].name);
    Ok(())
}

pub(crate) fn kept_call(report: &mut Report) -> Result<()> {
    let (kept, unkept) = (Sandbox::new()?, Sandbox::new()?);
    let (python, script) = (program_path("MCP_PEER_PYTHON")?, peer_script("echo_server.py"));
    let entry = json!({"command": python, "args": [script], "lifecycle": "keep-alive"});
    let (mut ours, mut theirs) = (mcp_host(&kept, &entry, 10)?, mcporter(&kept, &entry)?);
    let mut without = mcp_host(&unkept, &entry, 1)?;
    ours.name = "mcp-host call, after start".into();
    theirs.name = "mcporter with keep-alive".into();
    without.name = "mcp-host call, without start".into();
    let run = |program, config, words: &[&str]| {
        let output =
            on_node(&kept, program)?.arg("--config").arg(kept.path(config)).args(words).output()?;
        ensure!(output.status.success(), "{words:?} failed: {output:?}");
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let measure = || {
        run("MCP_HOST_BIN", "mcp-host.json", &["start"])?;
        let sides = race([vec![ours], vec![without], vec![theirs]], ROUNDS)?;
        let status = run("MCP_PEER_MCPORTER", "mcporter.json", &["daemon", "status"])?;
        ensure!(status.contains("bench: connected"), "mcporter did not keep its server: {status}");
        Ok(sides)
    };
    let sides = measure();
    run("MCP_HOST_BIN", "mcp-host.json", &["stop"])?;
    run("MCP_PEER_MCPORTER", "mcporter.json", &["daemon", "stop"])?;
    let sides = sides?;
    show(&sides);
    report.at_least(50.0, sides[1].over(&sides[0]), &sides[1].name);
    report.begin("kept_call_mcporter");
    report.at_least(20.0, sides[2].over(&sides[0]), &sides[2].name);
    Ok(())
}

fn mcp_host(sandbox: &Sandbox, entry: &Value, runs: u64) -> Result<Side<'static>> {
    let mut command = sandbox.program("MCP_HOST_BIN")?;
    command.arg("--config").arg(sandbox.write("mcp-host.json", ours::config(entry))?);
    command.args(["call", "bench", "echo", ARGUMENT]);
    Ok(side("mcp-host call", runs, command))
}

fn mcporter(sandbox: &Sandbox, entry: &Value) -> Result<Side<'static>> {
    let mut config = ours::config(entry);
    // Otherwise it spends time looking for other hosts' configs.
    config["imports"] = json!([]);
    let mut command = on_node(sandbox, "MCP_PEER_MCPORTER")?;
    command.env("MCPORTER_OAUTH_NO_BROWSER", "1").env("MCPORTER_NO_SPINNER", "1");
    command.arg("--config").arg(sandbox.write("mcporter.json", config)?);
    command.args(["call", "bench.echo", ARGUMENT]);
    Ok(side("mcporter", 1, command))
}

fn inspector(sandbox: &Sandbox, entry: &Value) -> Result<Side<'static>> {
    let mut command = on_node(sandbox, "MCP_PEER_INSPECTOR")?;
    command.env("MCP_AUTO_OPEN_ENABLED", "false").env("MCP_INSPECTOR_SECRET_STORE", "memory");
    command.args(["--cli", "--config"]).arg(sandbox.write("inspector.json", ours::config(entry))?);
    command.args(["--server", "bench", "--method", "tools/call", "--tool-name", "echo"]);
    command.args(["--tool-arg", ARGUMENT]);
    Ok(side("MCP Inspector", 1, command))
}

/// Node starts faster when it may keep compiled code.
fn on_node(sandbox: &Sandbox, variable: &str) -> Result<Command> {
    let mut command = sandbox.program(variable)?;
    command.env("NODE_COMPILE_CACHE", sandbox.path("node-cache"));
    Ok(command)
}

fn side(name: &str, runs: u64, mut command: Command) -> Side<'static> {
    Side::repeating(name, runs, move || {
        let output = command.stdin(Stdio::null()).output()?;
        let echoed = String::from_utf8_lossy(&output.stdout).contains(&ARGUMENT["text=".len()..]);
        ensure!(output.status.success() && echoed, "the call failed: {output:?}");
        Ok(())
    })
}
