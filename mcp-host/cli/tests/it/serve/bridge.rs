use serde_json::json;

use super::{documented, initialize, request};
use crate::login::{callback, protected, visit};
use crate::support::{Running, eventually, parse};

#[test]
fn bridges_answer_before_the_login_share_one_browser_and_then_announce_the_tools() {
    let (server, sandbox) = protected();
    // A person takes longer than a connection may.
    let entry = server.entry_with(json!({"connect_timeout": "2s", "timeout": "2s"}));
    sandbox.write("mcp.json", json!({"mcpServers": {"crm": entry}}).to_string());
    sandbox.write("opened", "");
    let browser = sandbox.write_script("browser", "echo \"$1\" >> opened");
    let start = |_| {
        Running::start(
            sandbox
                .command("-c mcp.json serve --server crm --startup-timeout 1h")
                .env("BROWSER", &browser),
        )
    };
    let mut bridges: [_; 3] = std::array::from_fn(start);
    for bridge in &mut bridges {
        initialize(bridge);
        bridge.send(request(1, "tools/list", json!({})));
    }
    for bridge in &bridges {
        assert_eq!(bridge.receive()["result"], json!({"tools": []}));
    }

    eventually("the browser is opened", || sandbox.read("opened").ends_with('\n'));
    visit(&callback(sandbox.read("opened").trim()));
    for mut bridge in bridges {
        assert_eq!(bridge.receive()["method"], "notifications/tools/list_changed");
        bridge.send(request(2, "tools/call", json!({"name": "echo"})));
        bridge.finish().exits(0).prints("structuredContent");
    }
    assert_eq!(sandbox.read("opened").lines().count(), 1);
    assert_eq!(server.record().runs("echo").len(), 3);
}

#[test]
fn the_manuals_entry_bridges_a_url_with_its_headers_and_no_config() {
    let server = mcp_host_testkit::Script::legacy().http();
    let sandbox = crate::support::Sandbox::new();
    let entry =
        parse(&documented("jsonc")[0].replace("https://crm.example.com/mcp", &server.url()));
    assert_eq!(entry["command"], "mcp-host");
    let args = entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    let mut bridge = Running::start(sandbox.command("-H 'X-Key: k'").args(args));
    initialize(&mut bridge);
    bridge.send(request(1, "tools/call", json!({"name": "echo"})));
    assert_eq!(
        bridge.finish().exits(0).json()["result"]["structuredContent"]["headers"]["x-key"],
        "k"
    );
}
