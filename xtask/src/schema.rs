//! The JSON Schema of the config, which is generated and committed.

use std::fs;

use anyhow::{Result, ensure};

use crate::shell::{CommandExt, cargo, root};

const FILE: &str = "docs/mcp-host.schema.json";

fn generate() -> Result<String> {
    cargo("run --quiet --package mcp-config --example schema").read()
}

pub(crate) fn rewrite() -> Result<()> {
    Ok(fs::write(root().join(FILE), generate()?)?)
}

pub(crate) fn check() -> Result<()> {
    let committed = fs::read_to_string(root().join(FILE)).unwrap_or_default();
    ensure!(committed.lines().eq(generate()?.lines()), "{FILE} is stale: run `cargo xtask schema`");
    Ok(())
}
