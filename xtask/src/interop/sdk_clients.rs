//! The official clients of both eras, through the gateway, to servers of both eras.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, script_argument, testkit};
use crate::peers::{self, PYTHON_SDK_2, TYPESCRIPT_SDK};
use crate::steps;

/// A client's mode, and the revision that it must come to.
const ERAS: [(&str, &str); 2] = [("auto", "2026-07-28"), ("legacy", "2025-11-25")];

/// An upstream server's name, and the one revision that it speaks.
const UPSTREAMS: [(&str, &str); 2] = [("new", "2026-07-28"), ("old", "2025-06-18")];

pub(super) fn check() -> Result<()> {
    let sandbox = Sandbox::new("sdk-clients")?.with_node()?;
    let testkit = testkit()?;
    let entries = UPSTREAMS.map(|(name, revision)| {
        let script = script_argument(json!({"name": name, "revisions": [revision]}));
        (name, json!({"command": testkit, "args": [script]}))
    });
    let host = sandbox.host(entries.into_iter().collect())?;
    let (_gateway, url) = host.gateway(&[])?;
    let serve = host.command(&["serve"]);
    let on_stdio: Vec<_> = [serve.get_program()].into_iter().chain(serve.get_args()).collect();

    let mut outcomes = Vec::new();
    for (language, runtime, script) in clients()? {
        for (transport, server) in [("HTTP", &[OsStr::new(&url)][..]), ("stdio", &on_stdio)] {
            for (mode, revision) in ERAS {
                let case = format!("{language} on {transport}, {revision}");
                let mut client = sandbox.command(&runtime);
                let report = sandbox.start(client.arg(&script).arg(mode).args(server))?.succeed();
                let outcome = report.and_then(|report| judge(&report, revision));
                outcomes.push(outcome.inspect(|()| println!("{case}")).context(case));
            }
        }
    }
    steps::all(outcomes)
}

fn clients() -> Result<[(&'static str, PathBuf, PathBuf); 2]> {
    let typescript = peers::beside(&TYPESCRIPT_SDK, &peers::script("client.mts"))?;
    Ok([
        ("Python", PYTHON_SDK_2.program("python")?, peers::script("client.py")),
        ("TypeScript", peers::node()?, typescript),
    ])
}

/// A client lists the tools, calls each `…__progress`, and prints what it saw.
fn judge(report: &str, revision: &str) -> Result<()> {
    let report: Value = serde_json::from_str(report)?;
    ensure!(report["revision"] == revision, "agreed on {}", report["revision"]);
    for (name, _) in UPSTREAMS {
        let call = &report["calls"][format!("{name}__progress")];
        let result = &call["result"];
        let arrived =
            result["server"] == name && result["arguments"] == json!({"steps": 2, "ms": 50});
        ensure!(arrived, "{name} was not called as asked: {report}");
        // The last report may lose its race with the result inside the client.
        ensure!(call["progress"][0].as_f64() == Some(1.0), "no progress from {name}: {report}");
    }
    Ok(())
}
