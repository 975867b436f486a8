//! Checks before a release, by tools that do not come with Rust.

use std::process::Command;

use anyhow::Result;

use crate::peers::{CARGO_DENY, SEMVER_CHECKS};
use crate::shell::{CommandExt, root};

pub(crate) fn semver(revision: &str) -> Result<()> {
    Command::new(SEMVER_CHECKS.unless_on_path("cargo-semver-checks")?)
        .current_dir(root())
        .args(["semver-checks", "--workspace", "--baseline-rev", revision])
        // By default a new major version would excuse a break, and we promise never to make one.
        .args(["--release-type", "minor"])
        .run()
}

pub(crate) fn deny() -> Result<()> {
    Command::new(CARGO_DENY.unless_on_path("cargo-deny")?)
        .current_dir(root())
        .args(["check", "--hide-inclusion-graph", "licenses", "bans", "sources"])
        .run()
}
