use http::StatusCode;
use mcp_host::protocol::{Message, RpcError};

use super::failure::Failure;

/// One line or body from a client.
pub(crate) enum Incoming {
    One(Message),
    /// Revision 2025-03-26 allows these.
    Batch(Vec<Message>),
}

impl Incoming {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let malformed = |code, what: &dyn std::fmt::Display| {
            Failure::new(code, format!("the message is {what}"))
                .with_status(StatusCode::BAD_REQUEST)
        };
        // Replacing the wrong bytes would run a tool on arguments that nobody sent.
        let text =
            str::from_utf8(bytes).map_err(|_| malformed(RpcError::PARSE_ERROR, &"not UTF-8"))?;
        if !text.trim_start().starts_with('[') {
            return Message::parse(bytes).map(Self::One).map_err(|e| malformed(e.code(), &e));
        }
        let mut batch = Vec::new();
        Message::parse_each(bytes, |message| batch.push(message))
            .map_err(|e| malformed(e.code(), &e))?;
        Ok(Self::Batch(batch))
    }
}
