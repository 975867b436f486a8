//! The floor of each transport: it moves the same calls, and parses nothing.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use reqwest::{Url, redirect, retry};

use super::client::Client;
use super::{Job, Tool};
use crate::process::Process;
use crate::protocol::{Era, INITIALIZE, INITIALIZED, expect_text, text_of};
use crate::server::{LARGE, Script};

/// Blocking reads and writes on a child's pipes.
pub(super) struct Pipes {
    server: Process,
    era: Era,
    tool: Tool,
    in_flight: u64,
}

impl Pipes {
    pub(super) fn connect(job: &Job) -> Result<Self> {
        let mut server = Process::start(&mut Script::new(job.era).command()?)?;
        if job.era == Era::Legacy {
            server.send(format!("{INITIALIZE}\n{INITIALIZED}\n").as_bytes())?;
            server.receive(&mut Vec::new())?;
        }
        Ok(Self { server, era: job.era, tool: job.tool, in_flight: job.in_flight as u64 })
    }

    pub(super) fn call_for(&mut self, stretch: Duration) -> Result<(Duration, u64)> {
        let (start, mut sent, mut received) = (Instant::now(), 0, 0);
        let (mut requests, mut reply) = (Vec::new(), Vec::new());
        loop {
            if start.elapsed() < stretch {
                requests.clear();
                while sent < received + self.in_flight {
                    self.era.write_call(&mut requests, self.tool.name(), sent);
                    requests.push(b'\n');
                    sent += 1;
                }
                self.server.send(&requests)?;
            } else if received == sent {
                return Ok((start.elapsed(), received));
            }
            let mut has_more = true;
            while has_more {
                has_more = self.server.receive(&mut reply)?;
                self.check(&reply, received)?;
                received += 1;
            }
        }
    }

    fn check(&self, reply: &[u8], id: u64) -> Result<()> {
        match self.tool {
            Tool::Echo => expect_text(reply, &text_of(id))?,
            Tool::Large => {
                let content = reply.strip_suffix(b"}}\n").unwrap_or_default();
                ensure!(content.ends_with(LARGE.as_bytes()), "the large result is wrong");
            }
        }
        Ok(())
    }
}

/// The least that one call can take: start a modern server, call `echo`, and let it exit.
pub(crate) fn call_once(server: &mut Command) -> Result<()> {
    let (mut server, mut line) = (Process::start(server)?, Vec::new());
    Era::Modern.write_call(&mut line, "echo", 1);
    line.push(b'\n');
    server.send(&line)?;
    server.receive(&mut line)?;
    expect_text(&line, &text_of(1))?;
    server.finish()
}

/// A pooling client without the features that cost time.
pub(super) fn pool() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().no_proxy().redirect(redirect::Policy::none());
    Ok(builder.retry(retry::never()).build()?)
}

pub(super) struct Reqwest {
    pool: reqwest::Client,
    url: Url,
    era: Era,
}

impl Reqwest {
    pub(super) async fn connect(url: &str, era: Era) -> Result<Self> {
        Ok(Self { pool: pool()?, url: url.parse()?, era })
    }
}

impl Client for Reqwest {
    async fn call(&self, id: u64) -> Result<()> {
        let mut body = Vec::with_capacity(256);
        self.era.write_call(&mut body, "echo", id);
        let request = self
            .pool
            .post(self.url.clone())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        expect_text(&request.body(body).send().await?.bytes().await?, &text_of(id))
    }
}
