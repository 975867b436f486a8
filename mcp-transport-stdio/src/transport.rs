//! JSON-RPC over a child's pipes.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::TryStreamExt;
use http::HeaderMap;
use mcp_host_core::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Message, Outgoing, Output,
    Replies, Router, Transport, TransportError,
};
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::timeout;

use crate::child::{ChildProcess, LAST_WORDS};
use crate::lines::Lines;
use crate::outbox::{self, Outbox};
use crate::platform::Reader;
use crate::tail::Tail;
use crate::{failure, lock};

/// How long a child that has closed a pipe gets to exit, so that the error can give its status.
const EXIT_TIME: Duration = Duration::from_secs(1);

/// Starts an endpoint's command, and speaks to it over its stdin and stdout.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StdioConnector {}

impl StdioConnector {
    /// A connector. It holds nothing.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Connector for StdioConnector {
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        Box::pin(async move {
            let command = endpoint.command().ok_or_else(|| {
                TransportError::new(Delivery::NotSent, Cause::Io, "the endpoint has no command")
            })?;
            let (child, output, input) = ChildProcess::spawn(command, options.clone()).await?;
            let reader = Reader::new(output.0).map_err(|why| failure::of_spawn(command, &why))?;
            let router = Router::new();
            let outbox = Outbox::new(input, router.clone());
            let link = Link { child, outbox, router, options, stray: Mutex::default() };
            Ok(Box::new(StdioTransport::start(link, reader)) as Box<dyn Transport>)
        })
    }
}

struct StdioTransport {
    link: Arc<Link>,
    /// The reader, the writer and their monitor. They end with the child, or with this value.
    tasks: [AbortHandle; 3],
}

struct Link {
    child: ChildProcess,
    outbox: Outbox,
    router: Router,
    options: ConnectOptions,
    stray: Mutex<Tail>,
}

/// Why reading stopped.
enum End {
    Pipe(Option<io::Error>),
    Limit(TransportError),
}

impl StdioTransport {
    fn start(link: Link, stdout: Reader) -> Self {
        let link = Arc::new(link);
        let (reading, writing) = (Arc::clone(&link), Arc::clone(&link));
        let reader = tokio::spawn(async move { reading.read(stdout).await });
        let writer = tokio::spawn(async move { writing.outbox.write_queued().await });
        let (read, write) = (reader.abort_handle(), writer.abort_handle());
        let monitor = tokio::spawn(Arc::clone(&link).monitor(reader, writer)).abort_handle();
        Self { link, tasks: [read, write, monitor] }
    }

    fn shut(&self) {
        self.link.outbox.fail_all(failure::closed("the connection was closed"));
    }
}

impl Transport for StdioTransport {
    fn send(&self, message: Outgoing) -> Replies {
        self.link.outbox.send(&message).unwrap_or_else(outbox::failed)
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        Box::pin(self.link.router.unsolicited().map_err(failure::as_closed))
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        Box::pin(async {
            self.link.outbox.flush();
            self.shut();
            self.link.child.close().await
        })
    }
}

impl Drop for StdioTransport {
    fn drop(&mut self) {
        self.shut();
        self.link.child.supervisor().kill();
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl Link {
    async fn read(&self, mut stdout: Reader) -> End {
        let mut lines = Lines::new(self.options.limits().meter());
        loop {
            match stdout.read(lines.buffer()).await {
                Ok(1..) => {}
                end => {
                    self.take_line(lines.rest());
                    return End::Pipe(end.err());
                }
            }
            if let Err(limit) = lines.split(|line| self.take_line(line)) {
                return End::Limit(limit);
            }
        }
    }

    fn take_line(&self, line: &[u8]) {
        if Message::parse_each(line, |message| self.router.deliver(message)).is_ok() {
            return;
        }
        let kept = lock(&self.stray).push(line);
        if let Some(line) = kept {
            self.options.report(Output::Stray, &line);
        }
    }

    /// Waits for the first sign of the end, tells everyone why, and clears the rest away.
    async fn monitor(
        self: Arc<Self>,
        mut reader: JoinHandle<End>,
        mut writer: JoinHandle<io::Error>,
    ) {
        let error = tokio::select! {
            end = &mut reader => match end.unwrap_or(End::Pipe(None)) {
                End::Limit(limit) => limit,
                End::Pipe(None) => self.explain("the server closed its stdout", None).await,
                End::Pipe(Some(why)) => {
                    self.explain(&format!("cannot read the server's stdout: {why}"), None).await
                }
            },
            _ = &mut writer => self.explain("the server closed its stdin", Some(&mut reader)).await,
            _ = self.child.supervisor().exit() => {
                self.explain("the server exited", Some(&mut reader)).await
            }
        };
        self.outbox.fail_all(error);
        writer.abort();
        self.child.supervisor().stop().await;
        reader.abort();
    }

    /// The error for a child that is lost: its exit status if it has one soon, or else `sign`.
    async fn explain(&self, sign: &str, reader: Option<&mut JoinHandle<End>>) -> TransportError {
        self.outbox.close_input();
        let status = timeout(EXIT_TIME, self.child.supervisor().exit()).await.ok().flatten();
        // Responses may still be in the pipe.
        let last_responses = futures_util::future::OptionFuture::from(reader);
        let pipes = async { tokio::join!(last_responses, self.child.wait()) };
        let _ = timeout(LAST_WORDS, pipes).await;
        let error = status.map_or_else(|| failure::closed(sign), failure::exited);

        let (stray, stderr) = (lock(&self.stray).text(), self.child.stderr_tail());
        match (stray.as_str(), stderr.expose()) {
            ("", "") => error,
            ("", _) => error.with_detail(stderr),
            (_, "") => error.with_detail(format!("on stdout:\n{stray}")),
            (_, stderr) => error.with_detail(format!("on stdout:\n{stray}\non stderr:\n{stderr}")),
        }
    }
}
