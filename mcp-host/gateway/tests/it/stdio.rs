use mcp_host::Agent;
use mcp_host_gateway::{Error, GatewayBuilder};
use mcp_host_testkit::{Action, Latch, Rule, Script};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::task::JoinHandle;

use crate::support::*;

struct Pipes {
    input: DuplexStream,
    output: Lines<BufReader<DuplexStream>>,
    task: JoinHandle<Result<(), Error>>,
}

impl Pipes {
    fn new(builder: GatewayBuilder) -> Self {
        let ((input, stdin), (stdout, output)) = (duplex(1 << 16), duplex(1 << 16));
        let task = tokio::spawn(async move {
            let gateway = builder.build()?;
            let agent = gateway.host().agent(Agent::anonymous()).unwrap();
            gateway.serve_stdio(&agent, stdin, stdout, std::future::pending()).await
        });
        Self { input, output: BufReader::new(output).lines(), task }
    }

    async fn send(&mut self, message: Value) {
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn send_modern(&mut self, id: u32, method: &str, mut params: Value) {
        add_modern_meta(&mut params, &json!({}));
        self.send(request(id, method, params)).await;
    }

    /// Opens a legacy session that offers roots.
    async fn initialize(&mut self) {
        let params = json!({"protocolVersion": LEGACY, "capabilities": {"roots": {}}});
        self.send(request(1, "initialize", params)).await;
        assert_eq!(self.receive().await["result"]["protocolVersion"], LEGACY);
    }

    async fn cancel(&mut self, id: u32) {
        let (method, params) = ("notifications/cancelled", json!({"requestId": id}));
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&soon(self.output.next_line()).await.unwrap().expect("a line"))
            .unwrap()
    }

