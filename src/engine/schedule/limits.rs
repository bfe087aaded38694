//! What a scheduler may use of a context.

use super::sequence::Sequence;
use crate::options::CacheLayout;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Batching {
    /// Prompt and output tokens fill batches together.
    Mixed,
    /// Each prompt goes alone, before any more output. Separate caches would cut a mixed batch into many passes.
    PromptsFirst,
    /// They never share a batch, so that each has a rate of its own.
    Timed,
    /// Prompts go alone, in chunks that end at multiples of `grain`, however the work is shared.
    Exact { grain: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub parallel: usize,
    pub slots: usize,
    /// Those of the slots that stay free, to move sequences through.
    pub spare_slots: usize,
    pub layout: CacheLayout,
    /// Cells in each separate cache, or in the unified one, where shared cells count once.
    pub cells: usize,
    /// What `cells` may grow to.
    pub most_cells: usize,
    /// The most cells that a reply is given before it has begun.
    pub first_room: usize,
    pub batch: usize,
    /// The most tokens of output in a batch.
    pub output_rows: usize,
    pub batching: Batching,
    /// Different prompts share only multiples of this many tokens; with None, nothing is shared.
    pub grain: Option<usize>,
    /// The cache can drop a tail.
    pub rewinds: bool,
}

impl Limits {
    /// A kept cache was made in other batches than a fresh prompt would be, so it is not exact.
    pub(super) fn keeps_cache_of(&self, sequence: &Sequence) -> bool {
        let is_exact = matches!(self.batching, Batching::Exact { .. });
        sequence.dialogue.is_some() && !sequence.splits && self.grain.is_some() && !is_exact
    }
}
