//! Two sets of replies to the same cases, compared case by case.

use serde::Serialize;

use super::reply_set::{ReplySet, Tally};
use crate::stats::{Paired, Stopping};

#[derive(Serialize)]
pub struct Difference<'a> {
    pub paired: Paired,
    /// The cases whose share of passes rose, and those where it fell.
    pub better: Vec<&'a str>,
    pub worse: Vec<&'a str>,
}

impl<'a> Difference<'a> {
    /// None if no case has a score in both.
    pub fn between(before: &ReplySet, after: &ReplySet<'a>) -> Option<Difference<'a>> {
        let earlier = before.passes();
        let gain =
            |(id, tally): (&'a str, Tally)| Some((id, tally.share() - earlier.get(id)?.share()));
        let stopping = before.stopping().max(after.stopping());
        Difference::of(
            after.passes().into_iter().filter_map(gain).collect(),
            stopping,
        )
    }

    /// From the change in each case's share of passes.
    pub fn of(gains: Vec<(&'a str, f64)>, stopping: Stopping) -> Option<Difference<'a>> {
        let moved = |sign: f64| {
            gains
                .iter()
                .filter(|(_, gain)| gain * sign > 1e-12)
                .map(|(id, _)| *id)
                .collect()
        };

        Some(Difference {
            paired: stopping.paired(&Vec::from_iter(gains.iter().map(|(_, gain)| *gain)))?,
            better: moved(1.0),
            worse: moved(-1.0),
        })
    }
}

#[derive(Serialize)]
pub struct PairedComparison<'a> {
    /// What changes to what.
    pub name: String,
    pub difference: Difference<'a>,
}

/// Each wording, grammar and reference material against the first of its model and effort.
pub fn of_wordings<'a>(sets: &[&ReplySet<'a>]) -> Vec<PairedComparison<'a>> {
    let mut comparisons = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let is_alike = |first: &&&ReplySet| {
            first.title == set.title && first.condition.effort == set.condition.effort
        };
        if let Some(first) = sets[..index].iter().find(is_alike)
            && let Some(difference) = Difference::between(first, set)
        {
            let name = format!("{} to {}", first.name(), set.condition.described());
            comparisons.push(PairedComparison { name, difference });
        }
    }

    comparisons
}
