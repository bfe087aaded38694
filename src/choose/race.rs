//! Who is ahead, who is out, and who must go on. It knows nothing but scores.

use super::course::Stage;
use crate::stats::sequential::{Population, is_clearly_positive};

/// The chance of a wrong answer, which all the tests share.
pub const RISK: f64 = 0.05;
pub const FIRST_ROUND: usize = 32;
const LEAST_STEP: usize = 16;
const ROUNDING: f64 = 1e-9;

/// How far the next round goes, if loading the weights costs nothing.
pub fn next_length(have: usize) -> usize {
    FIRST_ROUND.max(have + LEAST_STEP.max(have / 4))
}

#[derive(Clone, Copy)]
pub struct Bar {
    pub pack: usize,
    pub least: f64,
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// By its index.
    UnderBar(usize),
    /// By more than the margin.
    Behind(usize),
}

pub enum Standing {
    Sure,
    /// These need more cases.
    Open(Vec<usize>),
    Out(Fault),
}

#[derive(Default)]
pub struct Pick {
    pub favourite: Option<usize>,
    /// Empty once more cases could not change it.
    pub open: Vec<usize>,
    pub out: Vec<(usize, Fault)>,
}

/// Runners go by their indices in `scores`.
pub struct Race<'a> {
    pub stages: &'a [Stage],
    /// For each runner, a start of the stages. A case that ended in an error has None.
    pub scores: Vec<&'a [Option<f64>]>,
    pub bars: &'a [Bar],
    /// The packs on which runners are compared with one another.
    pub compared: &'a [usize],
    pub margin: f64,
    /// No more cases will come, so the scores so far decide.
    pub is_over: bool,
}

/// A runner's scores, or its leads over another, each with its weight.
pub struct Series {
    pub values: Vec<(f64, f64)>,
    /// The stages that are still to come.
    unseen: usize,
}

impl Series {
    pub fn mean(&self) -> f64 {
        let weights: f64 = self.values.iter().map(|(_, weight)| weight).sum();
        let total: f64 = self
            .values
            .iter()
            .map(|(value, weight)| value * weight)
            .sum();
        if weights > 0.0 { total / weights } else { 0.0 }
    }

    pub fn is_whole(&self) -> bool {
        self.unseen == 0
    }

    fn population(&self) -> Population {
        Population::Of(self.values.len() + self.unseen)
    }

    /// `lowest` is the least that a value can be.
    fn is_clearly_above(&self, level: f64, lowest: f64, population: Population, risk: f64) -> bool {
        let excess = self
            .values
            .iter()
            .map(|(value, weight)| weight * (value - level));
        self.mean() > level && is_clearly_positive(excess, lowest - level, population, risk)
    }

    /// No value is above 1.
    fn is_clearly_below(&self, level: f64, risk: f64) -> bool {
        let lack = self
            .values
            .iter()
            .map(|(value, weight)| weight * (level - value));
        self.mean() < level && is_clearly_positive(lack, level - 1.0, self.population(), risk)
    }
}

