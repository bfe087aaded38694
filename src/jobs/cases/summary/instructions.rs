//! IFEval's four measures, and how each kind of instruction fared.

use std::collections::BTreeMap;

use serde::Serialize;

use super::reply_set::{ReplySet, Scored};
use crate::record::Followed;
use crate::stats::{self, Estimate};

#[derive(Serialize)]
pub struct InstructionSummary<'a> {
    /// Strictly and loosely, by prompt and by instruction, each with its name.
    pub measures: Vec<(&'static str, Estimate)>,
    /// Of those four, as many model cards give it.
    pub mean: Estimate,
    /// The times that each kind was strictly followed, and the times that it was asked for.
    pub by_kind: BTreeMap<&'a str, (usize, usize)>,
}

impl<'a> InstructionSummary<'a> {
    /// None if no scored case has instructions.
    pub fn of(set: &ReplySet<'a>) -> Option<InstructionSummary<'a>> {
        let all = Vec::from_iter(set.replies.iter().flat_map(Scored::instructions));
        let has_instructions = |case: &crate::pack::Case| !case.checks.instructions().is_empty();
        let cases = set.tallies(has_instructions, |_| true).len();

        let by_prompt = |pick: fn(&Followed) -> bool| {
            set.rate(has_instructions, |scored| {
                scored.instructions().iter().all(|(_, own)| pick(own))
            })
        };
        // The instructions of one prompt are not independent, so the interval counts prompts.
        let by_instruction = |pick: fn(&Followed) -> bool| {
            let followed = all.iter().filter(|(_, own)| pick(own)).count();
            set.stopping()
                .share(followed as f64 / all.len() as f64, cases)
        };

        let measures = vec![
            ("prompts, strict", by_prompt(|own| own.strictly)?),
            ("prompts, loose", by_prompt(|own| own.loosely)?),
            ("instructions, strict", by_instruction(|own| own.strictly)),
            ("instructions, loose", by_instruction(|own| own.loosely)),
        ];

        let mut by_kind: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
        for (id, own) in &all {
            let (followed, asked) = by_kind.entry(id).or_default();
            *followed += usize::from(own.strictly);
            *asked += 1;
        }

        let mean = stats::mean(&Vec::from_iter(measures.iter().map(|(_, own)| own.value)))?;
        Some(InstructionSummary {
            measures,
            mean: set.stopping().share(mean, cases),
            by_kind,
        })
    }
}
