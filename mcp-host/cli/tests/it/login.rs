use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use mcp_host_testkit::{LoginServer, Script, TestServer};
use serde_json::json;
use url::Url;

use crate::support::{Running, Sandbox, eventually};

/// It is the code, and a part of each token.
const ACCOUNT: &str = "MARKED-account";

/// A server that wants a token, and an authorization server that gives one for `ACCOUNT`.
pub(crate) fn protected() -> (TestServer, Sandbox) {
    protect(Script::modern())
}

fn protect(script: Script) -> (TestServer, Sandbox) {
    let server = script.http();
    LoginServer::protect(&server, &[ACCOUNT]);
    let sandbox = Sandbox::with_servers([("my crm", server.entry())]);
    (server, sandbox)
}

/// Where the authorization server would send a browser that opened `address`.
pub(crate) fn callback(address: &str) -> Url {
    LoginServer::consent(address, ACCOUNT)
}

pub(crate) fn visit(url: &Url) {
    let authority = url.authority();
    let mut stream = TcpStream::connect(authority).unwrap();
    let target = &url[url::Position::BeforePath..];
    write!(stream, "GET {target} HTTP/1.1\r\nHost: {authority}\r\nConnection: close\r\n\r\n")
        .unwrap();
    _ = stream.read_to_end(&mut Vec::new());
}

#[test]
fn the_command_that_an_error_names_logs_that_agent_in_until_it_logs_out() {
    let (server, sandbox) = protected();
    let call = "-c mcp.json --agent-id billing call 'my crm' echo";
    let error = &sandbox.run(&format!("{call} --json")).exits(3).json()["error"];
    assert_eq!(error["kind"], "auth");
    let command = error["message"]
        .as_str()
        .unwrap()
        .split("`mcp-host ")
        .nth(1)
        .unwrap()
        .trim_end_matches('`');
    assert_eq!(command, "login 'my crm' -c mcp.json --agent-id billing");

    let mut login = sandbox.start(&format!("{command} --no-browser -vv --wire w.jsonl"));
    let address = login.stderr_line("/authorize?");
    login.send("a slip\n");
    login.stderr_line("try again");
    login.send(format!("{}\r\n", callback(&address)));
    let login = login.wait().exits(0).prints("Logged in to `my crm`");
    assert!(!(login.stderr + &sandbox.read("w.jsonl")).contains("MARKED"));

    assert!(!sandbox.run(&format!("{call} -vv")).exits(0).stderr.contains("MARKED"));
    assert_eq!(server.record().runs("echo").len(), 1);
    sandbox.run("-c mcp.json --agent-id support status").exits(3).prints("--agent-id support`");
    let line = r#"{"server": "my crm", "tool": "echo", "agent": {"id": "other"}}"#;
    sandbox.run_with_input("-c mcp.json batch", line).exits(3).prints("--agent-id other`");

    let logout = command.replacen("login", "logout", 1);
    assert_eq!(sandbox.run(&format!("{logout} --json")).exits(0).json()["had_tokens"], true);
    sandbox.run(&logout).exits(0).prints("no login");
    sandbox.run(call).exits(3).says("mcp-host login");
}

#[test]
fn a_login_to_a_url_ends_when_the_browser_arrives_though_stdin_is_open() {
    let (server, sandbox) = protected();
    sandbox.run(&format!("call {} echo", server.url())).exits(3).says("`mcp-host login URL`");
    let login = sandbox.start(&format!("login {} --no-browser --json", server.url()));
    visit(&callback(&login.stderr_line("/authorize?")));
    assert_eq!(login.wait().exits(0).json(), json!({"server": "url", "logged_in": true}));
    sandbox.run(&format!("call {} echo", server.url())).exits(0);
}

