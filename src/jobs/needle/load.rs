//! A guess at a sweep's work, for the progress display.

use super::options::Design;
use super::results::NeedleResults;
use super::sweep::doubling_lengths;
use crate::progress::Load;
use crate::record::Layout;
use crate::run::Subject;

/// At about this length, attention costs as much as the rest of reading.
const DOUBLING_LENGTH: f64 = 16_384.0;
const QUESTION_TOKENS: f64 = 40.0;
const ANSWER_TOKENS: f64 = 20.0;
/// For a server that has not been asked yet.
const USUAL_CONTEXT: u32 = 32_768;

/// `lengths` has one for each prompt. Those of a shared haystack read it once between them.
pub fn of_prompts(lengths: &[u32], layout: Layout) -> Load {
    let effort = |&length: &u32| f64::from(length) * (1.0 + f64::from(length) / DOUBLING_LENGTH);
    let prompts = lengths.len() as f64;

    let read = match layout {
        Layout::Shared => lengths.iter().max().map_or(0.0, effort) + QUESTION_TOKENS * prompts,
        Layout::Isolated => lengths.iter().map(effort).sum(),
    };
    Load {
        read,
        written_alone: 0.0,
        written_together: ANSWER_TOKENS * prompts,
    }
}

/// Follow-up trials are left out, since no one knows yet whether there will be any.
pub fn of_sweep(subject: &Subject, design: &Design) -> Load {
    subject.run.journal.results(|results: &NeedleResults| {
        let trained = subject
            .identity
            .as_ref()
            .and_then(|own| own.trained_context);
        let given = subject
            .settings()
            .ok()
            .and_then(|own| own.settings.ctx_size);
        let known = design
            .lengths
            .as_ref()
            .or(results.lengths.get(&subject.key()));
        let lengths = known
            .cloned()
            .unwrap_or_else(|| doubling_lengths(given.or(trained).unwrap_or(USUAL_CONTEXT)));

        let of_task = |&task| {
            let grid =
                lengths.repeat(design.depths(task).len() + usize::from(design.has_controls(task)));
            let asked = results.of(subject.position, task).count();
            let trials_left = f64::from(design.trials) - asked as f64 / grid.len().max(1) as f64;
            of_prompts(&grid, design.layout(task)) * trials_left.max(0.0)
        };
        design.tasks.iter().map(of_task).sum()
    })
}
