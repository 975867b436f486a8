use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use mcp_host_core::{
    Command, ConnectOptions, Connector, Endpoint, Message, Outgoing, Output, Replies, Transport,
    TransportError,
};
use mcp_host_testkit::TestServer;
use mcp_transport_stdio::StdioConnector;
use serde_json::{Value, json};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
/// A shell command that answers request 1.
pub(crate) const ANSWER: &str = r#"echo '{"jsonrpc":"2.0","id":1,"result":"done"}'"#;

pub(crate) fn shell(script: &str) -> Command {
    let path = std::env::var("PATH").unwrap();
    Command::new("sh").with_env("PATH", path).with_arg("-c").with_arg(script)
}

pub(crate) fn command_of(server: &TestServer) -> Command {
    server
        .args()
        .into_iter()
        .fold(Command::new(server.command().to_str().unwrap()), Command::with_arg)
}

/// A transport, and the lines that it reported.
pub(crate) struct Peer {
    pub(crate) transport: Box<dyn Transport>,
    output: Arc<Mutex<Vec<(Output, String)>>>,
}

impl Peer {
    pub(crate) async fn try_start(
        command: Command,
        options: ConnectOptions,
    ) -> Result<Self, TransportError> {
        let output = Arc::<Mutex<Vec<_>>>::default();
        let sink = Arc::clone(&output);
        let options =
            options.on_output(move |to, line| sink.lock().unwrap().push((to, line.into())));
        let transport = StdioConnector::new().connect(&Endpoint::stdio(command), options).await?;
        Ok(Self { transport, output })
    }

    pub(crate) async fn start(command: Command) -> Self {
        Self::try_start(command, ConnectOptions::new()).await.unwrap()
    }

    pub(crate) fn call(&self, id: i64, tool: &str, arguments: Value) -> Replies {
        let meta = json!({
            "progressToken": id,
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let call = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        self.transport.send(Outgoing::request(id, call.to_string()))
    }

    pub(crate) fn echo(&self, id: i64, text: &str) -> Replies {
        self.call(id, "echo", json!({"text": text}))
    }

    pub(crate) fn lines(&self, from: Output) -> Vec<String> {
        let output = self.output.lock().unwrap();
        output.iter().filter(|(to, _)| *to == from).map(|(_, line)| line.clone()).collect()
    }

    /// The process ids that a script prints as its first line.
    pub(crate) async fn pids(&self) -> Vec<u32> {
        until(|| !self.lines(Output::Stray).is_empty()).await;
        self.lines(Output::Stray)[0].split(' ').map(|pid| pid.parse().unwrap()).collect()
    }

    pub(crate) async fn close(&self) {
        self.transport.close(http::HeaderMap::new()).await.unwrap();
    }
}

pub(crate) async fn all(replies: Replies) -> Vec<Result<Message, TransportError>> {
    tokio::time::timeout(PATIENCE, replies.collect()).await.expect("the replies never ended")
}

pub(crate) async fn result(replies: Replies) -> Value {
    match all(replies).await.pop() {
        Some(Ok(Message::Response { outcome: Ok(raw), .. })) => raw.get().parse().unwrap(),
        other => panic!("no result: {other:?}"),
    }
}

pub(crate) async fn text(replies: Replies) -> Value {
    result(replies).await["content"][0]["text"].take()
}

pub(crate) async fn failure(replies: Replies) -> TransportError {
    all(replies).await.pop().expect("no reply").unwrap_err()
}

pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("the condition never held");
}

/// This test binary, set to run one ignored test as a host process.
pub(crate) fn host_process(test: &str) -> tokio::process::Command {
    let mut host = tokio::process::Command::new(std::env::current_exe().unwrap());
    host.args(["--exact", "--ignored", "--nocapture", test]).kill_on_drop(true);
    host
}
