//! Decides when to keep looking for a child's next reply rather than sleep until it comes.
//!
//! Waking a thread can take longer than a quick server takes to answer, and costs as much CPU as
//! that wait. So the reader stays awake for a moment after a reply, as long as that mostly pays.

use std::time::Duration;

pub(crate) const LINGER: Duration = Duration::from_micros(100);
/// A slow server costs one look in vain for this many reads.
const LONGEST_PAUSE: u32 = 1024;

#[derive(Default)]
pub(crate) struct Linger {
    /// How many reads the next look in vain would put the one after it off.
    pause: u32,
    reads_to_skip: u32,
}

impl Linger {
    /// Whether this read should look before it sleeps.
    pub(crate) fn is_due(&mut self) -> bool {
        let is_due = self.reads_to_skip == 0;
        self.reads_to_skip = self.reads_to_skip.saturating_sub(1);
        is_due
    }

    /// About five of these make up for one look in vain.
    pub(crate) fn paid(&mut self) {
        self.pause -= self.pause.div_ceil(8);
    }

    pub(crate) fn was_in_vain(&mut self) {
        self.pause = (self.pause * 2 + 1).min(LONGEST_PAUSE);
        self.reads_to_skip = self.pause;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100,000 reads look, if every `slow`th look is in vain.
    fn looks(linger: &mut Linger, slow: usize) -> usize {
        let mut looks = 0;
        for _ in 0..100_000 {
            if linger.is_due() {
                looks += 1;
                if looks % slow == 0 { linger.was_in_vain() } else { linger.paid() }
            }
        }
        looks
    }

    #[test]
    fn only_a_server_that_is_nearly_always_quick_is_waited_for_awake() {
        let mut linger = Linger::default();
        assert!(looks(&mut linger, 1) < 120);
        assert!(looks(&mut linger, 2) < 240);
        assert!(looks(&mut linger, 100) > 95_000);
    }
}
