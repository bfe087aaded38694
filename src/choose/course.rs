//! The cases of a race, in the one order in which every candidate meets them.

use std::collections::HashSet;
use std::sync::Arc;

use crate::folder::Setup;
use crate::jobs::cases::{FORMAT, Selection};
use crate::options::{OptionSet, TrialOptions};
use crate::pack::{Case, Pack, Split};
use crate::run::CasePlace;

/// What a case's score is.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// Its share of its points, with its weight, as in `--need`.
    Points,
    /// Its share of trials that pass, as in `--min-pass`.
    Passes,
}

#[derive(Clone, Copy)]
pub struct Stage {
    pub place: CasePlace,
    /// The heaviest case has 1.
    pub weight: f64,
}

impl Stage {
    pub fn pack(&self) -> usize {
        self.place.0 as usize
    }
}

pub struct Course<'a> {
    pub packs: Vec<&'a Pack>,
    pub measure: Measure,
    pub stages: Vec<Stage>,
    /// The `test` split of the packs that have other cases too. Only a winner meets these.
    pub held_out: Vec<Stage>,
    /// Those that all the cases take under one way of asking.
    pub replies: usize,
}

pub fn places(stages: &[Stage]) -> Arc<HashSet<CasePlace>> {
    Arc::new(stages.iter().map(|stage| stage.place).collect())
}

fn trials(setup: &Setup, pack: &Pack, case: &Case) -> usize {
    let mut options: TrialOptions = setup.plan.options(&FORMAT);
    if let Some(own) = &case.decoding {
        options = options.over(&own.trials);
    }
    options.over(&pack.decoding.trials).trials() as usize
}

impl<'a> Course<'a> {
    pub fn of(setup: &'a Setup) -> Course<'a> {
        let is_choice = setup.plan.choose.is_some();
        let selection = Selection::of(setup);
        let packs = setup.packs_of(&FORMAT);
        let weights = packs
            .iter()
            .flat_map(|pack| &pack.cases)
            .map(|case| case.weight);
        let heaviest = weights.fold(0.0, f64::max);

        let mut spread = Vec::new();
        let mut held_out = Vec::new();
        let mut replies = 0;
        for (&pack, number) in packs.iter().zip(0..) {
            let cases =
                Vec::from_iter(selection.cases(pack).filter(|own| selection.asks(own.case)));
            replies += cases
                .iter()
                .map(|own| trials(setup, pack, own.case))
                .sum::<usize>();

            let is_test = |case: &Case| case.split == Some(Split::Test);
            let has_both = is_choice && cases.iter().any(|own| !is_test(own.case));
            let (tests, others): (Vec<_>, Vec<_>) = cases
                .into_iter()
                .partition(|own| has_both && is_test(own.case));

            let stage = |own: crate::jobs::cases::ChosenCase| Stage {
                place: (number, own.index),
                weight: if is_choice {
                    own.case.weight / heaviest
                } else {
                    1.0
                },
            };
            held_out.extend(tests.into_iter().map(stage));

            // Each pack is spread evenly over the whole course.
            let size = others.len() as f64;
            let ordered = selection.in_seeded_order(others).into_iter().enumerate();
            spread.extend(ordered.map(|(rank, own)| (rank as f64 / size, stage(own))));
        }

        spread.sort_by(|a, b| a.0.total_cmp(&b.0));
        Course {
            packs,
            measure: if is_choice {
                Measure::Points
            } else {
                Measure::Passes
            },
            stages: spread.into_iter().map(|(_, stage)| stage).collect(),
            held_out,
            replies,
        }
    }

    pub fn case(&self, stage: &Stage) -> &'a Case {
        &self.packs[stage.pack()].cases[stage.place.1 as usize]
    }
}
