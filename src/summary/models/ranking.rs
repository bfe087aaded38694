//! The order of the table of models, and who leads it.

use super::line::Line;
use super::table::Models;
use crate::jobs::CutOff;
use crate::jobs::speed::{LEAST_CHANGE, Timing};
use crate::stats::{self, Estimate};

/// A line's score over the packs by which the table is ranked.
#[derive(Clone, Copy)]
pub struct Overall {
    pub share: f64,
    /// Only that of one pack has an interval.
    pub estimate: Option<Estimate>,
    /// The most of any of those packs.
    pub cut_off: CutOff,
}

pub struct Ranking<'m, 'a> {
    /// The packs that every line with a comparable score has, or else the one that most have.
    pub packs: Vec<&'a str>,
    /// Those packs count by their points, as in Combined, and not each alike.
    pub is_combined: bool,
    /// By score, then by divergence, and then by speed.
    pub lines: Vec<(&'m Line<'a>, Option<Overall>)>,
}

/// The highest rate among those of one test.
pub struct Fastest<'m, 'a> {
    pub line: &'m Line<'a>,
    pub timing: &'a Timing,
    pub rate: f64,
    pub rivals: usize,
    /// The rivals that are too close to tell from it.
    pub close: usize,
}

fn shared_packs<'a>(models: &Models<'a>) -> Vec<&'a str> {
    let holders = |pack: &&str| {
        models
            .lines
            .iter()
            .filter(|line| line.sound_score(pack).is_some())
            .count()
    };
    let has_any = |line: &&Line| line.scores.values().any(|score| score.flaw.is_none());
    let scored = models.lines.iter().filter(has_any).count();

    let packs = || {
        models
            .packs
            .keys()
            .copied()
            .filter(|pack| holders(pack) > 0)
    };
    let shared = Vec::from_iter(packs().filter(|pack| holders(pack) == scored));
    if shared.is_empty() {
        packs().rev().max_by_key(holders).into_iter().collect()
    } else {
        shared
    }
}

fn overall(line: &Line, packs: &[&str], is_combined: bool) -> Option<Overall> {
    let scores: Vec<_> = packs
        .iter()
        .map(|pack| line.sound_score(pack))
        .collect::<Option<_>>()?;
    let most = |share: fn(&CutOff) -> f64| {
        scores
            .iter()
            .map(|own| share(&own.cut_off))
            .fold(0.0, f64::max)
    };

    let mean = stats::mean(&Vec::from_iter(scores.iter().map(|own| own.estimate.value)));
    let combined = line.combined.filter(|_| is_combined);

    Some(Overall {
        share: combined.map(|own| own.points / own.most_points).or(mean)?,
        estimate: scores
            .first()
            .filter(|_| scores.len() == 1)
            .map(|only| only.estimate),
        cut_off: CutOff {
            replies: most(|own| own.replies),
            too_long: most(|own| own.too_long),
            stopped_early: scores.iter().any(|own| own.cut_off.stopped_early),
        },
    })
}

impl<'m, 'a> Ranking<'m, 'a> {
    pub fn of(models: &'m Models<'a>) -> Ranking<'m, 'a> {
        let packs = shared_packs(models);
        let is_combined = packs.len() > 1 && packs == models.combined;
        let mut lines = Vec::from_iter(
            models
                .lines
                .iter()
                .map(|line| (line, overall(line, &packs, is_combined))),
        );

        let merits = |(line, overall): &(&Line, Option<Overall>)| {
            let speeds = line.at(0);
            let merits = [
                overall.map(|own| own.share),
                line.divergence.map(|own| -own.mean.value),
                speeds.generation.and_then(Timing::sound_rate),
                speeds.prompt.and_then(Timing::sound_rate),
            ];
            merits.map(|merit| merit.unwrap_or(f64::NEG_INFINITY))
        };
        lines.sort_by(|a, b| {
            merits(b)
                .partial_cmp(&merits(a))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        Ranking {
            packs,
            is_combined,
            lines,
        }
    }

    pub fn scored(&self) -> impl Iterator<Item = (&'m Line<'a>, Overall)> {
        self.lines
            .iter()
            .filter_map(|&(line, overall)| Some((line, overall?)))
    }

    /// A rate depends on the test's length, so it is among the usual tests, or else among those like the first.
    pub fn fastest(
        &self,
        timing_of: fn(&Line<'a>) -> Option<&'a Timing>,
    ) -> Option<Fastest<'m, 'a>> {
        let timed = self.lines.iter().filter_map(|&(line, _)| {
            let timing = timing_of(line)?;
            Some((line, timing, timing.sound_rate()?))
        });
        let mut timed = Vec::from_iter(timed);
        let test = timed
            .iter()
            .rev()
            .max_by_key(|(_, timing, _)| timing.is_usual())?
            .1
            .test;
        timed.retain(|(_, timing, _)| timing.test == test);

        let &(line, timing, rate) = timed.iter().max_by(|a, b| a.2.total_cmp(&b.2))?;
        let close = timed
            .iter()
            .filter(|(_, _, other)| *other >= rate * (1.0 - LEAST_CHANGE));
        Some(Fastest {
            line,
            timing,
            rate,
            rivals: timed.len() - 1,
            close: close.count() - 1,
        })
    }
}
