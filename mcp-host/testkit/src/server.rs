//! A test's handle on its server.

use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use crate::child::{RECORD_FILE, SCRIPT_FILE};
use crate::engine::{Engine, Recorder, Transport};
use crate::{Record, Rule, Script, binary, lock, wire};

const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(5);

impl Script {
    /// Prepares a stdio server. Nothing runs until a client starts its command.
    pub fn stdio(self) -> TestServer {
        TestServer::on_disk(self, Transport::Stdio)
    }

    /// Serves Streamable HTTP at every path, from a thread of this process.
    pub fn http(self) -> TestServer {
        TestServer::in_process(self, Transport::Streamable)
    }

    /// Serves HTTP+SSE at every path, from a thread of this process.
    pub fn sse(self) -> TestServer {
        TestServer::in_process(self, Transport::Sse)
    }

    /// Serves Streamable HTTP from a child, whose sockets are not among this process's.
    pub fn http_process(self) -> TestServer {
        TestServer::on_disk(self, Transport::Streamable).spawn("--kit-http")
    }

    /// Serves HTTP+SSE from a child.
    pub fn sse_process(self) -> TestServer {
        TestServer::on_disk(self, Transport::Sse).spawn("--kit-sse")
    }
}

/// A server and its record. Dropping it ends the server. Its methods panic on failure.
pub struct TestServer {
    transport: Transport,
    address: Option<SocketAddr>,
    record: Arc<Mutex<Record>>,
    home: Home,
    running: Mutex<Running>,
    /// The sites that end with it.
    sites: Mutex<Vec<wire::site::Stop>>,
}

enum Home {
    InProcess(Arc<Engine>),
    OnDisk { dir: TempDir, read_up_to: Mutex<u64> },
}

enum Running {
    /// The socket keeps other tests off the port, and accepts nothing.
    No {
        _reserved: Option<TcpSocket>,
    },
    Thread(oneshot::Sender<()>, JoinHandle<()>),
    Process(Child),
}

impl TestServer {
    fn new(transport: Transport, record: Arc<Mutex<Record>>, home: Home) -> Self {
        let running = Mutex::new(Running::No { _reserved: None });
        Self { transport, address: None, record, home, running, sites: Mutex::default() }
    }

    pub(crate) fn keep(&self, site: wire::site::Stop) {
        lock(&self.sites).push(site);
    }

    fn on_disk(script: Script, transport: Transport) -> Self {
        // Build now, so that the time does not count against a client's deadline.
        binary();
        let dir = tempfile::tempdir().expect("cannot make a temporary directory");
        write_script(dir.path(), &script);
        Self::new(transport, Arc::default(), Home::OnDisk { dir, read_up_to: Mutex::new(0) })
    }

