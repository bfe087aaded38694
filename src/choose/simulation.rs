//! Races between made-up candidates whose true scores are known.

use rand::Rng;
use rayon::prelude::*;

use super::course::Stage;
use super::race::{Bar, Race, next_length};
use crate::digest;

const MARGIN: f64 = 0.05;

struct Outcome {
    choice: Option<usize>,
    /// Each candidate's score on all the cases.
    scores: Vec<f64>,
    /// Of those that an exhaustive run takes.
    share_of_replies: f64,
}

/// In this `shared` part of the cases, how hard the case is decides for every candidate alike.
fn draw(seed: usize, skills: &[f64], cases: usize, shared: f64) -> Vec<Vec<Option<f64>>> {
    let mut rng = digest::rng(&("race", seed));
    let hardness = Vec::from_iter((0..cases).map(|_| rng.random::<f64>()));

    let mut scores_of = |&skill: &f64| {
        let mut score = |&common: &f64| {
            let own = if rng.random_bool(shared) {
                common
            } else {
                rng.random()
            };
            Some(f64::from(own < skill))
        };
        hardness.iter().map(&mut score).collect()
    };
    skills.iter().map(&mut scores_of).collect()
}

/// With a bar, the candidates are preferred in their order. With none, the best is.
fn race(all: &[Vec<Option<f64>>], bar: Option<f64>) -> Outcome {
    let cases = all[0].len();
    let stages = Vec::from_iter((0..cases as u32).map(|case| Stage {
        place: (0, case),
        weight: 1.0,
    }));
    let bars = Vec::from_iter(bar.map(|least| Bar { pack: 0, least }));
    let runners = Vec::from_iter(0..all.len());
    let mut lengths = vec![next_length(0); all.len()];

    loop {
        let race = Race {
            stages: &stages,
            scores: all
                .iter()
                .zip(&lengths)
                .map(|(own, &length)| &own[..length])
                .collect(),
            bars: &bars,
            compared: if bar.is_some() { &[] } else { &[0] },
            margin: MARGIN,
            is_over: false,
        };
        let pick = race.pick(&race.by_score(&runners));

        let Some(have) = pick.open.iter().map(|&runner| lengths[runner]).min() else {
            return Outcome {
                choice: pick.favourite,
                scores: all
                    .iter()
                    .map(|own| own.iter().flatten().sum::<f64>() / cases as f64)
                    .collect(),
                share_of_replies: lengths.iter().sum::<usize>() as f64 / (cases * all.len()) as f64,
            };
        };
        for runner in pick.open {
            lengths[runner] = lengths[runner].max(next_length(have).min(cases));
        }
    }
}

#[test]
fn the_choice_is_seldom_worse_than_the_best_by_more_than_the_margin() {
    // Each rival is about as close as a wrong choice can be.
    let skills = [0.64, 0.64, 0.7, 0.64, 0.645, 0.64];
    let is_wrong = |&seed: &usize| {
        let outcome = race(&draw(seed, &skills, 1000, 0.7), None);
        let best = outcome.scores.iter().copied().fold(0.0, f64::max);
        outcome.scores[outcome.choice.unwrap()] < best - MARGIN - 1e-9
    };

    let wrong = (0..2000).into_par_iter().filter(is_wrong).count();
    println!("{wrong} of 2000 choices are wrong");
    assert!(wrong < 100, "{wrong}");
}

#[test]
fn a_clear_leader_is_found_with_a_small_part_of_the_replies() {
    let skills = [0.62, 0.62, 0.62, 0.7, 0.62, 0.62, 0.62, 0.62];
    for shared in [0.3, 0.7] {
        let share = |seed| race(&draw(seed, &skills, 3000, shared), None).share_of_replies;
        let mean = (0..200).into_par_iter().map(share).sum::<f64>() / 200.0;
        println!("sharing {shared}: {mean:.3} of the replies");
        assert!(mean <= 0.15, "{mean}");
    }
}

#[test]
fn the_first_that_meets_the_bar_is_nearly_always_the_one_that_all_the_cases_would_show() {
    let skills = [0.7, 0.83, 0.87, 0.95];
    let is_wrong = |&seed: &usize| {
        let outcome = race(&draw(seed, &skills, 600, 0.5), Some(0.85));
        outcome.choice
            != outcome
                .scores
                .iter()
                .position(|&score| score >= 0.85 - 1e-9)
    };

    let wrong = (0..1000).into_par_iter().filter(is_wrong).count();
    assert!(wrong < 50, "{wrong}");
}
