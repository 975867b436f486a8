//! The official clients of both eras meet a denial, a rate limit and an approval form at the
//! gateway, and go on working.

use std::ffi::OsStr;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, script_argument, testkit};
use super::sdk_clients::{ERAS, clients};
use crate::steps;

const RULES: &str = "
default: allow
rules:
  - {id: never, effect: deny, tools: wipe}
  - {id: careful, effect: ask, tools: write}
limits:
  - {id: once, tools: costly, calls: 1, every: 1h}";

/// Each call's tool, the answer to its form, and the kind and rule of its error.
const CALLS: [(&str, &str, Option<[&str; 2]>); 8] = [
    ("wipe", "", Some(["denied", "never"])),
    ("echo", "", None),
    ("costly", "", None),
    ("costly", "", Some(["rate_limited", "once"])),
    ("echo", "", None),
    ("write", "decline", Some(["denied", "careful"])),
    ("write", "accept", None),
    ("echo", "", None),
];

pub(super) fn check() -> Result<()> {
    let sandbox = Sandbox::new("governed")?.with_node()?;
    let tools = ["wipe", "write", "costly"]
        .map(|name| json!({"definition": {"name": name, "inputSchema": {"type": "object"}}}));
    let script = script_argument(json!({"tools": tools}));
    let host = sandbox.host(json!({"s": {"command": testkit()?, "args": [script]}}))?;
    fs::write(sandbox.dir.join("rules.yaml"), RULES)?;
    let calls = CALLS.iter().enumerate().map(|(index, (tool, answer, _))| {
        json!({"tool": format!("s__{tool}"), "text": format!("call {index}"), "answer": answer})
    });
    let calls = Value::from_iter(calls).to_string();
    let serve = host.command(&["serve", "--rules", "rules.yaml"]);
    let on_stdio: Vec<_> = [serve.get_program()].into_iter().chain(serve.get_args()).collect();

    let mut outcomes = Vec::new();
    for (language, runtime, script) in clients("governed_client")? {
        for (mode, revision) in ERAS {
            let (_gateway, url) = host.gateway(&["--rules", "rules.yaml"])?;
            for (transport, server) in [("HTTP", &[OsStr::new(&url)][..]), ("stdio", &on_stdio)] {
                let case = format!("{language} on {transport}, {revision}");
                let mut client = sandbox.command(&runtime);
                client.arg(&script).args([mode, &calls]).args(server);
                let outcome =
                    sandbox.start(&mut client)?.succeed().and_then(|it| judge(&it, revision));
                outcomes.push(outcome.inspect(|()| println!("{case}")).context(case));
            }
        }
    }
    steps::all(outcomes)
}

fn judge(report: &str, revision: &str) -> Result<()> {
    let report: Value = serde_json::from_str(report)?;
    ensure!(report["revision"] == revision, "agreed on {}", report["revision"]);
    for (index, (tool, answer, refusal)) in CALLS.into_iter().enumerate() {
        let (outcome, text) = (&report["outcomes"][index], format!("call {index}"));
        let (error, form) = (&outcome["error"], outcome["form"].as_str().unwrap_or_default());
        let is_right = match refusal {
            Some([kind, rule]) => error["kind"] == kind && error["rule"] == rule,
            None => outcome["result"]["arguments"]["text"] == text,
        };
        let says_when = error["kind"] != "rate_limited" || error["retry_after_seconds"].is_number();
        let was_shown = form.contains(tool) && form.contains(&text);
        ensure!(is_right && says_when && was_shown != answer.is_empty(), "{text}: {outcome}");
    }
    Ok(())
}
