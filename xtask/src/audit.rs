//! The check of dependencies before a release, by a tool that does not come with Rust.

use std::process::Command;

use anyhow::Result;

use crate::peers::CARGO_DENY;
use crate::shell::{CommandExt, root};

pub(crate) fn deny() -> Result<()> {
    Command::new(CARGO_DENY.unless_on_path("cargo-deny")?)
        .current_dir(root())
        .args(["check", "--hide-inclusion-graph", "licenses", "bans", "sources"])
        .run()
}
