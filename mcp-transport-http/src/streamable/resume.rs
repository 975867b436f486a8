//! A reply's event stream, taken up again where it breaks off.

use std::time::Duration;

use mcp_host_core::{Cause, Delivery, Message, TransportError};

use super::{Exchange, Session};
use crate::body;
use crate::events::{Event, Events};

/// GETs in a row that may fail. One that gives a stream is no failure, even if that is empty: the
/// server is being polled, for as long as the call may last.
const FAILED_ATTEMPTS: u32 = 5;
/// The waits if the server names none: the first, doubled while nothing new comes, and the last.
const WAITS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];
/// The same for the shortest waits, which keep `retry: 0` from becoming a busy loop.
const SHORTEST_WAITS: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(250)];

pub(super) struct Resumable {
    events: Events,
    resumed_from: Option<http::HeaderValue>,
    /// Since the last new event.
    attempts: u32,
}

impl Resumable {
    pub(super) fn new(events: Events) -> Self {
        Self { events, resumed_from: None, attempts: 0 }
    }

    /// The next message. The stream must not end before the response, so its end is an error.
    pub(super) async fn next(&mut self, exchange: &Exchange) -> Result<Message, TransportError> {
        loop {
            let broken = match self.events.next(&exchange.session.options).await {
                Ok(Some(Event::Message(message))) => return Ok(message),
                Ok(Some(Event::Unreadable(id, error))) if Some(id) == exchange.id => {
                    return Err(error);
                }
                Ok(Some(_)) => continue,
                Ok(None) => lost("the server ended the stream before the response"),
                Err(error) if error.cause() == Cause::Io => error,
                Err(error) => return Err(error),
            };
            Box::pin(self.resume(exchange, broken)).await?;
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
        Exchange { session, legacy_headers, .. }: &Exchange,
        broken: TransportError,
    ) -> Result<(), TransportError> {
        let cursor = self.events.cursor().clone();
        let (Some(mut headers), Some(_)) = (legacy_headers.clone(), &cursor.last_id) else {
            return Err(broken);
        };
        session.attach(&mut headers);
        if self.resumed_from != cursor.last_id {
            (self.resumed_from, self.attempts) = (cursor.last_id.clone(), 0);
        }
        let mut last_failure = String::new();
        for _ in 0..FAILED_ATTEMPTS {
            tokio::time::sleep(wait(cursor.retry, self.attempts)).await;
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

fn wait(retry: Option<Duration>, attempts: u32) -> Duration {
    let doubled = |[first, last]: [Duration; 2]| (first * (1 << attempts.min(8))).min(last);
    retry.unwrap_or(doubled(WAITS)).max(doubled(SHORTEST_WAITS))
}

fn lost(message: impl Into<String>) -> TransportError {
    TransportError::new(Delivery::Unknown, Cause::Io, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_servers_wait_is_kept_but_never_becomes_a_busy_loop() {
        let waits = |retry: Option<u64>| {
            [0, 1, 1000].map(|n| wait(retry.map(Duration::from_millis), n).as_millis())
        };
        assert_eq!(waits(Some(3000)), [3000, 3000, 3000]);
        assert_eq!(waits(Some(0)), [10, 20, 250]);
        assert_eq!(waits(None), [100, 200, 2000]);
    }
}
