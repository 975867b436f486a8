//! One attempt at a legacy session's GET stream.

use std::pin::pin;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, StatusCode};
use mcp_host_core::headers::SESSION_ID;
use mcp_host_core::{Cause, Delivery, Message, Replies, Router, TransportError};

use super::{Session, is_unsupported};
use crate::events::{Event, Events};
use crate::refusal::Refusal;
use crate::{body, failure};

struct Listener {
    session: Arc<Session>,
    /// Gone once the GET is sent.
    headers: Option<HeaderMap>,
    events: Option<Events>,
    responses: Router,
}

pub(super) fn messages(session: Arc<Session>, headers: HeaderMap) -> Replies {
    let responses = Router::new();
    session.listening().responses = Some(responses.clone());
    let listener = Box::new(Listener { session, headers: Some(headers), events: None, responses });
    let messages = stream::unfold(Some(listener), |listener| async move {
        let mut listener = listener?;
        let session = Arc::clone(&listener.session);
        let item = session.gate.while_open(pin!(listener.next())).await.transpose()?;
        let more = item.is_ok().then_some(listener);
        Some((item, more))
    });
    Box::pin(messages.fuse())
}

impl Listener {
    async fn next(&mut self) -> Result<Option<Message>, TransportError> {
        if let Some(headers) = self.headers.take() {
            self.events = Box::pin(open(&self.session, headers)).await?;
        }
        let Some(events) = &mut self.events else { return Ok(None) };
        let ended = loop {
            match events.next(&self.session.options).await {
                Ok(Some(Event::Message(response @ Message::Response { .. }))) => {
                    self.responses.deliver(response);
                    if let Some(Some(unclaimed)) =
                        self.responses.unsolicited().next().now_or_never()
                    {
                        return unclaimed.map(Some);
                    }
                }
                Ok(Some(Event::Message(message))) => return Ok(Some(message)),
                Ok(Some(Event::Unreadable(id, error))) => self.responses.fail(id, error),
                Ok(Some(Event::Endpoint(_))) => {}
                Ok(None) => break stream_ended(),
                Err(error) => break error,
            }
        };
        Err(events.cursor().retry.into_iter().fold(ended, TransportError::with_retry_after))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let is_closed = self.session.gate.is_closed();
        self.responses.close(if is_closed {
            failure::closed(Delivery::Unknown)
        } else {
            stream_ended()
        });
        let mut listening = self.session.listening();
        // A later listener may have put its own router there.
        listening.responses.take_if(|router| router.closed().is_some());
        if let Some(events) = &self.events {
            listening.cursor = events.cursor().clone();
        }
    }
}

/// The stream, or `None` if the server offers none.
async fn open(session: &Session, mut headers: HeaderMap) -> Result<Option<Events>, TransportError> {
    session.attach(&mut headers);
    let has_session = headers.contains_key(SESSION_ID);
    let cursor = session.listening().cursor.clone();
    let response = session.client.get_events(&session.url, headers, cursor.last_id.clone()).await?;
    let status = response.status();
    if status.is_success() {
        let is_stream = body::is_event_stream(&response);
        session.listening().was_offered |= is_stream;
        return Ok(is_stream.then(|| Events::new(response, cursor, &session.options)));
    }
    let was_offered = session.listening().was_offered;
    let offers_none = match status {
        // The event may be too old to resume from, so the next attempt starts afresh.
        StatusCode::BAD_REQUEST => session.listening().cursor.last_id.take().is_none(),
        StatusCode::NOT_ACCEPTABLE => true,
        _ => is_unsupported(status),
    };
    // A server that takes back a stream it once offered has most likely lost the session.
    let error = Refusal::read(response).await.into_error(was_offered && has_session);
    if offers_none && error.cause() != Cause::SessionExpired { Ok(None) } else { Err(error) }
}

fn stream_ended() -> TransportError {
    TransportError::new(Delivery::Unknown, Cause::Io, "the server's GET stream ended")
}