    /// Ends the input, and returns the messages that still come.
    async fn finish(mut self) -> Vec<Value> {
        drop(self.input);
        let mut messages = Vec::new();
        while let Some(line) = soon(self.output.next_line()).await.unwrap() {
            messages.push(serde_json::from_str(&line).unwrap());
        }
        self.task.await.unwrap().unwrap();
        messages
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_legacy_client_is_asked_and_told_of_changes() {
    let server = Script::legacy().stdio();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.send(request(0, "tools/list", json!({}))).await;
    mentions(&pipes.receive().await["error"], "`initialize`");
    pipes
        .send(request(
            1,
            "initialize",
            json!({"protocolVersion": LEGACY, "capabilities": {"roots": {}}}),
        ))
        .await;
    pipes.send(request(2, "tools/call", json!({"name": "s__roots"}))).await;
    assert_eq!(pipes.receive().await["result"]["protocolVersion"], LEGACY);
    let (question, roots) = (pipes.receive().await, json!({"roots": [{"uri": "file:///work"}]}));
    pipes.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": roots})).await;
    assert_eq!(pipes.receive().await["result"]["structuredContent"], roots);

    pipes
        .send(request(
            3,
            "tools/call",
            json!({"name": "s__change_tools", "arguments": {"add": "x"}}),
        ))
        .await;
    let both = [pipes.receive().await, pipes.receive().await];
    assert!(both.iter().any(|message| message["method"] == "notifications/tools/list_changed"));
    assert_eq!(pipes.finish().await, [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_overlap_and_a_cancelled_one_gets_no_response() {
    let server = Script::modern().http();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes
        .send_modern(1, "tools/call", json!({"name": "s__sleep", "arguments": {"ms": 600_000}}))
        .await;
    pipes
        .send_modern(2, "tools/call", json!({"name": "s__mirror", "arguments": {"region": "eu"}}))
        .await;
    assert_eq!(pipes.receive().await["result"]["structuredContent"]["tool"], "mirror");
    server.wait_for(|record| record.runs("sleep").len() == 1).await;
    pipes.cancel(1).await;
    server.wait_for(|record| record.cancelled().len() == 1).await;
    assert_eq!(pipes.finish().await, [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_end_of_input_answers_what_was_asked_and_closes_subscriptions() {
    let latch = Latch::closed();
    let server = Script::modern().rule(Rule::tool("echo").then(latch.wait())).http();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.send_modern(1, "subscriptions/listen", json!({"notifications": {}})).await;
    pipes.receive().await;
    pipes.send_modern(2, "tools/call", json!({"name": "s__echo"})).await;
    let (messages, ()) = tokio::join!(biased; pipes.finish(), async { latch.open() });
    assert_eq!(messages.len(), 2);
    assert!(messages.iter().all(|message| message["result"]["resultType"] == "complete"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_line_gets_an_error_and_the_next_is_read() {
    let mut pipes = Pipes::new(builder([]).limits(limits(|limits| limits.message_bytes = 100)));
    let ping = request(1, "ping", json!({})).to_string();
    let lines = [
        b"\r\nnot json\n\"caf\xe9\"\n".as_slice(),
        &[b'x'; 50_000],
        b"\n\xef\xbb\xbf",
        ping.as_bytes(),
        b"\r\n",
        ping.as_bytes(),
    ];
    pipes.input.write_all(&lines.concat()).await.unwrap();
    let messages = pipes.finish().await;
    let mut codes: Vec<_> = messages.iter().map(|it| it["error"]["code"].as_i64()).collect();
    codes.sort_unstable();
    assert_eq!(codes, [None, None, Some(-32700), Some(-32700), Some(-32600)]);
    let all = json!(messages).to_string();
    assert!(all.contains("UTF-8") && all.contains("message_bytes"), "{all}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_after_the_end_of_input_fails_and_its_call_is_answered() {
    let latch = Latch::closed();
    let server = Script::legacy().rule(Rule::tool("roots").then(latch.wait())).stdio();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.initialize().await;
    pipes.send(request(2, "tools/call", json!({"name": "s__roots"}))).await;
    let asking = async {
        server.wait_for(|record| record.calls("roots").len() == 1).await;
        latch.open();
    };
    let (messages, ()) = tokio::join!(biased; pipes.finish(), asking);
    assert_eq!(messages.len(), 1, "{messages:?}");
    assert!(messages[0]["id"] == 2 && messages[0]["method"].is_null(), "{messages:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_stays_open_until_no_call_can_be_waiting_for_it() {
    let latch = Latch::closed();
    let server = Script::legacy().rule(Rule::tool("roots").then(latch.wait())).stdio();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.initialize().await;
    pipes.send(request(2, "tools/call", json!({"name": "s__roots"}))).await;
    server.wait_for(|record| record.calls("roots").len() == 1).await;
    // The later call is the one that relays a child's question.
    let sleep = json!({"name": "s__sleep", "arguments": {"ms": 600_000}});
    pipes.send(request(3, "tools/call", sleep)).await;
    server.wait_for(|record| record.runs("sleep").len() == 1).await;
    latch.open();
    let (question, roots) = (pipes.receive().await, json!({"roots": [{"uri": "file:///work"}]}));
    pipes.cancel(3).await;
    server.wait_for(|record| record.cancelled().len() == 1).await;
    pipes.send(json!({"jsonrpc": "2.0", "id": question["id"], "result": roots})).await;
    assert_eq!(pipes.receive().await["result"]["structuredContent"], roots);

    pipes.send(request(4, "tools/call", json!({"name": "s__roots"}))).await;
    let question = pipes.receive().await;
    pipes.cancel(4).await;
    let withdrawal = pipes.receive().await;
    assert_eq!(withdrawal["method"], "notifications/cancelled");
    assert_eq!(withdrawal["params"]["requestId"], question["id"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn servers_are_told_what_the_client_has_and_get_its_roots_when_they_start() {
    let question = json!({"jsonrpc": "2.0", "id": "roots", "method": "roots/list"});
    let rule = Rule::on("notifications/initialized").then(Action::Send(question));
    let server = Script::legacy().rule(rule).stdio();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.initialize().await;
    pipes.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
    let (asked, roots) = (pipes.receive().await, json!({"roots": [{"uri": "file:///work"}]}));
    assert_eq!(asked["method"], "roots/list");
    pipes.send(json!({"jsonrpc": "2.0", "id": asked["id"], "result": roots})).await;
    server
        .wait_for(|record| record.received().iter().any(|it| it.raw.contains("file:///work")))
        .await;
    assert_eq!(
        server.record().messages("initialize")[0].params()["capabilities"],
        json!({"roots": {}})
    );

    let changed = "notifications/roots/list_changed";
    pipes.send(json!({"jsonrpc": "2.0", "method": changed})).await;
    server.wait_for(|record| record.messages(changed).len() == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_modern_client_has_one_child_which_is_told_no_more_than_it_has_and_sees_its_stderr() {
    let server = Script::legacy().stdio();
    let mut pipes = Pipes::new(builder([("s", server.entry())]));
    pipes.send_modern(1, "tools/list", json!({})).await;
    pipes.receive().await;
    let crash = json!({"name": "s__crash", "arguments": {"code": 3, "stderr": "last words"}});
    pipes.send_modern(2, "tools/call", crash).await;
    mentions(&pipes.receive().await["error"], "last words");
    let record = server.record();
    assert_eq!(record.starts().len(), 1);
    assert_eq!(record.messages("initialize")[0].params()["capabilities"], json!({}));
}
