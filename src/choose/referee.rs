//! Turns the next step into a round, of a size that suits the time that loading takes and the time that is left.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::aim::Aim;
use super::assessment::{Assessment, Step};
use super::course::{Course, places};
use super::field::Field;
use super::race::{Bar, Standing, next_length};
use super::reasons::Reason;
use crate::folder::Setup;
use crate::jobs::cases::{self, GateOptions};
use crate::jobs::{kld, needle, speed};
use crate::plan::JobFormat;
use crate::record::{PlanPosition, Source, State};
use crate::run::{OneRound, Referee, Round, Turn};

/// A round has this many times as much work as loading, so that loading is under a tenth of it.
const WORK_FOR_A_LOAD: f64 = 10.0;

/// What the last round of cases took, for each subject.
#[derive(Default)]
struct Pace {
    cases: usize,
    turns: HashMap<PlanPosition, Duration>,
    /// The journal's stretches of engine work before it.
    earlier_uses: usize,
}

impl Pace {
    /// The seconds of work that one more case takes of all its subjects, and those that are spent on anything else.
    fn costs(&self, setup: &Setup, state: &State) -> (f64, f64) {
        let is_endpoint = |position: &PlanPosition| {
            matches!(
                setup.manifest.models[position.model as usize].entry.source,
                Source::Endpoint(_)
            )
        };
        let seconds_of = |endpoints: bool| -> f64 {
            let own = self
                .turns
                .iter()
                .filter(|(position, _)| is_endpoint(position) == endpoints);
            own.map(|(_, took)| took.as_secs_f64()).sum()
        };

        let uses = state.engine_uses[self.earlier_uses..].iter();
        let generating = uses.map(|used| used.wall_ns as f64 / 1e9).sum::<f64>();
        // Work that is read and not generated leaves no record of its time.
        let working = if generating > 0.0 {
            generating
        } else {
            seconds_of(false)
        };
        (
            (working + seconds_of(true)) / self.cases.max(1) as f64,
            (seconds_of(false) - working).max(0.0),
        )
    }
}

struct Steward<'a> {
    setup: &'a Setup,
    course: Course<'a>,
    deadline: Option<Instant>,
    /// Nobody has a score yet, so even a spent budget lets this round finish.
    is_first_race: bool,
    /// Under `--stop-early` a plan's other jobs are no part of the race, and come before it.
    has_other_work: bool,
    /// While a round of cases is going on.
    pace: Option<Pace>,
    /// See [`Pace::costs`].
    costs: Option<(f64, f64)>,
}

fn whole_turns(field: &Field, runners: &[usize], format: &JobFormat, turn: Turn) -> Round {
    let positions = runners
        .iter()
        .map(|&runner| field.candidates[runner].position(format));
    Round::Only(positions.map(|position| (position, turn.clone())).collect())
}

/// A subject takes one turn for all its candidates.
fn case_turns(field: &Field, runners: &[usize], stages: &[super::course::Stage]) -> Round {
    let cases = places(stages);
    let mut turns: HashMap<PlanPosition, Turn> = HashMap::new();

    for candidate in runners.iter().map(|&runner| &field.candidates[runner]) {
        let turn = turns.entry(candidate.position(&cases::FORMAT)).or_default();
        turn.cases = Some(cases.clone());
        if candidate.conditions.len() == field.course.packs.len() {
            turn.conditions
                .get_or_insert_default()
                .extend(candidate.conditions.iter().cloned());
        }
    }
    Round::Only(turns)
}

