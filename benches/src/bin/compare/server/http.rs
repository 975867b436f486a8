//! The first segment of the path picks the kind of server: `modern`, `legacy`, or `streaming`,
//! which is legacy and holds a GET stream open. A session's id is its first request's identity.

use std::env;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result};
use tokio::net::{TcpSocket, TcpStream};

use super::{Request, Script};
use crate::http::{Connection, Message};
use crate::process::Process;
use crate::protocol::Era;

/// The server, as a child process.
pub(crate) struct HttpServer {
    pub(crate) address: SocketAddr,
    _process: Process,
}

impl HttpServer {
    pub(crate) fn start() -> Result<Self> {
        let mut process = Process::start(Command::new(env::current_exe()?).arg("--http-server"))?;
        let mut line = Vec::new();
        process.receive(&mut line)?;
        Ok(Self { address: str::from_utf8(&line)?.trim().parse()?, _process: process })
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}

pub(crate) fn path(era: Era) -> &'static str {
    match era {
        Era::Modern => "/modern",
        Era::Legacy => "/legacy",
    }
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run() -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?);
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

/// An error closes the connection, which the client reports.
async fn serve(stream: TcpStream) -> Result<()> {
    let mut connection = Connection::new(stream)?;
    let (mut body, mut response) = (Vec::new(), Vec::new());
    while connection.receive(|request| respond(request, &mut body, &mut response)).await?.is_some()
    {
        connection.send(&response).await?;
        body.clear();
        response.clear();
    }
    Ok(())
}

fn respond(message: &Message, body: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
    let (method, rest) = message.first_line.split_once(' ').context("no method")?;
    let (path, _) = rest.split_once(' ').context("no path")?;
    let head = match method {
        "POST" => return post(message, path, body, out),
        "GET" if path.starts_with("/streaming") => {
            "200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked"
        }
        "DELETE" => "204 No Content",
        _ => "405 Method Not Allowed\r\ncontent-length: 0",
    };
    Ok(write!(out, "HTTP/1.1 {head}\r\n\r\n")?)
}

fn post(message: &Message, path: &str, body: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
    let era = if path.starts_with("/modern") { Era::Modern } else { Era::Legacy };
    let request: Request = serde_json::from_str(str::from_utf8(message.body)?)?;
    let header = |name| message.header(name).unwrap_or("-");
    let identity = || format!("{path}+{}", header("x-user-id"));
    let who = || format!("{} {} {}", identity(), header("mcp-session-id"), header("authorization"));
    Script::new(era).answer(&request, who, body)?;

    let status = if body.is_empty() { "202 Accepted" } else { "200 OK" };
    write!(out, "HTTP/1.1 {status}\r\ncontent-type: application/json\r\n")?;
    if request.method == "initialize" {
        write!(out, "mcp-session-id: {}\r\n", identity())?;
    }
    write!(out, "content-length: {}\r\n\r\n", body.len())?;
    out.extend_from_slice(body);
    Ok(())
}
