//! Takes a request from its name to its result.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use smol_str::SmolStr;

use super::input::{self, Resumption, Step};
use crate::agent::Slot;
use crate::connection::{Ask, Attempts, Fault, Lease, Members, Options};
use crate::json::members_of;
use crate::server::not_listed;
use crate::trace::CallRecord;
use crate::{Caller, Error, RawObject, Server, Tool};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Call,
    Read,
    Prompt,
    Complete,
}

impl Kind {
    pub(super) fn method(self) -> &'static str {
        match self {
            Self::Call => "tools/call",
            Self::Read => "resources/read",
            Self::Prompt => "prompts/get",
            Self::Complete => "completion/complete",
        }
    }
}

/// The tool, resource or prompt. A completion names its own among its parameters.
pub(super) struct Subject {
    slot: Result<Arc<Slot>, Error>,
    name: SmolStr,
    /// Whether `name` is a catalogue name that only the server's list can explain.
    is_altered: bool,
}

impl Subject {
    pub(super) fn on(server: &Server, name: &str) -> Self {
        Self { slot: Ok(Arc::clone(&server.slot)), name: name.into(), is_altered: false }
    }

    pub(super) fn in_catalogue(caller: &Caller, name: &str) -> Self {
        let located = caller
            .table()
            .and_then(|table| table.locate(name).map(|(slot, item)| (Arc::clone(slot), item)));
        let item = located.as_ref().ok().and_then(|(_, item)| *item);
        let slot = located.map(|(slot, _)| slot);
        Self { slot, name: item.unwrap_or(name).into(), is_altered: item.is_none() }
    }
}

/// Makes a call's arguments from its tool's definition.
type Composer = Box<dyn FnOnce(&Tool) -> Result<String, Error> + Send>;

pub(super) struct Job {
    /// The mutex is never locked. It makes the job `Sync`, which the composer need not be.
    pub(super) composer: Mutex<Option<Composer>>,
    pub(super) kind: Kind,
    pub(super) caller: Caller,
    pub(super) options: Options,
    pub(super) resumption: Option<Resumption>,
    subject: Subject,
    arguments: Option<String>,
    /// The first thing that was wrong while the request was being put together.
    mistake: Option<Error>,
}

impl Job {
    pub(super) fn new(
        kind: Kind,
        caller: &Caller,
        subject: Subject,
        arguments: &impl Serialize,
    ) -> Self {
        let (arguments, mistake) = match super::object(arguments, "the arguments") {
            Ok(arguments) => (Some(arguments).filter(|_| kind != Kind::Read), None),
            Err(mistake) => (None, Some(mistake)),
        };
        let (caller, options) = (caller.clone(), Options::default());
        Self {
            kind,
            caller,
            options,
            resumption: None,
            composer: Mutex::new(None),
            subject,
            arguments,
            mistake,
        }
    }

    pub(super) fn check<T>(&mut self, outcome: Result<T, Error>) -> Option<T> {
        outcome.map_err(|mistake| self.mistake.get_or_insert(mistake)).ok()
    }

    /// With `answers`, rounds of `input_required` go to the handlers until the result is complete.
    pub(super) async fn run(&mut self, answers: bool) -> Result<Step<Box<RawValue>>, Error> {
        let slot = self.subject.slot.as_deref().ok();
        let mut record =
            CallRecord::new(self.kind == Kind::Call, &self.caller, slot, &self.subject.name);
        // Outlives the record of the result, so that the trace has that before any closing.
        let mut lease = None;
        let outcome = self.rounds(answers, &mut record, &mut lease).await;
        record.finish(&outcome);
        outcome
    }

