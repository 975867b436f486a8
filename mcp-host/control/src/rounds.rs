//! Calls that went back to their caller with `input_required`, and may go on without being approved
//! or paid for again. The caller holds a ticket, which is put before the server's own state.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_host::{Error, ErrorKind, Invocation, Outcome, RawObject};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::approval::Verdict;

const PREFIX: &str = "mcp-host-round.";
/// A round that is forgotten is judged as a new call.
const KEPT: usize = 16_384;
const LIFETIME: Duration = Duration::from_secs(3600);
/// The further rounds that one grant covers.
const ROUNDS: u32 = 32;

/// What a call has been granted so far.
pub(crate) struct Grant {
    pub(crate) call_id: String,
    pub(crate) is_paid: bool,
    pub(crate) approval: Option<Verdict>,
    /// How often it has been sealed.
    rounds: u32,
    /// Set when it is first sealed.
    expires: Option<Instant>,
}

impl Grant {
    pub(crate) fn new(call_id: String) -> Self {
        Self { call_id, is_paid: false, approval: None, rounds: 0, expires: None }
    }

    fn is_valid(&self) -> bool {
        self.rounds <= ROUNDS && self.expires.is_some_and(|end| end > Instant::now())
    }
}

#[derive(Default)]
pub(crate) struct Rounds(Mutex<Open>);

#[derive(Default)]
struct Open {
    next: u64,
    by_number: BTreeMap<u64, Round>,
}

struct Round {
    /// Of the call and the whole state.
    seal: [u8; 32],
    grant: Grant,
}

/// A hash of who calls what, with which arguments.
pub(crate) struct Binding(Sha256);

impl Binding {
    pub(crate) fn of(invocation: &Invocation) -> Self {
        let identity = invocation.identity();
        let parts = [
            identity.agent_id(),
            identity.user().map(|user| user.id()),
            Some(invocation.server_id()),
            Some(invocation.method()),
            invocation.name(),
            invocation.arguments().map(RawValue::get),
        ];
        let mut hash = Sha256::new();
        for part in parts {
            hash.update(part.map_or(usize::MAX, str::len).to_le_bytes());
            hash.update(part.unwrap_or_default());
        }
        Self(hash)
    }

    fn seal(self, state: &str) -> [u8; 32] {
        self.0.chain_update(state).finalize().into()
    }
}

impl Rounds {
    /// Leaves the server's own state in the request, and gives what its ticket stands for, once.
    pub(crate) fn redeem(&self, invocation: &mut Invocation) -> Option<Grant> {
        let state = invocation.request_state()?;
        let mut parts = state.strip_prefix(PREFIX)?.splitn(3, '.');
        let (number, _secret) = (parts.next()?.parse().ok()?, parts.next()?);
        invocation.set_request_state(parts.next());
        let seal = Binding::of(invocation).seal(&state);
        let mut open = self.0.lock();
        open.by_number.get(&number).filter(|it| it.seal == seal)?;
        open.by_number.remove(&number).map(|round| round.grant).filter(Grant::is_valid)
    }

    /// `interim` with a ticket for the next round.
    pub(crate) fn seal(
        &self,
        interim: &RawValue,
        binding: Binding,
        mut grant: Grant,
    ) -> Result<Outcome, Error> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| {
            Error::new(ErrorKind::Overloaded, format!("there is no randomness: {error}"))
        })?;
        let mut result = RawObject::parse(interim).unwrap_or_default();
        let own = result.get_as::<String>("requestState").map(|own| format!(".{own}"));
        let number = {
            let mut open = self.0.lock();
            open.next += 1;
            open.next
        };
        let (secret, own) = (u128::from_le_bytes(secret), own.unwrap_or_default());
        let state = format!("{PREFIX}{number}.{secret:x}{own}");
        grant.rounds += 1;
        grant.expires.get_or_insert_with(|| Instant::now() + LIFETIME);
        let round = Round { seal: binding.seal(&state), grant };
        let _ = result.insert("requestState", &state);
        let mut open = self.0.lock();
        open.by_number.insert(number, round);
        if open.by_number.len() > KEPT {
            open.by_number.pop_first();
        }
        drop(open);
        Outcome::new(result)
    }
}
