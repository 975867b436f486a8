//! Responses: plain JSON, or a stream of events once there is something to say before the result.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures_util::Stream;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::handlers::Work;
use crate::protocol::Reply;
use crate::state::State;

pub(super) const EVENTS: &str = "text/event-stream";
/// Keeps proxies from closing a quiet stream, and finds clients that have vanished.
const HEARTBEAT: Duration = Duration::from_secs(15);
const COMMENT: &str = ":\n\n";

pub(super) async fn answer(
    state: &State,
    mut work: Work,
    mut messages: mpsc::Receiver<String>,
) -> Response {
    let reply = tokio::select! {
        biased;
        reply = &mut work => reply,
        Some(first) = messages.recv() => return events(Some(first), work, messages),
    };
    match reply {
        Some(reply) if messages.is_empty() || !reply.status.is_success() => json(state, reply),
        reply => events(None, Box::pin(std::future::ready(reply)), messages),
    }
}

pub(super) fn json(state: &State, Reply { status, json }: Reply) -> Response {
    let mut response = Response::new(Body::from(json));
    *response.status_mut() = status;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(CONTENT_TYPE, "application/json");
    match status {
        StatusCode::OK => return response,
        StatusCode::UNAUTHORIZED => set(WWW_AUTHENTICATE, "Bearer"),
        StatusCode::SERVICE_UNAVAILABLE => set(RETRY_AFTER, "1"),
        _ => None,
    };
    state.metrics.count_refusal(status);
    tracing::debug!(status = status.as_u16(), "refused a request");
    response
}

/// Streams `first`, the further messages and the reply. Dropping the stream drops the work.
pub(super) fn events(
    first: Option<String>,
    work: Work,
    messages: mpsc::Receiver<String>,
) -> Response {
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Some proxies hold the headers back until a part of the body comes.
    let first = Some(first.map_or_else(|| COMMENT.into(), event));
    let events = Events { first, work: Some(work), reply: None, messages, heartbeat };
    let mut response = Response::new(Body::from_stream(events));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

struct Events {
    first: Option<String>,
    work: Option<Work>,
    reply: Option<Reply>,
    messages: mpsc::Receiver<String>,
    heartbeat: Interval,
}

impl Stream for Events {
    type Item = Result<String, Infallible>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(Some(Ok(first)));
        }
        if let Some(Poll::Ready(reply)) = self.work.as_mut().map(|work| work.as_mut().poll(cx)) {
            (self.work, self.reply) = (None, reply);
            self.messages.close();
        }
        Poll::Ready(match self.messages.poll_recv(cx) {
            Poll::Ready(Some(message)) => Some(Ok(event(message))),
            Poll::Ready(None) if self.work.is_none() => {
                self.reply.take().map(|reply| Ok(event(reply.json)))
            }
            _ => {
                ready!(self.heartbeat.poll_tick(cx));
                Some(Ok(COMMENT.into()))
            }
        })
    }
}

fn event(json: String) -> String {
    ["event: message\ndata: ", &json, "\n\n"].concat()
}