    async fn rounds(
        &mut self,
        answers: bool,
        record: &mut CallRecord,
        lease: &mut Option<Lease>,
    ) -> Result<Step<Box<RawValue>>, Error> {
        self.mistake.take().map_or(Ok(()), Err)?;
        let slot = self.subject.slot.as_ref().map_err(Error::clone)?;
        if self.subject.is_altered {
            let tool = Box::pin(self.caller.tool(&self.subject.name)).await?;
            self.subject.name = tool.name().into();
            record.rename(tool.name());
        }
        if let Some(compose) = self.composer.get_mut().take() {
            let server = Server::new(&self.caller, slot);
            let tool = Box::pin(server.tool(&self.subject.name)).await?;
            self.arguments = Some(compose(&tool)?);
        }
        let (mut attempts, mut round) = (Attempts::new(&self.caller, slot)?, 0);
        loop {
            let result = self.attempt(&mut attempts, record, lease).await?;
            let target = &attempts.target;
            let input = match input::classify(result, target)? {
                Step::InputRequired(input) if answers => input,
                step => return Ok(step),
            };
            round += 1;
            let answered = input.answer(round, target, &self.caller, &self.options);
            self.resumption = Some(Box::pin(answered).await?);
            attempts.next_round();
        }
    }

    async fn attempt(
        &self,
        attempts: &mut Attempts<'_>,
        record: &mut CallRecord,
        held: &mut Option<Lease>,
    ) -> Result<Box<RawValue>, Error> {
        let name = self.subject.name.as_str();
        let mut spelled = String::new();
        let members = self.members(&mut spelled);
        loop {
            // Checked on each attempt, since a reload may have changed the filter.
            if self.kind == Kind::Call && !attempts.target.server.allows_tool_name(name) {
                return Err(not_listed::<Tool>(
                    &attempts.target,
                    &self.caller,
                    name,
                    [].into_iter(),
                ));
            }
            // A later round keeps its session, which a reload or closing lets it finish on.
            let lease = match held {
                Some(lease) => &*lease,
                None => held.insert(attempts.lease().await?),
            };
            let sent = async {
                let tool = self.tool(attempts, lease).await?;
                record.sending(attempts, self.arguments.as_deref());
                let ask = Ask {
                    name: (self.kind != Kind::Complete).then_some(name),
                    tool: tool.as_ref().zip(self.arguments.as_deref()),
                    options: Some(&self.options),
                    members: Members::Pieces(&members),
                    method: self.kind.method(),
                };
                lease.request(&ask, &attempts.pass, Some(&self.caller)).await
            };
            match sent.await {
                Ok(result) => return Ok(result),
                Err(fault) => attempts.repair(lease, fault).await?,
            }
            *held = None;
        }
    }

    /// The tool to call. One that the server does not list, after one fresh look, is refused.
    async fn tool(&self, attempts: &Attempts<'_>, lease: &Lease) -> Result<Option<Tool>, Fault> {
        if self.kind != Kind::Call {
            return Ok(None);
        }
        let name = self.subject.name.as_str();
        if let Some(tool) = lease.lists.tools.peek(name) {
            return Ok(Some(tool));
        }
        let listing = lease.list_within::<Tool>(self.options.timeout, &attempts.pass);
        let list = Box::pin(listing).await?;
        let known = list.items.iter().map(Tool::name);
        let unlisted = || not_listed::<Tool>(&attempts.target, &self.caller, name, known);
        Ok(Some(list.get(name).ok_or_else(unlisted)?.clone()))
    }

    /// The pieces of the members of `params`. One that has to be written out goes into `spelled`.
    fn members<'a>(&'a self, spelled: &'a mut String) -> [&'a str; 6] {
        if self.kind == Kind::Complete {
            *spelled = self.completion_members();
            return [spelled, "", "", "", "", ""];
        }
        let mut name = self.subject.name.as_str();
        if name.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            *spelled = crate::json::to_raw(name).to_string();
            name = &spelled[1..spelled.len() - 1];
        }
        let key = if self.kind == Kind::Read { r#""uri":""# } else { r#""name":""# };
        let (label, arguments) =
            self.arguments.as_deref().map_or(("", ""), |it| (r#","arguments":"#, it));
        [
            key,
            name,
            "\"",
            label,
            arguments,
            self.resumption.as_ref().map_or("", Resumption::members),
        ]
    }

    /// The user's parameters, less `_meta`, which the host writes.
    fn completion_members(&self) -> String {
        let mut params = self.arguments.as_deref().and_then(RawObject::read).unwrap_or_default();
        params.remove("_meta");
        let resumption = self.resumption.as_ref().map_or("", Resumption::members);
        [members_of(&params.to_raw()), resumption].concat().trim_start_matches(',').to_owned()
    }
}
