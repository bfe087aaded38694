//! Keeps the sequences that generate side by side.
//!
//! With separate caches llama.cpp decodes together only slots that follow one another. Each gap would cost
//! another pass over the weights in every batch, where closing it costs one copy of a cache.

use std::ops::Range;

use super::{Feed, Scheduler, Slot, Step};
use crate::options::CacheLayout;

impl Scheduler<'_> {
    /// Moves the slots of a batch of output next to one another, and puts the batch in their order.
    pub(super) fn gather(&mut self, mut feeds: Vec<Feed>) -> Vec<Feed> {
        if self.limits.layout == CacheLayout::Separate
            && feeds
                .iter()
                .all(|feed| !feed.prompt || feed.tokens.len() == 1)
        {
            let range = self.fullest_range(&feeds);

            while let Some(outside) = feeds.iter().position(|feed| !range.contains(&feed.slot)) {
                let Some(gap) = self.clear_a_gap(&range, &feeds) else {
                    break;
                };
                self.move_slot(feeds[outside].slot, gap);
                feeds[outside].slot = gap;
            }
        }

        feeds.sort_by_key(|feed| feed.slot);
        feeds
    }

    /// Of the ranges with a slot for each feed, the first that already has the most of them.
    fn fullest_range(&self, feeds: &[Feed]) -> Range<Slot> {
        let width = feeds.len() as Slot;
        let ranges = (0..=self.limits.slots as Slot - width).map(|start| start..start + width);
        let outside = |range: &Range<Slot>| {
            feeds
                .iter()
                .filter(|feed| !range.contains(&feed.slot))
                .count()
        };

        ranges.min_by_key(outside).unwrap_or(0..width)
    }

    /// A free slot in the range. If idle sequences fill its gaps, one of them is moved out.
    fn clear_a_gap(&mut self, range: &Range<Slot>, feeds: &[Feed]) -> Option<Slot> {
        if let Some(&free) = self.free.range(range.clone()).next() {
            return Some(free);
        }

        let idle = range
            .clone()
            .find(|&slot| feeds.iter().all(|feed| feed.slot != slot))?;
        let spare = *self.free.last()?;
        self.move_slot(idle, spare);
        Some(idle)
    }

    fn move_slot(&mut self, from: Slot, to: Slot) {
        self.free.remove(&to);
        self.steps.push_back(Step::Fork { from, to });
        self.release(from);

        let waiting = self
            .forks
            .iter_mut()
            .filter_map(|fork| fork.at.as_mut().map(|(slot, _)| slot));
        let reading = self.growing.iter_mut().map(|lane| &mut lane.slot);
        let writing = self.writing.iter_mut().map(|lane| &mut lane.slot);
        let parked = self.parked.iter_mut().map(|kept| &mut kept.slot);
        for slot in waiting
            .chain(reading)
            .chain(writing)
            .chain(parked)
            .filter(|slot| **slot == from)
        {
            *slot = to;
        }
    }
}
