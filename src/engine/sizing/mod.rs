//! Chooses the contexts that do some work soonest: their layout, streams, flash attention and cells.
//!
//! It is a pure function of a described model, described devices and the sequences. Each candidate that the memory
//! affords is priced by [`cost`], and the cheapest wins.

mod cost;
mod demand;
#[cfg(test)]
mod described;
mod reading;
mod room;
mod sequences;
#[cfg(test)]
mod tests;
mod workload;

use anyhow::{Result, ensure};

use super::schedule::{Batching, Limits, Sequence};
use super::shape::Shape;
use crate::options::{CacheLayout, Flash, Settings, Sharing};
pub use cost::{Dimensions, Hardware, Shares};
pub use demand::Demand;
use room::Allowance;
pub use room::{Footprint, Room};
pub use sequences::{most_thinking, resumed, sequence_of};
use workload::Workload;

/// llama.cpp's limit on sequences.
const MOST_SLOTS: usize = 256;
const STREAMS: [usize; 19] = [
    1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64,
];
/// `--exact` tries each width before it starts, and few kernels stay exact beyond this one.
const MOST_EXACT_STREAMS: usize = 8;
/// The cells that a reply of unknown length starts with.
pub const FIRST_ROOM: usize = 1024;
/// Where slots are dear, only prefixes of this many tokens are worth one to wait in.
const COARSE_GRAIN: usize = 256;
/// Costs this close are within the model's error, so the candidate with fewer streams wins.
const TIE: f64 = 1.015;

/// All that the choice depends on, beside the sequences.
pub struct Sizer<'a> {
    pub model: &'a Dimensions,
    pub hardware: &'a Hardware,
    pub room: &'a Room,
    pub settings: &'a Settings,
    pub sharing: Sharing,
    /// Prompt and output tokens must keep to different batches.
    pub timed: bool,
}

/// A context, and how the scheduler is to use it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub shape: Shape,
    pub limits: Limits,
    /// What the cost model expects the work to take.
    pub seconds: f64,
}

/// Sequences that run in one context.
#[derive(Clone, Debug)]
pub struct Part {
    pub sequences: Vec<usize>,
    pub choice: Choice,
}

#[derive(Clone, Copy)]
struct Candidate {
    layout: CacheLayout,
    flash: Flash,
    streams: usize,
}

