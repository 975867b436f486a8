//! Hosts on test servers, and ways to run one test on many of them.

mod memory;
pub(crate) mod tokens;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcp_host::config::{Scope, Variables};
use mcp_host::{
    Agent, AgentHandle, Caller, Change, Config, Error, ErrorKind, Host, HostBuilder, Limits,
    Request, Server, Tool, ToolResult, User, Watch,
};
use mcp_host_testkit::{Record, Script, TestServer};
#[allow(unused_imports, reason = "only one of the two test binaries has a use for it")]
pub(crate) use memory::{Memory, count, on_memory};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// How long a test waits for what should happen at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// A time-out that tests skip to. It comes before any default one, and before their patience ends.
#[allow(dead_code, reason = "only one of the two test binaries has a use for it")]
pub(crate) const BRIEF: Duration = Duration::from_secs(20);

/// A transport and an era.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    ModernStdio,
    LegacyStdio,
    ModernHttp,
    LegacyHttp,
    Sse,
}

use Kind::{LegacyHttp, LegacyStdio, ModernHttp, ModernStdio, Sse};

pub(crate) const ALL: [Kind; 5] = [ModernStdio, LegacyStdio, ModernHttp, LegacyHttp, Sse];
pub(crate) const STDIO: [Kind; 2] = [ModernStdio, LegacyStdio];
pub(crate) const REMOTE: [Kind; 3] = [ModernHttp, LegacyHttp, Sse];
pub(crate) const STREAMABLE: [Kind; 2] = [ModernHttp, LegacyHttp];
pub(crate) const MODERN: [Kind; 2] = [ModernStdio, ModernHttp];
pub(crate) const LEGACY: [Kind; 3] = [LegacyStdio, LegacyHttp, Sse];

impl Kind {
    pub(crate) fn is_stdio(self) -> bool {
        STDIO.contains(&self)
    }

    pub(crate) fn is_modern(self) -> bool {
        MODERN.contains(&self)
    }

    pub(crate) fn transport(self) -> &'static str {
        match self {
            ModernStdio | LegacyStdio => "stdio",
            ModernHttp | LegacyHttp => "streamable_http",
            Sse => "sse",
        }
    }

    pub(crate) fn plain(self) -> TestServer {
        self.serve(|script| script)
    }

    pub(crate) fn serve(self, change: impl FnOnce(Script) -> Script) -> TestServer {
        let script = change(if self.is_modern() { Script::modern() } else { Script::legacy() });
        match self {
            ModernStdio | LegacyStdio => script.stdio(),
            ModernHttp | LegacyHttp => script.http(),
            Sse => script.sse(),
        }
    }

    pub(crate) fn with_rule(self, rule: mcp_host_testkit::Rule) -> TestServer {
        self.serve(|script| script.rule(rule))
    }
}

/// Runs `test` on every case at once, and names those that fail.
pub(crate) async fn each<C: Debug>(cases: impl IntoIterator<Item = C>, test: impl AsyncFn(C)) {
    let runs = cases.into_iter().map(async |case| {
        let name = format!("{case:?}");
        let run = AssertUnwindSafe(tokio::time::timeout(2 * PATIENCE, test(case))).catch_unwind();
        (!matches!(run.await, Ok(Ok(())))).then_some(name)
    });
    let failed: Vec<_> = join_all(runs).await.into_iter().flatten().collect();
    assert!(failed.is_empty(), "these cases failed or hung: {failed:#?}");
}

/// As [`each`], but one case after another, since a case that skips time moves the others' clock.
#[allow(dead_code, reason = "only one of the two test binaries has a use for it")]
pub(crate) async fn in_turn<C: Debug>(cases: impl IntoIterator<Item = C>, test: impl AsyncFn(C)) {
    for case in cases {
        each([case], &test).await;
    }
}

/// Every pairing of the two.
pub(crate) fn pairs<A: Clone, B: Clone>(a: &[A], b: &[B]) -> Vec<(A, B)> {
    a.iter().flat_map(|a| b.iter().map(move |b| (a.clone(), b.clone()))).collect()
}

pub(crate) fn config(servers: Value) -> Config {
    Config::parse(&json!({"mcpServers": servers}).to_string()).unwrap()
}

/// A host that sees nothing of this process's environment.
pub(crate) fn builder(servers: Value) -> HostBuilder {
    Host::builder(config(servers)).scope(Scope::new().environment([("PATH", "/usr/bin:/bin")]))
}

pub(crate) fn bot() -> Agent {
    Agent::new("bot").unwrap().passthrough(true)
}

pub(crate) fn agent_on(servers: Value) -> AgentHandle {
    builder(servers).build().agent(bot()).unwrap()
}

pub(crate) fn limited(change: impl FnOnce(&mut Limits)) -> impl FnOnce(HostBuilder) -> HostBuilder {
    let mut limits = Limits::default();
    change(&mut limits);
    |builder| builder.limits(limits)
}

