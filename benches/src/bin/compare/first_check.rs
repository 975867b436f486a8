//! A config's first check in a new process, which is the only one that most programs make.

use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Result, ensure};
use mcp_host_benches::configs::{Fleet, Syntax};

use crate::measure::{Sample, Side};
use crate::process::Sandbox;

pub(crate) fn side(name: String, syntax: Syntax, servers: usize) -> Result<Side<'static>> {
    let sandbox = Sandbox::new()?;
    // A small config goes first, so that loading the program's code is not timed.
    let small = sandbox.write("small", Fleet::new(syntax, 10).text)?;
    let measured = sandbox.write("measured", Fleet::new(syntax, servers).text)?;
    Ok(Side::new(name, move || {
        let mut command = sandbox.command(env::current_exe()?);
        command.arg("--first-check").args([&small, &measured]).arg(servers.to_string());
        let output = command.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(Sample::of(serde_json::from_slice::<Duration>(&output.stdout)?, 1))
    }))
}

/// The new process. It prints how long the check took, without its own start and end.
pub(crate) fn run(small: &str, measured: &str, servers: usize) -> Result<()> {
    Fleet { text: fs::read_to_string(small)?, servers: 10 }.check()?;
    let fleet = Fleet { text: fs::read_to_string(measured)?, servers };
    let start = Instant::now();
    fleet.check()?;
    println!("{}", serde_json::to_string(&start.elapsed())?);
    Ok(())
}
