//! A real server holds a resource in its memory. One command makes it, and the next reads it.

use anyhow::{Result, ensure};
use serde_json::json;

use super::sandbox::{Host, Sandbox};
use crate::peers::EVERYTHING;

const SET: [&str; 5] =
    ["call", "s", "gzip-file-as-resource", "name=note.gz", "data=data:text/plain,hello"];
const GET: [&str; 3] = ["read", "s", "demo://resource/session/note.gz"];

pub(super) fn check() -> Result<()> {
    let sandbox = Sandbox::new("kept")?.with_node()?;
    let entry = json!({"command": EVERYTHING.program("mcp-server-everything")?, "args": ["stdio"]});
    let host = sandbox.host(json!({"s": entry}))?;
    host.json(&SET)?;
    ensure!(host.json(&GET).is_err(), "the resource outlives its server, so it shows nothing");
    host.json(&["start"])?;
    let outcome = set_and_get(&host);
    host.json(&["stop"])?;
    ensure!(host.json(&GET).is_err(), "the server outlives `stop`");
    outcome
}

fn set_and_get(host: &Host) -> Result<()> {
    host.json(&SET)?;
    let read = host.json(&GET)?;
    ensure!(read["contents"][0]["mimeType"] == "application/gzip", "read {read}");
    println!("a second command read what the first had made");
    Ok(())
}
