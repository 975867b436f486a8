//! What the rules and the lock say about a request or a list's entry.

use std::collections::HashSet;
use std::sync::Arc;

use mcp_host::protocol::escape_controls;
use mcp_host::{Error, Identity, Invocation, ItemKind, ListEntry, Tool};
use mcp_host_rules::{Budgets, Charge, Decision, Effect, Hints, HintsNeeded, Request, Rules};
use mcp_host_rules::{Subject, normalize_uri};
use parking_lot::Mutex;

use crate::lock::Lock;

pub(crate) const COMPLETE: &str = "completion/complete";
/// A server could invent names without end.
const WARNINGS: usize = 10_000;

#[derive(Clone, Default)]
pub(crate) struct Judge {
    pub(crate) rules: Option<Arc<Rules>>,
    pub(crate) budgets: Arc<Budgets>,
    pub(crate) pins: Option<Arc<Pins>>,
}

pub(crate) struct Pins {
    lock: Lock,
    warned: Mutex<HashSet<String>>,
}

impl Judge {
    /// `None` without rules. The server is asked for the tool's definition only if that matters.
    pub(crate) async fn decide(
        &self,
        invocation: &mut Invocation<'_>,
    ) -> Result<Option<Decision<'_>>, Error> {
        self.check_name(invocation)?;
        let mut decision = None;
        if let Some(rules) = &self.rules {
            decision = Some(if invocation.method() == COMPLETE {
                decide_completion(rules, invocation)
            } else {
                self.with_hints(invocation, |request| rules.decide(request)).await?
            });
        }
        let is_denied = decision.as_ref().is_some_and(|it| it.effect == Effect::Deny);
        if !is_denied && self.pins.is_some() && invocation.kind() == Some(ItemKind::Tool) {
            self.hints(invocation).await?;
        }
        Ok(decision)
    }

    pub(crate) async fn charge(
        &self,
        invocation: &mut Invocation<'_>,
    ) -> Result<Charge<'_>, Error> {
        self.with_hints(invocation, |request| self.budgets.matching(request)).await
    }

    /// Refuses to look up what the names alone would hide, so that no server is started for it.
    pub(crate) fn check_lookup(&self, invocation: &Invocation) -> Result<(), Error> {
        self.check_name(invocation)?;
        match self.rules.as_ref().map(|rules| rules.at_best(&request_of(invocation))) {
            Some(Ok(decision)) if decision.effect == Effect::Deny => Err(denial(&decision, None)),
            _ => Ok(()),
        }
    }

    /// Refuses to connect to a server of which the caller may use nothing.
    pub(crate) fn check_server(&self, invocation: &Invocation) -> Result<(), Error> {
        match self.rules.as_ref().and_then(|rules| rules.denies_server(&request_of(invocation))) {
            Some(decision) => Err(denial(&decision, None)),
            None => Ok(()),
        }
    }

    fn check_name(&self, invocation: &Invocation) -> Result<(), Error> {
        match (&self.pins, request_of(invocation).subject) {
            (Some(pins), Subject::Tool(name))
                if !pins.lock.has_tool(invocation.server_id(), name) =>
            {
                Err(Error::denied("lock", "denied by the lock file, which has no such tool"))
            }
            _ => Ok(()),
        }
    }

    async fn with_hints<T>(
        &self,
        invocation: &mut Invocation<'_>,
        ask: impl Fn(&Request) -> Result<T, HintsNeeded>,
    ) -> Result<T, Error> {
        let mut hints = None;
        loop {
            let mut request = request_of(invocation);
            request.hints = hints;
            match ask(&request) {
                Ok(answer) => return Ok(answer),
                Err(HintsNeeded) => hints = Some(self.hints(invocation).await?),
            }
        }
    }

    /// The tool's hints, from a definition that the lock accepts.
    async fn hints(&self, invocation: &mut Invocation<'_>) -> Result<Hints, Error> {
        let tool = invocation.tool().await?;
        if self.pins.as_ref().is_some_and(|pins| !pins.accept(invocation.server_id(), &tool)) {
            let message = "denied by the lock file, since the tool differs from its record";
            return Err(Error::denied("lock", message));
        }
        Ok(hints_of(&tool))
    }

    pub(crate) fn shows(&self, entry: &ListEntry) -> bool {
        let (server, tool) = (entry.server_id(), entry.tool());
        if let (Some(pins), Some(tool)) = (&self.pins, &tool)
            && !pins.accept(server, tool)
        {
            return false;
        }
        let Some(rules) = &self.rules else { return true };
        let name = match entry.kind() {
            ItemKind::Resource => &normalize_uri(entry.name()),
            _ => entry.name(),
        };
        let mut request = request(entry.identity(), server, subject(entry.kind(), name));
        let decision = rules.at_best(&request).or_else(|HintsNeeded| {
            request.hints = tool.as_ref().map(hints_of);
            rules.at_best(&request)
        });
        decision.is_ok_and(|decision| decision.effect != Effect::Deny)
    }
}

