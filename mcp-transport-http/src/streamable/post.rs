//! One message's POST, and the replies to it.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use mcp_host_core::headers::PROTOCOL_VERSION;
use mcp_host_core::{
    Cause, Delivery, Message, Outgoing, ProtocolVersion, Replies, RequestId, TransportError,
};
use reqwest::Response;

use super::Session;
use super::resume::Resumable;
use crate::body::{self, Opening};
use crate::decoder::Cursor;
use crate::events::Events;
use crate::failure;
use crate::refusal::Refusal;

/// Where the next reply comes from.
enum Source {
    Unsent(Outgoing),
    Body(VecDeque<Message>),
    Events(Box<Resumable>),
    GetStream(Replies),
}

/// A message, and the source of the next unless it was the last.
type Step = Result<Option<(Message, Option<Source>)>, TransportError>;

pub(super) fn replies(session: Arc<Session>, message: Outgoing) -> Replies {
    let id = message.request_id();
    let start = Some((session, Source::Unsent(message)));
    Box::pin(
        stream::unfold(start, move |state| async move {
            let (session, source) = state?;
            if matches!(source, Source::Unsent(_)) && session.gate.is_closed() {
                return Some((Err(failure::closed(Delivery::NotSent)), None));
            }
            let step = session.gate.while_open(pin!(advance(&session, id, source))).await;
            Some(match step.transpose()? {
                Ok((message, source)) => (Ok(message), source.map(|source| (session, source))),
                Err(error) => (Err(error), None),
            })
        })
        .fuse(),
    )
}

async fn advance(session: &Session, id: Option<i64>, mut source: Source) -> Step {
    loop {
        let message = match &mut source {
            Source::Unsent(message) => {
                let message = std::mem::replace(message, Outgoing::one_way(String::new()));
                let Some(next) = post(session, message).await? else { return Ok(None) };
                source = next;
                continue;
            }
            Source::Body(messages) => messages.pop_front(),
            Source::Events(events) => Some(events.next(session).await?),
            Source::GetStream(replies) => replies.next().await.transpose()?,
        };
        match message {
            Some(Message::Response { id: named, outcome }) => {
                if !answers(id, named.as_ref(), outcome.is_err()) {
                    continue;
                }
                if let Source::Events(events) = source {
                    events.finish(session);
                }
                return Ok(Some((
                    Message::Response { id: id.map(RequestId::Number), outcome },
                    None,
                )));
            }
            Some(message) => return Ok(Some((message, Some(source)))),
            None => {
                let message = "the server's reply holds no response to this request";
                return Err(TransportError::new(Delivery::Unknown, Cause::Protocol, message));
            }
        }
    }
}

/// Whether a response in the reply to request `id` is that request's own. Servers send errors with
/// no id, or with a word in its place.
fn answers(id: Option<i64>, named: Option<&RequestId>, is_error: bool) -> bool {
    match named.and_then(RequestId::as_number) {
        Some(number) => Some(number) == id,
        None => is_error || named.is_none(),
    }
}

/// Sends the message, and finds where its replies come from, if it is one that has any.
async fn post(session: &Session, message: Outgoing) -> Result<Option<Source>, TransportError> {
    let id = message.request_id();
    let (json, mut headers) = message.into_parts();
    let legacy = !is_modern(&headers);
    let resume_headers = (legacy && id.is_some()).then(|| headers.clone());
    let in_session = legacy && session.attach(&mut headers);
    // A response on the GET stream may overtake the status of this POST.
    let awaited = || session.listening().responses.as_ref()?.expect(id?).ok();
    let on_get_stream = legacy.then(awaited).flatten();

    let mut response = session.client.post_message(&session.url, headers, json).await?;
    if !response.status().is_success() {
        return refused(session, Refusal::read(response).await, id, in_session).map(Some);
    }
    if legacy {
        session.adopt(&response);
    }
    if id.is_none() {
        session.client.recycle(response);
        return Ok(None);
    }
    let accepted = response.status() == StatusCode::ACCEPTED;
    let source = match body::open(&mut response).await? {
        Opening::Json(first) => read_json(session, response, first).await?,
        Opening::Events(first) => {
            let mut events = Events::new(response, Cursor::default(), &session.options);
            events.feed(&first, &session.options);
            Source::Events(Box::new(Resumable::new(events, resume_headers)))
        }
        Opening::Empty | Opening::Other(_) if accepted => {
            let replies = on_get_stream.or_else(|| legacy.then(awaited)?);
            Source::GetStream(replies.ok_or_else(|| body::unexpected(&response, NO_RESPONSE))?)
        }
        Opening::Empty => return Err(body::unexpected(&response, "with an empty body")),
        Opening::Other(first) => {
            let whole = response.content_length() == Some(0);
            return Err(body::with_excerpt(
                body::unexpected(&response, NO_RESPONSE),
                &first,
                whole,
            ));
        }
    };
    Ok(Some(source))
}

const NO_RESPONSE: &str = "instead of a JSON-RPC response";

fn is_modern(headers: &HeaderMap) -> bool {
    let version = headers.get(PROTOCOL_VERSION).and_then(|value| value.to_str().ok()?.parse().ok());
    version.is_some_and(ProtocolVersion::is_modern)
}

fn refused(
    session: &Session,
    refusal: Refusal,
    id: Option<i64>,
    in_session: bool,
) -> Result<Source, TransportError> {
    if let Some(response) = id.and_then(|id| refusal.response_to(id)) {
        return Ok(Source::Body([response].into()));
    }
    let error = refusal.into_error(in_session);
    if error.cause() == Cause::SessionExpired {
        session.ended.store(true, Ordering::Relaxed);
    }
    Err(error)
}

async fn read_json(
    session: &Session,
    mut response: Response,
    first: Bytes,
) -> Result<Source, TransportError> {
    let mut meter = session.options.limits().meter();
    let json = body::read_rest(&mut response, first, &mut meter).await?;
    let mut messages = VecDeque::new();
    match Message::parse_each(&json, |message| messages.push_back(message)) {
        Ok(()) => Ok(Source::Body(messages)),
        Err(why) => {
            let error = body::unexpected(&response, &format!("with a body that is {why}"));
            Err(body::with_excerpt(error, &json, true))
        }
    }
}
