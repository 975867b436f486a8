//! The product as others get it: packaged, installed, unpacked, and depended on from outside.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::ci::published;
use crate::dist;
use crate::shell::{CommandExt, cargo, root, target};
use crate::steps::{self, Step};

pub(crate) const STEPS: &[Step] = &[
    Step { name: "package", about: "each published crate builds from its package", run: package },
    Step { name: "outside", about: "a crate outside the workspace builds on each", run: outside },
    Step { name: "archive", about: "the demo runs from the archive", run: archive },
    Step { name: "install", about: "the demo runs when HEAD is installed by git", run: install },
];

fn package() -> Result<()> {
    let mut command = cargo("package --locked");
    for package in published()? {
        command.args(["--package", package["name"].as_str().context("a package has a name")?]);
    }
    command.run()
}

fn outside() -> Result<()> {
    let packages = published()?;
    let libraries = packages.iter().filter(|package| package["default_run"].is_null());
    steps::all(libraries.map(|package| {
        let name = package["name"].as_str().context("a package has a name")?;
        let manifest = package["manifest_path"].as_str().context("a package has a manifest")?;
        depend_on(name, Path::new(manifest).parent().context("a manifest is in a folder")?)
    }))
}

fn depend_on(name: &str, path: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let in_scratch = |args: &str| {
        let mut command = cargo(args);
        command.current_dir(&scratch).env("CARGO_TARGET_DIR", target());
        command
    };
    in_scratch("init --quiet --vcs none --name scratch").run()?;
    in_scratch("add --quiet --path").arg(path).run()?;
    let main = format!("use {} as _;\n\nfn main() {{}}\n", name.replace('-', "_"));
    fs::write(scratch.path().join("src/main.rs"), main)?;
    // With no lock file, this gets the newest versions, as a user would.
    in_scratch("check --quiet").run()
}

fn archive() -> Result<()> {
    let (archive, scratch) = (dist::pack()?, tempfile::tempdir()?);
    let mut unpack = Command::new("tar");
    unpack.current_dir(&scratch).args(["--strip-components=1", "-xzf"]).arg(archive).run()?;
    demo(scratch.path().join("mcp-host"))
}

fn install() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut install = cargo("install --locked mcp-host-cli --git");
    install.arg(format!("file://{}", root().display())).arg("--root").arg(scratch.path());
    // With our target directory, cargo would take the checkout's build for that of the commit.
    install.env_remove("CARGO_TARGET_DIR").current_dir(&scratch).run()?;
    demo(scratch.path().join("bin/mcp-host"))
}

/// Runs the demo away from the checkout, with an empty home.
fn demo(binary: PathBuf) -> Result<()> {
    let home = tempfile::tempdir()?;
    let mut demo = Command::new(binary.with_extension(env::consts::EXE_EXTENSION));
    demo.env_clear().env("HOME", home.path()).current_dir(&home);
    let story = demo.arg("demo").read()?;
    ensure!(story.contains("Bearer billing-token"), "no server recorded its token:\n{story}");
    Ok(())
}
