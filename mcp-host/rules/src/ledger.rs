//! What the callers of one limit have spent, in bounded memory.
//!
//! A budget is one number, as in the generic cell rate algorithm: the time at which it is full
//! again. The `governor` crate does the same, but its table of keys has no bound, and it can't test
//! several limits before spending from any.

use std::collections::HashMap;

/// Budgets that are kept exactly. With the slots, a ledger takes at most about 11 MB.
const EXACT: usize = 200_000;
const SLOTS: usize = 1 << 18;

/// Times are nanoseconds, and keys are hashes that callers can't predict.
#[derive(Default)]
pub(crate) struct Ledger {
    full_at: HashMap<u64, u64>,
    /// The size at which `full_at` is next swept.
    sweep_at: usize,
    /// Evicted budgets, of which each slot has the emptiest. So eviction can charge a caller for
    /// another's calls, but never refills anyone.
    slots: Vec<u64>,
}

impl Ledger {
    pub(crate) fn full_at(&self, key: u64) -> u64 {
        let evicted = || self.slots.get(key as usize % SLOTS);
        self.full_at.get(&key).or_else(evicted).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, key: u64, full_at: u64, now: u64) {
        self.full_at.insert(key, full_at);
        if self.full_at.len() >= self.sweep_at {
            self.sweep(now);
        }
    }

    fn sweep(&mut self, now: u64) {
        let mut kept: Vec<_> = self.full_at.drain().filter(|(_, at)| *at > now).collect();
        if kept.len() > EXACT * 3 / 4 {
            // Those who have spent least go, since they cost their slot's other callers least.
            let evicted = kept.len() - EXACT / 2;
            kept.select_nth_unstable_by_key(evicted, |(_, at)| *at);
            self.slots.resize(SLOTS, 0);
            for (key, at) in kept.drain(..evicted) {
                let slot = &mut self.slots[key as usize % SLOTS];
                *slot = at.max(*slot);
            }
        }
        self.sweep_at = (kept.len() * 2).clamp(1024, EXACT);
        self.full_at.extend(kept);
        self.full_at.shrink_to(self.sweep_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_keys_take_bounded_room_and_none_is_refilled() {
        let mut ledger = Ledger::default();
        let keys = || (0..1_000_000_u64).map(|n| (n.wrapping_mul(0x9E37_79B9_7F4A_7C15), n + 1));
        keys().for_each(|(key, full_at)| ledger.set(key, full_at, 0));
        assert!(ledger.full_at.capacity() < 2 * EXACT, "{}", ledger.full_at.capacity());
        assert_eq!(ledger.slots.len(), SLOTS);
        assert!(keys().all(|(key, full_at)| ledger.full_at(key) >= full_at));
    }

    #[test]
    fn full_budgets_are_forgotten() {
        let mut ledger = Ledger::default();
        (0..100_000).for_each(|now| ledger.set(now, now + 10, now));
        assert!(ledger.full_at.len() <= 1024 && ledger.slots.is_empty());
    }
}
