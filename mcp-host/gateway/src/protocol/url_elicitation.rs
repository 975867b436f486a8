//! A legacy server can fail a request with pages that the user has to visit first. The modern
//! revisions have no such error, and ask with `input_required`.

use mcp_host::{RawObject, RpcError};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::wire::{Line, notification, raw};

/// Only revision 2025-11-25 has this code.
pub(crate) const REQUIRED: i64 = -32042;

/// The parameters of each elicitation in such an error.
pub(crate) struct Pages<'a>(Vec<RawObject<'a>>);

impl<'a> Pages<'a> {
    pub(crate) fn of(error: &'a RpcError) -> Option<Self> {
        #[derive(Deserialize)]
        struct Data<'a> {
            #[serde(borrow)]
            elicitations: Vec<&'a RawValue>,
        }
        if error.code() != REQUIRED {
            return None;
        }
        let Data { elicitations } = serde_json::from_str(error.data()?.get()).ok()?;
        let pages: Vec<_> = elicitations.into_iter().filter_map(RawObject::parse).collect();
        if pages.is_empty() { None } else { Some(Self(pages)) }
    }

    /// That member of each.
    pub(crate) fn members(&self, key: &str) -> Vec<String> {
        self.0.iter().filter_map(|page| page.get_as(key)).collect()
    }

    /// Tells a repeated demand from a new one.
    pub(crate) fn digest(&self) -> String {
        format!("{:x}", Sha256::digest(raw(&self.members("url")).get()))
    }

    /// As questions to a modern client.
    pub(crate) fn into_questions(self) -> Vec<(&'static str, Box<RawValue>)> {
        let question = |mut page: RawObject| {
            page.remove("elicitationId");
            ("elicitation/create", page.to_raw())
        };
        self.0.into_iter().map(question).collect()
    }
}

/// Tells a legacy client that the user is done at a URL.
pub(crate) fn completion(id: &str) -> Line {
    notification("notifications/elicitation/complete", &serde_json::json!({"elicitationId": id}))
}

/// Whether the user has turned one of the pages down.
pub(crate) fn is_declined(responses: &RawValue) -> bool {
    let is_accepted =
        |it| RawObject::parse(it).is_some_and(|it| it.get_as("action") == Some("accept"));
    let responses = RawObject::parse(responses).unwrap_or_default();
    responses.iter().any(|(_, response)| !is_accepted(response))
}
