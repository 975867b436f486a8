//! Each test here starts copies of itself, which play the part of a host on the same machine.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcp_host_core::{Authorizer, Credentials, Endpoint, Grant, Grantee};
use mcp_transport_oauth::{FileStore, OAuth, StoreKey};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

use crate::mock::{Mock, unauthorized};
use crate::user::{Machine, browse, reject, token, with_client};

const URL: &str = "OAUTH_TEST_URL";
const STORE: &str = "OAUTH_TEST_STORE";

struct Process(Child, Lines<BufReader<ChildStderr>>);

impl Process {
    fn start(test: &str, mock: &Mock, machine: &Machine) -> Self {
        Self::start_with(test, mock, machine, &[])
    }

    fn start_with(test: &str, mock: &Mock, machine: &Machine, variables: &[(&str, &str)]) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", &format!("processes::{test}"), "--nocapture"])
            .env(URL, mock.url())
            .env(STORE, machine.directory())
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        Self(child, lines)
    }

    async fn line(&mut self) -> String {
        let line = tokio::time::timeout(Duration::from_secs(60), self.1.next_line()).await;
        line.unwrap().unwrap().expect("the copy ended early")
    }
}

/// The credentials of this process, if it is a copy.
fn as_copy(configure: fn(Grantee) -> Grantee) -> Option<Arc<dyn Credentials>> {
    let grantee = Grantee::new("crm", Endpoint::http(std::env::var(URL).ok()?));
    let store = FileStore::new(std::env::var_os(STORE)?);
    Some(OAuth::builder().store(store).on_login(browse).build().credentials(configure(grantee)))
}

/// Holds the token endpoint until five copies are at work, and checks that all get its token.
async fn race_five_copies(test: &str, mock: &Mock, machine: &Machine) {
    mock.is_stalled.send_replace(true);
    let mut copies: Vec<_> = (0..5).map(|_| Process::start(test, mock, machine)).collect();
    for copy in &mut copies {
        assert_eq!(copy.line().await, "waiting");
    }
    mock.is_stalled.send_replace(false);
    for copy in &mut copies {
        assert_eq!(copy.line().await, mock.access_token());
    }
}

/// Reports once `work` has had time to get stuck, and again with the token that it gives.
async fn report(work: impl Future<Output = String>) {
    let stuck = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        eprintln!("waiting");
    };
    eprintln!("{}", tokio::join!(work, stuck).0);
}

#[tokio::test]
async fn five_processes_refresh_once() {
    if let Some(credentials) = as_copy(|grantee| grantee) {
        return report(token(&credentials)).await;
    }
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    machine.expire();
    race_five_copies("five_processes_refresh_once", &mock, &machine).await;
    assert_eq!(mock.refreshes(), 1);
    reject(&machine.unattended(mock.grantee())).await.expect("the grant is still alive");
}

#[tokio::test]
async fn five_processes_open_one_browser() {
    if let Some(credentials) = as_copy(|grantee| grantee) {
        return report(async {
            credentials.recover(&unauthorized(), None).await.unwrap();
            token(&credentials).await
        })
        .await;
    }
    let mock = Mock::start().await;
    race_five_copies("five_processes_open_one_browser", &mock, &Machine::new()).await;
    assert_eq!(mock.requests("/authorize").len(), 1);
}

#[tokio::test]
async fn a_killed_writer_leaves_a_store_that_opens() {
    let as_client = |grantee| with_client(grantee, Grant::ClientCredentials);
    if let Some(credentials) = as_copy(as_client) {
        loop {
            credentials.login(None).await.unwrap();
        }
    }
    let (mock, machine) = (Mock::start().await, Machine::new());
    mock.state().token_patch = json!({"refresh_token": "long".repeat(100_000)});
    let credentials = || machine.unattended(as_client(mock.grantee()));
    credentials().login(None).await.unwrap();
    let draft = machine.record().with_extension("draft");

    // A draft that outlives its writer proves that the kill fell within a write.
    let deadline = Instant::now() + Duration::from_secs(120);
    while !draft.exists() {
        let mut copy = Process::start("a_killed_writer_leaves_a_store_that_opens", &mock, &machine);
        while !draft.exists() {
            assert!(Instant::now() < deadline, "no kill fell within a write");
            tokio::task::yield_now().await;
        }
        copy.0.kill().await.unwrap();
        assert!(token(&credentials()).await.starts_with("access-"));
    }
    credentials().login(None).await.expect("the dead process holds no lock");
    assert_eq!(token(&credentials()).await, mock.access_token());
    assert!(!draft.exists());
}

#[tokio::test]
async fn only_a_server_on_loopback_has_its_issuer_reached_without_the_proxy() {
    const TEST: &str = "only_a_server_on_loopback_has_its_issuer_reached_without_the_proxy";
    if let Some(credentials) = as_copy(|grantee| with_client(grantee, Grant::ClientCredentials)) {
        if credentials.token().await.unwrap().is_none() {
            credentials.login(None).await.unwrap();
        }
        return eprintln!("{}", token(&credentials).await);
    }
    let (mock, proxy, machine) = (Mock::start().await, Mock::start().await, Machine::new());
    let proxied = [
        ("HTTP_PROXY", &*proxy.origin),
        ("HTTPS_PROXY", &*proxy.origin),
        ("NO_PROXY", ""),
        ("no_proxy", ""),
    ];
    let printed = Process::start_with(TEST, &mock, &machine, &proxied).line().await;
    assert_eq!((printed, proxy.paths().len()), (mock.access_token(), 0));

    // The same login, as that of a remote server. A renewal contacts only the token endpoint.
    let remote = "https://crm.invalid/mcp";
    let grantee =
        with_client(Grantee::new("crm", Endpoint::http(remote)), Grant::ClientCredentials);
    machine.expire();
    let record = machine.record();
    std::fs::rename(
        &record,
        record.with_file_name(format!("{}.json", StoreKey::of(&grantee).as_str())),
    )
    .unwrap();
    let variables = [&proxied[..], &[(URL, remote)]].concat();
    let printed = Process::start_with(TEST, &mock, &machine, &variables).line().await;
    assert_eq!((printed, proxy.paths()), (proxy.access_token(), vec!["/token".to_owned()]));
}
