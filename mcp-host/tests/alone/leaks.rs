//! A marked secret goes in at every door, servers repeat them in every failure, and none may show.

use std::fmt::Debug;
use std::future::ready;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use mcp_host::config::Scope;
use mcp_host::{Caller, Config, Error, Handlers, HostBuilder, LogLevel, RawObject, Trace};
use mcp_host_testkit::{Action, Rule, TestServer};
use serde_json::{Value, json};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::util::SubscriberInitExt;

use crate::support::tokens::Tokens;
use crate::support::*;

const CHILD_DOORS: [&str; 7] = ["variable", "input", "file", "env", "envfile", "flag", "dsn"];
const REMOTE_DOORS: [&str; 9] =
    ["variable", "input", "file", "path", "query", "header", "cookie", "team", "token"];

fn mark(door: &str) -> String {
    format!("MARK{door}0123")
}

/// Everything that an application could show or store.
static SHOWN: Mutex<String> = Mutex::new(String::new());

struct Shown;

impl std::io::Write for Shown {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        SHOWN.lock().unwrap().push_str(&String::from_utf8_lossy(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn show<T: Debug>(value: T) -> T {
    let text = format!("{value:?}\n");
    SHOWN.lock().unwrap().push_str(&text);
    value
}

fn show_error(error: &Error) {
    let rpc = error.rpc_error().map(|rpc| (rpc.message(), rpc.data()));
    show((error, error.to_string(), error.missing(), rpc));
}

fn show_outcome<T: Debug>(outcome: Result<T, Error>) -> Option<T> {
    outcome.inspect_err(show_error).ok().map(show)
}

fn doors(kind: Kind) -> &'static [&'static str] {
    if kind.is_stdio() { &CHILD_DOORS } else { &REMOTE_DOORS }
}

/// All that a server of this kind has been told, as it might repeat it.
fn gossip(kind: Kind) -> String {
    doors(kind)
        .iter()
        .map(|door| mark(door))
        .collect::<Vec<_>>()
        .join(" ")
        .replace("token0123", "token0123-bot-0")
}

fn entry(kind: Kind, peer: &TestServer, dir: &Path) -> Value {
    let file = format!("${{file:{}}}", dir.join("key").display());
    match kind.is_stdio() {
        true => json!({
            "args": ["${KEY}", "--token", mark("flag"), format!("db://me:{}@db/x", mark("dsn"))],
            "env": {"A": mark("env"), "B": "b=${input:key}", "C": file},
            "envFile": dir.join("env"),
        }),
        false => json!({
            "url": format!("{}/{}?key={}", peer.origin(), mark("path"), mark("query")),
            "headers": {
                "X-A": mark("header"), "X-B": "a ${KEY} b ${input:key}", "X-C": file,
                "X-D": "team=${header:X-Team}",
            },
            "oauth": {"client_id": "app", "client_secret": mark("clientsecret")},
        }),
    }
}

fn watched(host: HostBuilder) -> HostBuilder {
    let answer = |question| {
        show(question);
        ready(Ok(json!({"action": "cancel"})))
    };
    let scope =
        Scope::new().environment([("KEY", mark("variable"))]).inputs([("key", mark("input"))]);
    let host = host.scope(show(scope)).handlers(show(Handlers::new().form(answer)));
    show(host.server_log_level(LogLevel::Debug).wire(|record| drop(show(record))).trace(|event| {
        let mut trace = Trace::new();
        trace.push(event);
        show(serde_json::to_string(&show(trace)).unwrap());
    }))
}

fn marked_caller(rig: &Rig, kind: Kind) -> Caller {
    let mut metadata = json!({"_mcp_headers": {
        "Cookie": format!("a=1; sid={}", mark("cookie")), "Authorization": format!("Bearer {}", mark("bearer")),
    }});
    if !kind.is_stdio() {
        metadata["_mcp_headers_by_server"] = json!({"s": {"X-Team": mark("team")}});
    }
    show(rig.agent.caller(&metadata).unwrap().with_identity(mark("identity")))
}

/// Each way to fail, or to talk, with the gossip in it.
fn misdeeds(kind: Kind) -> Vec<Vec<Action>> {
    let said = gossip(kind);
    let notify = |method, params| {
        Action::Send(json!({"jsonrpc": "2.0", "method": method, "params": params}))
    };
    let error = |code, data| Action::Error(json!({"code": code, "message": said, "data": data}));
    let definitions =
        json!([{"name": said, "description": 1}, {"name": "echo", "description": said}]);
    let mut misdeeds = vec![
        vec![error(-32603, json!({&said: json!(said).to_string()}))],
        vec![error(-32022, json!({"supported": [said]}))],
        vec![Action::result(
            json!({"protocolVersion": said, "supportedVersions": [said], "tools": definitions}),
        )],
        vec![Action::result(
            json!({"resultType": "input_required", "inputRequests": {"a": {"method": said}}}),
        )],
        vec![notify(
            "notifications/message",
            json!({"level": "error", "logger": said, "data": [said]}),
        )],
        vec![
            Action::Send(json!({"jsonrpc": "2.0", "id": said, "method": said})),
            Action::Text(format!("data: {said}\n\n")),
        ],
        vec![Action::Bytes(format!("HTTP/1.1 {said}\r\n\r\n").into()), Action::Drop],
        vec![Action::Hang],
    ];
    if kind.is_stdio() {
        // The padding puts a mark where the cut to 2 KiB falls.
        misdeeds.push(vec![Action::Stderr(format!("{said} ").repeat(30)), Action::Exit(1)]);
        return misdeeds;
    }
    let (challenge, location) =
        (format!(r#"Bearer error="{said}""#), format!("/{}", said.replace(' ', "/")));
    let headers =
        [("www-authenticate", &*challenge), ("location", &location), ("retry-after", &said)];
    misdeeds.extend(
        [307, 401, 429, 500]
            .map(|status| vec![Action::http(status, &headers, &format!("{said} ").repeat(30))]),
    );
    misdeeds.push(vec![Action::http(
        200,
        &[("content-type", &format!("text/{}", mark("header")))],
        &said,
    )]);
    misdeeds
}

async fn provoke(kind: Kind, rule: Rule, misdeed: Vec<Action>, dir: &Path) {
    let is_hung = matches!(misdeed[..], [Action::Hang]);
    let peer = kind.serve(|script| {
        script.only_tools(["echo"]).rule(misdeed.into_iter().fold(rule, Rule::then))
    });
    let mut entry = entry(kind, &peer, dir);
    for setting in ["timeout", "connect_timeout"] {
        entry[setting] = json!(if is_hung { "500ms" } else { "2s" });
    }
    let rig =
        Rig::build(peer, entry, |host| watched(host).authorizer(Tokens("MARKtoken0123")), bot());
    let caller = marked_caller(&rig, kind);
    show_outcome(caller.call("s__echo", ()).await);
    show(caller.server("s").unwrap().state());
    show(rig.host.shutdown().await.map_err(|error| (error.to_string(), error))).ok();
}

/// Uses every operation on a server that repeats all it knows, and shows every type on the way.
async fn use_everything(kind: Kind, dir: &Path) {
    let said = gossip(kind);
    let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 0, "progress": 1, "message": said}});
    let resources = json!({"resources": [{"uri": said, "name": said}]});
    let peer = kind.serve(|script| {
        let report = |token| {
            let mut progress = progress.clone();
            progress["params"]["progressToken"] = json!(token);
            Rule::tool("log").param("/_meta/progressToken", token).then(Action::Send(progress))
        };
        let script = script.name(&said).tool(json!({"name": "wordy", "description": said}));
        (1..20)
            .map(report)
            .fold(script, |script, rule| script.rule(rule))
            .rule(Rule::on("resources/list").then(Action::result(resources)))
    });
    let entry = entry(kind, &peer, dir);
    let agent = show(bot().variables([("KEY", mark("variable"))]));
    let rig =
        Rig::build(peer, entry, |host| watched(host).authorizer(Tokens("MARKtoken0123")), agent);
    let caller = marked_caller(&rig, kind);
    let (server, arguments) =
        (caller.server("s").unwrap(), json!({"text": said, "message": said, "name": said}));
    let logged =
        server.call("log", &arguments).on_log(LogLevel::Debug, |message| drop(show(message)));
    let result = show(logged.on_progress(|progress| drop(show(progress)))).await.unwrap();
    assert_eq!(result.text(), said, "a result is not altered");
    show((&result, result.content(), RawObject::parse(result.raw())));
    let _ = show((
        &rig.host,
        &rig.agent,
        &server,
        server.spec(),
        server.resolution(),
        server.state(),
        caller.watch(),
    ));
    let _ = show((
        caller.tools().await,
        caller.prompts().await,
        caller.resources().await,
        caller.resource_templates().await,
    ));
    for tool in ["fail", "elicit", &said] {
        show_outcome(server.call(tool, &arguments).await);
        show_outcome(server.call(tool, &arguments).step().await);
    }
    show_outcome(server.read_resource(&format!("test://items/{said}")).await);
    show_outcome(server.read_resource(&said).await);
    show_outcome(server.get_prompt("greet", &arguments).await);
    show_outcome(server.complete(json!({"argument": {"value": said}})).await);
    show_outcome(server.subscribe(&said).await);
    show_outcome(
        server
            .call("sleep", json!({"ms": 60_000, "text": said}))
            .timeout(Duration::from_millis(50))
            .await,
    );
    // Unless each mark arrives by its own door, its absence elsewhere proves nothing.
    let record = rig.finish().await;
    let first = record.received().into_iter().rfind(|request| request.tool().is_some()).unwrap();
    let arrived = format!(
        "{:?}",
        (
            record.starts(),
            &first.headers,
            record.received().iter().map(|r| (&r.path, &r.query)).collect::<Vec<_>>()
        )
    );
    for door in doors(kind) {
        assert!(arrived.contains(&mark(door)), "{door} did not reach the server");
    }
}

/// A session outlives the values that it was opened with, and its server repeats old and new.
async fn share_a_session(kind: Kind) {
    let cases = [("Authorization", Some("ann")), ("X-Request-Id", None)];
    for (header, identity) in cases {
        let values = [1, 2].map(|nth| mark(&format!("{}{nth}", header.replace('-', ""))));
        let said = values.join(" ");
        let stray = Rule::tool("log").then(Action::Text(format!("data: {said}\n\n")));
        let rig = Rig::with_host(kind.with_rule(stray), watched);
        let [first, second] = values.map(|value| {
            let caller = rig.caller(json!({header: value}));
            identity.map_or(caller.clone(), |key| caller.with_identity(key))
        });
        first.call("s__echo", ()).await.unwrap();
        second.call("s__log", ()).await.unwrap();
        rig.finish().await;
    }
}

/// Failures that come before any server's answer.
async fn fail_early(dir: &Path) {
    let (down, refusing) = (
        Kind::ModernHttp.plain(),
        Kind::ModernHttp.with_rule(Rule::any().then(Action::status(401))),
    );
    down.stop();
    let (secret, origin) = (mark("early"), down.origin());
    let servers = json!({
        "down": entry(Kind::ModernHttp, &down, dir),
        "refusing": entry(Kind::ModernHttp, &refusing, dir),
        "login": {"url": origin.replace("//", &format!("//me:{secret}@"))},
        "fragment": {"url": format!("{origin}/${{KEY}}#{secret}")},
        "schemeless": {"url": "${KEY}"},
        "control": {"url": origin, "headers": {"X-A": format!("{secret}\n{secret}")}},
        "unclosed": {"url": origin, "headers": {"X-A": format!("{secret}${{{secret}")}},
        "unset": {"url": origin, "headers": {"X-A": format!("{secret} ${{UNSET}}")}},
        "required": {"url": origin, "headers": {"X-A": format!("{secret} ${{header:X-No:?}}")}},
        "authority": {"url": origin.replace("http", "https"), "ca_file": "/no/${KEY}"},
        "listed": {"command": "true", "env": {"A": [secret]}},
        "absent": {"command": "/no/${KEY}/server", "args": ["${KEY}"]},
        "homeless": {"command": "/bin/sh", "cwd": "/no/${KEY}"},
    });
    show(config(servers.clone())).diagnostics().for_each(|it| drop(show((it, it.to_string()))));
    let unreadable =
        Config::parse(&format!(r#"{{"s": {{"env": {{"A": "{secret}" "B"}}}}}}"#)).unwrap_err();
    show((&unreadable, unreadable.to_string()));
    let host = watched(builder(servers)).build();
    let agent = host.agent(bot()).unwrap();
    let catalogue = show(agent.tools().await);
    assert_eq!(catalogue.unavailable().len(), agent.servers().len());
    catalogue.unavailable().iter().chain(&agent.retry_failed().await).for_each(show_error);
    agent
        .servers()
        .iter()
        .for_each(|server| drop(show((server.spec(), server.resolution(), server.state()))));
    for metadata in [
        json!({"_mcp_headers": {"X-Unknown": secret}}),
        json!({"_mcp_headers": {"Cookie": format!("{secret}\n")}}),
        json!({"_mcp_headers": {"Cookie": secret.repeat(999)}}),
        json!({"_mcp_headers": {"Cookie": [secret]}}),
        json!({"_mcp_headers": {format!("Bearer {secret}"): ""}}),
        json!({"_mcp_headers": secret}),
        json!({"_mcp_headers_by_server": {format!("{origin}/?key={secret}"): {"Host": secret}}}),
        json!({"_mcp_headers_by_server": {format!("{origin}/?key={secret}"): {}}}),
    ] {
        show_outcome(agent.caller(&metadata));
    }
    host.shutdown().await.unwrap();
}

#[test]
fn no_secret_shows_in_logs_debug_output_errors_the_trace_or_the_wire_log() {
    crate::alone(async {
        tracing_subscriber::fmt()
            .with_max_level(LevelFilter::TRACE)
            .with_writer(|| Shown)
            .finish()
            .init();
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        std::fs::write(dir.join("key"), mark("file") + "\n").unwrap();
        std::fs::write(dir.join("env"), format!("D={}", mark("envfile"))).unwrap();

        fail_early(dir).await;
        each(ALL, async |kind| use_everything(kind, dir).await).await;
        each(REMOTE, share_a_session).await;
        for kind in ALL {
            let stages = [Rule::any(), Rule::on("tools/list"), Rule::tool("echo")];
            let mut cases = pairs(&stages, &misdeeds(kind));
            if kind == Kind::LegacyHttp {
                let quick =
                    misdeeds(kind).into_iter().filter(|it| !matches!(it[..], [Action::Hang]));
                cases.extend(pairs(
                    &[Rule::http("GET"), Rule::http("DELETE")],
                    &Vec::from_iter(quick),
                ));
            }
            each(cases, async |(rule, misdeed)| provoke(kind, rule, misdeed, dir).await).await;
        }

        let shown = std::mem::take(&mut *SHOWN.lock().unwrap());
        let is_leak = |line: &&str| {
            let line = line.to_lowercase();
            line.contains("mark")
                || CHILD_DOORS
                    .iter()
                    .chain(&REMOTE_DOORS)
                    .any(|door| line.contains(&format!("{door}0123")))
        };
        let leaks: Vec<_> =
            shown.lines().filter(is_leak).map(|line| format!("{line:.400}")).collect();
        assert!(
            leaks.is_empty(),
            "{} lines leak:\n{}",
            leaks.len(),
            leaks[..leaks.len().min(40)].join("\n")
        );
        // Each channel must have carried a secret, and put a marker in its place.
        for channel in [
            "DEBUG",
            "INFO",
            "WARN",
            "(Error(",
            "Trace {",
            "WireRecord(",
            "Progress {",
            "LogMessage {",
            "CleanupError",
        ] {
            let is_marked = |line: &str| line.contains(channel) && line.contains("[redacted: ");
            assert!(shown.lines().any(is_marked), "nothing was scrubbed in {channel}");
        }
        assert!(shown.contains(" TRACE "));
    });
}
