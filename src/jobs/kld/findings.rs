//! What the candidates' figures say together: their order, the frontier, and the cases that flipped.

use serde::Serialize;

use super::clusters::Ratio;
use super::results::{FORMAT, SourceKind};
use super::summary::{CandidateSummary, SourceSummary};
use crate::folder::Run;
use crate::jobs::cases::summary::{Difference, ReplySet, reply_sets};
use crate::jobs::{cases, speed};
use crate::options::{EngineOptions, SettingValues, unusual_reply_settings};
use crate::stats;

/// Speeds that are this close count as equal.
const SAME_SPEED: f64 = 0.95;
/// Within this many times the noise floor, a divergence is rounding and not damage.
pub const NEAR_THE_FLOOR: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SpeedKind {
    /// From the run's speed tests.
    Generation,
    Reading,
}

/// A whole candidate with a divergence.
#[derive(Serialize)]
pub struct Ranked<'a> {
    #[serde(skip)]
    pub candidate: &'a CandidateSummary<'a>,
    pub divergence: f64,
    pub size: u64,
    pub speed: Option<f64>,
    pub is_near_the_floor: bool,
    /// Against the one before it. Its p-value allows for the number of such pairs.
    pub step: Option<Ratio>,
    /// The index of one that is as good on every count, and clearly closer to the base.
    pub beaten_by: Option<usize>,
    pub flips: Option<Difference<'a>>,
}

#[derive(Serialize)]
pub struct Findings<'a> {
    /// The closest to the base first.
    pub ranking: Vec<Ranked<'a>>,
    pub speed_kind: SpeedKind,
    /// The model whose verdicts the flips are from.
    pub flips_from: Option<String>,
}

/// The newest sound rate of generation, with an empty cache, that was timed as this candidate ran.
fn generation_rate(timings: &[speed::Timing], candidate: &CandidateSummary) -> Option<f64> {
    let is_own = |timing: &&speed::Timing| {
        let test = timing.test;
        (test.n_prompt, test.n_depth, test.n_streams) == (0, 0, 1)
            && timing.model.source_key == candidate.card.source_key
            && unusual_reply_settings(&timing.settings) == *candidate.settings
            && candidate
                .pace
                .is_some_and(|pace| pace.placement == timing.placement)
            && !timing.has(speed::Doubt::Contended)
    };
    timings.iter().rfind(is_own)?.sound_rate()
}

/// The sets of replies to a pack, if the run generated those under the engine options of this job.
fn scored_sets<'a>(run: &'a Run, summary: &SourceSummary) -> Vec<ReplySet<'a>> {
    let engine = |job| SettingValues::of(&run.setup.plan.options::<EngineOptions>(job));
    if summary.source.kind != SourceKind::Pack || engine(&FORMAT) != engine(&cases::FORMAT) {
        return Vec::new();
    }

    let mut sets = reply_sets(run);
    sets.retain(|set| set.pack.hash == summary.source.hash);
    sets
}

impl<'a> Findings<'a> {
    pub fn of(run: &'a Run, summary: &'a SourceSummary<'a>) -> Findings<'a> {
        let ranked = |candidate: &'a CandidateSummary<'a>| {
            let divergence = candidate
                .divergence
                .filter(|_| candidate.is_whole)?
                .mean
                .value;
            Some(Ranked {
                candidate,
                divergence,
                size: candidate.card.size_bytes?,
                speed: candidate.reading_rate,
                is_near_the_floor: summary
                    .noise_floor
                    .is_some_and(|floor| divergence <= NEAR_THE_FLOOR * floor),
                step: None,
                beaten_by: None,
                flips: None,
            })
        };
        let mut ranking: Vec<Ranked> = summary.candidates.iter().filter_map(ranked).collect();
        ranking.sort_by(|a, b| a.divergence.total_cmp(&b.divergence));

        let mut findings = Findings {
            ranking,
            speed_kind: SpeedKind::Reading,
            flips_from: None,
        };
        findings.use_generation_rates(&speed::timings(run));
        findings.compare_neighbours();
        findings.find_the_beaten();
        findings.find_flips(&scored_sets(run, summary));
        findings
    }

    fn use_generation_rates(&mut self, timings: &[speed::Timing]) {
        let rates = self
            .ranking
            .iter()
            .map(|own| generation_rate(timings, own.candidate));
        if let Some(rates) = rates.collect::<Option<Vec<f64>>>() {
            self.speed_kind = SpeedKind::Generation;
            for (own, rate) in self.ranking.iter_mut().zip(rates) {
                own.speed = Some(rate);
            }
        }
    }

    fn compare_neighbours(&mut self) {
        let pairs = self.ranking.windows(2);
        let steps = Vec::from_iter(
            pairs.map(|pair| pair[1].candidate.losses.over(&pair[0].candidate.losses)),
        );
        let corrected = stats::holm(&Vec::from_iter(
            steps.iter().map(|step| step.map_or(1.0, |own| own.p)),
        ));

        for (own, (step, p)) in self
            .ranking
            .iter_mut()
            .skip(1)
            .zip(steps.into_iter().zip(corrected))
        {
            own.step = step.map(|step| Ratio { p, ..step });
        }
    }

    /// A quantized cache saves memory that the size does not show, so only those with the same settings compete.
    fn find_the_beaten(&mut self) {
        for index in 0..self.ranking.len() {
            let own = &self.ranking[index];
            let beats = |other: &Ranked| {
                let step = own.candidate.losses.over(&other.candidate.losses);
                other.candidate.settings == own.candidate.settings
                    && other.size <= own.size
                    && other
                        .speed
                        .zip(own.speed)
                        .is_some_and(|(theirs, ours)| theirs >= SAME_SPEED * ours)
                    && step.is_some_and(|step| step.p < 0.05)
                    && !own.is_near_the_floor
            };
            self.ranking[index].beaten_by = self.ranking[..index].iter().position(beats);
        }
    }

    /// Against the closest candidate that was scored, which is the base itself if the plan names that too.
    fn find_flips(&mut self, sets: &[ReplySet<'a>]) {
        let set_of = |own: &Ranked| {
            let head = own.candidate.head;
            sets.iter()
                .find(|set| !own.candidate.is_reused && set.head.has_subject_of(head))
        };
        let Some(first) = self.ranking.iter().position(|own| set_of(own).is_some()) else {
            return;
        };
        let baseline = set_of(&self.ranking[first]);

        self.flips_from = Some(self.ranking[first].candidate.title.clone());
        for own in &mut self.ranking[first + 1..] {
            own.flips = baseline
                .zip(set_of(own))
                .and_then(|(before, after)| Difference::between(before, after));
        }
    }
}
