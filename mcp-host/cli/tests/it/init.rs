//! The binary where orphans come to it. A subreaper stands in for process 1, which needs privileges.
#![cfg(target_os = "linux")]

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper};
use serde_json::json;

use crate::support::{Sandbox, eventually};

#[test]
fn orphans_are_collected_and_signals_and_the_exit_code_pass_through() {
    let sandbox = Sandbox::new();
    // The orphan outlives its parent: `go` is made only after that has ended.
    let script = "(sh -c 'until [ -e go ]; do sleep 0.01; done' & echo $! >orphan); touch go; \
                  while read -r _; do :; done";
    let entry = json!({"command": "/bin/sh", "args": ["-c", script], "cwd": sandbox.path("")});
    sandbox.write("init.json", json!({"mcpServers": {"s": entry}}).to_string());
    let mut host = Command::new(std::env::current_exe().unwrap());
    host.args(["--exact", "--ignored", "init::subreaper"]).current_dir(sandbox.path(""));
    let mut host = host.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap();

    eventually("the server has left an orphan", || sandbox.path("go").exists());
    let orphan = std::fs::read_to_string(sandbox.path("orphan")).unwrap();
    eventually("it is collected", || !Path::new("/proc").join(orphan.trim()).exists());
    assert!(host.try_wait().unwrap().is_none());
    kill_process(Pid::from_child(&host), Signal::TERM).unwrap();
    assert_eq!(host.wait().unwrap().code(), Some(143));
}

#[test]
#[ignore = "runs as a child of another test"]
fn subreaper() {
    set_child_subreaper(Some(getpid())).unwrap();
    let mut host = Command::new(env!("CARGO_BIN_EXE_mcp-host"));
    panic!("{}", host.args(["-c", "init.json", "tools"]).exec());
}
