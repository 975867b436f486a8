//! The stream transport on a child's pipes, tied to that child's life.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use mcp_host_core::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Outgoing, Replies, Secret,
    Transport, TransportError,
};
use tokio::time::timeout;

use crate::channel::{Channel, End, Tasks};
use crate::child::{ChildProcess, LAST_WORDS};
use crate::failure;
use crate::stream::StreamTransport;

/// How long a child that has closed a pipe gets to exit, so that the error can give its status.
const EXIT_TIME: Duration = Duration::from_secs(1);

/// Starts an endpoint's command, and speaks to it over its stdin and stdout.
#[derive(Clone, Default)]
pub struct StdioConnector {
    on_spawn: Option<Arc<dyn Fn(u32) + Send + Sync>>,
}

impl StdioConnector {
    /// A connector.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hands the process id of each child to `report`, which must not block.
    #[must_use]
    pub fn on_spawn(self, report: impl Fn(u32) + Send + Sync + 'static) -> Self {
        Self { on_spawn: Some(Arc::new(report)) }
    }
}

impl fmt::Debug for StdioConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StdioConnector").finish_non_exhaustive()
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
            if let Some(report) = &self.on_spawn {
                report(child.id());
            }
            let child = Arc::new(child);
            let stream = StreamTransport::with_monitor(output, input, options, |channel, tasks| {
                monitor(Arc::clone(&child), channel, tasks)
            });
            Ok(Box::new(ChildTransport { stream, child }) as Box<dyn Transport>)
        })
    }
}

struct ChildTransport {
    stream: StreamTransport,
    child: Arc<ChildProcess>,
}

impl Transport for ChildTransport {
    fn send(&self, message: Outgoing) -> Replies {
        self.stream.send(message)
    }

    fn listen(&self, headers: HeaderMap) -> Replies {
        self.stream.listen(headers)
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        Box::pin(async {
            self.stream.shutdown().await;
            self.child.close().await
        })
    }

    fn last_output(&self) -> Option<Secret> {
        let stray = self.stream.last_output();
        output(stray.as_ref().map_or("", Secret::expose), &self.child)
    }
}

impl Drop for ChildTransport {
    fn drop(&mut self) {
        self.child.supervisor().kill();
    }
}

/// Waits for the first sign of the end, tells everyone why, and ends the child.
async fn monitor(child: Arc<ChildProcess>, channel: Arc<Channel>, mut tasks: Tasks) {
    let sign = tokio::select! {
        end = tasks.end() => match end {
            End::Limit(limit) => Err(limit),
            End::Eof => Ok("the server closed its stdout".to_owned()),
            End::Read(why) => Ok(format!("cannot read the server's stdout: {why}")),
            End::Write(_) => Ok("the server closed its stdin".to_owned()),
        },
        _ = child.supervisor().exit() => Ok("the server exited".to_owned()),
    };
    channel.outbox.drop_writer();
    let error = match sign {
        Ok(sign) => explain(sign, &child, &channel, &mut tasks).await,
        Err(limit) => limit,
    };
    channel.outbox.fail_all(error);
    child.supervisor().stop().await;
}

/// The error for a child that is lost: its exit status if it has one soon, or else `sign`.
async fn explain(
    sign: String,
    child: &ChildProcess,
    channel: &Channel,
    tasks: &mut Tasks,
) -> TransportError {
    let status = timeout(EXIT_TIME, child.supervisor().exit()).await.ok().flatten();
    let _ = timeout(LAST_WORDS, async { tokio::join!(tasks.last_responses(), child.wait()) }).await;
    let error = status.map_or_else(|| failure::closed(sign), failure::exited);
    match output(&channel.stray_text(), child) {
        Some(output) => error.with_detail(output),
        None => error,
    }
}

fn output(stray: &str, child: &ChildProcess) -> Option<Secret> {
    let stderr = child.stderr_tail();
    match (stray, stderr.expose()) {
        ("", "") => None,
        ("", _) => Some(stderr),
        (_, "") => Some(format!("on stdout:\n{stray}").into()),
        (_, stderr) => Some(format!("on stdout:\n{stray}\non stderr:\n{stderr}").into()),
    }
}
