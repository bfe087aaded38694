//! The table of models as a whole.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::gather::Gathered;
use super::line::Line;
use super::scores::{PackColumn, Score};
use crate::folder::Run;
use crate::jobs::cases::summary::{ReplySet, reply_sets};
use crate::jobs::kld;
use crate::jobs::needle::sweeps;
use crate::jobs::speed::Timing;
use crate::record::{Task, Test};
use crate::{privacy, stats, text};

#[derive(Serialize)]
pub struct Models<'a> {
    pub lines: Vec<Line<'a>>,
    pub packs: IndexMap<&'a str, PackColumn<'a>>,
    /// The packs whose points are added up.
    pub combined: Vec<&'a str>,
    /// None if no run measured a divergence.
    pub base: Option<Base>,
}

/// The model that the table's divergences are from. Those from another cannot stand beside them.
#[derive(Serialize)]
pub struct Base {
    pub name: String,
    /// The newest run that has its reference, as a command names it.
    pub run: String,
    /// What was read.
    pub sources: IndexSet<String>,
}

/// Of the newest base, on what its run read. An older run counts where it read the same.
fn gather_divergences(runs: &[&Run], gathered: &mut Gathered) -> Option<Base> {
    let newest = runs.iter().rfind(|run| kld::base_card(run).is_some())?;
    let card = kld::base_card(newest)?;
    let has_this_base =
        |run: &&&Run| kld::base_card(run).is_some_and(|own| own.source_key == card.source_key);

    let current = kld::summaries(newest);
    let is_current = |summary: &kld::SourceSummary| {
        current.iter().any(|own| {
            own.source.name == summary.source.name && own.source.has_passages_of(summary.source)
        })
    };

    let mut sources = IndexSet::new();
    let all = runs
        .iter()
        .filter(has_this_base)
        .flat_map(|run| kld::summaries(run));
    for summary in all.filter(is_current) {
        for candidate in summary.candidates.iter().filter(|own| own.is_whole) {
            if let Some(divergence) = candidate.divergence {
                sources.insert(summary.source.name.clone());
                gathered.add_divergence(&summary.source.name, candidate, divergence);
            }
        }
    }

    Some(Base {
        name: card.name.clone(),
        run: text::quoted_for_shell(&privacy::anonymous(&newest.path.to_string_lossy())),
        sources,
    })
}

/// The lines that can be set against each other on one pack.
#[derive(Serialize)]
pub struct SpeedAndQuality<'a> {
    pub test: Test,
    pub contenders: Vec<Contender<'a>>,
}

#[derive(Serialize)]
pub struct Contender<'a> {
    pub name: &'a str,
    pub timing: &'a Timing,
    pub rate: f64,
    pub score: Score,
    pub on_frontier: bool,
}

fn pack_columns<'a>(sets: &[ReplySet<'a>]) -> IndexMap<&'a str, PackColumn<'a>> {
    let mut by_pack: IndexMap<&str, Vec<&ReplySet>> = IndexMap::new();
    for set in sets {
        by_pack.entry(&set.pack.name).or_default().push(set);
    }

    by_pack
        .into_iter()
        .filter_map(|(name, own)| Some((name, PackColumn::among(&own)?)))
        .collect()
}

fn give_full_names(lines: &mut [Line]) {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for line in lines.iter_mut() {
        line.full_name = line
            .way
            .as_ref()
            .map_or(line.name.clone(), |way| format!("{} ({way})", line.name));
        *counts.entry(line.full_name.clone()).or_default() += 1;
    }

    for line in lines {
        if let Some(place) = line
            .timed_on
            .as_ref()
            .filter(|_| counts[&line.full_name] > 1)
        {
            line.full_name += &format!(" on {place}");
        }
    }
}

impl<'a> Models<'a> {
    /// Both come oldest first.
    pub fn of(timings: &'a [Timing], runs: &[&'a Run]) -> Models<'a> {
        let sets: Vec<ReplySet> = runs.iter().flat_map(|run| reply_sets(run)).collect();
        let packs = pack_columns(&sets);
        let is_combined = |name: &&str| {
            sets.iter()
                .any(|set| set.pack.name == *name && set.pack.combined)
        };
        let combined: Vec<&str> = packs.keys().copied().filter(is_combined).collect();

        let mut gathered = Gathered::default();
        for timing in timings {
            gathered.add_timing(timing);
        }

        for run in runs {
            for sweep in sweeps(run)
                .into_iter()
                .filter(|sweep| sweep.task == Task::Key)
            {
                gathered.add_sweep(run, sweep);
            }
        }

        for set in &sets {
            if let Some(score) = packs
                .get(set.pack.name.as_str())
                .and_then(|column| column.score(set))
            {
                gathered.add_score(set, score);
            }
        }

        let base = gather_divergences(runs, &mut gathered);
        let mut lines = gathered.into_lines();
        give_full_names(&mut lines);
        for line in &mut lines {
            line.combined = line.combine(&combined);
            line.divergence = base
                .as_ref()
                .and_then(|base| line.highest_divergence(&base.sources));
        }

        Models {
            lines,
            packs,
            combined,
            base,
        }
    }

    /// A rate depends on the test's length, so only the lines with the commonest test take part.
    pub fn speed_and_quality(&self, pack: &str) -> Option<SpeedAndQuality<'_>> {
        let mut contenders = Vec::new();
        let mut standings: IndexMap<Test, (usize, bool)> = IndexMap::new();
        for line in &self.lines {
            let Some((timing, &score)) = line.at(0).generation.zip(line.sound_score(pack)) else {
                continue;
            };
            let Some(rate) = timing.sound_rate() else {
                continue;
            };

            standings
                .entry(timing.test)
                .or_insert((0, timing.is_usual()))
                .0 += 1;
            contenders.push(Contender {
                name: &line.full_name,
                timing,
                rate,
                score,
                on_frontier: false,
            });
        }

        let (test, _) = standings
            .into_iter()
            .max_by_key(|&(_, standing)| standing)?;
        contenders.retain(|own| own.timing.test == test);

        let merits: Vec<_> = contenders
            .iter()
            .map(|own| (own.rate, own.score.estimate.value))
            .collect();
        for (contender, on_frontier) in contenders.iter_mut().zip(stats::frontier(&merits)) {
            contender.on_frontier = on_frontier;
        }

        (contenders.len() > 1).then_some(SpeedAndQuality { test, contenders })
    }
}
