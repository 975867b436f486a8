//! The interceptor, and the order of its steps.

use std::fmt;
use std::sync::Arc;

use mcp_host::protocol::state::StateStore;
use mcp_host::{BoxFuture, Error, Identity, Interceptor, Invocation, ItemKind, ListEntry, Outcome};
use mcp_host_rules::{Decision, Effect, InFlight, Rules, normalize_uri};
use serde_json::value::RawValue;

use crate::approval::{Approvers, Verdict};
use crate::audit::{AuditLog, Entry};
use crate::call::Call;
use crate::judge::{COMPLETE, Judge, Pins, denial};
use crate::limits;
use crate::lock::Lock;
use crate::rounds::{Binding, Grant, Rounds};

/// Methods that only find out what there is. Lists are filtered instead.
const DISCOVERY: [&str; 6] = [
    "server/discover",
    "ping",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
];

/// Enforces rules and a lock, and keeps an audit log, for the host that it is an interceptor of.
///
/// Clones are cheap and share their state. To reload, give a clone the new rules or lock.
#[derive(Clone, Default)]
#[must_use]
pub struct Control {
    judge: Judge,
    audit: Option<AuditLog>,
    approvers: Approvers,
    rounds: Rounds,
    shared: Option<Arc<dyn StateStore>>,
}

enum Admission {
    Allowed {
        in_flight: Option<InFlight>,
        /// Whether a budget in the shared store applies.
        is_shared: bool,
    },
    /// The form that the caller must answer first.
    Asking(Outcome),
}

impl Control {
    /// It allows everything, and records nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the rules. A limit that the earlier rules had too keeps its state.
    pub fn rules(mut self, rules: Rules) -> Self {
        self.judge.budgets = Arc::new(self.judge.budgets.reloaded(&rules));
        self.judge.rules = Some(Arc::new(rules));
        self
    }

    /// Withholds the tools and instructions that are not as `lock` has them.
    pub fn lock(mut self, lock: Lock) -> Self {
        self.judge.pins = Some(Arc::new(Pins::new(lock)));
        self
    }

    /// Records each decision and outcome.
    pub fn audit(self, log: AuditLog) -> Self {
        Self { audit: Some(log), ..self }
    }

    /// Has `approver` answer every `ask`, in place of `approval.url`. Its future is dropped when
    /// `approval.timeout` has passed, or the call is given up.
    pub fn approver<F>(mut self, approver: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        self.approvers.handler = Some(Arc::new(move |call| Box::pin(approver(call))));
        self
    }

    /// With no approver and no `approval.url`, puts an `ask` to the caller's form handler, which at
    /// a gateway is its client. Use it only where a person answers forms.
    pub fn ask_callers(mut self) -> Self {
        self.approvers.asks_callers = true;
        self
    }

    /// Keeps `calls` budgets and approvals in `store`, so that they hold across replicas.
    pub fn shared_state(mut self, store: Arc<dyn StateStore>) -> Self {
        self.judge.budgets = Arc::new(self.judge.budgets.shared());
        Self { rounds: Rounds(Arc::clone(&store)), shared: Some(store), ..self }
    }

