//! Reads a list page by page, within the limits, and leaves out what can't be used.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::{Ask, Fault, List, Session};
use crate::caller::Pass;
use crate::catalogue::Listed;
use crate::json::to_raw;
use crate::{ErrorKind, RawObject};

/// A list that is being read.
pub(super) struct Pages<'a, T> {
    session: &'a Session,
    pass: &'a Pass,
    server_id: Arc<str>,
    pub(super) list: List<T>,
    /// The shortest `ttlMs` of any page.
    pub(super) ttl: Option<Duration>,
}

impl<'a, T: Listed> Pages<'a, T> {
    pub(super) fn new(session: &'a Session, pass: &'a Pass) -> Self {
        let list = List { items: Vec::new(), is_complete: true, by_key: Default::default() };
        Self { session, pass, server_id: session.link.target.id().into(), list, ttl: None }
    }

    pub(super) async fn read_all(&mut self) -> Result<(), Fault> {
        let limits = &self.session.link.target.shared().limits;
        let (mut cursors, mut bytes, mut members) = (HashSet::new(), 0, String::new());
        let cut_short = loop {
            let page =
                self.session.request(&Ask::new(T::METHOD, &members), self.pass, None).await?;
            bytes += page.get().len();
            let Some(cursor) = self.read_page(&page)? else { return Ok(()) };
            members = format!(r#""cursor":{}"#, cursor.get());
            if !cursors.insert(members.clone()) {
                break "it gave the same cursor twice".to_owned();
            } else if cursors.len() >= limits.list_pages {
                break format!(
                    "it reached the limit of {} pages (`list_pages`)",
                    limits.list_pages
                );
            } else if bytes >= limits.list_bytes {
                break format!(
                    "it reached the limit of {} bytes (`list_bytes`)",
                    limits.list_bytes
                );
            }
        };
        self.list.is_complete = false;
        self.warn(&format!("its {} list may be incomplete: {cut_short}", T::NOUN));
        Ok(())
    }

    /// Adds a page's items, and returns the next cursor.
    fn read_page(&mut self, page: &RawValue) -> Result<Option<Box<RawValue>>, Fault> {
        let link = &self.session.link;
        let malformed = || {
            let message = format!("its answer to `{}` holds no list of `{}`", T::METHOD, T::MEMBER);
            link.target.error(ErrorKind::Protocol, message)
        };
        let page = RawObject::parse(page).ok_or_else(malformed)?;
        // Go writes an empty list as null, or leaves it out.
        let items = page.get(T::MEMBER).map_or(Ok(None), |items| serde_json::from_str(items.get()));
        let items: Option<Vec<&RawValue>> = items.map_err(|_| malformed())?;
        let mirror = self.session.version().is_modern() && link.is_streamable();
        for definition in items.unwrap_or_default() {
            match T::parse(&self.server_id, definition, mirror) {
                Ok(item) => self.add(item),
                Err(problem) => self.warn(&format!("left out {problem}")),
            }
        }
        if let Some(millis) = page.get_as::<f64>("ttlMs") {
            let ttl = Duration::from_millis(millis as u64);
            self.ttl = Some(self.ttl.map_or(ttl, |shortest| shortest.min(ttl)));
        }
        Ok(page.get("nextCursor").filter(|cursor| cursor.get() != "null").map(to_raw))
    }

    fn add(&mut self, item: T) {
        let (key, server) = (&item.entry().key, &self.session.link.target.server);
        let is_filtered = T::IS_TOOL && !server.allows_tool(key, item.entry().definition.get());
        if !is_filtered && !self.list.by_key.contains_key(key) {
            self.list.by_key.insert(key.clone(), self.list.items.len());
            self.list.items.push(item);
        }
    }

    fn warn(&self, text: &str) {
        let target = &self.session.link.target;
        let text = target.scrubber(&self.pass.caller).excerpt(text);
        tracing::warn!("{}", target.error(ErrorKind::Protocol, text));
    }
}