    fn in_process(script: Script, transport: Transport) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let engine = Engine::new(script, transport, Recorder::Memory(record.clone()), None);
        let mut server = Self::new(transport, record, Home::InProcess(Arc::new(engine)));
        server.address = Some(server.listen(([127, 0, 0, 1], 0).into()));
        server
    }

    fn listen(&self, address: SocketAddr) -> SocketAddr {
        let engine = self.engine().clone();
        let listener = TcpListener::bind(address).expect("cannot listen on loopback");
        let address = listener.local_addr().expect("a listener has an address");
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("cannot start a runtime").block_on(async {
                tokio::select! {
                    result = wire::http::serve(engine, listener) => result.expect("cannot serve"),
                    _ = stopped => {}
                }
            });
        });
        *lock(&self.running) = Running::Thread(stop, thread);
        address
    }

    fn spawn(mut self, flag: &str) -> Self {
        let mut command = Command::new(binary());
        command.args(self.args()).arg(flag).stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("cannot start the server");
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        *lock(&self.running) = Running::Process(child);
        let line = stdout.lines().next().and_then(Result::ok).expect("the server ended at once");
        self.address = line.rsplit('/').next().and_then(|address| address.parse().ok());
        self
    }

    fn engine(&self) -> &Arc<Engine> {
        match &self.home {
            Home::InProcess(engine) => engine,
            Home::OnDisk { .. } => panic!("only a server in this process can do that"),
        }
    }

    /// A config entry: `command` and `args`, or `type` and `url`.
    pub fn entry(&self) -> Value {
        match self.transport {
            Transport::Stdio => json!({"command": self.command(), "args": self.args()}),
            Transport::Streamable => json!({"type": "streamable-http", "url": self.url()}),
            Transport::Sse => json!({"type": "sse", "url": self.url()}),
        }
    }

    /// [`entry`](Self::entry) with these keys added or replaced; `args` are appended.
    pub fn entry_with(&self, extra: Value) -> Value {
        let mut entry = self.entry();
        for (key, value) in extra.as_object().expect("the extra keys come as an object") {
            match (&mut entry[key], value) {
                (Value::Array(args), Value::Array(more)) => args.extend_from_slice(more),
                (slot, value) => *slot = value.clone(),
            }
        }
        entry
    }

    /// The executable of a stdio server.
    pub fn command(&self) -> &'static Path {
        binary()
    }

    /// The arguments of a stdio server. More may follow them, and are recorded.
    pub fn args(&self) -> Vec<String> {
        match &self.home {
            Home::OnDisk { dir, .. } => vec![format!("--kit-dir={}", dir.path().display())],
            Home::InProcess(_) => panic!("a server in this process has no arguments"),
        }
    }

    /// The address of an HTTP server.
    pub fn address(&self) -> SocketAddr {
        self.address.expect("a stdio server has no address")
    }

    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The origin and `/mcp`, or `/sse` for HTTP+SSE.
    pub fn url(&self) -> String {
        self.origin() + if self.transport == Transport::Sse { "/sse" } else { "/mcp" }
    }

    /// What the server has seen so far. A message is recorded before it is answered.
    pub fn record(&self) -> Record {
        self.record_if(|_| true).unwrap_or_default()
    }

    fn record_if(&self, condition: impl FnOnce(&Record) -> bool) -> Option<Record> {
        let mut record = lock(&self.record);
        if let Home::OnDisk { dir, read_up_to } = &self.home {
            read_new_events(&dir.path().join(RECORD_FILE), &mut lock(read_up_to), &mut record);
        }
        condition(&record).then(|| record.clone())
    }

    /// Waits until the record meets a condition. Panics after 30 seconds, showing the record.
    pub async fn wait_for(&self, mut condition: impl FnMut(&Record) -> bool) -> Record {
        let since = Instant::now();
        loop {
            match self.poll(since, &mut condition) {
                Some(record) => return record,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// [`wait_for`](Self::wait_for), for a test without a runtime.
    pub fn wait_blocking(&self, mut condition: impl FnMut(&Record) -> bool) -> Record {
        let since = Instant::now();
        loop {
            match self.poll(since, &mut condition) {
                Some(record) => return record,
                None => thread::sleep(POLL),
            }
        }
    }

    fn poll(&self, since: Instant, condition: impl FnOnce(&Record) -> bool) -> Option<Record> {
        let met = self.record_if(condition);
        assert!(met.is_some() || since.elapsed() < PATIENCE, "never met: {:#?}", self.record());
        met
    }

    /// Changes the script: at once for a server in this process, else for the next start.
    pub fn update(&self, change: impl FnOnce(Script) -> Script) {
        match &self.home {
            Home::InProcess(engine) => {
                let mut script = engine.script();
                *script = change(script.clone());
            }
            Home::OnDisk { dir, .. } => {
                let text = fs::read(dir.path().join(SCRIPT_FILE)).expect("cannot read the script");
                let script = serde_json::from_slice(&text).expect("cannot parse the script");
                write_script(dir.path(), &change(script));
            }
        }
    }

    /// Adds a rule, as [`update`](Self::update) does.
    pub fn add_rule(&self, rule: Rule) {
        self.update(|script| script.rule(rule));
    }

    /// Sends a notification to each session, and to each subscription that asked for it.
    pub fn notify(&self, method: &str, params: Value) {
        self.engine().broadcast(method, params);
    }

    /// Ends every session, so that its id gets 404.
    pub fn forget_sessions(&self) {
        self.engine().forget_sessions();
    }

    /// Ends every GET stream, and every subscription with its closing result.
    pub fn end_streams(&self) {
        self.engine().end_streams();
    }

    /// Stops an HTTP server: connections break, and new ones are refused.
    pub fn stop(&self) {
        let mut running = lock(&self.running);
        match std::mem::replace(&mut *running, Running::No { _reserved: None }) {
            Running::No { .. } => {}
            Running::Thread(stop, thread) => {
                drop(stop);
                let _ = thread.join();
            }
            Running::Process(mut child) => {
                let _ = child.kill();
                let _ = child.wait();
            }
        }
        *running = Running::No { _reserved: self.address.and_then(reserve) };
    }

    /// Starts a server in this process again on its port, with its record and no sessions.
    pub fn restart(&self) {
        self.stop();
        self.forget_sessions();
        *lock(&self.running) = Running::No { _reserved: None };
        self.listen(self.address());
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for TestServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TestServer({})", self.entry())
    }
}

fn reserve(address: SocketAddr) -> Option<TcpSocket> {
    let socket = TcpSocket::new_v4().ok()?;
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).ok()?;
    Some(socket)
}

fn write_script(dir: &Path, script: &Script) {
    let draft = dir.join("draft.json");
    fs::write(&draft, json!(script).to_string())
        .and_then(|()| fs::rename(&draft, dir.join(SCRIPT_FILE)))
        .expect("cannot write the script");
}

fn read_new_events(path: &Path, offset: &mut u64, record: &mut Record) {
    let Ok(mut file) = File::open(path) else { return };
    file.seek(SeekFrom::Start(*offset)).expect("cannot read the record");
    let (mut reader, mut line) = (BufReader::new(file), Vec::new());
    while reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        record.events.push(serde_json::from_slice(&line).expect("the record is damaged"));
        line.clear();
    }
}
