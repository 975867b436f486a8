use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use mcp_host::User;
use mcp_host_control::{AuditLog, Control};
use mcp_host_testkit::{Action, Rule, Script};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Audit, agent, control, fate};

#[tokio::test(flavor = "multi_thread")]
async fn each_request_has_a_decision_and_if_allowed_an_outcome() {
    let server = Script::dual().rule(Rule::tool("sleep").then(Action::Hang)).http();
    let rules = "default: allow\nrules: [{effect: deny, tools: add}]
limits: [{id: once, prompts: '*', calls: 1, every: 1h}]";
    let audit = Audit::new();
    let agent = agent(server.entry(), control(rules).audit(audit.log()));
    let s = agent.server("s").unwrap();
    s.tools().await.unwrap();
    s.read_resource("test://text").await.unwrap();
    s.call("fail", ()).await.unwrap();
    s.call("fail", json!({"code": 7})).await.unwrap_err();
    s.call("add", ()).await.unwrap_err();
    s.get_prompt("plain", ()).await.unwrap();
    s.get_prompt("plain", ()).await.unwrap_err();
    tokio::select! {
        _ = s.call("sleep", ()).into_future() => panic!("it hangs"),
        _ = server.wait_for(|record| !record.calls("sleep").is_empty()) => {}
    }
    let expected = [
        "resources/read test://text allowed default",
        "ok",
        "tools/call fail allowed default",
        "tool_error",
        "tools/call fail allowed default",
        "rpc",
        "tools/call add denied #1",
        "prompts/get plain allowed default",
        "ok",
        "prompts/get plain rate_limited once",
        "tools/call sleep allowed default",
        "cancelled",
    ];
    assert_eq!(audit.brief(&["method", "name", "decision", "rule", "outcome"]), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_hashes_what_the_server_got_and_holds_no_secret() {
    let (server, audit) = (Script::dual().stdio(), Audit::new());
    let control = Control::new().audit(audit.log().with_arguments(true));
    let agent = agent(server.entry_with(json!({"env": {"KEY": "${KEY}"}})), control);
    let arguments = "{\"text\":\r\n \"my s3cret-\\u0022key\\\"\", \"n\": 12345678901234567890123}";
    let arguments: &RawValue = serde_json::from_str(arguments).unwrap();
    agent.with_user(User::new("u\n1")).call("s__echo", arguments).await.unwrap();

    let sent = arguments.get().replace("\r\n", "");
    assert!(server.record().calls("echo")[0].raw.contains(&sent));
    let text = std::fs::read_to_string(audit.path()).unwrap();
    assert!(text.contains("12345678901234567890123") && !text.contains("s3cret"), "{text}");
    let [decision, outcome] = &audit.records()[..] else { panic!("{text}") };
    let (time, call_id) = (decision["time"].as_str().unwrap(), &outcome["call_id"]);
    humantime::parse_rfc3339(time).unwrap();
    let expected = json!({"type": "decision", "version": 1, "time": time, "call_id": call_id,
        "agent": "billing", "user": "u\n1", "server": "s", "method": "tools/call", "name": "echo",
        "decision": "allowed", "arguments_sha256": format!("{:x}", Sha256::digest(sent)),
        "arguments": decision["arguments"]});
    assert_eq!(*decision, expected);
    assert!(outcome["duration_ms"].as_f64().unwrap() > 0.0);
}

#[cfg(unix)]
#[test]
fn a_file_is_private_is_reopened_and_has_its_torn_line_ended() {
    use std::os::unix::fs::PermissionsExt;
    let audit = Audit::new();
    std::fs::write(audit.path(), r#"{"type":"deci"#).unwrap();
    let (log, rotated) = (audit.log(), audit.path().with_extension("1"));
    std::fs::rename(audit.path(), &rotated).unwrap();
    log.record_reload(false);
    log.reopen().unwrap();
    log.record_reload(true);
    let old = std::fs::read_to_string(rotated).unwrap();
    assert!(old.starts_with("{\"type\":\"deci\n{\"type\":\"reload\"") && old.contains("failed"));
    assert_eq!(audit.brief(&["type", "outcome"]), ["reload ok"]);
    assert_eq!(audit.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// What was written, and how many more bytes fit.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<(Vec<u8>, usize)>>);

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (written, room) = &mut *self.0.lock();
        let fits = bytes.len().min(*room);
        *room -= fits;
        written.extend(&bytes[..fits]);
        if fits == 0 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(fits) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_stop_while_the_disk_is_full_and_go_on_afterwards() {
    let (server, disk) = (Script::dual().http(), Disk::default());
    disk.0.lock().1 = 30;
    let agent =
        agent(server.entry(), Control::new().audit(AuditLog::to_writer(disk.clone()).unwrap()));
    for _ in 0..3 {
        assert_eq!(fate(agent.call("s__echo", ()).await), "overloaded -");
    }
    assert!(server.record().is_empty());
    disk.0.lock().1 = usize::MAX;
    assert_eq!(fate(agent.call("s__echo", ()).await), "ok");
    let text = String::from_utf8(disk.0.lock().0.clone()).unwrap();
    let whole = text.lines().skip(1).map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(whole.filter(|record| record["decision"] == "allowed").count(), 1, "{text}");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_takes_nothing_refuses_calls_and_blocks_no_thread() {
    let (server, disk) = (Script::dual().http(), Disk::default());
    let log = AuditLog::to_writer(disk.clone()).unwrap();
    std::mem::forget(disk.0.lock());
    let agent = agent(server.entry(), Control::new().audit(log));
    assert_eq!(fate(agent.call("s__echo", ()).await), "overloaded -");
    assert!(server.record().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_refused_tokens_is_summed_up() {
    let audit = Audit::new();
    let log = audit.log();
    (0..5000).for_each(|_| log.record_refused_token());
    tokio::time::sleep(Duration::from_secs(10)).await;
    (0..3).for_each(|_| log.record_refused_token());
    drop(log);
    let counts: Vec<_> = audit.records().iter().map(|record| record["count"].clone()).collect();
    assert_eq!(counts, [1, 4999, 1, 2]);
}
