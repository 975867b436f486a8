use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::Sandbox;

const CHECK: &str = "-c mcp.json check --agents agents.yaml";

#[test]
fn each_agent_shows_its_servers_and_what_they_lack() {
    let server = Script::modern().stdio();
    let sandbox = Sandbox::with_servers([
        ("files", server.entry_with(json!({"args": ["{agent_dir}"]}))),
        ("crm", server.entry_with(json!({"env": {"KEY": "${CRM_KEY}"}}))),
    ]);
    let whole = "agents:\n  whole: {token: secret-of-whole, dir: ., servers: [files]}\n";
    sandbox.write("agents.yaml", whole);
    sandbox.run(CHECK).exits(0).prints("whole  files   ready");

    let more = "  homeless: {token: secret-of-homeless}\n  locked: {token: '${LOCKED_TOKEN}'}\n";
    sandbox.write("agents.yaml", format!("{whole}{more}"));
    sandbox.run(CHECK).exits(3).prints("CRM_KEY").prints("disabled").says("LOCKED_TOKEN");
    let report = sandbox.run(&format!("{CHECK} --allow-missing --json")).exits(0);
    assert!(!report.stdout.contains("secret-of"));
    let agents = &report.json()["agents"];
    let missing = [0, 1].map(|index| &agents[1]["servers"][index]["missing"]);
    assert_eq!(missing, [&json!(["agent_dir"]), &json!(["CRM_KEY"])]);
    assert_eq!([&agents[2]["id"], &agents[2]["state"]], ["locked", "disabled"]);

    sandbox.write("agents.yaml", whole.replace("[files]", "[file]"));
    sandbox.run(&format!("{CHECK} --allow-missing")).exits(2).prints("no such server");
    assert!(server.record().is_empty());
}
