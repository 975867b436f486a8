//! Finds the server, and takes the snapshot under which the request is judged and sent.

use std::borrow::Cow;
use std::sync::Arc;

use mcp_config::ResolvedServer;
use mcp_host_core::RawObject;

use super::intercept::Chain;
use super::operation::Edited;
use super::{Action, Interceptors, Operation, Response, dispatch};
use crate::agent::AgentState;
use crate::client::{ProgressRoute, Timeouts};
use crate::identity::{Identity, TraceContext};
use crate::model::{Error, ErrorKind, Item, ItemKind, List, Tool, unknown_name};
use crate::trace::CallRecord;
use crate::upstream::{Freshness, Upstream};

/// A name is copied into records and messages.
const NAME_BYTES: usize = 8 * 1024;

pub(super) struct Routed<'a> {
    pub(super) caller: &'a Identity,
    pub(super) upstream: Arc<Upstream>,
    pub(super) server: ResolvedServer,
    pub(super) interceptors: Chain,
    pub(super) operation: Edited<'a>,
    /// The operation's `_meta`. It is apart, so that tracing a call copies none of its arguments.
    pub(super) meta: Cow<'a, RawObject<'static>>,
    pub(super) record: &'a mut CallRecord,
    /// The definition that an interceptor has read.
    pub(super) judged_tool: Option<Tool>,
    /// Whether it carries answers, which are for the server that asked and no other.
    pub(super) is_answering: bool,
    pub(super) task_progress: Option<ProgressRoute>,
}

pub(super) async fn route<'a>(
    agent: &AgentState,
    interceptors: &Interceptors,
    caller: &'a Identity,
    operation: &'a mut Operation,
    record: &'a mut CallRecord,
) -> Result<Routed<'a>, Error> {
    let (table, interceptors) = interceptors.snapshot(|| agent.open_table());
    let (table, written) = (table?, operation.name.clone().unwrap_or_default());
    if written.len() > NAME_BYTES {
        return Err(Error::new(ErrorKind::Usage, "the name or URI is longer than 8 KiB"));
    }
    let (slot, name) = match &operation.server {
        Some(id) => (table.require(id)?, Some(&*written)),
        None => table.locate(&written)?,
    };
    record.routed(slot.id(), name.unwrap_or(&written));
    let (upstream, server) = slot.ready()?;
    record.scrub_with(|| {
        let (upstream, caller) = (Arc::clone(upstream), caller.clone());
        move || upstream.scrubber(&caller)
    });
    if let Some(mistake) = operation.mistake.take() {
        return Err(mistake);
    }
    if operation.server.is_none() {
        match name {
            Some(name) => operation.set_name(name),
            // Only the server's list can explain a name that had to be altered.
            None => {
                let routed =
                    Routed::new(caller, upstream, server, &interceptors, operation, record);
                let item = Box::pin(routed.look_up(Freshness::Any, true)).await?;
                drop(routed);
                operation.set_name(&item.key);
                record.routed(slot.id(), &item.key);
            }
        }
        operation.server = Some(slot.id().into());
    }
    let routed = Routed::new(caller, upstream, server, &interceptors, operation, record);
    match routed.operation.called_tool() {
        Some(tool) if !server.allows_tool_name(tool) => {
            Err(routed.not_listed(ItemKind::Tool, None, false))
        }
        _ => Ok(routed),
    }
}

impl<'a> Routed<'a> {
    fn new(
        caller: &'a Identity,
        upstream: &Arc<Upstream>,
        server: &ResolvedServer,
        interceptors: &Chain,
        operation: &'a Operation,
        record: &'a mut CallRecord,
    ) -> Self {
        Self {
            caller,
            upstream: Arc::clone(upstream),
            server: server.clone(),
            interceptors: interceptors.clone(),
            operation: Edited::new(operation),
            meta: Cow::Borrowed(&operation.meta),
            record,
            judged_tool: None,
            is_answering: false,
            task_progress: None,
        }
    }

    /// Another message that this request needs, under the same snapshot.
    pub(super) fn part<'b>(
        &'b self,
        operation: &'b Operation,
        record: &'b mut CallRecord,
    ) -> Routed<'b> {
        Routed::new(
            self.caller,
            &self.upstream,
            &self.server,
            &self.interceptors,
            operation,
            record,
        )
    }

    pub(super) fn name(&self) -> &str {
        self.operation.name.as_deref().unwrap_or_default()
    }

    pub(super) fn timeouts(&self) -> Timeouts {
        self.upstream.timeouts(&self.server, self.operation.timeout)
    }

    pub(super) fn trace_context(&self) -> Option<TraceContext> {
        TraceContext::from_meta(&self.meta).or_else(|| self.caller.details().trace.clone())
    }

    /// The definition of what the request names. This is a part of the request, so interceptors
    /// don't see it as another.
    pub(super) async fn look_up(
        &self,
        freshness: Freshness,
        by_catalogue_name: bool,
    ) -> Result<Arc<Item>, Error> {
        let kind = self.operation.kind.unwrap_or(ItemKind::Tool);
        let mut find = Operation::find(Some(self.upstream.id()), kind, self.name());
        (find.action, find.timeout) =
            (Action::Find { kind, freshness, by_catalogue_name }, self.operation.timeout);
        let mut record = CallRecord::new(&self.upstream.agent.tracer, None);
        match dispatch(&mut self.part(&find, &mut record)).await? {
            Response::Item(item) => Ok(item),
            _ => unreachable!("a lookup gives an item"),
        }
    }

    /// The error for a name that `list` lacks. It suggests only what the caller may see.
    pub(super) fn not_listed(
        &self,
        kind: ItemKind,
        list: Option<&List>,
        by_catalogue_name: bool,
    ) -> Error {
        let (name, scrubber) = (self.name(), self.upstream.scrubber(self.caller));
        let shown = list.iter().flat_map(|list| &list.items).filter(|item| self.shows(kind, item));
        let known =
            shown.map(|item| if by_catalogue_name { &*item.catalogue_name } else { &*item.key });
        let mut message = unknown_name(kind.terms().noun, name, known, &scrubber);
        if let Some((_, reason)) =
            list.iter().flat_map(|list| &list.withheld).find(|(tool, _)| tool == name)
        {
            message = scrubber.excerpt(reason);
        } else if kind == ItemKind::Tool
            && !by_catalogue_name
            && !self.server.allows_tool_name(name)
        {
            message.insert_str(0, "that name is filtered out by the server's entry, so there is ");
        }
        self.upstream.error(ErrorKind::NotFound, message)
    }
}
