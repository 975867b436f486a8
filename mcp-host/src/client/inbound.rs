//! Ties a message that names no request, such as a question on a child's stdout, to one party.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::RequestId;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Hook;
use super::questions::Questions;
use crate::identity::Party;

/// For this long after a request is abandoned, the server may still ask or log on its behalf.
const AFTER_ABANDONING: Duration = Duration::from_secs(5);
/// For this long after answering a request, the server may still log about it.
const AFTER_ANSWERING: Duration = Duration::from_secs(1);
/// For this long after a task was last asked about, it may still be running and logging.
const AFTER_A_TASK: Duration = Duration::from_secs(3600);
const REMEMBERED_TASKS: usize = 4096;
const REMEMBERED_CANCELLATIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Inbound {
    state: Mutex<State>,
    cancellation: Notify,
}

#[derive(Default)]
struct State {
    /// By request id, which is also the order in which they were sent.
    requests: foldhash::HashMap<i64, (Party, Arc<dyn Hook>)>,
    /// Questions stay open for as long as any request of their party is in flight.
    questions: Vec<(Party, Arc<Questions>)>,
    /// By token, who hears a task's progress, and when some last came.
    tasks: HashMap<i64, (Arc<dyn Hook>, Option<Instant>)>,
    /// Whose each task is, the latest first.
    task_owners: VecDeque<(String, Party)>,
    with_tasks: Departures,
    abandoned: Departures,
    answered: Departures,
    /// The server's requests that are being answered, so that it can withdraw them.
    answering: HashMap<RequestId, CancellationToken>,
    /// Our requests that the server has cancelled.
    cancelled: VecDeque<i64>,
}

/// The parties whose requests have ended, and until when a message could still be theirs.
#[derive(Default)]
struct Departures {
    last: Option<(Party, Instant)>,
    others_until: Option<Instant>,
}

pub(super) enum Owner<T> {
    One(T),
    Nobody,
    Ambiguous,
}

impl Inbound {
    pub(super) fn enter(&self, id: i64, party: &Party, hook: &Arc<dyn Hook>) {
        self.state.lock().requests.insert(id, (Arc::clone(party), Arc::clone(hook)));
    }

    pub(super) fn leave(&self, id: i64, is_answered: bool) {
        let mut state = self.state.lock();
        let Some((party, _)) = state.requests.remove(&id) else { return };
        if let Some(at) = state.questions.iter().position(|(owner, _)| *owner == party)
            && state.requests.values().all(|(other, _)| *other != party)
        {
            state.questions.swap_remove(at).1.end();
        }
        if is_answered {
            state.answered.note(party, AFTER_ANSWERING);
        } else {
            state.abandoned.note(party, AFTER_ABANDONING);
        }
    }

    pub(super) fn has_request_before(&self, id: i64) -> bool {
        self.state.lock().requests.keys().any(|earlier| *earlier < id)
    }

    pub(super) fn keep_progress(&self, token: i64, hook: &Arc<dyn Hook>) {
        self.state.lock().tasks.insert(token, (Arc::clone(hook), None));
    }

    /// Notes progress under this token, and gives who hears it if it is a task's.
    pub(super) fn note_progress(&self, token: i64) -> Option<Arc<dyn Hook>> {
        let mut state = self.state.lock();
        let (hook, heard) = state.tasks.get_mut(&token)?;
        *heard = Some(Instant::now());
        Some(Arc::clone(hook))
    }

    pub(super) fn last_progress(&self, token: i64) -> Option<Instant> {
        self.state.lock().tasks.get(&token)?.1
    }

    pub(super) fn end_progress(&self, token: i64) {
        self.state.lock().tasks.remove(&token);
    }

    pub(super) fn claim_task(&self, id: &str, party: &Party) {
        let mut state = self.state.lock();
        state.with_tasks.note(Arc::clone(party), AFTER_A_TASK);
        state.task_owners.retain(|(known, _)| known != id);
        state.task_owners.truncate(REMEMBERED_TASKS - 1);
        state.task_owners.push_front((id.to_owned(), Arc::clone(party)));
    }

