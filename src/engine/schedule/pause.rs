//! Breaks off a round of dialogues, so that those that have ended their turn can bring the next one.
//!
//! Otherwise every round would last as long as its longest reply, in a batch that gets ever emptier.

use super::{Parked, Scheduler};

/// Turns that end within this many batches of one another come back together.
const PATIENCE: usize = 24;

impl Scheduler<'_> {
    /// Whether the round was broken off. The unfinished replies are then parked, each under its dialogue.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub(super) fn pause_if_that_pays(&mut self) -> bool {
        let is_thinning = !self.writing.is_empty()
            && 4 * self.writing.len() <= 3 * self.limits.parallel.min(self.sequences.len());
        let all_started =
            self.growing.is_empty() && self.forks.iter().all(|fork| fork.branches.is_empty());
        if !(self.may_pause && is_thinning && all_started) {
            return false;
        }

        self.thin_batches += 1;
        if self.thin_batches <= PATIENCE {
            return false;
        }

        for lane in std::mem::take(&mut self.writing) {
            let sequence = &self.sequences[lane.line.sequence];
            let tokens = [sequence.tokens.as_slice(), &lane.written].concat();
            self.parked.extend(sequence.dialogue.map(|dialogue| Parked {
                dialogue,
                slot: lane.slot,
                tokens,
            }));
        }

        self.paused = true;
        true
    }
}
