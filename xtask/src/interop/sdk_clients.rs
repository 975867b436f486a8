//! The official clients of both eras, through the gateway, to servers of both eras.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::sandbox::{Sandbox, script_argument, testkit};
use crate::peers::{self, PYTHON_SDK_1, PYTHON_SDK_2, TYPESCRIPT_SDK};
use crate::steps;

/// A client's mode, and the revision that it must come to.
pub(super) const ERAS: [(&str, &str); 2] = [("auto", "2026-07-28"), ("legacy", "2025-11-25")];

/// An upstream server's name, and the one revision that it speaks.
const UPSTREAMS: [(&str, &str); 2] = [("new", "2026-07-28"), ("old", "2025-06-18")];

pub(super) fn check() -> Result<()> {
    let sandbox = Sandbox::new("sdk-clients")?.with_node()?;
    let testkit = testkit()?;
    let host = sandbox.host(upstreams(&testkit))?;
    let (_gateway, url) = host.gateway(&[])?;
    let serve = host.command(&["serve"]);
    let on_stdio: Vec<_> = [serve.get_program()].into_iter().chain(serve.get_args()).collect();

    let mut outcomes = Vec::new();
    for (language, runtime, script) in clients("client")? {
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
    outcomes.push(first_python_sdk(&sandbox, &testkit).context("Python SDK 1"));
    outcomes.push(odd_definitions(&sandbox, &testkit).context("odd definitions"));
    steps::all(outcomes)
}

fn upstreams(testkit: &Path) -> Value {
    let entries = UPSTREAMS.map(|(name, revision)| {
        let script = script_argument(json!({"name": name, "revisions": [revision]}));
        (name, json!({"command": testkit, "args": [script]}))
    });
    entries.into_iter().collect()
}

/// This client ends its whole session at an HTTP error, so a refused call must not cause one.
fn first_python_sdk(sandbox: &Sandbox, testkit: &Path) -> Result<()> {
    let (_server, origin) = sandbox.serve(sandbox.command(testkit).arg("--kit-http"))?;
    let mut servers = upstreams(testkit);
    servers["crm"] = json!({"url": origin, "headers": {"X-Key": "${header:X-Crm-Token:?}"}});
    let (_gateway, url) = sandbox.host(servers)?.gateway(&["--passthrough"])?;
    let mut client = sandbox.command(PYTHON_SDK_1.program("python")?);
    client.arg(peers::script("client_v1.py")).args([&url, "crm__echo"]);
    let report = sandbox.start(&mut client)?.succeed()?;
    judge(&report, "2025-06-18")?;
    let report: Value = serde_json::from_str(&report)?;
    ensure!(report["refusal"]["code"] == "010109", "the refusal was lost: {report}");
    println!("Python SDK 1 on HTTP, after a refused call");
    Ok(())
}

/// The TypeScript SDK rejects each of these lists from the server, and none from the gateway.
fn odd_definitions(sandbox: &Sandbox, testkit: &Path) -> Result<()> {
    let icons = json!([{"src": "https://example.com/i.png", "mimeType": null, "sizes": "48x48"}]);
    let schema = json!({"type": "object", "properties": {"x": true}, "required": null});
    let annotations =
        json!({"priority": 5, "audience": ["all"], "lastModified": "2026-01-02T03:04:05"});
    let tool = json!({"name": "t", "inputSchema": schema, "outputSchema": schema, "icons": icons,
        "annotations": {"readOnlyHint": "yes", "title": null}, "execution": {"taskSupport": null}});
    let prompt =
        json!({"name": "p", "arguments": [{"name": "a", "required": null}, {}], "_meta": 1});
    let resource = json!({"uri": "odd://r", "size": "1", "annotations": annotations});
    let template = json!({"uriTemplate": "odd://t/{x}", "name": "t", "mimeType": null});
    let odd = [
        ("tools/list", "tools", tool),
        ("prompts/list", "prompts", prompt),
        ("resources/list", "resources", resource),
        ("resources/templates/list", "resourceTemplates", template),
    ];
    let rules = odd.map(|(method, member, item)| rule(method, &json!({member: [item]})));
    let script = peers::beside(&TYPESCRIPT_SDK, &peers::script("lists.mts"))?;
    let list = |mode: &str, url: &str| {
        sandbox.start(sandbox.command(peers::node()?).arg(&script).args([mode, url]))?.succeed()
    };
    let server = |rules: &[Value]| {
        let script = script_argument(json!({"revisions": ["2025-11-25"], "rules": rules}));
        sandbox.serve(sandbox.command(testkit).args(["--kit-http", &script]))
    };
    for rule in &rules {
        let (_server, origin) = server(std::slice::from_ref(rule))?;
        ensure!(list("legacy", &origin).is_err(), "the SDK takes this as it is: {rule}");
    }
    let (_server, origin) = server(&rules)?;
    let (_gateway, url) = sandbox.host(json!({"odd": {"url": origin}}))?.gateway(&[])?;
    for (mode, revision) in ERAS {
        let names: Value = serde_json::from_str(&list(mode, &url)?)?;
        ensure!(names == json!(["odd__t", "odd__p", "odd://r", "t"]), "{revision} got {names}");
        println!("TypeScript takes odd definitions, {revision}");
    }
    Ok(())
}

/// A rule of the testkit that answers `method` with `result`.
fn rule(method: &str, result: &Value) -> Value {
    json!({"method": method, "actions": [{"result": result.to_string()}]})
}

/// Each language, its runtime, and its script of this name.
pub(super) fn clients(name: &str) -> Result<[(&'static str, PathBuf, PathBuf); 2]> {
    let typescript = peers::beside(&TYPESCRIPT_SDK, &peers::script(&format!("{name}.mts")))?;
    Ok([
        ("Python", PYTHON_SDK_2.program("python")?, peers::script(&format!("{name}.py"))),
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
