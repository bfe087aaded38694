//! The context in which given tokens are read. Every batch is like a prompt's, so there is little to weigh.

use super::{Choice, Sizer};
use crate::engine::schedule::{Batching, Sequence, Tree};
use crate::options::{CacheLayout, Settings, Sharing};

/// A CPU is at its full rate with this many tokens in a batch.
const FULL_CPU_BATCH: usize = 256;

impl Sizer<'_> {
    /// Short passages go together, just enough of them to fill a batch.
    fn streams_for_reading(&self, sequences: &[Sequence]) -> u32 {
        let prompts = Tree::new(sequences, (0..sequences.len()).collect(), Some(1)).size();
        let tokens = prompts + sequences.iter().map(|own| own.room).sum::<usize>();
        let full_batch = match self.hardware.gpu {
            Some(_) => self.settings.batch_size as usize,
            None => FULL_CPU_BATCH,
        };

        (full_batch * sequences.len() / tokens).clamp(1, self.hardware.most_streams()) as u32
    }

    /// At most `rows` of a batch's tokens are scored. Attention stays as the settings have it, so that two models
    /// differ only in what the user varied.
    pub fn for_reading(&self, sequences: &[Sequence], rows: u32) -> Choice {
        let layout = match self.model.needs_separate_flash {
            true => CacheLayout::Separate,
            false => CacheLayout::Unified,
        };
        let settings = Settings {
            cache_layout: self.settings.cache_layout.or(Some(layout)),
            ..self.settings.clone()
        };

        let mut room = self.room.clone();
        for footprint in &mut room.footprints {
            footprint.fixed += footprint.logits_per_slot * f64::from(rows);
        }

        let streams = self.streams_for_reading(sequences);
        let sizer = Sizer {
            room: &room,
            settings: &settings,
            sharing: Sharing {
                parallel: self.sharing.parallel.or(Some(streams)),
                exact: false,
                ..self.sharing
            },
            // That keeps it from weighing plain attention against flash.
            timed: true,
            ..*self
        };

        let mut choice = sizer.choose(sequences, &Vec::from_iter(0..sequences.len()));
        choice.shape.flash = self.settings.flash_attn;
        choice.shape.scored_rows = rows;
        choice.limits.output_rows = rows as usize;
        choice.limits.batching = match choice.shape.layout {
            CacheLayout::Unified => Batching::Mixed,
            CacheLayout::Separate => Batching::PromptsFirst,
        };
        choice
    }
}
