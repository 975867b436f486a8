//! Tells a lost session from a tool's own error about sessions.
//!
//! Servers report a lost session under any status, 200 included, and in any words. A browser tool
//! may use the same words after it has run. So an error that mentions a session is put to the test:
//! if a ping meets the same error, it came before any tool did.

use std::sync::atomic::Ordering;

use http::StatusCode;
use mcp_host_core::{Cause, Delivery, TransportError};

use super::Exchange;
use crate::refusal::Refusal;

const PING: &str = r#"{"jsonrpc":"2.0","id":"session-check","method":"ping"}"#;

impl Exchange {
    /// Fails if the error `text`, which came under `status`, means that the session is lost. It
    /// asks once for each exchange.
    pub(super) async fn check_session(
        &mut self,
        status: StatusCode,
        text: &str,
    ) -> Result<(), TransportError> {
        let session = &*self.session;
        // These come from a proxy or a limiter, which would answer a ping alike.
        if matches!(status.as_u16(), 408 | 429 | 502..=504) || !mentions_session(text) {
            return Ok(());
        }
        let Some(mut headers) = self.legacy_headers.take() else { return Ok(()) };
        if !session.attach(&mut headers) {
            return Ok(());
        }
        let Ok(response) = session.client.post_message(&session.url, headers, PING.into()).await
        else {
            return Ok(());
        };
        let same_status =
            response.status() == status || response.status().is_success() && status.is_success();
        let Some(again) = Refusal::read(response).await.complaint() else { return Ok(()) };
        // A 4xx has not run in any case, so its text may differ, as by a timestamp.
        if !same_status || !(again == text || status.is_client_error() && mentions_session(&again))
        {
            return Ok(());
        }
        session.ended.store(true, Ordering::Relaxed);
        let message = "the session has expired";
        Err(TransportError::new(Delivery::Refused, Cause::SessionExpired, message)
            .with_status(status))
    }
}

fn mentions_session(text: &str) -> bool {
    text.as_bytes().windows(7).any(|word| word.eq_ignore_ascii_case(b"session"))
}
