//! Each test here starts copies of itself, which play the part of a host on the same machine.

use std::process::Stdio;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use mcp_host_core::{AuthError, Authorizer, BoxFuture, Credentials, Endpoint, Grant, Grantee};
use mcp_transport_oauth::{FileStore, OAuth, StoreKey, StoreLock, TokenRecord, TokenStore};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

use crate::mock::{ISSUER_DOCUMENT, Mock, RESOURCE_DOCUMENT, refusal, unauthorized};
use crate::user::{Machine, browse, reject, token, with_client};

const URL: &str = "OAUTH_TEST_URL";
const STORE: &str = "OAUTH_TEST_STORE";

type Outcome<'a, T> = BoxFuture<'a, Result<T, AuthError>>;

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
    let store = ReportingStore(FileStore::new(std::env::var_os(STORE)?), Once::new());
    let oauth = OAuth::builder().store(store).on_login(browse).on_new_issuer(async |_| true);
    Some(oauth.build().credentials(configure(grantee)))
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

/// Reports when its process asks for a lock, having seen that there is no good token.
struct ReportingStore(FileStore, Once);

impl TokenStore for ReportingStore {
    fn load<'a>(&'a self, key: &'a StoreKey) -> Outcome<'a, Option<TokenRecord>> {
        self.0.load(key)
    }

    fn save<'a>(&'a self, key: &'a StoreKey, record: &'a TokenRecord) -> Outcome<'a, ()> {
        self.0.save(key, record)
    }

    fn remove<'a>(&'a self, key: &'a StoreKey) -> Outcome<'a, ()> {
        self.0.remove(key)
    }

    fn lock<'a>(&'a self, key: &'a StoreKey) -> Outcome<'a, StoreLock> {
        self.1.call_once(|| eprintln!("waiting"));
        self.0.lock(key)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn five_processes_refresh_once() {
    if let Some(credentials) = as_copy(|grantee| grantee) {
        return eprintln!("{}", token(&credentials).await);
    }
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    machine.expire();
    race_five_copies("five_processes_refresh_once", &mock, &machine).await;
    assert_eq!(mock.refreshes(), 1);
    reject(&machine.unattended(mock.grantee())).await.expect("the grant is still alive");
}

#[tokio::test(flavor = "multi_thread")]
async fn five_processes_open_one_browser() {
    if let Some(credentials) = as_copy(|grantee| grantee) {
        credentials.recover(&unauthorized(), None).await.unwrap();
        return eprintln!("{}", token(&credentials).await);
    }
    let mock = Mock::start().await;
    race_five_copies("five_processes_open_one_browser", &mock, &Machine::new()).await;
    assert_eq!(mock.requests("/authorize").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_writer_leaves_a_store_that_opens() {
    let as_client = |grantee| with_client(grantee, Grant::ClientCredentials);
    if let Some(credentials) = as_copy(as_client) {
        loop {
            credentials.login(None).await.unwrap();
        }
    }
    let (mock, machine) = (Mock::start().await, Machine::new());
    mock.state().token_patch = json!({"refresh_token": "long".repeat(100_000)});
    let credentials = || machine.attended(as_client(mock.grantee()));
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

#[tokio::test(flavor = "multi_thread")]
async fn an_issuer_on_loopback_is_reached_without_the_proxy() {
    const TEST: &str = "an_issuer_on_loopback_is_reached_without_the_proxy";
    if let Some(credentials) = as_copy(|grantee| with_client(grantee, Grant::ClientCredentials)) {
        credentials.login(None).await.unwrap();
        return eprintln!("{}", token(&credentials).await);
    }
    let (mock, proxy, machine) = (Mock::start().await, Mock::start().await, Machine::new());
    let mut copy = Process::start_with(TEST, &mock, &machine, &proxied_by(&proxy));
    assert_eq!(copy.line().await, "waiting");
    assert_eq!((copy.line().await, proxy.paths().len()), (mock.access_token(), 0));
}

/// A proxy on loopback plays the public server, so its name is never looked up.
#[tokio::test(flavor = "multi_thread")]
async fn a_public_server_sends_us_to_loopback_only_for_the_configured_issuer() {
    const TEST: &str = "a_public_server_sends_us_to_loopback_only_for_the_configured_issuer";
    const FAR: &str = "http://crm.invalid";
    let configure = |grantee| {
        let mut grantee = with_client(grantee, Grant::ClientCredentials);
        grantee.allow_insecure_http = true;
        grantee.settings.issuer = std::env::var("OAUTH_TEST_ISSUER").ok().map(Into::into);
        grantee
    };
    if let Some(credentials) = as_copy(configure) {
        let challenge = refusal(401, &std::env::var("OAUTH_TEST_CHALLENGE").unwrap());
        return eprintln!("{:?}", credentials.recover(&challenge, None).await);
    }
    let (far, local, bystander) = (Mock::start().await, Mock::start().await, Mock::start().await);
    let url = format!("{FAR}/mcp");
    let challenge = format!("Bearer resource_metadata={}/purge", bystander.origin);
    let attempt = async |issuer: Option<&str>| {
        let mut variables = proxied_by(&far);
        variables.extend([(URL, url.as_str()), ("OAUTH_TEST_CHALLENGE", &challenge)]);
        variables.extend(issuer.map(|issuer| ("OAUTH_TEST_ISSUER", issuer)));
        let machine = Machine::new();
        let mut copy = Process::start_with(TEST, &far, &machine, &variables);
        assert_eq!(copy.line().await, "waiting");
        copy.line().await
    };
    far.patch(RESOURCE_DOCUMENT, json!({"resource": url, "authorization_servers": [FAR]}));
    let endpoint = local.origin.clone() + "/token";
    far.patch(ISSUER_DOCUMENT, json!({"issuer": FAR, "token_endpoint": endpoint}));
    assert!(attempt(Some(FAR)).await.contains("the token endpoint is at a non-public address"));

    far.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [local.origin]}));
    assert!(attempt(None).await.contains("the authorization server is at a non-public address"));
    assert!(local.paths().is_empty());
    assert_eq!(attempt(Some(&local.origin)).await, "Ok(())");
    assert!(bystander.paths().is_empty());
}

fn proxied_by(proxy: &Mock) -> Vec<(&str, &str)> {
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, proxy.origin.as_str()));
    [proxies, [("NO_PROXY", ""), ("no_proxy", "")]].concat()
}
