//! A client process. For each line on stdin it calls for a while, and prints how much it did.

use std::io::stdin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use serde::Serialize;
use serde_json::Value;
use tokio::runtime::Builder;

use super::bare::{Pipes, Reqwest};
use super::ours::Ours;
use super::rmcp::Rmcp;
use super::{Job, Library, Tool};
use crate::server::LARGE;

const STRETCH: Duration = Duration::from_millis(200);

pub(crate) trait Client: Send + Sync + 'static {
    /// Makes call number `id`, and checks its result.
    fn call(&self, id: u64) -> impl Future<Output = Result<()>> + Send;
}

pub(crate) fn run(job: &Job) -> Result<()> {
    #[allow(deprecated, reason = "reqwest needs a provider, though nothing here uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match (job.library, &job.url) {
        (Library::Ours, _) => serve(job, async { Ours::for_job(job) }),
        (Library::Rmcp, _) => serve(job, Rmcp::connect(job)),
        (Library::Bare, Some(url)) => serve(job, Reqwest::connect(url, job.era)),
        (Library::Bare, None) => {
            let mut pipes = Pipes::connect(job)?;
            on_demand(|| pipes.call_for(STRETCH))
        }
    }
}

fn serve(job: &Job, connect: impl Future<Output = Result<impl Client>>) -> Result<()> {
    let mut builder =
        if job.is_threaded { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build()?;
    let client = Arc::new(runtime.block_on(connect)?);
    let outcome = on_demand(|| runtime.block_on(call_for(&client, job.in_flight, STRETCH)));
    runtime.block_on(async { drop(client) });
    outcome
}

fn on_demand(mut work: impl FnMut() -> Result<(Duration, u64)>) -> Result<()> {
    for line in stdin().lines() {
        line?;
        println!("{}", serde_json::to_string(&work()?)?);
    }
    Ok(())
}

/// Keeps `in_flight` tasks calling, and returns the time that they took over how many calls.
pub(crate) async fn call_for(
    client: &Arc<impl Client>,
    in_flight: usize,
    stretch: Duration,
) -> Result<(Duration, u64)> {
    let (start, tasks) = (Instant::now(), in_flight as u64);
    let callers = (0..tasks).map(|task| {
        let client = Arc::clone(client);
        tokio::spawn(async move {
            let mut calls = 0;
            while start.elapsed() < stretch {
                client.call(calls * tasks + task).await?;
                calls += 1;
            }
            Ok(calls)
        })
    });
    let calls = try_join_all(callers).await?.into_iter().sum::<Result<u64>>()?;
    Ok((start.elapsed(), calls))
}

impl Tool {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Echo => "echo",
            Self::Large => "large",
        }
    }
}

/// Where a large result is handed on to: a buffer of JSON.
#[derive(Default)]
pub(super) struct Recipient(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    first: Vec<u8>,
    latest: Vec<u8>,
}

impl Recipient {
    /// The first result is checked in full, and the others must be the same bytes.
    pub(super) fn take(&self, result: &impl Serialize) -> Result<()> {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Written<'a> {
            #[serde(borrow)]
            structured_content: &'a serde_json::value::RawValue,
        }
        let Buffers { first, latest } = &mut *self.0.lock().map_err(|_| anyhow!("poisoned"))?;
        latest.clear();
        serde_json::to_writer(&mut *latest, result)?;
        if first.is_empty() {
            let content = serde_json::from_slice::<Written>(latest)?.structured_content.get();
            ensure!(content == *LARGE, "the large result is not what the server sent");
            first.clone_from(latest);
        }
        ensure!(first == latest, "a large result differs from the first");
        Ok(())
    }
}

/// The arguments of a call with this text.
pub(super) fn arguments(text: &str) -> serde_json::Map<String, Value> {
    let mut arguments = serde_json::Map::new();
    arguments.insert("text".to_owned(), text.into());
    arguments
}