#[cfg(unix)]
#[test]
fn login_opens_the_address_in_the_users_browser() {
    let (_server, sandbox) = protected();
    sandbox.write("opened", "");
    let browser = sandbox.write_script("browser", "echo \"$1\" > opened");
    let login =
        Running::start(sandbox.command("-c mcp.json login 'my crm'").env("BROWSER", browser));
    let address = login.stderr_line("/authorize?");
    eventually("the browser is opened", || sandbox.read("opened").trim() == address);
    visit(&callback(&address));
    login.wait().exits(0);
}

#[test]
fn a_running_process_follows_a_new_login_and_a_logout() {
    let (server, sandbox) = protect(Script::legacy());
    let log_in = || {
        let login = sandbox.start("-c mcp.json login 'my crm' --no-browser");
        visit(&callback(&login.stderr_line("/authorize?")));
        login.wait().exits(0);
    };
    log_in();
    let mut batch = sandbox.start("-c mcp.json batch");
    let mut call = || {
        batch.send("{\"server\": \"my crm\", \"tool\": \"echo\"}\n");
        batch.receive()
    };
    let sessions = || {
        let record = server.record();
        let ids = record
            .runs("echo")
            .into_iter()
            .map(|run| run.header("mcp-session-id").unwrap().to_owned());
        ids.collect::<HashSet<_>>().len()
    };
    call();
    assert_eq!(sessions(), 1);

    // The server still takes the token, so no refusal gives the change away.
    log_in();
    eventually("the earlier login's session ends", || {
        assert!(call()["result"].is_object());
        sessions() == 2
    });
    sandbox.run("-c mcp.json logout 'my crm'").exits(0);
    eventually("the token is given up", || call()["error"]["kind"] == "auth");
}

#[test]
fn piped_input_confirms_no_issuer_and_the_error_has_the_line_to_paste() {
    let (server, sandbox) = protected();
    let configure = |more: &str| {
        let client = r#""grant": "client_credentials", "client_id": "a", "client_secret": "b""#;
        let entry = format!(r#"{{"url": "{}", "oauth": {{{client}{more}}}}}"#, server.url());
        sandbox.write("mcp.json", format!(r#"{{"mcpServers": {{"crm": {entry}}}}}"#));
    };
    configure("");
    let refused = sandbox.run_with_input("-c mcp.json login crm", "y\n").exits(3);
    let (_, line) = refused.stderr.split_once("`oauth`: ").unwrap();
    configure(&format!(", {}", line.lines().next().unwrap()));
    sandbox.run("-c mcp.json call crm echo").exits(0);
}

#[test]
fn a_child_has_no_login() {
    let sandbox = Sandbox::with_servers([("files", json!({"command": "sh"}))]);
    sandbox.run("-c mcp.json login files --no-browser").exits(2).says("not an HTTP server");
}

#[test]
fn a_users_login_is_neither_another_users_nor_the_agents() {
    let (server, sandbox) = protected();
    let run = |line: &str| sandbox.run(&format!("-c mcp.json {line}"));
    run("--user ann call 'my crm' echo").exits(3).says("login 'my crm' -c mcp.json --user ann`");
    let mut login = sandbox.start("login 'my crm' -c mcp.json --user ann --no-browser");
    let address = login.stderr_line("/authorize?");
    login.send(format!("{}\n", callback(&address)));
    login.wait().exits(0).prints("for the user `ann`");

    run("--user ann start").exits(0);
    run("--user ann call 'my crm' echo").exits(0);
    run("call 'my crm' echo").exits(3).says("-c mcp.json`");
    let line = r#"{"server": "my crm", "tool": "echo", "user": {"id": "bob"}}"#;
    sandbox.run_with_input("-c mcp.json --user ann batch", line).exits(3).prints("--user bob`");
    assert_eq!(server.record().runs("echo").len(), 1);

    run("--user bob logout 'my crm'").exits(0).prints("no login");
    run("--user ann logout 'my crm'").exits(0).prints("Logged out");
    let is_refused = || run("--user ann call 'my crm' echo").code == Some(3);
    eventually("the kept server notices the logout", is_refused);
}
