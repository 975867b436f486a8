//! Limits on the rate of calls and on calls in flight.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::conditions::Fit;
use crate::ledger::Ledger;
use crate::request::{HintsNeeded, Request, Subject};
use crate::rules::{Rules, Terms};

/// Nobody knows when a call in flight will end.
const RETRY_WHEN_BUSY: Duration = Duration::from_secs(1);

/// The state of a file's limits. It is handed the time, and takes bounded memory.
#[derive(Default)]
pub struct Budgets {
    limits: Vec<(String, Arc<Budget>)>,
}

struct Budget {
    terms: Terms,
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The ledger's time zero: when it was first used.
    epoch: Option<Instant>,
    ledger: Ledger,
    in_flight: HashMap<u64, u32>,
}

impl Budgets {
    /// Full budgets for the limits of `rules`.
    pub fn new(rules: &Rules) -> Self {
        Self::default().reloaded(rules)
    }

    /// Budgets for new `rules`. A limit that has not changed shares its state with this one's,
    /// even if it has moved or has another id.
    #[must_use]
    pub fn reloaded(&self, rules: &Rules) -> Self {
        let mut unused: Vec<_> = self.limits.iter().map(|(_, budget)| budget).rev().collect();
        let limits = rules.limits.iter().map(|limit| {
            let budget = match unused.iter().rposition(|old| old.terms == limit.terms) {
                Some(index) => Arc::clone(unused.remove(index)),
                None => Arc::new(Budget {
                    terms: limit.terms.clone(),
                    hasher: RandomState::new(),
                    state: Mutex::default(),
                }),
            };
            (limit.label.id.clone(), budget)
        });
        Self { limits: limits.collect() }
    }

    /// The budgets that `request` draws on.
    ///
    /// # Errors
    ///
    /// A limit tests hints, and the request has none yet.
    pub fn matching(&self, request: &Request) -> Result<Charge<'_>, HintsNeeded> {
        let mut parts = Vec::new();
        for (id, budget) in &self.limits {
            if budget.terms.conditions.fit(request)? != Fit::No {
                parts.push(Part { id, budget, key: budget.key(request) });
            }
        }
        // The order of locking, which must be the same before and after a reload.
        parts.sort_by_key(|part| Arc::as_ptr(part.budget));
        Ok(Charge(parts))
    }
}

impl Budget {
    fn key(&self, request: &Request) -> u64 {
        let [agent, user, server, tool] = self.terms.per;
        // A caller can spell one resource in endless ways.
        let subject = match request.subject {
            Subject::Resource(_) | Subject::Template(_) => Subject::Resource(""),
            named => named,
        };
        self.hasher.hash_one((
            agent.then_some(request.agent),
            user.then_some(request.user.map(|(id, _)| id)),
            (server || tool).then_some(request.server),
            tool.then_some(subject),
        ))
    }
}

/// The budgets that one request draws on. It is charged to all of them or to none.
#[derive(Debug)]
pub struct Charge<'b>(Vec<Part<'b>>);

struct Part<'b> {
    id: &'b str,
    budget: &'b Arc<Budget>,
    key: u64,
}

impl Charge<'_> {
    /// Tells whether [`spend`](Self::spend) would succeed, and spends nothing.
    ///
    /// # Errors
    ///
    /// Of the limits that are used up, the one with the longest wait.
    pub fn check(&self, now: Instant) -> Result<(), Exceeded> {
        longest(self.0.iter().map(|part| part.exceeded(&mut part.budget.state.lock(), Some(now))))
    }

    /// Spends a call, and takes a `concurrent` place.
    ///
    /// # Errors
    ///
    /// As for [`check`](Self::check).
    pub fn spend(&self, now: Instant) -> Result<InFlight, Exceeded> {
        self.take(Some(now))
    }

    /// Takes only a `concurrent` place, for a further round of a call that was paid for.
    ///
    /// # Errors
    ///
    /// As for [`check`](Self::check).
    pub fn resume(&self) -> Result<InFlight, Exceeded> {
        self.take(None)
    }

    fn take(&self, spend_at: Option<Instant>) -> Result<InFlight, Exceeded> {
        let mut locked: Vec<_> = self.0.iter().map(|it| (it, it.budget.state.lock())).collect();
        longest(locked.iter_mut().map(|(part, state)| part.exceeded(state, spend_at)))?;
        let mut places = Vec::new();
        for (part, state) in &mut locked {
            if let Some(after) = spend_at.and_then(|now| part.after_call(state, now)) {
                state.ledger.set(part.key, after.full_at, after.now);
            }
            if part.budget.terms.concurrent.is_some() {
                *state.in_flight.entry(part.key).or_default() += 1;
                places.push((Arc::clone(part.budget), part.key));
            }
        }
        Ok(InFlight(places))
    }
}

fn longest(waits: impl Iterator<Item = Option<Exceeded>>) -> Result<(), Exceeded> {
    let order =
        |a: &Exceeded, b: &Exceeded| (a.retry_after, &b.rule).cmp(&(b.retry_after, &a.rule));
    waits.flatten().max_by(order).map_or(Ok(()), Err)
}

/// A rate's budget as it would be after one more call, in the ledger's time.
struct AfterCall {
    now: u64,
    full_at: u64,
    overdrawn_by: u64,
}

impl Part<'_> {
    fn after_call(&self, state: &mut State, now: Instant) -> Option<AfterCall> {
        let (calls, every) = self.budget.terms.rate?;
        let epoch = *state.epoch.get_or_insert(now);
        let now = now.saturating_duration_since(epoch).as_nanos() as u64;
        let cost = ((every / calls).as_nanos() as u64).max(1);
        let full_at = state.ledger.full_at(self.key).max(now) + cost;
        let overdrawn_by = (full_at - now).saturating_sub(cost * u64::from(calls));
        Some(AfterCall { now, full_at, overdrawn_by })
    }

    fn exceeded(&self, state: &mut State, spend_at: Option<Instant>) -> Option<Exceeded> {
        let in_flight = state.in_flight.get(&self.key).copied().unwrap_or(0);
        let retry_after = match spend_at.and_then(|now| self.after_call(state, now)) {
            Some(after) if after.overdrawn_by > 0 => Duration::from_nanos(after.overdrawn_by),
            _ if in_flight >= self.budget.terms.concurrent? => RETRY_WHEN_BUSY,
            _ => return None,
        };
        Some(Exceeded { rule: self.id.to_owned(), retry_after })
    }
}

/// A call's `concurrent` places. Dropping it gives them back.
#[derive(Debug)]
#[must_use]
pub struct InFlight(Vec<(Arc<Budget>, u64)>);

impl Drop for InFlight {
    fn drop(&mut self) {
        for (budget, key) in &self.0 {
            if let Entry::Occupied(mut count) = budget.state.lock().in_flight.entry(*key) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
    }
}

/// A limit that allows no more calls for now.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exceeded {
    /// The limit's id, or its position among the limits, as in `#1`.
    pub rule: String,
    /// How long until a call can succeed.
    pub retry_after: Duration,
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.retry_after.as_secs_f64().ceil();
        write!(f, "the limit `{}` is used up; try again in {seconds} s", self.rule)
    }
}

impl std::error::Error for Exceeded {}

impl fmt::Debug for Budgets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.limits.iter().map(|(id, _)| id)).finish()
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.terms.fmt(f)
    }
}

impl fmt::Debug for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}
