//! Places the weights and sizes the contexts for some work, which a dry run does with no weights loaded.

use crate::engine::outline::Description;
use crate::engine::protocol::{Work, WorkSize};
use crate::engine::schedule::{Limits, Sequence, Tree};
use crate::engine::shape::Shape;
use crate::engine::sizing::{self, Demand, Part, Sizer};
use crate::engine::weights::{Fitting, Placed, Weights};
use crate::options::{CacheLayout, Settings};
use anyhow::Result;

pub fn prompt_tokens(work: &Work, sequences: &[Sequence]) -> usize {
    Tree::new(
        sequences,
        (0..sequences.len()).collect(),
        (!work.sharing.no_reuse).then_some(1),
    )
    .size()
}

pub fn place<'a>(
    weights: &'a mut Weights,
    work: &Work,
    sequences: &[Sequence],
) -> Result<&'a mut Placed> {
    let fitting = match work.settings.offload.fits_replies() {
        true => Fitting::IfNeeded(Demand::of(sequences, &work.settings, work.sharing)),
        false => Fitting::Off,
    };
    weights.place(&work.settings, fitting)
}

pub fn plan(description: &Description, work: &Work, sequences: &[Sequence]) -> Result<Vec<Part>> {
    let Description {
        model,
        hardware,
        room,
    } = description;

    Sizer {
        model,
        hardware,
        room,
        settings: &work.settings,
        sharing: work.sharing,
        timed: work.timed,
    }
    .plan(sequences)
}

/// `-c` promises that one sequence can have that many tokens, though they are taken only when needed.
pub fn promised(settings: &Settings) -> Option<Shape> {
    settings.ctx_size.map(|cells| Shape::of(settings, cells, 1))
}

/// What `generate` would start with, with no weights loaded.
pub fn dry_run(weights: &mut Weights, work: &Work) -> Result<WorkSize> {
    let settings = &work.settings;
    let sequences: Vec<Sequence> = work.requests.iter().map(sizing::sequence_of).collect();
    let placed = place(weights, work, &sequences)?;
    let description = placed.describe(settings)?;
    let parts = plan(&description, work, &sequences)?;

    let cache_of = |shape: &Shape| description.room.memory_with(shape).cache;
    let shapes = parts
        .iter()
        .map(|part| part.choice.shape)
        .chain(promised(settings));
    let largest = shapes
        .max_by_key(cache_of)
        .unwrap_or(Shape::of(settings, 1, 1));

    let grown = |part: &Part| {
        let Limits {
            layout,
            parallel,
            most_cells,
            ..
        } = part.choice.limits;

        let sharers = if layout == CacheLayout::Unified {
            parallel
        } else {
            1
        };

        let context = work
            .requests
            .iter()
            .map(|request| request.context as usize)
            .max()
            .unwrap_or(0);

        cache_of(&Shape {
            cells: most_cells.min(context * sharers) as u32,
            ..part.choice.shape
        })
    };

    let evaluated = |part: &Part| {
        Tree::new(&sequences, part.sequences.clone(), part.choice.limits.grain).size() as u64
    };

    let memory = placed.forecast(settings, &largest)?;
    Ok(WorkSize {
        most_cache_bytes: parts.iter().map(grown).fold(memory.cache, u64::max),
        whereabouts: placed.whereabouts(&memory),
        memory,
        streams: parts
            .iter()
            .map(|part| part.choice.limits.parallel as u32)
            .max()
            .unwrap_or(0),
        prompt_tokens: parts.iter().map(evaluated).sum(),
        thinking_tokens: work
            .requests
            .iter()
            .map(|request| u64::from(sizing::most_thinking(request)))
            .sum(),
    })
}