impl Sizer<'_> {
    /// The parts of the work, the longest sequences first. Sequences of very different lengths get a context each if
    /// that pays for evaluating their shared prefix again.
    pub fn plan(&self, sequences: &[Sequence]) -> Result<Vec<Part>> {
        ensure!(
            !(self.sharing.exact && self.settings.cache_layout == Some(CacheLayout::Unified)),
            "--exact needs separate caches; leave out --cache-layout unified"
        );
        let classes = self.length_classes(sequences);

        // `best[end]` is the cheapest way to do the first `end` classes.
        let mut best: Vec<Vec<Part>> = vec![Vec::new()];
        for end in 1..=classes.len() {
            let ending_with = |start: usize| {
                let mut members = classes[start..end].concat();
                members.sort_unstable();
                let choice = self.choose(sequences, &members);
                [
                    best[start].as_slice(),
                    &[Part {
                        sequences: members,
                        choice,
                    }],
                ]
                .concat()
            };

            let seconds = |parts: &Vec<Part>| parts.iter().map(|part| part.choice.seconds).sum();
            best.push(cheapest((0..end).map(ending_with).collect(), seconds).unwrap_or_default());
        }

        Ok(best.pop().unwrap_or_default())
    }

    fn is_exact(&self) -> bool {
        self.sharing.is_exact()
    }

    /// The sequences by their expected length, to within a factor of two, the longest first.
    fn length_classes(&self, sequences: &[Sequence]) -> Vec<Vec<usize>> {
        // A haystack's rates and a dialogue's cache belong to one context.
        let inseparable =
            self.timed || sequences.iter().any(|sequence| sequence.dialogue.is_some());
        let class = |sequence: usize| {
            if inseparable {
                0
            } else {
                (sequences[sequence].tokens.len() + sequences[sequence].expected)
                    .max(256)
                    .ilog2()
            }
        };

        let mut all: Vec<usize> = (0..sequences.len()).collect();
        all.sort_by_key(|&sequence| std::cmp::Reverse(class(sequence)));
        all.chunk_by(|&a, &b| class(a) == class(b))
            .map(<[usize]>::to_vec)
            .collect()
    }

    fn choose(&self, sequences: &[Sequence], members: &[usize]) -> Choice {
        let grain = (!self.sharing.no_reuse).then(|| self.exact_grain().unwrap_or(1));
        let fine = Workload::new(sequences, members.to_vec(), grain);
        let coarse = std::cell::LazyCell::new(|| {
            Workload::new(sequences, members.to_vec(), Some(COARSE_GRAIN))
        });

        let afforded = |streams: usize| -> Vec<Choice> {
            let price = |candidate: Candidate| {
                let saves_slots = candidate.layout == CacheLayout::Separate && grain == Some(1);
                self.afford(&fine, candidate, Allowance::Comfortable)
                    .or_else(|| {
                        saves_slots
                            .then(|| self.afford(&coarse, candidate, Allowance::Comfortable))?
                    })
            };
            self.candidates(streams).filter_map(price).collect()
        };

        let most = if self.is_exact() {
            MOST_EXACT_STREAMS
        } else {
            self.hardware.most_streams()
        };

        let mut widths: Vec<usize> = STREAMS
            .into_iter()
            .filter(|&streams| streams <= most)
            .collect();

        let choices = match self.sharing.parallel {
            // What was asked for, or as near to it as the memory allows.
            Some(asked) => {
                let asked = (asked as usize).min(fine.len());
                (1..=asked)
                    .rev()
                    .map(afforded)
                    .find(|choices| !choices.is_empty())
                    .unwrap_or_default()
            }
            None => {
                // The counts that leave no short wave at the end.
                widths.extend(
                    (1..=4)
                        .map(|waves| fine.len().div_ceil(waves))
                        .filter(|&streams| streams <= most),
                );
                widths.retain(|&streams| streams <= fine.len());
                widths.sort_unstable();
                widths.dedup();
                widths.into_iter().flat_map(afforded).collect()
            }
        };

        cheapest(choices, |choice| choice.seconds).unwrap_or_else(|| self.last_resort(&fine))
    }

    /// One stream, in the shape that takes the least memory. Whether even that can be had shows when it is made.
    fn last_resort(&self, work: &Workload) -> Choice {
        let by_memory = |candidate: &Candidate| {
            let memory = self
                .room
                .memory_with(&self.shape(work, *candidate, |sequence| sequence.expected));
            memory.pools().map(|pool| pool.working).sum::<u64>()
        };
        let candidate = self
            .candidates(1)
            .min_by_key(by_memory)
            .expect("there is always a layout and an attention");

        self.afford(work, candidate, Allowance::Everything)
            .unwrap_or_else(|| {
                let mut shape = self.shape(work, candidate, |sequence| {
                    self.reply_room(sequence, sequence.planned_room().min(256))
                });
                let wanted = self
                    .shape(work, candidate, |sequence| self.planned_room(sequence))
                    .cells;
                shape.cells = self.room.largest(&shape, wanted, 0, Allowance::Everything);
                self.priced(work, candidate, shape, shape.cells, 256)
            })
    }

    fn candidates(&self, streams: usize) -> impl Iterator<Item = Candidate> {
        let layouts = match self.settings.cache_layout {
            _ if self.is_exact() => vec![CacheLayout::Separate],
            Some(layout) => vec![layout],
            None if self.model.needs_separate_flash => vec![CacheLayout::Separate],
            None => vec![CacheLayout::Unified, CacheLayout::Separate],
        };

        // A timed run's rates are read beside those of `dyno speed`, so it keeps llama.cpp's choice.
        let must_flash = self.settings.quantized_values() || self.model.needs_separate_flash;
        let flashes = match self.settings.flash_attn {
            Flash::Auto if must_flash => vec![Flash::Auto],
            Flash::Auto if self.is_exact() || !self.model.has_flash => vec![Flash::Off],
            Flash::Auto if !self.timed => vec![Flash::Auto, Flash::Off],
            chosen => vec![chosen],
        };

        layouts.into_iter().flat_map(move |layout| {
            flashes.clone().into_iter().map(move |flash| Candidate {
                layout,
                flash,
                streams,
            })
        })
    }

    /// Prompts share only whole chunks in exact mode, so these are as short as the device can bear.
    fn exact_grain(&self) -> Option<usize> {
        let bearable = if self.hardware.gpu.is_none() { 64 } else { 256 };
        self.is_exact().then(|| {
            self.settings
                .batch_size
                .min(self.settings.ubatch_size)
                .min(bearable) as usize
        })
    }

    /// Moving a sequence to another cache can change its rounding, so exact mode reserves the worst case.
    fn reply_room(&self, sequence: &Sequence, wanted: usize) -> usize {
        if self.is_exact() {
            sequence.room
        } else {
            wanted.min(sequence.room)
        }
    }

    /// The room in which most replies will end.
    fn planned_room(&self, sequence: &Sequence) -> usize {
        self.reply_room(sequence, sequence.planned_room())
    }

    fn shape(
        &self,
        work: &Workload,
        candidate: Candidate,
        reply: impl Fn(&Sequence) -> usize,
    ) -> Shape {
        let Candidate {
            layout,
            flash,
            streams,
        } = candidate;
        let kept = work.dialogues.min(4 * streams).saturating_sub(streams);
        let mut slots = (streams * work.slots_per_sequence + work.waiting_slots + kept)
            .min(work.len() * work.slots_per_sequence);
        slots += self.spare_slots(work, candidate);

        let cells = work
            .cells(layout, streams, reply)
            .next_multiple_of(256)
            .min(1 << 30);
        Shape {
            cells: cells as u32,
            slots: slots.min(MOST_SLOTS) as u32,
            layout,
            flash,
            scored_rows: 0,
        }
    }

    /// Separate caches need a free slot to move an idle sequence out from among those that generate.
    fn spare_slots(&self, work: &Workload, candidate: Candidate) -> usize {
        let waits = work.waiting_slots > 0 && work.len() > candidate.streams;
        let idles = waits || work.dialogues > 0 || work.slots_per_sequence > 1;
        usize::from(candidate.layout == CacheLayout::Separate && candidate.streams > 1 && idles)
    }

    /// None unless the memory has room for replies of the expected length.
    fn afford(
        &self,
        work: &Workload,
        candidate: Candidate,
        allowance: Allowance,
    ) -> Option<Choice> {
        let planned = self.shape(work, candidate, |sequence| self.planned_room(sequence));
        if !self.room.affords(&planned, allowance) {
            return None;
        }

        let longest = self.shape(work, candidate, |sequence| sequence.room).cells;
        // A dialogue's later turns may be of any length.
        let mut worst = if work.dialogues > 0 { 1 << 30 } else { longest };
        if candidate.layout == CacheLayout::Unified
            && candidate.streams > 1
            && self.settings.cache_layout.is_none()
        {
            // Every sequence pays for every cell. Replies far longer than expected are better off elsewhere.
            worst = worst.min(
                planned
                    .cells
                    .saturating_mul(if work.dialogues > 0 { 8 } else { 2 }),
            );
        }

        // Copying a long prompt's cache costs more than leaving it some room.
        let early = |sequence: &Sequence| {
            if sequence.expected == sequence.room {
                sequence.room
            } else {
                FIRST_ROOM.max(sequence.tokens.len() / 4)
            }
        };
        let mut first_room = work.sequences().map(early).max().unwrap_or(FIRST_ROOM);
        let mut start = self.shape(work, candidate, |sequence| {
            self.reply_room(sequence, self.planned_room(sequence).min(first_room))
        });

        if self.room.reach(&start, planned.cells, allowance) < planned.cells {
            start = planned;
            first_room = usize::MAX;
        }

        let whole = Shape {
            cells: longest,
            ..start
        };
        if longest <= worst.min(2 * start.cells) && self.room.affords(&whole, allowance) {
            start = whole;
        }

        Some(self.priced(
            work,
            candidate,
            start,
            self.room.reach(&start, worst, allowance),
            first_room,
        ))
    }

    fn priced(
        &self,
        work: &Workload,
        candidate: Candidate,
        shape: Shape,
        most_cells: u32,
        first_room: usize,
    ) -> Choice {
        let batching = match self.exact_grain() {
            Some(grain) => Batching::Exact { grain },
            None if self.timed => Batching::Timed,
            None if candidate.layout == CacheLayout::Unified && candidate.streams > 1 => {
                Batching::Mixed
            }
            None => Batching::PromptsFirst,
        };

        let limits = Limits {
            parallel: candidate.streams,
            slots: shape.slots as usize,
            spare_slots: self.spare_slots(work, candidate),
            layout: candidate.layout,
            cells: shape.cells as usize,
            most_cells: most_cells as usize,
            first_room,
            batch: self.settings.batch_size as usize,
            output_rows: usize::MAX,
            batching,
            grain: work.grain,
            rewinds: self.model.rewinds,
        };

        let pricing = cost::Pricing {
            model: self.model,
            hardware: self.hardware,
            shape,
            limits,
            ubatch_size: self.settings.ubatch_size as usize,
            cache_bytes: self.room.memory_with(&shape).cache as f64,
        };

        Choice {
            shape,
            limits,
            seconds: pricing.seconds(work),
        }
    }
}

/// The first of those that tie with the cheapest.
fn cheapest<T>(options: Vec<T>, seconds: impl Fn(&T) -> f64) -> Option<T> {
    let least = options.iter().map(&seconds).fold(f64::INFINITY, f64::min);
    options
        .into_iter()
        .find(|option| seconds(option) <= least * TIE)
}