    /// What the rules say about a request, or `None` if there are none. This asks no approver,
    /// spends nothing and records nothing.
    ///
    /// # Errors
    ///
    /// The lock denies it, or the tool's definition is needed and can't be had.
    pub async fn dry_run(
        &self,
        invocation: &mut Invocation<'_>,
    ) -> Result<Option<Decision<'_>>, Error> {
        self.normalize(invocation)?;
        self.judge.decide(invocation).await
    }

    async fn run(&self, mut invocation: Invocation<'_>) -> Result<Outcome, Error> {
        self.normalize(&mut invocation)?;
        let mut grant = Grant::new();
        if let Some(ticket) = invocation.request_state() {
            match Box::pin(self.rounds.redeem(&ticket, &mut invocation)).await {
                Ok(redeemed) => grant = redeemed,
                Err(error) => {
                    let mut entry = Entry::new(self.audit.as_ref(), &invocation, &grant.call_id);
                    return Err(Box::pin(entry.refused(error)).await);
                }
            }
        }
        // A completion comes with each key that is typed, so it is neither charged nor recorded.
        let is_completion = invocation.method() == COMPLETE;
        grant.is_paid |= is_completion;
        let mut entry = Entry::new(self.audit.as_ref(), &invocation, &grant.call_id);
        let admission = self.admit(&mut invocation, &mut grant, &mut entry).await;
        let (in_flight, is_shared) = match admission {
            Ok(Admission::Allowed { in_flight, is_shared }) => (in_flight, is_shared),
            Ok(Admission::Asking(form)) => {
                entry.discard();
                return Ok(form);
            }
            Err(error) => return Err(entry.refused(error).await),
        };
        match &grant.approval {
            None if is_completion => entry.discard(),
            approval => entry.allowed(approval.as_ref().and_then(|it| it.by.as_deref())).await?,
        }
        let binding = invocation.returns_input().then(|| Binding::of(&invocation));
        let outcome = invocation.proceed().await;
        drop(in_flight);
        let outcome = entry.ended(outcome).await?;
        match (binding, outcome.result()) {
            (Some(binding), Some(interim)) if outcome.needs_input() => {
                // Its id alone is not worth a trip to a shared store.
                let is_kept = self.shared.is_none() || is_shared || grant.approval.is_some();
                Box::pin(self.rounds.seal(interim, binding, is_kept.then_some(grant))).await
            }
            _ => Ok(outcome),
        }
    }

    /// Makes what is judged and recorded the very text that is sent.
    fn normalize(&self, invocation: &mut Invocation) -> Result<(), Error> {
        // A completion may name a template, which the server knows only as it is written.
        if self.judge.rules.is_some()
            && invocation.kind() == Some(ItemKind::Resource)
            && let Some(uri) = invocation.name()
            && !(invocation.method() == COMPLETE && uri.contains('{'))
        {
            invocation.set_name(&normalize_uri(uri));
        }
        // On stdio line ends are dropped, which would change the hash.
        if self.audit.is_some()
            && let Some(json) = invocation.arguments().map(RawValue::get)
            && (json.contains('\n') || json.contains('\r'))
            && let Ok(line) = RawValue::from_string(json.replace(['\n', '\r'], ""))
        {
            invocation.set_arguments(line)?;
        }
        Ok(())
    }

    /// lock and rules → approval → limits
    async fn admit<'c>(
        &'c self,
        invocation: &mut Invocation<'_>,
        grant: &mut Grant,
        entry: &mut Entry<'c>,
    ) -> Result<Admission, Error> {
        let (Some(decision), Some(rules)) =
            (self.judge.decide(invocation).await?, &self.judge.rules)
        else {
            return Ok(Admission::Allowed { in_flight: None, is_shared: false });
        };
        entry.decided_by(decision.rule);
        if decision.effect == Effect::Deny {
            return Err(denial(&decision, None));
        }
        let (charge, store) = (self.judge.charge(invocation).await?, self.shared.as_deref());
        if decision.effect == Effect::Ask && grant.approval.is_none() {
            // Nobody should be asked about a call that a limit would stop.
            if !grant.is_paid {
                limits::check(&charge, store).await?;
            }
            let (call, settings) =
                (Call::new(invocation, &grant.call_id, decision.rule), rules.approval());
            // A call that waited here would never get an answer that goes to another replica.
            if store.is_some() && self.approvers.can_ask_in_round(invocation, settings) {
                let asking = self.rounds.ask(invocation, &call, grant, settings.timeout);
                return Box::pin(asking).await.map(Admission::Asking);
            }
            grant.approval = Some(Box::pin(self.approvers.ask(invocation, call, settings)).await?);
        }
        if let Some(refusal) = grant.approval.as_ref().and_then(Verdict::refusal) {
            return Err(denial(&decision, Some(&refusal)));
        }
        let in_flight = match std::mem::replace(&mut grant.is_paid, true) {
            true => limits::resume(&charge)?,
            false => limits::spend(&charge, store).await?,
        };
        let is_shared = !charge.shared_budgets().is_empty();
        Ok(Admission::Allowed { in_flight: Some(in_flight), is_shared })
    }
}

impl Interceptor for Control {
    fn intercept<'a>(
        &'a self,
        invocation: Invocation<'a>,
    ) -> BoxFuture<'a, Result<Outcome, Error>> {
        if !DISCOVERY.contains(&invocation.method()) {
            return Box::pin(self.run(invocation));
        }
        let checked = match invocation.name() {
            Some(_) => self.judge.check_lookup(&invocation),
            None => self.judge.check_server(&invocation),
        };
        match checked {
            Ok(()) => invocation.proceed(),
            // A server that is denied is no failure in a catalogue.
            Err(hidden) => Box::pin(std::future::ready(invocation.empty_list().ok_or(hidden))),
        }
    }

    fn shows(&self, entry: &ListEntry<'_>) -> bool {
        self.judge.shows(entry)
    }

    fn shows_instructions(&self, _: &Identity, server_id: &str, instructions: &str) -> bool {
        self.judge.pins.as_ref().is_none_or(|it| it.accept_instructions(server_id, instructions))
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control")
            .field("has_rules", &self.judge.rules.is_some())
            .field("has_lock", &self.judge.pins.is_some())
            .field("audit", &self.audit)
            .finish_non_exhaustive()
    }
}
