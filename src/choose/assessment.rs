//! Where a choice stands: who is out, who leads, and what is to be measured next.

use std::collections::BTreeMap;

use super::aim::Aim;
use super::field::{Candidate, Field};
use super::race::{Race, Standing};
use super::reasons::Reason;
use super::timed::{Timed, seconds_an_answer};
use crate::jobs::{cases, kld, needle, speed};
use crate::options::Preference;
use crate::options::need::{Figure, Need};
use crate::text::tokens;

/// Times and sizes that are closer than this count as equal.
const SAME_TIME: f64 = 0.05;
const SAME_SIZE: f64 = 0.01;
/// A needle's answer takes a part of the context.
const ROOM_FOR_AN_ANSWER: u32 = 128;

/// Work for some candidates, by their indices.
pub enum Step {
    Time(Vec<usize>),
    /// From the model of this label, or else from the plan's base.
    Diverge(Vec<usize>, Option<String>),
    Race(Vec<usize>),
    Needles(usize),
    HeldOut(usize),
}

#[derive(Default)]
pub struct Assessment {
    pub out: BTreeMap<usize, Reason>,
    /// Those that are not out, and have all the figures that the race needs.
    pub runners: Vec<usize>,
    pub favourite: Option<usize>,
    pub ties: Vec<usize>,
    /// KL divergence chose the favourite among its ties.
    pub went_by_divergence: bool,
    /// The first is the next. With none, the choice is settled.
    pub steps: Vec<Step>,
}

struct Assessor<'a> {
    field: &'a Field<'a>,
    aim: &'a Aim,
    race: Race<'a>,
    found: Assessment,
}