impl Race<'_> {
    fn series(&self, packs: &[usize], seen: usize, value: impl Fn(usize) -> Option<f64>) -> Series {
        let counts = |stage: &Stage| packs.contains(&stage.pack());
        let own = self.stages[..seen]
            .iter()
            .enumerate()
            .filter(|(_, stage)| counts(stage));

        Series {
            values: own
                .filter_map(|(index, stage)| Some((value(index)?, stage.weight)))
                .collect(),
            unseen: self.stages[seen..]
                .iter()
                .filter(|stage| counts(stage))
                .count(),
        }
    }

    pub fn scores_on(&self, runner: usize, packs: &[usize]) -> Series {
        let scores = self.scores[runner];
        self.series(packs, scores.len(), |index| scores[index])
    }

    /// On the cases that both have.
    pub fn lead(&self, runner: usize, rival: usize) -> Series {
        let [own, other] = [runner, rival].map(|who| self.scores[who]);
        self.series(self.compared, own.len().min(other.len()), |index| {
            Some(own[index]? - other[index]?)
        })
    }

    /// For one of so many tests. Bars and comparisons each get half, where there are both.
    fn risk(&self, tests: usize) -> f64 {
        let kinds = usize::from(!self.bars.is_empty()) + usize::from(!self.compared.is_empty());
        RISK / (kinds * tests).max(1) as f64
    }

    /// None while more cases could show either.
    pub fn meets(&self, runner: usize, bar: Bar) -> Option<bool> {
        let scores = self.scores_on(runner, &[bar.pack]);
        let risk = self.risk(self.scores.len() * self.bars.len());

        if scores.is_whole() || self.is_over || bar.least <= 0.0 {
            Some(scores.mean() >= bar.least - ROUNDING)
        } else if scores.is_clearly_below(bar.least, risk) {
            Some(false)
        } else {
            scores
                .is_clearly_above(bar.least, 0.0, scores.population(), risk)
                .then_some(true)
        }
    }

    /// Only the best's lead can be wrongly passed over, so that risk is shared among fewer tests than the other.
    fn is_within_margin(&self, runner: usize, rival: usize) -> Option<bool> {
        let deficit = self.lead(rival, runner);
        let rivals = self.scores.len() - 1;
        let pairs = rivals * self.scores.len();

        if deficit.is_whole() || self.is_over {
            Some(deficit.mean() <= self.margin + ROUNDING)
        } else if deficit.is_clearly_below(self.margin, self.risk(rivals)) {
            Some(true)
        } else {
            let is_behind =
                deficit.is_clearly_above(self.margin, -1.0, deficit.population(), self.risk(pairs));
            is_behind.then_some(false)
        }
    }

    /// Whether its lead would hold on other cases like these.
    pub fn is_clearly_ahead(&self, runner: usize, rival: usize) -> bool {
        let lead = self.lead(runner, rival);
        if !lead.is_whole() {
            return lead.is_clearly_above(0.0, -1.0, Population::Endless, RISK);
        }

        let leads = Vec::from_iter(lead.values.iter().map(|(value, weight)| value * weight));
        crate::stats::Paired::of(&leads).is_some_and(|paired| paired.is_gain())
    }

    pub fn missed_bar(&self, runner: usize) -> Option<usize> {
        self.bars
            .iter()
            .position(|&bar| self.meets(runner, bar) == Some(false))
    }

    /// Whether it meets every bar, and is within the margin of each of `rivals`.
    pub fn standing(&self, runner: usize, rivals: &[usize]) -> Standing {
        if let Some(bar) = self.missed_bar(runner) {
            return Standing::Out(Fault::UnderBar(bar));
        }

        let mut open = Vec::new();
        for &rival in rivals.iter().filter(|&&rival| rival != runner) {
            match self.is_within_margin(runner, rival) {
                Some(false) => return Standing::Out(Fault::Behind(rival)),
                Some(true) => {}
                None => open.push(rival),
            }
        }

        if open.is_empty()
            && self
                .bars
                .iter()
                .all(|&bar| self.meets(runner, bar).is_some())
        {
            return Standing::Sure;
        }
        open.push(runner);
        Standing::Open(open)
    }

    /// The highest score first.
    pub fn by_score(&self, runners: &[usize]) -> Vec<usize> {
        let mean = |&runner: &usize| (self.scores_on(runner, self.compared).mean(), runner);
        let mut scored = Vec::from_iter(runners.iter().map(mean));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|(_, runner)| runner).collect()
    }

    /// The first in the order of preference that is not out.
    pub fn pick(&self, preferred: &[usize]) -> Pick {
        let mut pick = Pick::default();
        let mut rivals = Vec::new();
        for &runner in preferred {
            match self.missed_bar(runner) {
                Some(bar) => pick.out.push((runner, Fault::UnderBar(bar))),
                None => rivals.push(runner),
            }
        }

        for &runner in &rivals {
            match self.standing(runner, &rivals) {
                Standing::Out(fault) => {
                    pick.out.push((runner, fault));
                    continue;
                }
                Standing::Open(open) => pick.open = open,
                Standing::Sure => {}
            }
            pick.favourite = Some(runner);
            break;
        }
        pick
    }
}
