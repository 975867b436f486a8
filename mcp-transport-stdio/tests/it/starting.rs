use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use mcp_host_core::{Cause, Command, ConnectOptions, Delivery, TransportError};
use mcp_host_testkit::Script;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

fn name(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn refusal(command: Command) -> TransportError {
    let error = Peer::try_start(command, ConnectOptions::new()).await.err().expect("it started");
    assert_eq!(error.delivery(), Delivery::NotSent);
    error
}

#[tokio::test(flavor = "multi_thread")]
async fn the_child_gets_its_arguments_whole_and_only_its_own_environment() {
    let (server, folder) = (Script::modern().stdio(), tempfile::tempdir().unwrap());
    let odd = ["two words", "$HOME", "a;b|c", "\"quoted\"", "", "*"];
    let command = odd.into_iter().fold(command_of(&server), Command::with_arg);
    let peer = Peer::start(command.with_env("KEY", "a b").with_cwd(name(folder.path()))).await;
    assert_eq!(text(peer.echo(1, "hi")).await, "hi");

    let record = server.record();
    let start = record.starts()[0];
    assert!(start.args.ends_with(&odd.map(String::from)), "{:?}", start.args);
    // macOS adds a variable of its own.
    let env: Vec<_> = start.env.iter().filter(|(name, _)| !name.starts_with("__CF")).collect();
    assert_eq!(env, [(&"KEY".to_owned(), &"a b".to_owned())]);
    assert_eq!(start.cwd, folder.path().canonicalize().unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_program_is_found_by_its_own_path_and_working_directory() {
    let (server, folder) = (Script::modern().stdio(), tempfile::tempdir().unwrap());
    let (tools, decoys) = (folder.path().join("my tools"), folder.path().join("decoys"));
    [&tools, &decoys].into_iter().for_each(|path| std::fs::create_dir(path).unwrap());
    symlink(server.command(), tools.join("srv")).unwrap();
    std::fs::write(decoys.join("srv"), "not executable").unwrap();

    for command in [
        Command::new(name(&tools.join("srv"))),
        Command::new("srv").with_env("PATH", format!("{}:{}", name(&decoys), name(&tools))),
        Command::new("srv").with_env("PATH", "my tools").with_cwd(name(folder.path())),
        Command::new("./srv").with_cwd(name(&tools)),
    ] {
        let peer = Peer::start(server.args().into_iter().fold(command, Command::with_arg)).await;
        assert_eq!(text(peer.echo(1, "found")).await, "found");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_reason_not_to_start_is_named_without_a_path() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, script) = (folder.path().join("plain"), folder.path().join("script"));
    std::fs::write(&plain, "#!/bin/sh\r\n").unwrap();
    // Copied by a child: a file that this process writes may be busy while other tests fork.
    assert!(std::process::Command::new("cp").args([&plain, &script]).status().unwrap().success());
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let absent = folder.path().join("absent");

    for (command, reason) in [
        (
            Command::new("sh").with_env("PATH", name(folder.path())),
            "`sh`: command not found in PATH",
        ),
        (Command::new("sh"), "given no PATH"),
        (Command::new(name(&absent)), "`absent`: command not found"),
        (shell("").with_cwd(name(&absent)), "working directory (`cwd`) does not exist"),
        (shell("").with_cwd(name(&plain)), "working directory (`cwd`) is not a directory"),
        (Command::new(name(&plain)), "not executable"),
        (Command::new(name(folder.path())), "it is a directory"),
        (Command::new(name(&script)), "interpreter was not found"),
        (shell("").with_arg("a\0b"), "NUL"),
    ] {
        let error = refusal(command).await;
        assert_eq!(error.cause(), Cause::Io);
        assert!(error.to_string().contains(reason), "{error}");
        assert!(!format!("{error:?}").contains(name(folder.path())), "{error:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_descriptors_is_overload() {
    let host = host_process("starting::host_with_few_descriptors").output().await.unwrap();
    assert!(String::from_utf8_lossy(&host.stdout).contains("1 passed"), "{host:?}");
}

#[tokio::test]
#[ignore = "runs as a child of another test"]
async fn host_with_few_descriptors() {
    // Each limit runs out at another step of starting.
    for limit in 32..40 {
        let files = Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, files).unwrap();
        let mut running = Vec::new();
        let error = loop {
            match Peer::try_start(shell("read line"), ConnectOptions::new()).await {
                Ok(peer) => running.push(peer),
                Err(error) => break error,
            }
        };
        assert_eq!((error.cause(), error.delivery()), (Cause::Overloaded, Delivery::NotSent));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn a_child_that_reads_the_terminal_is_not_stopped() {
    let host = host_process("starting::host_on_a_terminal").output().await.unwrap();
    assert!(String::from_utf8_lossy(&host.stdout).contains("1 passed"), "{host:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "runs as a child of another test"]
async fn host_on_a_terminal() {
    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    unlockpt(&master).unwrap();
    rustix::process::setsid().unwrap();
    // The first terminal that a session's leader opens becomes its own.
    let _terminal = std::fs::File::open(ptsname(&master, []).unwrap().to_str().unwrap()).unwrap();
    std::fs::File::open("/dev/tty").unwrap();
    // Closing it would hang up on this process.
    std::mem::forget(master);

    let peer = Peer::start(shell(&format!("read request; head -n 1 /dev/tty; {ANSWER}"))).await;
    assert_eq!(result(peer.echo(1, "")).await, "done");
}
