//! A reply's event stream, taken up again where it breaks off.

use std::time::Duration;

use http::HeaderMap;
use mcp_host_core::{Cause, Delivery, Message, TransportError};

use super::Session;
use crate::body;
use crate::events::Events;

/// Attempts in a row that may bring no new event.
const FRUITLESS_ATTEMPTS: u32 = 5;
/// The first wait if the server names none. It doubles with each fruitless attempt.
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// Keeps `retry: 0` from becoming a busy loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(10);

pub(super) struct Resumable {
    events: Events,
    /// The request's own headers, in the revisions that can resume.
    headers: Option<HeaderMap>,
    resumed_from: Option<http::HeaderValue>,
    attempts: u32,
}

impl Resumable {
    pub(super) fn new(events: Events, headers: Option<HeaderMap>) -> Self {
        Self { events, headers, resumed_from: None, attempts: 0 }
    }

    /// The next message. The stream must not end before the response, so its end is an error.
    pub(super) async fn next(&mut self, session: &Session) -> Result<Message, TransportError> {
        loop {
            let broken = match self.events.next_message(&session.options).await {
                Ok(Some(message)) => return Ok(message),
                Ok(None) => lost("the server ended the stream before the response"),
                Err(error) if error.cause() == Cause::Io => error,
                Err(error) => return Err(error),
            };
            Box::pin(self.resume(session, broken)).await?;
        }
    }

    /// Lets the connection go back to the pool.
    pub(super) fn finish(mut self, session: &Session) {
        if let Some(response) = self.events.take_response() {
            session.client.recycle(response);
        }
    }

    /// Whatever the GET meets, the request itself was delivered. So no failure here carries a
    /// status or cause that would invite sending it again.
    async fn resume(
        &mut self,
        session: &Session,
        broken: TransportError,
    ) -> Result<(), TransportError> {
        let cursor = self.events.cursor().clone();
        let (Some(headers), Some(_)) = (&mut self.headers, &cursor.last_id) else {
            return Err(broken);
        };
        session.attach(headers);
        if self.resumed_from != cursor.last_id {
            (self.resumed_from, self.attempts) = (cursor.last_id.clone(), 0);
        }
        let mut last_failure = format!("{FRUITLESS_ATTEMPTS} attempts brought nothing");
        while self.attempts < FRUITLESS_ATTEMPTS {
            let wait = cursor.retry.unwrap_or(FIRST_WAIT * (1 << self.attempts));
            tokio::time::sleep(wait.max(SHORTEST_WAIT)).await;
            self.attempts += 1;
            let after = cursor.last_id.clone();
            match session.client.get_events(&session.url, headers.clone(), after).await {
                Ok(response)
                    if response.status().is_success() && body::is_event_stream(&response) =>
                {
                    self.events = Events::new(response, cursor, &session.options);
                    return Ok(());
                }
                Ok(response) => {
                    last_failure = format!("the server answered {}", body::describe(&response));
                    // After a conflict, the server may yet notice that the old connection is gone.
                    if !matches!(response.status().as_u16(), 409 | 502..=504) {
                        break;
                    }
                }
                Err(error) => last_failure = error.to_string(),
            }
        }
        Err(lost(format!("{broken}, and it could not be resumed: {last_failure}")))
    }
}

fn lost(message: impl Into<String>) -> TransportError {
    TransportError::new(Delivery::Unknown, Cause::Io, message)
}
