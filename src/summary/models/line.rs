//! One line of the table of models: one model under one set of settings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::scores::Score;
use crate::jobs::CutOff;
use crate::jobs::kld::Divergence;
use crate::jobs::needle::Finding;
use crate::jobs::speed::{Doubt, Timing};

#[derive(Clone, Default, Serialize)]
pub struct Line<'a> {
    /// With the settings that tell it from the model's other lines.
    pub name: String,
    /// How it was asked, where that is not as its packs say.
    pub way: Option<String>,
    /// Both of those, and its device where another line has the same.
    pub full_name: String,
    pub size: Option<u64>,
    /// The model and its engine settings as a command takes them; None for one that dyno did not run.
    pub arguments: Option<String>,
    pub timed_on: Option<String>,
    /// By the tokens that were in the cache.
    pub speeds: BTreeMap<u32, Speeds<'a>>,
    pub reach: Option<Reach>,
    /// From the table's base, by what was read.
    pub divergences: BTreeMap<String, Divergence>,
    /// The highest of those. None unless it read all that the others did.
    pub divergence: Option<Divergence>,
    /// By pack.
    pub scores: BTreeMap<&'a str, Score>,
    /// None unless it has a comparable score on each of the packs that are combined.
    pub combined: Option<Combined>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Combined {
    pub points: f64,
    pub most_points: f64,
    pub has_cut_off: bool,
}

impl<'a> Line<'a> {
    pub fn at(&self, depth: u32) -> Speeds<'a> {
        self.speeds.get(&depth).copied().unwrap_or_default()
    }

    pub fn sound_score(&self, pack: &str) -> Option<&Score> {
        self.scores.get(pack).filter(|score| score.flaw.is_none())
    }

    pub(super) fn highest_divergence(
        &self,
        sources: &indexmap::IndexSet<String>,
    ) -> Option<Divergence> {
        let all: Option<Vec<_>> = sources
            .iter()
            .map(|name| self.divergences.get(name).copied())
            .collect();
        all?.into_iter()
            .max_by(|a, b| a.mean.value.total_cmp(&b.mean.value))
    }

    pub(super) fn combine(&self, packs: &[&str]) -> Option<Combined> {
        let scores: Vec<&Score> = packs
            .iter()
            .map(|pack| self.sound_score(pack))
            .collect::<Option<_>>()?;
        (!scores.is_empty()).then(|| Combined {
            points: scores.iter().map(|score| score.points).sum(),
            most_points: scores.iter().map(|score| score.most_points).sum(),
            has_cut_off: scores.iter().any(|score| score.cut_off.words().is_some()),
        })
    }
}

/// A model's prompt test and generation test at one depth.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Speeds<'a> {
    pub prompt: Option<&'a Timing>,
    pub generation: Option<&'a Timing>,
}

impl<'a> Speeds<'a> {
    /// Keeps the usual test before another, an undisturbed one before a contended one, and then the newest.
    pub(super) fn offer(&mut self, timing: &'a Timing) {
        let merit = |own: &Timing| (own.is_usual(), !own.has(Doubt::Contended), own.time);
        let slot = if timing.test.n_prompt > 0 {
            &mut self.prompt
        } else {
            &mut self.generation
        };

        if slot.is_none_or(|older| merit(timing) >= merit(older)) {
            *slot = Some(timing);
        }
    }

    pub fn timings(self) -> impl Iterator<Item = &'a Timing> {
        self.prompt.into_iter().chain(self.generation)
    }

    pub fn memory(self) -> Option<u64> {
        self.timings().filter_map(|timing| timing.peak_bytes).max()
    }
}

/// A needle sweep's finding.
#[derive(Clone, Default, Serialize)]
pub struct Reach {
    pub finding: Finding,
    /// How the sweep differs from the usual one; empty if it does not.
    pub way: String,
    pub cut_off: CutOff,
    pub longest: u32,
}

impl Reach {
    /// A later sweep replaces this one, unless it is unusual, or is a lighter look that found no drop.
    pub(super) fn yields_to(&self, later: &Reach) -> bool {
        if self.way != later.way {
            return !self.way.is_empty();
        }
        let merit = |own: &Reach| (!own.finding.unconfirmed, own.longest);
        later.finding.held != Some(later.longest) || merit(later) >= merit(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thorough(way: &str, longest: u32) -> Reach {
        let finding = Finding {
            held: Some(32),
            ..Finding::default()
        };

        Reach {
            finding,
            way: way.to_owned(),
            longest,
            ..Reach::default()
        }
    }

    fn quick(longest: u32) -> Reach {
        let finding = Finding {
            held: Some(2),
            unconfirmed: true,
            ..Finding::default()
        };
        Reach {
            finding,
            longest,
            ..Reach::default()
        }
    }

    #[test]
    fn a_later_sweep_counts_unless_it_is_unusual_or_a_lighter_look_that_found_no_drop() {
        assert!(!thorough("", 32).yields_to(&quick(2)));
        assert!(thorough("", 32).yields_to(&quick(4)));
        assert!(!thorough("", 32).yields_to(&thorough("haystack code", 64)));
        assert!(thorough("haystack code", 32).yields_to(&quick(2)));
    }
}