impl Pins {
    pub(crate) fn new(lock: Lock) -> Self {
        Self { lock, warned: Mutex::default() }
    }

    fn accept(&self, server: &str, tool: &Tool) -> bool {
        let (name, is_pinned) = (tool.name(), self.lock.pins_tool(server, tool.name(), tool.raw()));
        if !is_pinned {
            let why = if self.lock.has_tool(server, name) { "differs from" } else { "is not in" };
            self.warn(format!(
                "server `{server}`: the tool `{name:.200}` {why} the lock file, and is withheld"
            ));
        }
        is_pinned
    }

    pub(crate) fn accept_instructions(&self, server: &str, instructions: &str) -> bool {
        let is_pinned = self.lock.pins_instructions(server, instructions);
        if !is_pinned {
            self.warn(format!(
                "server `{server}`: its instructions differ from the lock file, and are withheld"
            ));
        }
        is_pinned
    }

    fn warn(&self, warning: String) {
        let mut warned = self.warned.lock();
        if warned.len() < WARNINGS && !warned.contains(&warning) {
            tracing::warn!("{}", escape_controls(&warning).replace('\n', "\\n"));
            warned.insert(warning);
        }
    }
}

/// A completion follows its prompt or resource, and nobody is asked about each key that is typed.
fn decide_completion<'r>(rules: &'r Rules, invocation: &Invocation) -> Decision<'r> {
    let name = invocation.name().unwrap_or_default();
    let (uri, mut request) = (normalize_uri(name), request_of(invocation));
    let is_blank = |char: char| "{}".contains(char) || char.is_ascii_whitespace();
    request.arguments = None;
    if invocation.kind() == Some(ItemKind::Resource) {
        request.subject = Subject::Resource(&uri);
    } else if let Some(chosen) = invocation.context_arguments()
        && !matches!(chosen.get().trim_matches(is_blank), "" | "null")
    {
        request.arguments = Some(chosen);
    }
    let how = if request.arguments.is_some() { Rules::decide } else { Rules::at_best };
    let mut decision = how(rules, &request).expect("only tools have hints");
    if decision.effect == Effect::Ask {
        decision.effect = Effect::Deny;
        decision.reason = Some("what needs approval has no completions".into());
    }
    decision
}

/// The error for `decision`, with what came of asking if it was an `ask`.
pub(crate) fn denial(decision: &Decision, refusal: Option<&str>) -> Error {
    let mut message = format!("denied by rule `{}`", decision.rule);
    match (refusal, &decision.reason) {
        (Some(refusal), Some(reason)) => message += &format!(": {refusal} ({reason})"),
        (Some(why), None) => message += &format!(": {why}"),
        (None, Some(why)) => message += &format!(": {why}"),
        (None, None) => {}
    }
    Error::denied(decision.rule, escape_controls(&message))
}

fn hints_of(tool: &Tool) -> Hints {
    tool.annotations().map_or_else(Hints::default, |json| Hints::from_annotations(json.get()))
}

fn subject(kind: ItemKind, name: &str) -> Subject<'_> {
    match kind {
        ItemKind::Tool => Subject::Tool(name),
        ItemKind::Prompt => Subject::Prompt(name),
        ItemKind::Resource => Subject::Resource(name),
        ItemKind::ResourceTemplate => Subject::Template(name),
        _ => Subject::Other,
    }
}

fn request<'a>(identity: &'a Identity, server: &'a str, subject: Subject<'a>) -> Request<'a> {
    let mut request = Request::new(server, subject);
    request.agent = identity.agent_id();
    request.user = identity.user().map(|user| (user.id(), user.claims()));
    request
}

fn request_of<'a>(invocation: &'a Invocation) -> Request<'a> {
    let named = invocation.kind().zip(invocation.name());
    let subject = named.map_or(Subject::Other, |(kind, name)| subject(kind, name));
    let mut request = request(invocation.identity(), invocation.server_id(), subject);
    // A raw read could bring arguments that no server looks at, to get past a rule.
    if matches!(subject, Subject::Tool(_) | Subject::Prompt(_)) {
        request.arguments = invocation.arguments();
    }
    request
}
