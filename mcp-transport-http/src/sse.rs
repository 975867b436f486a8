//! HTTP+SSE: one GET stream carries all that the server says, and messages are posted beside it.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future, stream};
use http::HeaderMap;
use mcp_host_core::{
    BoxFuture, Cause, ConnectOptions, Delivery, Message, Outgoing, Received, Replies, Router,
    Transport, TransportError,
};
use tokio::task::AbortHandle;
use url::Url;

use crate::client::Client;
use crate::decoder::Cursor;
use crate::events::{Event, Events};
use crate::gate::Gate;
use crate::refusal::Refusal;
use crate::{body, failure};

pub(crate) struct SseTransport {
    channel: Arc<Channel>,
    /// The task that reads the stream. It ends with the stream, or when the transport closes.
    reader: AbortHandle,
}

struct Channel {
    client: Client,
    post_url: Url,
    options: ConnectOptions,
    router: Router,
    gate: Gate,
}

impl SseTransport {
    pub(crate) async fn open(
        client: Client,
        url: Url,
        options: ConnectOptions,
    ) -> Result<Self, TransportError> {
        let router = Router::new();
        let (events, post_url) =
            handshake(&client, &url, &options, &router).await.map_err(|error| {
                match error.delivery() {
                    Delivery::Unknown => error.with_delivery(Delivery::NotSent),
                    _ => error,
                }
            })?;
        let options = options.with_headers(HeaderMap::new());
        let channel = Arc::new(Channel { client, post_url, options, router, gate: Gate::new() });
        let reader = tokio::spawn(Arc::clone(&channel).read(events)).abort_handle();
        Ok(Self { channel, reader })
    }

    fn shut(&self) {
        self.channel.router.close(failure::closed(Delivery::Unknown));
        self.channel.gate.close();
        self.reader.abort();
    }
}

impl Transport for SseTransport {
    fn send(&self, message: Outgoing) -> Replies {
        let channel = Arc::clone(&self.channel);
        // Nothing is expected before the first poll, so that a stream that ends meanwhile finds the
        // request not sent.
        let replies = future::lazy(|_| channel.exchange(message).map_err(as_finished));
        Box::pin(replies.try_flatten_stream())
    }

    fn listen(&self, _: HeaderMap) -> Replies {
        Box::pin(self.channel.router.unsolicited().map_err(as_finished))
    }

    fn close(&self, _: HeaderMap) -> BoxFuture<'_, Result<(), TransportError>> {
        self.shut();
        Box::pin(future::ok(()))
    }
}

impl Drop for SseTransport {
    fn drop(&mut self) {
        self.shut();
    }
}

impl Channel {
    async fn read(self: Arc<Self>, mut events: Events) {
        let error = loop {
            match events.next(&self.options).await {
                Ok(Some(Event::Message(message))) => self.router.deliver(message),
                Ok(Some(Event::Unreadable(id, error))) => self.router.fail(id, error),
                Ok(Some(Event::Endpoint(_))) => {}
                Ok(None) => break stream_ended("the server ended its event stream"),
                Err(error) if error.cause() == Cause::Io => break stream_ended(error.to_string()),
                Err(limit) => break limit,
            }
        };
        self.router.close(error);
    }

    fn exchange(self: Arc<Self>, message: Outgoing) -> Result<Replies, TransportError> {
        let Some(id) = message.request_id() else {
            self.router.closed().map_or(Ok(()), Err)?;
            let posting = async move { self.gate.while_open(pin!(self.post(message))).await };
            return Ok(Box::pin(posting.into_stream().try_filter_map(|()| future::ok(None))));
        };
        let mut replies = self.router.expect(id)?;
        // Some servers hold the POST until they have answered, so both are read together.
        let router = self.router.clone();
        let mut post = Box::pin(async move { self.post(message).await }.fuse());
        Ok(Box::pin(stream::poll_fn(move |cx| {
            if let Poll::Ready(Err(error)) = post.poll_unpin(cx) {
                router.fail(id, error);
            }
            replies.poll_next_unpin(cx)
        })))
    }

    async fn post(&self, message: Outgoing) -> Result<(), TransportError> {
        let id = message.request_id();
        let (json, headers) = message.into_parts();
        let mut response = self.client.post_message(&self.post_url, headers, json).await?;
        if !response.status().is_success() {
            let refusal = Refusal::read(response).await;
            let answer = id.and_then(|id| refusal.response_to(id));
            return answer.map(|m| self.router.deliver(m)).ok_or_else(|| refusal.into_error(true));
        }
        if id.is_none() || body::media_type(&response) != Some(body::JSON) {
            self.client.recycle(response);
            return Ok(());
        }
        // Some servers answer here instead of on the stream. Others send a receipt, which says nothing.
        let mut meter = self.options.limits().meter();
        let json = body::read_rest(&mut response, bytes::Bytes::new(), &mut meter).await?;
        let _ = Received::parse_each(&json, |part| match part {
            Received::Message(answer @ Message::Response { .. }) => self.router.deliver(answer),
            // A receipt may repeat the id and hold nothing else.
            Received::Unreadable(id, error) if has_result(&json) => self.router.fail(id, error),
            _ => {}
        });
        Ok(())
    }
}

/// Opens the stream, and reads it as far as the address for messages.
async fn handshake(
    client: &Client,
    url: &Url,
    options: &ConnectOptions,
    router: &Router,
) -> Result<(Events, Url), TransportError> {
    let response = client.get_events(url, options.headers().clone(), None).await?;
    if !response.status().is_success() {
        return Err(Refusal::read(response).await.into_error(false));
    }
    if !body::is_event_stream(&response) {
        return Err(body::unexpected(&response, "instead of an event stream"));
    }
    let mut events = Events::new(response, Cursor::default(), options);
    loop {
        match events.next(options).await? {
            Some(Event::Endpoint(address)) => return Ok((events, post_url(url, &address)?)),
            Some(Event::Message(message)) => router.deliver(message),
            Some(Event::Unreadable(..)) => {}
            None => {
                return Err(wrong_endpoint("the event stream ended before naming an `endpoint`"));
            }
        }
    }
}

fn has_result(json: &[u8]) -> bool {
    memchr::memmem::find(json, b"\"result\"").is_some()
}

fn post_url(stream: &Url, address: &str) -> Result<Url, TransportError> {
    // Some servers write the address as a JSON string.
    match stream.join(address.trim_matches('"')) {
        Ok(url) if url.origin() == stream.origin() && url.scheme() == stream.scheme() => Ok(url),
        Ok(_) => {
            Err(wrong_endpoint("the server's `endpoint` is on another origin, and is refused"))
        }
        Err(_) => Err(wrong_endpoint("the server's `endpoint` is not a URL")),
    }
}

fn wrong_endpoint(message: &str) -> TransportError {
    TransportError::new(Delivery::NotSent, Cause::Protocol, message)
}

fn stream_ended(message: impl Into<String>) -> TransportError {
    TransportError::new(Delivery::Unknown, Cause::Closed, message)
}

/// A limit fails the waiting requests with its own cause. All others learn that this is the end.
fn as_finished(error: TransportError) -> TransportError {
    stream_ended(error.to_string()).with_delivery(error.delivery())
}
