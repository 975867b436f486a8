use mcp_host_testkit::Script;
use serde_json::json;

use crate::support::{Running, Sandbox};

#[test]
fn the_demo_shows_what_its_servers_received_from_each_agent() {
    let sandbox = Sandbox::new();
    let story = sandbox.run("demo").exits(0).prints("${CRM_TOKEN}").prints("SEARCH_KEY is not set");
    assert_eq!(story.prints("Bearer support-token").prints("mcp-host -c FILE tools").stderr, "");

    let demo = sandbox.run("demo --json").exits(0).json();
    let (received, record) = (&demo["received"], &demo["denial"]["audit"]);
    assert_eq!(
        [&record["name"], &record["decision"], &record["user"]],
        ["delete", "denied", "u-42"]
    );
    assert_eq!(received["crm"].as_array().unwrap().len(), 2);
    let (notes, crm) = (&received["notes"], &received["crm"]);
    assert_ne!(notes[0]["at"], notes[1]["at"]);
    assert_eq!(notes[1]["facts"][1], json!(["NOTES_FILE", "notes/support.md"]));
    assert_eq!([&crm[0]["at"], &crm[1]["at"]], ["POST /billing/mcp", "POST /support/mcp"]);
    assert_eq!([&crm[0]["facts"][1][1], &crm[1]["facts"][1][1]], ["u-17", "(not sent)"]);
    assert_eq!(received["search_requests"], 0);
}

#[test]
fn the_users_variables_and_proxy_do_not_change_the_demo() {
    let (sandbox, proxy) = (Sandbox::new(), Script::modern().http());
    let mut command = sandbox.command("demo --trace t.json");
    command
        .env("SEARCH_KEY", "k")
        .env("CRM_TOKEN", "the-users-own")
        .env("http_proxy", proxy.origin());
    let story = Running::start(&mut command).finish().exits(0).prints("SEARCH_KEY is not set");
    assert!(!story.stdout.contains("the-users-own") && proxy.record().is_empty());
    assert!(sandbox.read("t.json").contains("mcp/crm/find"));
}
