//! Starts the next branch of the prefix tree when there is room for it.

use super::{Branch, Claim, Growing, Parked, Scheduler, Step, tree};
use crate::options::CacheLayout;

impl Scheduler<'_> {
    pub(super) fn claim_of(&self, sequences: &[usize]) -> Claim {
        Claim {
            lanes: sequences.len(),
            slots: sequences
                .iter()
                .map(|&sequence| 1 + usize::from(self.sequences[sequence].splits))
                .sum(),
            cells: sequences
                .iter()
                .map(|&sequence| self.output_cells[sequence].claimed)
                .sum(),
        }
    }

    /// The cells of a unified cache that are spoken for.
    pub(super) fn cells_taken(&self) -> usize {
        self.claimed.cells
            + self
                .parked
                .iter()
                .map(|kept| kept.tokens.len())
                .sum::<usize>()
    }

    /// Takes a claim if there is room for it, and for `cells` more, once `spared` is given up.
    fn try_claim(&mut self, claim: Claim, cells: usize, spared: Claim) -> bool {
        let has_lanes = self.claimed.lanes + claim.lanes <= self.limits.parallel;
        let slots_taken = self.claimed.slots + self.parked.len() + self.limits.spare_slots;
        let has_slots = slots_taken + claim.slots <= self.limits.slots + spared.slots;
        let has_cells = self.limits.layout == CacheLayout::Separate
            || self.cells_taken() + claim.cells + cells <= self.limits.cells + spared.cells;

        let fits = has_lanes && has_slots && has_cells;
        if fits {
            self.claimed.lanes += claim.lanes;
            self.claimed.slots += claim.slots;
            self.claimed.cells += claim.cells;
        }
        fits
    }

    /// Starts the next branch of the deepest fork, if there is room.
    pub(super) fn admit(&mut self) -> bool {
        let Some(fork) = self
            .forks
            .last()
            .filter(|_| self.growing.iter().all(|lane| lane.settled))
        else {
            return false;
        };

        let at = fork.at;
        // The last branch takes over the fork's own slot.
        let inherited = at.filter(|_| fork.branches.len() == 1);
        let mut spared = Claim {
            slots: usize::from(inherited.is_some()),
            ..Claim::default()
        };
        let mut settled = true;
        let mut kept = None;

        let admitted = match fork.branches.front() {
            None => false,
            Some(&Branch::Reply(sequence, _)) => {
                self.try_claim(self.claim_of(&[sequence]), 0, spared)
            }
            Some(&Branch::Edge(node)) => {
                let node = &self.tree.nodes[node];
                let cells = node.end - node.start;
                let whole = self.claim_of(&node.replies);
                let leaf = node.children.is_empty();

                if at.is_none() && leaf {
                    kept = self.parked.iter().position(|kept| {
                        Some(kept.dialogue) == self.sequences[node.sequence].dialogue
                    });
                }

                if let Some(index) = kept {
                    spared = Claim {
                        lanes: 0,
                        slots: 1,
                        cells: self.parked[index].tokens.len(),
                    };
                }

                settled = leaf && self.try_claim(whole, cells, spared);
                let is_single = leaf && whole.lanes == 1;
                settled
                    || (!is_single
                        && self.try_claim(
                            Claim {
                                lanes: 1,
                                slots: 1,
                                cells: 0,
                            },
                            cells,
                            spared,
                        ))
            }
        };

        let Some(branch) = self
            .forks
            .last_mut()
            .filter(|_| admitted)
            .and_then(|fork| fork.branches.pop_front())
        else {
            return false;
        };

        let kept = kept.map(|index| self.parked.remove(index));
        let slot = match (inherited, &kept) {
            (Some((slot, _)), _) | (_, &Some(Parked { slot, .. })) => slot,
            _ => self.copy(at.map(|(slot, _)| slot)),
        };

        match (branch, at) {
            (Branch::Edge(node), _) => {
                self.hold(node);
                let position = kept.map_or(self.tree.nodes[node].start, |kept| {
                    self.rewind(&kept, self.tree.nodes[node].sequence)
                });
                self.growing.push(Growing {
                    slot,
                    node,
                    position,
                    settled,
                });
            }
            (Branch::Reply(sequence, next), Some((_, node))) => {
                self.start(sequence, slot, node, next)
            }
            (Branch::Reply(..), None) => unreachable!("no prompt ends at the root"),
        }

        if let Some((_, node)) = inherited {
            self.forks.pop();
            self.claimed.slots -= 1;
            self.let_go(node);
        }

        true
    }

    /// Cuts a dialogue's cache back to what its next turn starts with, and gives that length.
    fn rewind(&mut self, kept: &Parked, sequence: usize) -> usize {
        let prompt = &self.sequences[sequence].tokens;
        // The last token is evaluated in any case, for its logits.
        let common = tree::common_length(&kept.tokens, &prompt[..prompt.len() - 1]);
        let length = if self.limits.rewinds || common == kept.tokens.len() {
            common
        } else {
            0
        };

        if length < kept.tokens.len() {
            self.steps.push_back(Step::Truncate {
                slot: kept.slot,
                length,
            });
        }

        length
    }
}