/// One server, named `s`, and the agent `bot` on a host that has only that.
pub(crate) struct Rig {
    pub(crate) host: Host,
    pub(crate) agent: AgentHandle,
    pub(crate) server: Server,
    pub(crate) peer: TestServer,
}

impl Rig {
    pub(crate) fn new(peer: TestServer) -> Self {
        Self::with_entry(peer, json!({}))
    }

    pub(crate) fn with_entry(peer: TestServer, extra: Value) -> Self {
        Self::build(peer, extra, |builder| builder, bot())
    }

    pub(crate) fn with_host(
        peer: TestServer,
        set_up: impl FnOnce(HostBuilder) -> HostBuilder,
    ) -> Self {
        Self::build(peer, json!({}), set_up, bot())
    }

    /// A key of `extra` that is null is left out of the entry.
    pub(crate) fn build(
        peer: TestServer,
        extra: Value,
        set_up: impl FnOnce(HostBuilder) -> HostBuilder,
        agent: Agent,
    ) -> Self {
        let mut entry = peer.entry_with(extra);
        entry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let host = set_up(builder(json!({"s": entry}))).build();
        let agent = host.agent(agent).unwrap();
        Self { server: agent.server("s").unwrap(), host, agent, peer }
    }

    pub(crate) fn call(&self, tool: &str, arguments: Value) -> Request<ToolResult> {
        self.server.call(tool, arguments)
    }

    pub(crate) fn echo(&self) -> Request<ToolResult> {
        self.call("echo", json!({}))
    }

    pub(crate) fn caller(&self, headers: Value) -> Caller {
        self.agent.caller(&json!({"_mcp_headers": headers})).unwrap()
    }

    /// The server as the user `id` sees it.
    pub(crate) fn of_user(&self, id: &str) -> Server {
        self.agent.with_user(User::new(id)).server("s").unwrap()
    }

    /// The server as a caller sees it who brings `id` in a header.
    pub(crate) fn as_user(&self, id: &str) -> Server {
        self.caller(json!({"X-User-Id": id})).server("s").unwrap()
    }

    pub(crate) fn record(&self) -> Record {
        self.peer.record()
    }

    pub(crate) fn count(&self, method: &str) -> usize {
        self.record().messages(method).len()
    }

    pub(crate) async fn tool_names(&self) -> Vec<String> {
        names(&self.server.tools().await.unwrap())
    }

    /// Shuts down, and checks that the server saw no breach of the specification.
    pub(crate) async fn finish(&self) -> Record {
        self.host.shutdown().await.unwrap();
        let record = self.record();
        assert_eq!(record.violations(), [""; 0]);
        record
    }
}

pub(crate) fn names(tools: &[Tool]) -> Vec<String> {
    tools.iter().map(|tool| tool.name().to_owned()).collect()
}

pub(crate) fn parsed(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap()
}

/// The structured content, which for `echo` is what the server received.
pub(crate) async fn echoed(request: Request<ToolResult>) -> Value {
    parsed(request.await.unwrap().structured_content().unwrap())
}

/// The error, which must be of this kind and hold each of `words`.
#[track_caller]
pub(crate) fn fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    mentions(&error, words);
    error
}

#[track_caller]
pub(crate) fn mentions(text: &impl Display, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
}

/// Tries until `attempt` gives something.
pub(crate) async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(since.elapsed() < PATIENCE, "it never happened");
        pause(10).await;
    }
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    eventually(async || condition().then_some(())).await;
}

pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never ended")
}

pub(crate) async fn next_change(watch: &mut Watch) -> (String, Change) {
    let change = soon(watch.changed()).await.unwrap();
    (change.server_id().to_owned(), change.list())
}

pub(crate) async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

/// Variables that a test can change.
#[derive(Clone, Default)]
pub(crate) struct Vault(Arc<Mutex<BTreeMap<String, String>>>);

impl Vault {
    pub(crate) fn set(&self, name: &str, value: &str) -> Self {
        self.0.lock().unwrap().insert(name.into(), value.into());
        self.clone()
    }
}

impl Variables for Vault {
    fn value(&self, name: &str) -> Option<String> {
        Variables::value(&*self.0.lock().unwrap(), name)
    }
}

/// Collects what a callback is given.
pub(crate) struct Heard<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone + Send + 'static> Heard<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn sink(&self) -> impl Fn(T) + Send + Sync + use<T> {
        let all = Arc::clone(&self.0);
        move |item| all.lock().unwrap().push(item)
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

thread_local!(static LOG: RefCell<Vec<u8>> = RefCell::default());

/// What is logged on this thread from `INFO` up, and so by a test on a single-threaded runtime.
pub(crate) struct Log;

impl Log {
    pub(crate) fn start() -> Self {
        // One subscriber for all, since those set for a thread race over which callsites are on.
        let _ = tracing_subscriber::fmt().with_writer(|| Self).try_init();
        LOG.take();
        Self
    }

    pub(crate) fn text(&self) -> String {
        LOG.with_borrow(|log| String::from_utf8_lossy(log).into_owned())
    }
}

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Seeded, with few cases since each starts real servers.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Default::default()
    }
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
