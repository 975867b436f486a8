//! The attempts at one request. Every rule about sending again is here.
//!
//! A request is sent again only if it was not sent, was refused before it ran, or is read-only,
//! and then once for each cause.

use std::sync::Arc;

use mcp_host_core::{Cause, TransportKind};

use super::fault::Remedy;
use super::lane::Standing;
use super::{Fault, Lease, Target};
use crate::agent::Slot;
use crate::caller::Pass;
use crate::quota::Share;
use crate::{Caller, Error, ErrorKind};

/// The remedies that have been tried, one bit each.
#[derive(Default)]
pub(super) struct Repairs(u8);

impl Repairs {
    fn is_first(&mut self, remedy: Remedy) -> bool {
        let (bit, tried) = (1 << remedy as u8, self.0);
        self.0 |= bit;
        remedy != Remedy::None && tried & bit == 0
    }

    /// Gets a better token if that is what `fault` calls for. Otherwise it returns the error.
    pub(super) async fn authorize(
        &mut self,
        target: &Target,
        pass: &Pass,
        fault: Fault,
    ) -> Result<(), Error> {
        let may_help =
            matches!(fault.remedy, Remedy::Authorize | Remedy::StepUp) && pass.uses_oauth();
        let (true, Some(refusal)) = (may_help && self.is_first(fault.remedy), &fault.transport)
        else {
            return Err(fault.error);
        };
        let Some(credentials) = target.credentials() else { return Err(fault.error) };
        credentials.recover(refusal, fault.token.as_ref()).await.map_err(|failure| {
            let unmended = target.auth_error(&failure, &pass.caller);
            fault
                .error
                .and(unmended.reason())
                .with(|details| details.needs_login = unmended.needs_login())
        })
    }
}

pub(crate) struct Attempts<'a> {
    caller: &'a Caller,
    pub(crate) target: Arc<Target>,
    pub(crate) pass: Pass,
    repairs: Repairs,
    in_flight: Option<Share>,
    /// Whether the request carries answers, which are for the server that asked and no other.
    is_answering: bool,
}

impl<'a> Attempts<'a> {
    /// Works out where the request goes, and with which headers. `slot` may predate a reload.
    pub(crate) fn new(caller: &'a Caller, slot: &Slot) -> Result<Self, Error> {
        let target = caller.target(slot)?;
        let shared = target.shared();
        let in_flight = shared.calls.take().ok_or_else(|| {
            let limit = shared.limits.requests_in_flight;
            let message =
                format!("the host is at its limit of {limit} requests (`requests_in_flight`)");
            target.error(ErrorKind::Overloaded, message)
        })?;
        let pass = caller.pass(&target)?;
        Ok(Self {
            caller,
            target,
            pass,
            repairs: Repairs::default(),
            in_flight: Some(in_flight),
            is_answering: false,
        })
    }

    /// Stops counting as a call in flight, for a request that stays open.
    pub(crate) fn linger(&mut self) {
        self.in_flight = None;
    }

    /// Goes on after a round of questions, with every remedy allowed again.
    pub(crate) fn next_round(&mut self) {
        (self.repairs, self.is_answering) = (Repairs::default(), true);
    }

    /// A session for the next attempt.
    pub(crate) async fn lease(&mut self) -> Result<Lease, Error> {
        let lease = match self.standing(false) {
            Standing::Ready(lease) => lease,
            // Boxed, to keep the future of every call small.
            other => Box::pin(self.connect(other)).await?,
        };
        if self.target.tenant.watchers.exist() {
            lease.want_changes();
        }
        Ok(lease)
    }

    fn standing(&self, is_resolved_afresh: bool) -> Standing {
        let lane = self.target.lane(&self.pass.key);
        lane.map_or(Standing::Gone, |lane| lane.enter(&self.pass, is_resolved_afresh))
    }

    async fn connect(&mut self, mut standing: Standing) -> Result<Lease, Error> {
        loop {
            standing = match standing {
                Standing::Ready(lease) => return Ok(lease),
                Standing::Held(error) => return Err(error),
                Standing::Waiting(user, mut attempt) => {
                    let outcome =
                        attempt.wait_for(Option::is_some).await.ok().and_then(|o| o.clone());
                    match outcome {
                        Some(outcome) => return outcome.map(|session| Lease::new(session, user)),
                        None if self.is_superseded() => Standing::Gone,
                        None => {
                            return Err(self
                                .target
                                .error(ErrorKind::Connect, "connecting broke off"));
                        }
                    }
                }
                Standing::Due => {
                    self.target.tenant.refresh_server(self.target.id());
                    self.reroute()?;
                    self.standing(true)
                }
                Standing::Gone => {
                    self.reroute()?;
                    self.target.shared().lanes.enter(&self.target, &self.pass)?
                }
            }
        }
    }

    fn is_superseded(&self) -> bool {
        self.target.retired.is_cancelled() || self.target.shared().stop.is_cancelled()
    }

    /// Follows the entry to its new target, if it has been resolved again.
    fn reroute(&mut self) -> Result<(), Error> {
        if self.is_superseded() {
            let table = self.caller.table()?;
            if self.is_answering {
                let message = "its connection ended and its entry changed while it was asking";
                return Err(self.target.error(ErrorKind::Connect, message));
            }
            self.target = Arc::clone(table.require(self.target.id())?.ready()?);
            self.pass = self.caller.pass(&self.target)?;
        }
        Ok(())
    }

    /// Makes ready for another attempt after `fault`, or returns the error if none is allowed.
    pub(crate) async fn repair(&mut self, lease: &Lease, fault: Fault) -> Result<(), Error> {
        if fault.suggests_other_era(lease.version()) {
            lease.link.note_forgotten();
            lease.lane().abandon(lease);
        }
        // Before 2026-07-28 those codes were any server's to use, also after a tool had run.
        let is_modern_only = matches!(fault.remedy, Remedy::Relist | Remedy::Renegotiate);
        if is_modern_only && !lease.version().is_modern() {
            return Err(fault.error);
        }
        lease.lane().hold_off(&fault.error);
        if fault.ends_session() {
            lease.link.note(&fault);
            lease.lane().note_crash(lease, &fault);
            lease.lane().abandon(lease);
        }
        // When a POST breaks, the stream of its session may have too, without our knowing yet.
        if lease.link.kind == TransportKind::Sse && fault.cause() == Some(Cause::Io) {
            lease.lane().abandon(lease);
        }
        match fault.remedy {
            Remedy::Authorize | Remedy::StepUp => {
                return Box::pin(self.repairs.authorize(&self.target, &self.pass, fault)).await;
            }
            Remedy::Relist => lease.lists.tools.forget(),
            Remedy::Renegotiate => *self.target.era.lock() = None,
            Remedy::None | Remedy::Send | Remedy::Repeat | Remedy::RenewSession => {}
        }
        let may_repeat =
            self.repairs.is_first(fault.remedy) && !self.target.shared().stop.is_cancelled();
        if may_repeat { Ok(()) } else { Err(fault.error) }
    }
}