/// Under `--stop-early`, those that are not yet clearly over or under the bar.
fn undecided(field: &Field) -> Option<Step> {
    let least = field
        .setup
        .plan
        .options::<GateOptions>(&cases::FORMAT)
        .min_pass?
        .get();
    let bars = Vec::from_iter((0..field.course.packs.len()).map(|pack| Bar { pack, least }));
    let race = field.race(&bars, &[], false);

    let is_open = |&runner: &usize| {
        field
            .failure(&field.candidates[runner], &cases::FORMAT)
            .is_none()
            && Reason::of_errors(field, runner).is_none()
            && (field.candidates[runner].scores.is_empty()
                || matches!(race.standing(runner, &[]), Standing::Open(_)))
    };
    let open = Vec::from_iter((0..field.candidates.len()).filter(is_open));
    (!open.is_empty()).then_some(Step::Race(open))
}

impl Steward<'_> {
    fn time_left(&self) -> Option<f64> {
        self.deadline
            .map(|end| end.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    fn length_after(&self, have: usize) -> usize {
        let mut step = next_length(have) - have;
        if let Some((each_case, loading)) = self.costs.filter(|_| have > 0) {
            step = step.max((WORK_FOR_A_LOAD * loading / each_case) as usize);
            if let Some(left) = self.time_left() {
                step = step.min(((left - loading) / each_case) as usize).max(1);
            }
        }
        have.saturating_add(step).min(self.course.stages.len())
    }

    fn next_step(&self, field: &Field) -> Option<Step> {
        if self.setup.plan.choose.is_none() {
            return undecided(field);
        }

        let mut steps = Assessment::of(field, &Aim::of(field), false)
            .steps
            .into_iter();
        match self.time_left() {
            Some(0.0) if self.is_first_race => steps.find(|step| matches!(step, Step::Race(_))),
            Some(0.0) => None,
            _ => steps.next(),
        }
    }
}

impl Referee for Steward<'_> {
    fn next_round(&mut self, state: &State) -> Option<Round> {
        if std::mem::take(&mut self.has_other_work) {
            return Some(Round::AllBut(crate::jobs::number(&cases::FORMAT)));
        }
        if let Some(pace) = self.pace.take() {
            self.costs = Some(pace.costs(self.setup, state));
        }

        let field = Field::of(self.setup, state, &self.course).ok()?;
        self.is_first_race = field.candidates.iter().all(|own| own.scores.is_empty());

        Some(match self.next_step(&field)? {
            Step::Time(runners) => whole_turns(&field, &runners, &speed::FORMAT, Turn::default()),
            Step::Needles(runner) => {
                whole_turns(&field, &[runner], &needle::FORMAT, Turn::default())
            }
            Step::Diverge(runners, base) => whole_turns(
                &field,
                &runners,
                &kld::FORMAT,
                Turn {
                    base,
                    ..Turn::default()
                },
            ),
            Step::HeldOut(runner) => case_turns(&field, &[runner], &self.course.held_out),
            Step::Race(mut runners) => {
                let seen = |runner: usize| field.candidates[runner].scores.len();
                let have = runners.iter().map(|&runner| seen(runner)).min()?;
                let length = self.length_after(have);
                runners.retain(|&runner| seen(runner) < length);

                self.pace = Some(Pace {
                    cases: length - have,
                    earlier_uses: state.engine_uses.len(),
                    ..Pace::default()
                });
                case_turns(&field, &runners, &self.course.stages[..length])
            }
        })
    }

    fn after_turn(&mut self, subject: PlanPosition, took: Duration) -> bool {
        if let Some(pace) = &mut self.pace {
            pace.turns.insert(subject, took);
        }
        self.time_left() != Some(0.0) || (self.is_first_race && self.pace.is_some())
    }
}

/// A budget counts from now, so a resumed run has it afresh.
pub fn referee_for(setup: &Setup) -> Box<dyn Referee + '_> {
    if !GateOptions::is_raced(setup) {
        return Box::new(OneRound);
    }

    let budget = setup.plan.choose.as_ref().and_then(|own| own.budget);
    Box::new(Steward {
        setup,
        course: Course::of(setup),
        deadline: budget.and_then(|time| Instant::now().checked_add(time)),
        is_first_race: true,
        has_other_work: setup.plan.choose.is_none(),
        pace: None,
        costs: None,
    })
}