    /// The request that gets a log message, if it can only be about that request's party.
    pub(super) fn owner_of_log(&self) -> Option<Arc<dyn Hook>> {
        let state = self.state.lock();
        match state.sole_party() {
            Owner::One((party, hook))
                if !state.answered.has_other_than(party)
                    && !state.with_tasks.has_other_than(party) =>
            {
                Some(Arc::clone(hook))
            }
            _ => None,
        }
    }

    /// The request whose handlers get a question, and the open questions of its party.
    pub(super) fn owner_of_question(
        &self,
        task_id: Option<&str>,
    ) -> Owner<(Arc<dyn Hook>, Arc<Questions>)> {
        let mut state = self.state.lock();
        let (party, hook) = match state.sole_party() {
            Owner::One(request) => request.clone(),
            Owner::Nobody => return Owner::Nobody,
            Owner::Ambiguous => return Owner::Ambiguous,
        };
        if state.task_owners.iter().any(|(id, owner)| Some(&**id) == task_id && *owner != party) {
            return Owner::Ambiguous;
        }
        let questions = state.questions_of(&party).unwrap_or_else(|| {
            let questions = Arc::<Questions>::default();
            state.questions.push((party, Arc::clone(&questions)));
            questions
        });
        Owner::One((hook, questions))
    }

    pub(super) fn questions_of(&self, party: &Party) -> Option<Arc<Questions>> {
        self.state.lock().questions_of(party)
    }

    /// Returns a token that is cancelled if the server withdraws its request.
    pub(super) fn begin_answering(&self, id: RequestId) -> CancellationToken {
        self.state.lock().answering.entry(id).or_default().clone()
    }

    pub(super) fn end_answering(&self, id: &RequestId) {
        self.state.lock().answering.remove(id);
    }

    /// A legacy server withdraws a request of its own. A modern one ends one of ours.
    pub(super) fn cancel(&self, id: &RequestId) {
        let mut state = self.state.lock();
        if let Some(withdrawn) = state.answering.get(id) {
            withdrawn.cancel();
        } else if let Some(id) = id.as_number() {
            state.cancelled.truncate(REMEMBERED_CANCELLATIONS - 1);
            state.cancelled.push_front(id);
            self.cancellation.notify_waiters();
        }
    }

    /// Resolves when the server has cancelled our request `id`.
    pub(super) async fn cancelled(&self, id: i64) {
        loop {
            let next = self.cancellation.notified();
            if self.state.lock().cancelled.contains(&id) {
                return;
            }
            next.await;
        }
    }
}

impl State {
    /// The latest request, if all that a message could be about have one party.
    fn sole_party(&self) -> Owner<&(Party, Arc<dyn Hook>)> {
        let Some((_, latest)) = self.requests.iter().max_by_key(|(id, _)| **id) else {
            return Owner::Nobody;
        };
        let has_others = self.requests.values().any(|(party, _)| *party != latest.0);
        if has_others || self.abandoned.has_other_than(&latest.0) {
            return Owner::Ambiguous;
        }
        Owner::One(latest)
    }

    fn questions_of(&self, party: &Party) -> Option<Arc<Questions>> {
        let found = self.questions.iter().find(|(owner, _)| owner == party);
        found.map(|(_, questions)| Arc::clone(questions))
    }
}

impl Departures {
    fn note(&mut self, party: Party, lingers: Duration) {
        if let Some((_, until)) = self.last.as_ref().filter(|(last, _)| *last != party) {
            self.others_until = Some(*until);
        }
        self.last = Some((party, Instant::now() + lingers));
    }

    fn has_other_than(&self, party: &Party) -> bool {
        let until = match &self.last {
            Some((last, until)) if last != party => Some(*until),
            _ => self.others_until,
        };
        until.is_some_and(|until| Instant::now() < until)
    }
}
