//! Tests that plain `cargo test` leaves out, because they need a peer.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::peers::PYTHON_SDK_2;
use crate::shell::{CommandExt, cargo};

pub(super) fn oauth_peer() -> Result<()> {
    let python = PYTHON_SDK_2.program("python")?;
    run(|| {
        let mut tests = cargo("test --package mcp-transport-oauth --test it -- --ignored");
        tests.env("MCP_PEER_PYTHON", &python);
        tests
    })
}

pub(super) fn replicas() -> Result<()> {
    Command::new("nginx").arg("-v").run()?;
    run(|| cargo("test --package mcp-host-cli --test it -- --ignored nginx"))
}

pub(super) fn http2() -> Result<()> {
    Command::new("nginx").arg("-v").run()?;
    Command::new("openssl").arg("version").run()?;
    run(|| cargo("test --package mcp-transport-http --test it -- --ignored nginx"))
}

fn run(tests: impl Fn() -> Command) -> Result<()> {
    // Cargo succeeds when its filter matches nothing.
    ensure!(tests().arg("--list").read()?.contains(": test"), "there is no such test");
    tests().run()
}
