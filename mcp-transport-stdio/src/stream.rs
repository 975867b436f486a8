//! The transport over any reader and writer.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures_util::{TryStreamExt, stream};
use http::HeaderMap;
use mcp_host_core::{
    BoxFuture, Cause, ConnectOptions, Connector, Delivery, Endpoint, Outgoing, Replies, Secret,
    Transport, TransportError,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use crate::channel::{Channel, End, Tasks};
use crate::failure;

/// How long the last lines get, in either direction.
const LAST_LINES: Duration = Duration::from_millis(250);

/// Speaks as over stdio, one message a line, on any reader and writer: a socket, a serial port, a
/// container's attached streams or a pipe in memory.
pub struct StreamTransport {
    channel: Arc<Channel>,
    writer: AbortHandle,
    /// Owns the tasks that read and write. It ends with the stream, or with this value.
    monitor: AbortHandle,
}

impl StreamTransport {
    /// Starts reading and writing. It must be called on a Tokio runtime.
    pub fn new(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        options: ConnectOptions,
    ) -> Self {
        Self::with_monitor(reader, writer, options, monitor)
    }

    /// `monitor` waits for the end of the channel, and fails what waits with the reason.
    pub(crate) fn with_monitor<F: Future<Output = ()> + Send + 'static>(
        reader: impl AsyncRead + Send + 'static,
        writer: impl AsyncWrite + Send + 'static,
        options: ConnectOptions,
        monitor: impl FnOnce(Arc<Channel>, Tasks) -> F,
    ) -> Self {
        let (channel, tasks) = Channel::start(reader, writer, options);
        let writer = tasks.writer.abort_handle();
        let monitor = tokio::spawn(monitor(Arc::clone(&channel), tasks)).abort_handle();
        Self { channel, writer, monitor }
    }

    /// Writes what is queued and ends the output. Reading goes on, so that a server is not cut off
    /// while it cleans up.
    pub(crate) async fn shutdown(&self) {
        self.writer.abort();
        // A line that could not be written tells its own sender.
        let _ = timeout(LAST_LINES, self.channel.outbox.shutdown()).await;
        self.fail_all();
    }

    fn fail_all(&self) {
        self.channel.outbox.fail_all(failure::closed("the connection was closed"));
    }
}

async fn monitor(channel: Arc<Channel>, mut tasks: Tasks) {
    let error = match tasks.end().await {
        End::Limit(limit) => limit,
        End::Eof => failure::closed("the server closed the connection"),
        End::Read(why) | End::Write(why) => {
            failure::closed("the connection broke").with_detail(why.to_string())
        }
    };
    channel.outbox.drop_writer();
    let _ = timeout(LAST_LINES, tasks.last_responses()).await;
    channel.outbox.fail_all(error);
}

impl Transport for StreamTransport {
    fn send(&self, message: Outgoing) -> Replies {
        let queued = self.channel.outbox.send(&message);
        queued.unwrap_or_else(|error| Box::pin(stream::iter([Err(error)])))
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        Box::pin(self.channel.router.unsolicited().map_err(failure::as_closed))
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        Box::pin(async {
            self.shutdown().await;
            self.monitor.abort();
            Ok(())
        })
    }

    fn last_output(&self) -> Option<Secret> {
        let stray = self.channel.stray_text();
        (!stray.is_empty()).then(|| stray.into())
    }
}

impl Drop for StreamTransport {
    fn drop(&mut self) {
        self.fail_all();
        self.monitor.abort();
    }
}

impl fmt::Debug for StreamTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamTransport").finish_non_exhaustive()
    }
}

/// Opens a [`StreamTransport`] on the reader and writer that a function gives, for each connection.
#[derive(Clone)]
pub struct StreamConnector<F>(F);

impl<F> StreamConnector<F> {
    /// A connector that calls `open` with the server's endpoint.
    pub fn new<Opening>(open: F) -> Self
    where
        F: Fn(Endpoint) -> Opening,
    {
        Self(open)
    }
}

impl<F, Opening, R, W> Connector for StreamConnector<F>
where
    F: Fn(Endpoint) -> Opening + Send + Sync + 'static,
    Opening: Future<Output = io::Result<(R, W)>> + Send,
    R: AsyncRead + Send + 'static,
    W: AsyncWrite + Send + 'static,
{
    fn connect<'a>(
        &'a self,
        endpoint: &'a Endpoint,
        options: ConnectOptions,
    ) -> BoxFuture<'a, Result<Box<dyn Transport>, TransportError>> {
        Box::pin(async move {
            let (reader, writer) = self.0(endpoint.clone()).await.map_err(|why| {
                let cause =
                    if failure::is_out_of_room(&why) { Cause::Overloaded } else { Cause::Io };
                TransportError::new(Delivery::NotSent, cause, "cannot connect")
                    .with_detail(why.to_string())
            })?;
            Ok(Box::new(StreamTransport::new(reader, writer, options)) as Box<dyn Transport>)
        })
    }
}

impl<F> fmt::Debug for StreamConnector<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamConnector").finish_non_exhaustive()
    }
}
