//! What some work asks of the GPUs beside the weights.

use super::workload::Workload;
use crate::engine::schedule::Sequence;
use crate::engine::shape::Shape;
use crate::options::{CacheLayout, Settings, Sharing};

/// The contexts that a placement of the weights is judged by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Demand {
    /// If this fits beside all the weights, they stay on the GPUs.
    pub least: Shape,
    /// If some must go to the host anyway, room is left for this many cells, or a quarter of the GPUs' memory.
    pub wanted_cells: u32,
}

impl Demand {
    /// A model that is partly on the host gains more from this many streams than from a few more layers.
    const STREAMS: usize = 16;

    pub fn of(sequences: &[Sequence], settings: &Settings, sharing: Sharing) -> Demand {
        let work = Workload::new(
            sequences,
            (0..sequences.len()).collect(),
            (!sharing.no_reuse).then_some(1),
        );

        let reply = |sequence: &Sequence| {
            if sharing.is_exact() {
                sequence.room
            } else {
                sequence.expected
            }
        };
        let least = work.cells(CacheLayout::Separate, 1, reply).min(1 << 30) as u32;
        let least = least
            .max(settings.ctx_size.unwrap_or(0))
            .max(settings.offload.least_context());

        let streams = sharing
            .parallel
            .map_or(Demand::STREAMS, |asked| asked as usize)
            .min(work.len());
        let mean =
            (work.prompt_tokens() + work.sequences().map(reply).sum::<usize>()) / work.len().max(1);
        let others = (streams.saturating_sub(1) * mean).min(1 << 30) as u32;

        Demand {
            least: Shape::of(settings, least, 1),
            wanted_cells: least + others,
        }
    }
}
