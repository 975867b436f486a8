//! Builds the server's executable, which cargo does not do for other packages' tests.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use serde_json::Value;

const PACKAGE_DIR: &str = env!("CARGO_MANIFEST_DIR");
const NAME: &str = "mcp-testkit";

/// The path of the server's executable, which is built on first need.
///
/// It is kept under a digest of its sources. So cargo runs only after they change, and no build
/// replaces a file that another test process is about to start.
pub fn binary() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| find_or_build().expect("cannot build the testkit's executable"))
}

fn find_or_build() -> io::Result<PathBuf> {
    let package = Path::new(PACKAGE_DIR);
    let mut hasher = DefaultHasher::new();
    cfg!(debug_assertions).hash(&mut hasher);
    hash_tree(&package.join("src"), &mut hasher)?;

    let workspace = package.ancestors().nth(2).unwrap_or(package);
    let target = workspace.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let dir = target.join("testkit").join(format!("{:016x}", hasher.finish()));
    let path = dir.join(format!("{NAME}{}", env::consts::EXE_SUFFIX));

    fs::create_dir_all(&dir)?;
    let turn = File::create(dir.join("lock"))?;
    turn.lock()?;
    if !path.exists() {
        let built = build(workspace)?;
        // A link opens nothing for writing, so a concurrent fork cannot make the file busy.
        fs::hard_link(&built, &path).or_else(|_| fs::copy(&built, &path).map(drop))?;
    }
    Ok(path)
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        return fs::read(path).map(|bytes| bytes.hash(hasher));
    }
    let entries = fs::read_dir(path)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_tree(path, hasher))
}

fn build(workspace: &Path) -> io::Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .current_dir(workspace)
        .args(["build", "--package", env!("CARGO_PKG_NAME"), "--bin", NAME])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .arg("--message-format=json-render-diagnostics")
        .output()?;
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr)))
}
