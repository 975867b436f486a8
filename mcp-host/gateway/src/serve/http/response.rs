//! Responses: plain JSON, or a stream of events once there is something to say before the result.

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep};

use crate::handlers::Work;
use crate::protocol::{Line, Reply, wire};
use crate::state::State;

pub(super) const EVENTS: &str = "text/event-stream";
/// Keeps proxies from closing a quiet connection, and finds clients that have vanished.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// `messages` is closed if the client takes no stream.
pub(super) async fn answer(
    state: &State,
    mut work: Work,
    mut messages: mpsc::Receiver<Line>,
) -> Response {
    let takes_events = !messages.is_closed();
    let reply = tokio::select! {
        biased;
        reply = &mut work => reply,
        Some(first) = messages.recv() => return events(Some(first), work, messages),
        () = sleep(HEARTBEAT), if takes_events => return events(None, work, messages),
    };
    match reply {
        Some(reply) if messages.is_empty() || !reply.status.is_success() => json(state, reply),
        reply => events(None, Box::pin(ready(reply)), messages),
    }
}

pub(super) fn json(state: &State, reply: Reply) -> Response {
    let Reply { status, retry_after_seconds, mut json, .. } = reply;
    let length: usize = json.iter().map(Bytes::len).sum();
    let mut response = Response::new(match json.len() {
        1 => Body::from(json.swap_remove(0)),
        _ => Body::from_stream(stream::iter(json).map(Ok::<_, Infallible>)),
    });
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(CONTENT_LENGTH, length.into());
    match status {
        StatusCode::OK => return response,
        StatusCode::UNAUTHORIZED => {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
        }
        StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
            headers.insert(RETRY_AFTER, retry_after_seconds.unwrap_or(1).into())
        }
        _ => None,
    };
    state.metrics.count_refusal(status);
    tracing::debug!(status = status.as_u16(), "refused a request");
    response
}

/// Streams `first`, the further messages and the reply. Dropping the stream drops the work.
pub(super) fn events(first: Option<Line>, work: Work, messages: mpsc::Receiver<Line>) -> Response {
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Some proxies hold the headers back until a part of the body comes.
    let first = Some(first.map_or_else(comment, event));
    let events = Events { first, work: Some(work), reply: None, messages, heartbeat };
    let mut response =
        Response::new(Body::from_stream(events.flat_map(stream::iter).map(Ok::<_, Infallible>)));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

struct Events {
    first: Option<Line>,
    work: Option<Work>,
    reply: Option<Reply>,
    messages: mpsc::Receiver<Line>,
    heartbeat: Interval,
}

impl Stream for Events {
    type Item = Line;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(first));
        }
        if let Some(Poll::Ready(reply)) = self.work.as_mut().map(|work| work.as_mut().poll(cx)) {
            (self.work, self.reply) = (None, reply);
            self.messages.close();
        }
        Poll::Ready(match self.messages.poll_recv(cx) {
            Poll::Ready(Some(message)) => Some(event(message)),
            Poll::Ready(None) if self.work.is_none() => {
                self.reply.take().map(|reply| event(reply.json))
            }
            _ => {
                ready!(self.heartbeat.poll_tick(cx));
                Some(comment())
            }
        })
    }
}

fn event(mut json: Line) -> Line {
    json.insert(0, "event: message\ndata: ".into());
    json.push("\n\n".into());
    wire::join(json)
}

fn comment() -> Line {
    vec![":\n\n".into()]
}