impl Assessor<'_> {
    fn candidate(&self, runner: usize) -> &Candidate<'_> {
        &self.field.candidates[runner]
    }

    fn by_headers(&self, candidate: &Candidate) -> Option<Reason> {
        if let Some(own) = self.field.ruled_out(candidate) {
            return Some(Reason::Misses {
                words: own.reason.clone(),
                shortfall: own.shortfall,
            });
        }

        let is_of_weights = |need: &Need| {
            matches!(
                need.figure,
                Figure::Size | Figure::Memory | Figure::Divergence
            )
        };
        let needs_weights =
            self.aim.preference == Preference::Size || self.aim.needs.iter().any(is_of_weights);
        let is_endpoint = matches!(
            candidate.model.entry.source,
            crate::record::Source::Endpoint(_)
        );
        (is_endpoint && needs_weights).then(|| Reason::Misses {
            words: "an endpoint has no size, memory or divergence to go by".to_owned(),
            shortfall: f64::INFINITY,
        })
    }

    fn by_failures(&self, runner: usize) -> Option<Reason> {
        let needs_divergence = self
            .aim
            .needs
            .iter()
            .any(|need| need.figure == Figure::Divergence);
        let jobs = [&cases::FORMAT, &speed::FORMAT, &needle::FORMAT].into_iter();
        let mut jobs = jobs.chain(needs_divergence.then_some(&kld::FORMAT));

        let failure = jobs.find_map(|format| self.field.failure(self.candidate(runner), format));
        failure
            .map(|reason| Reason::Failed(reason.to_owned()))
            .or_else(|| Reason::of_errors(self.field, runner))
    }

    fn by_timings(&self, candidate: &Candidate) -> Option<Reason> {
        let timed = Timed::of(self.field, candidate)?;
        if let Some(error) = timed.error() {
            return Some(Reason::Failed(error.clone()));
        }
        if timed.diverges() {
            let words =
                "its device's logits differ from the CPU's, so its replies cannot be trusted"
                    .to_owned();
            return Some(Reason::Misses {
                words,
                shortfall: f64::INFINITY,
            });
        }

        self.aim
            .on_timings()
            .find_map(|need| match timed.figure(&need.figure, need.depth()) {
                Some(value) if need.is_met_by(value) => None,
                Some(value) => Some(Reason::of_figure(need, value, timed.is_contended())),
                None => Some(Reason::Failed(format!(
                    "the speed tests give no {}",
                    need.figure_name()
                ))),
            })
    }

    fn by_divergence(&self, candidate: &Candidate) -> Option<Reason> {
        let mut needs = self
            .aim
            .needs
            .iter()
            .filter(|need| need.figure == Figure::Divergence)
            .peekable();
        let value = needs
            .peek()
            .and_then(|_| self.field.divergence(candidate))?;
        needs
            .find(|need| !need.is_met_by(value))
            .map(|need| Reason::of_figure(need, value, false))
    }

    fn by_needles(&self, candidate: &Candidate) -> Option<Reason> {
        let needed = Need::context(&self.aim.needs)?;
        let (held, _) = needle::reach(
            self.field.setup,
            self.field.state,
            candidate.position(&needle::FORMAT),
        )?;

        let words = match held {
            0 => format!(
                "it misses needles at every length, and a context of {} is needed",
                tokens(needed)
            ),
            _ => format!(
                "it finds needles only up to {}, and a context of {} is needed",
                tokens(held),
                tokens(needed)
            ),
        };
        let shortfall = 1.0 - f64::from(held) / f64::from(needed);
        (held == 0 || held + ROOM_FOR_AN_ANSWER < needed)
            .then_some(Reason::Misses { words, shortfall })
    }

    fn by_held_out(&self, candidate: &Candidate) -> Option<Reason> {
        let tests = Race {
            stages: &self.field.course.held_out,
            scores: vec![&candidate.held_out],
            ..self.race
        };
        self.aim
            .bars
            .iter()
            .zip(self.aim.on_packs())
            .find_map(|(bar, need)| {
                let scores = tests.scores_on(0, &[bar.pack]);
                let is_missed = scores.is_whole()
                    && !scores.values.is_empty()
                    && !need.is_met_by(scores.mean());
                is_missed.then(|| Reason::of_score(&scores, "the test split", need))
            })
    }

    fn reason(&self, runner: usize) -> Option<Reason> {
        let candidate = self.candidate(runner);
        self.by_headers(candidate)
            .or_else(|| self.by_failures(runner))
            .or_else(|| self.by_timings(candidate))
            .or_else(|| self.by_divergence(candidate))
            .or_else(|| self.by_held_out(candidate))
            .or_else(|| self.by_needles(candidate))
    }

    /// Sets aside the runners that lack a figure, and asks for it.
    fn await_those(
        &mut self,
        lacks: impl Fn(&Candidate) -> bool,
        step: impl Fn(Vec<usize>) -> Step,
    ) {
        let runners = std::mem::take(&mut self.found.runners).into_iter();
        let (waiting, ready): (Vec<_>, Vec<_>) =
            runners.partition(|&runner| lacks(self.candidate(runner)));

        self.found.runners = ready;
        self.found
            .steps
            .extend((!waiting.is_empty()).then(|| step(waiting)));
    }

    fn gather_runners(&mut self) {
        for runner in 0..self.field.candidates.len() {
            match self.reason(runner) {
                Some(reason) => drop(self.found.out.insert(runner, reason)),
                None => self.found.runners.push(runner),
            }
        }

        let Assessor { field, aim, .. } = *self;
        let has_timed_need = aim.on_timings().next().is_some();
        let needs_timing = |own: &Candidate| {
            has_timed_need || (aim.preference == Preference::Speed && own.identity.is_some())
        };
        self.await_those(
            |own| needs_timing(own) && Timed::of(field, own).is_none(),
            Step::Time,
        );

        if aim
            .needs
            .iter()
            .any(|need| need.figure == Figure::Divergence)
        {
            self.await_those(
                |own| field.divergence(own).is_none(),
                |all| Step::Diverge(all, None),
            );
        }
        self.await_those(|own| own.scores.is_empty(), Step::Race);
    }

    /// What a preference for speed or size keeps low.
    fn cost(&self, runner: usize) -> f64 {
        let candidate = self.candidate(runner);
        let cost = match self.aim.preference {
            Preference::Speed => seconds_an_answer(self.field, candidate),
            _ => candidate.size_bytes().map(|size| size as f64),
        };
        cost.unwrap_or(f64::INFINITY)
    }

    /// Among equal scores the smaller comes first, and among equal costs the better.
    fn preferred(&self) -> Vec<usize> {
        let by_cost = |runners: &[usize]| {
            let mut costs =
                Vec::from_iter(runners.iter().map(|&runner| (self.cost(runner), runner)));
            costs.sort_by(|a, b| a.0.total_cmp(&b.0));
            Vec::from_iter(costs.into_iter().map(|(_, runner)| runner))
        };
        let all_packs = Vec::from_iter(0..self.field.course.packs.len());
        let everywhere = Race {
            compared: &all_packs,
            scores: self.race.scores.clone(),
            ..self.race
        };

        match self.aim.preference {
            Preference::Quality => everywhere.by_score(&by_cost(&self.found.runners)),
            _ => by_cost(&everywhere.by_score(&self.found.runners)),
        }
    }

    fn is_tie(&self, favourite: usize, runner: usize) -> bool {
        let lead = self.race.lead(favourite, runner);
        let is_close = lead.is_whole() || lead.mean() <= self.race.margin;
        let meets_bars = self
            .aim
            .bars
            .iter()
            .all(|bar| self.race.scores_on(runner, &[bar.pack]).mean() >= bar.least - 1e-9);

        let costs_the_same = match self.aim.preference {
            Preference::Quality => true,
            Preference::Speed => self.cost(runner) <= self.cost(favourite) * (1.0 + SAME_TIME),
            Preference::Size => self.cost(runner) <= self.cost(favourite) * (1.0 + SAME_SIZE),
        };
        meets_bars && costs_the_same && is_close && !self.race.is_clearly_ahead(favourite, runner)
    }

    /// The run's base, or else the largest of the model's quantizations that fits. None if the base is another model.
    fn base_for(&self, favourite: &Candidate) -> Option<String> {
        let family = &favourite.identity?.family;
        if let Some(base) = self.field.setup.base(self.field.state) {
            return (base.identity.as_ref()?.family == *family).then(|| base.label.clone());
        }

        let relatives = self
            .field
            .candidates
            .iter()
            .filter(|own| own.is_relative_of(favourite));
        let usable = relatives.filter(|own| self.field.ruled_out(own).is_none());
        usable
            .max_by_key(|own| own.size_bytes())
            .map(|own| own.model.label.clone())
    }

    /// Among the favourite and its tied relatives, the closest to the base that is sure to be good enough.
    fn break_tie(&mut self, favourite: usize) -> usize {
        let tied = self.found.ties.iter().copied().chain([favourite]);
        let relatives = Vec::from_iter(tied.filter(|&runner| {
            let own = self.candidate(runner);
            own.is_relative_of(self.candidate(favourite))
                && self.field.failure(own, &kld::FORMAT).is_none()
        }));
        let Some(base) = self
            .base_for(self.candidate(favourite))
            .filter(|_| relatives.len() > 1)
        else {
            return favourite;
        };

        let measured = relatives
            .iter()
            .map(|&runner| Some((self.field.divergence(self.candidate(runner))?, runner)));
        let Some(mut closest) = measured.collect::<Option<Vec<_>>>() else {
            self.found.steps.push(Step::Diverge(relatives, Some(base)));
            return favourite;
        };
        closest.sort_by(|a, b| a.0.total_cmp(&b.0));

        for (_, runner) in closest {
            // Where all the cases cannot tell two apart, a gap between their scores is no evidence.
            let mut rivals = self.found.runners.clone();
            rivals.retain(|&rival| {
                !self.found.out.contains_key(&rival) && !self.race.lead(runner, rival).is_whole()
            });

            match self.race.standing(runner, &rivals) {
                Standing::Out(_) => continue,
                Standing::Open(open) => self.found.steps.push(Step::Race(open)),
                Standing::Sure => {}
            }
            self.found.went_by_divergence = true;
            return runner;
        }
        favourite
    }

    fn confirm(&mut self, favourite: usize) {
        let Assessor { field, aim, .. } = *self;
        let own = &field.candidates[favourite];
        let steps = &mut self.found.steps;

        let reach = needle::reach(field.setup, field.state, own.position(&needle::FORMAT));
        if Need::context(&aim.needs).is_some() && reach.is_none() {
            steps.push(Step::Needles(favourite));
        }
        if own.held_out.len() < field.course.held_out.len() {
            steps.push(Step::HeldOut(favourite));
        }
        if own.identity.is_some() && Timed::of(field, own).is_none() {
            steps.push(Step::Time(vec![favourite]));
        }
    }

    fn run_race(&mut self) {
        let pick = self.race.pick(&self.preferred());
        let needs = self.aim.on_packs();
        for (runner, fault) in pick.out {
            self.found
                .out
                .insert(runner, Reason::of_fault(&self.race, runner, fault, &needs));
        }
        let Some(leader) = pick.favourite else { return };

        let mut ties = self.found.runners.clone();
        ties.retain(|&runner| {
            runner != leader && !self.found.out.contains_key(&runner) && self.is_tie(leader, runner)
        });
        self.found.ties = ties;
        self.found
            .steps
            .extend((!pick.open.is_empty()).then_some(Step::Race(pick.open)));

        let favourite = self.break_tie(leader);
        for tie in self.found.ties.iter_mut().filter(|tie| **tie == favourite) {
            *tie = leader;
        }
        self.found.favourite = Some(favourite);
        self.confirm(favourite);
    }
}

impl Assessment {
    /// With `is_over`, the scores so far are taken at their word.
    pub fn of(field: &Field, aim: &Aim, is_over: bool) -> Assessment {
        let mut assessor = Assessor {
            field,
            aim,
            race: field.race(&aim.bars, &aim.compared, is_over),
            found: Assessment::default(),
        };

        assessor.gather_runners();
        assessor.run_race();
        assessor.found
    }
}
