//! Finds room for replies as they grow: in a larger cache if memory allows, or else in a later one.

use super::{Scheduler, Step};
use crate::options::CacheLayout;

impl Scheduler<'_> {
    /// A cache that is kept from a dialogue's last turn was sized for shorter prompts.
    pub(super) fn grow_for_prompts(&mut self) {
        let needs = self
            .sequences
            .iter()
            .zip(&self.output_cells)
            .map(|(sequence, output)| sequence.tokens.len() + output.claimed);
        let needed = match self.limits.layout {
            CacheLayout::Unified if !self.parked.is_empty() => needs.sum(),
            _ => needs.max().unwrap_or(0),
        };
        self.grow_to(needed.min(self.limits.most_cells));
    }

    /// Sees that every line's next tokens have cells, and says whether one had to be set aside for that.
    pub(super) fn make_room(&mut self) -> bool {
        let before = self.writing.len();
        let mut index = 0;

        while index < self.writing.len() {
            if self.find_cells_for(index) {
                index += 1;
                continue;
            }

            let lane = self.writing.remove(index);
            self.steps.push_back(Step::SetAside {
                line: lane.line,
                with_waiting_side: lane.side.is_some(),
            });
            self.release(lane.slot);
            self.give_back_claim(&lane);
            self.may_pause = false;
        }
        self.writing.len() < before
    }

    fn find_cells_for(&mut self, index: usize) -> bool {
        let lane = &self.writing[index];
        if self.limits.layout == CacheLayout::Separate {
            return self.grow_to(lane.position + lane.feed.len());
        }

        let sequence = lane.line.sequence;
        let own_lanes = self
            .writing
            .iter()
            .filter(|other| other.line.sequence == sequence);
        let needed =
            self.output_cells[sequence].used + own_lanes.map(|own| own.feed.len()).sum::<usize>();
        let extra = needed.saturating_sub(self.output_cells[sequence].claimed);
        while extra > 0 && !self.grow_to(self.cells_taken() + extra) {
            if !self.drop_parked() {
                return false;
            }
        }
        self.output_cells[sequence].claimed += extra;
        self.claimed.cells += extra;
        true
    }

    /// Whether the cache has this many cells, or can be given them. It doubles, so that copying stays cheap.
    pub(super) fn grow_to(&mut self, needed: usize) -> bool {
        if needed <= self.limits.cells {
            return true;
        }
        if needed > self.limits.most_cells {
            return false;
        }
        self.limits.cells = needed
            .max(2 * self.limits.cells)
            .min(self.limits.most_cells);

        // llama.cpp copies a fork only with the next batch, so the cache is moved before any new fork.
        self.steps.retain(|step| !matches!(step, Step::Grow { .. }));
        self.steps.push_front(Step::Grow {
            cells: self.limits.cells,
        });
        true
    }

    /// Gives up the cache of one dialogue, if any is kept.
    pub(super) fn drop_parked(&mut self) -> bool {
        let kept = self.parked.pop();
        kept.map(|kept| self.release(kept.slot)).is_some()
    }
}
